"""Endless examples: a real or a made-up heart, played at any pace, with every sort of damage."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from reservoir_ebm.beats.detector import FS, ROUGH, WAVE
from reservoir_ebm.core.arrays import Array, Mask
from reservoir_ebm.core.running import average_at, box_means
from reservoir_ebm.core.spans import mask_of, nearest, spans_of
from reservoir_ebm.signals.scaling import BLOCK_S, blocks_of, ranges_of
from reservoir_ebm.training.beats import corpus, labels, noise, waves
from reservoir_ebm.training.beats.chance import Dice
from reservoir_ebm.training.beats.corpus import Source
from reservoir_ebm.training.beats.labels import Beats, Bits
from reservoir_ebm.training.beats.rhythms import made_up_rhythm

PACES = {"as it was": 0.43, "other": 0.42, "fast": 0.08, "too fast": 0.06, "too slow": 0.01}
HUMAN_PACES = {"as it was": 0.6, "other": 0.4}
FASTEST_BPM = 280  # at which beats are still asked for
HUMAN, RESTING_S = (
    1.9,
    0.8,
)  # a heart that looks so many times faster than one at rest is no human's
EVENTS = {"burst": 0.63, "size": 0.07, "jolt": 0.04, "dead": 0.1, "still": 0.12, "arrest": 0.09}
# Noise, as a deviation in beat heights, that is no damage; and from which it surely is.
BEARABLE, DROWNING = {False: 0.13, True: 0.05}, {False: 0.26, True: 0.14}
HARMLESS = {"bw": 0.45, "hum": 1.2, "white": 0.1}
STILL_S = 1.0, 1.7  # from the nearest beat, where a line may be called still and where it is


@dataclass
class Example:
    """Frames in beat heights, with their labels. `suited` is NaN where either answer will do."""

    values: Array
    states: Bits
    seen: Mask
    beats: Beats
    is_pulse: bool
    suited: float = 1.0


class Examples:
    """`shares` say how often each database is drawn, and `made-up` signal; for ECG and for pulses."""

    def __init__(
        self,
        sources: Iterable[Source],
        noises: Mapping[str, NDArray[np.int16]],
        shares: Mapping[str, Mapping[str, float]],
    ) -> None:
        self.sources: dict[str, list[Source]] = defaultdict(list)
        tracks = defaultdict(list, {name: list(leads) for name, leads in noises.items()})
        for source in sources:
            if (source.states != labels.UNKNOWN).any():
                kind = "pulse" if source.is_pulse else "ecg"
                self.sources[f"{kind} {source.database}"].append(source)
            for lead, states in zip(source.counts, source.states, strict=True):
                if source.database == "cudb":
                    spans = spans_of(states == labels.FIBRILLATING)
                    tracks["fibrillation"] += [lead[start:stop] for start, stop in spans]
                elif source.is_pulse and source.database == "wrist":
                    tracks["motion"].append(lead)
                elif source.database == "butppg" and not (states & labels.READABLE).any():
                    tracks["motion"] += [lead] * (len(tracks["motion"]) < 30)
        self.noise = noise.Noises(tracks)
        self.shares = {
            f"{kind} {name}": share
            for kind, own in shares.items()
            for name, share in own.items()
            if name == "made-up" or f"{kind} {name}" in self.sources
        }

    def __call__(self, size: int, dice: Dice, paces: Mapping[str, float] = PACES) -> Example:
        name, pace = dice.pick(self.shares), dice.pick(dict(paces))
        is_pulse = name.startswith("pulse")
        if name.endswith("made-up"):
            example = self._made_up(size, is_pulse, pace, dice)
        else:
            example = self._real(self.sources[name], size, pace, dice)
        if pace.startswith("too"):
            example.states[:], example.suited = labels.UNKNOWN, 0
        if not is_pulse:
            example.values *= dice.sign()
        elif "fast" in paces and dice.happens(0.12):
            example.values *= -1
            example.suited *= 0 if (example.states == labels.READABLE).mean() > 0.3 else np.nan
            example.states |= labels.UNTIMED
        if not name.endswith(("butppg", "wrist")):
            self._spoil(example, dice)
        _as_recorded(example, dice)
        _lose(example, dice)
        return example

    def _real(self, sources: list[Source], size: int, pace: str, dice: Dice) -> Example:
        """One lead of a record, or a mix of two."""
        source = sources[dice.integers(len(sources))]
        speed = _speed(pace, source.interval_s, dice)
        step = speed * corpus.FS / FS
        length = source.counts.shape[1]
        start = dice.uniform(0, max(length - step * size, 0))
        odd = source.beats.times[np.isin(source.beats.classes, [labels.EARLY, labels.VENTRICULAR])]
        if source.database == "cinc2015" and dice.happens(0.25):  # up to its alarm
            start = max(dice.uniform(299, 305) * corpus.FS - step * size, 0)
        elif len(odd) and dice.happens(0.2):
            start = max(dice.choice(odd) * corpus.FS - step * size * dice.random(), 0)
        places, lead = start + step * np.arange(size), dice.integers(len(source.counts))
        at = places.astype(int).clip(0, length - 1)
        values, states = average_at(source.counts[lead], places, step), source.states[lead, at]
        if not source.is_pulse and len(source.counts) > 1 and dice.happens(0.4):
            other = (lead + dice.integers(1, len(source.counts))) % len(source.counts)
            values += dice.uniform(-1, 1) * average_at(source.counts[other], places, step)
            states |= source.states[other, at]
            values *= corpus.STEPS / _height(values)
        beats = source.beats.played(start / corpus.FS, step / corpus.FS, size)
        return Example(
            values / corpus.STEPS,
            states,
            places < length - 1,
            beats,
            source.is_pulse,
            _suited(speed, source.interval_s),
        )

    def _made_up(self, size: int, is_pulse: bool, pace: str, dice: Dice) -> Example:
        """Each frame is the signal at an instant, so a sharp beat's height changes as at 100 Hz."""
        reach = 20 if pace == "too fast" else 3
        rhythm = made_up_rhythm(reach * size / FS, dice)
        while len(rhythm.beats.times) < 4:
            rhythm = made_up_rhythm(reach * size / FS, dice)
        interval_s = float(np.median(np.diff(rhythm.beats.times)))
        step = min(_speed(pace, interval_s, dice), reach) / FS
        time = step * np.arange(size)
        within = rhythm.beats[: max(rhythm.beats.times.searchsorted(time[-1] + 1), 4)]
        rhythm = replace(
            rhythm, beats=within, p_waves=rhythm.p_waves[rhythm.p_waves < time[-1] + 1]
        )
        if is_pulse:
            values = waves.pulse(rhythm, time, dice)
        else:
            values = waves.ecg(rhythm, *self._cycles(dice), time, dice)
        apart = np.abs(time - nearest(within.times, time)) / step / FS
        states = np.select(
            [apart > STILL_S[1], apart > STILL_S[0]],
            [labels.STILL, labels.STILL | labels.READABLE],
            labels.READABLE,
        ).astype(np.uint8)
        values /= _height(values[apart < STILL_S[0]]) if is_pulse else 1
        for name, loudest in ((dice.choice(["ma", "white"]), 0.04), ("bw", 0.1)):
            added = dice.between(loudest / 40, loudest) * self.noise(name, size, dice)
            values += added * dice.happens(0.9)
        return Example(
            values,
            states,
            np.ones(size, bool),
            within.played(0, step, size),
            is_pulse,
            _suited(step * FS, interval_s),
        )

    def _cycles(self, dice: Dice) -> tuple[waves.Cycle, waves.Cycle]:
        """A normal and a ventricular beat, made up or of one real lead."""
        size = dice.sign() * (dice.between(0.5, 3) if dice.happens(0.7) else dice.between(0.2, 12))
        normal = waves.made_up_cycle(dice)
        ventricular = waves.Cycle(*(size * part for part in waves.made_up_cycle(dice, True)))
        if dice.happens(0.55):
            sources = self.sources[dice.choice(["ecg mitdb", "ecg svdb", "ecg qtdb"])]
            source = sources[dice.integers(len(sources))]
            lead = dice.integers(len(source.counts))
            normal = _cut(source, lead, labels.NORMAL, dice) or normal
            ventricular = _cut(source, lead, labels.VENTRICULAR, dice) or ventricular
        return normal, ventricular

    def _spoil(self, example: Example, dice: Dice) -> None:
        size = len(example.values)
        if dice.happens(0.25):
            example.values *= np.exp(dice.uniform(0, 0.3) * dice.drift(np.arange(size) / FS, 5))
        if dice.happens(0.25):
            least = BEARABLE[example.is_pulse] / 4
            self._add_noise(example, slice(0, size), dice.uniform(least, 0.48), dice)
        start = dice.uniform(-3, 15) if dice.happens(0.55) else np.inf
        while start * FS < size - FS:
            stop = max(start, 0) + dice.between(0.7, 5 if dice.happens(0.7) else 25)
            part = slice(round(max(start, 0) * FS), min(round(stop * FS), size))
            self._event(example, part, dice)
            start = stop + dice.uniform(2, 20)
        if dice.happens(0.035):
            example.values = self._heartless(size, example.is_pulse, dice)
            example.states[:], example.beats = labels.LEAD_OFF, example.beats[:0]
            example.suited = 1
        alive = np.diff(example.values, prepend=np.inf) != 0
        for name, loudest in HARMLESS.items():
            if dice.happens(0.12):
                added = dice.between(loudest / 12, loudest) * self.noise(name, size, dice)
                example.values += added * (alive | (example.states != labels.LEAD_OFF))

    def _event(self, example: Example, part: slice, dice: Dice) -> None:
        """Something happens for a while."""
        size, values, name = part.stop - part.start, example.values, dice.pick(EVENTS)
        inward = np.minimum(np.arange(size), np.arange(size)[::-1]) / FS
        fade = np.minimum(inward / dice.between(0.01, 0.2), 1)
        level = np.median(values[max(part.start - int(FS), 0) : part.stop + int(FS)])
        if name == "burst":
            loudness = dice.uniform(0.26, 1.1) if dice.happens(0.7) else dice.between(0.04, 12)
            self._add_noise(example, part, loudness, dice)
            return
        if name == "size":
            values[part] += fade * (dice.between(0.25, 3) - 1) * (values[part] - level)
            return
        if name == "jolt":  # which an amplifier takes a while to recover from
            thrown = dice.between(2, 60) * np.exp(-7 * np.arange(size) / size)
            values[part] += dice.sign() * thrown
            example.states[part][thrown > 0.2] |= labels.DROWNED
            example.states[part][thrown > 1] &= ~np.uint8(labels.READABLE)
            return
        if name == "dead":
            label = labels.LEAD_OFF | labels.UNREADABLE
            instead = dice.between(0.07, 3) * self._heartless(size, True, dice)
            if dice.happens(0.15):  # one value, as no live lead holds
                label, instead[:], fade[:] = labels.LEAD_OFF, dice.normal(0, 0.3), 1
        elif name == "still" or example.is_pulse:
            label, instead = self._silence(values, size, dice)
        else:
            label, wave = labels.FIBRILLATING, "fibrillation" if dice.happens(0.7) else "flutter"
            instead = dice.between(0.08, 0.8) * self.noise(wave, size, dice)
        values[part] = (1 - fade) * values[part] + fade * (level + instead)
        times = example.beats.times
        if not label & labels.LEAD_OFF:  # a heart goes on beating under a dead lead
            example.beats = example.beats[(times < part.start) | (times >= part.stop)]
            after = example.beats.times.searchsorted(part.stop)
            example.beats.late[after : after + 1] = True
        example.states[part] = label | labels.READABLE * (label == labels.STILL and size < 2 * FS)

    def _silence(self, values: Array, size: int, dice: Dice) -> tuple[int, Array]:
        """In a pause a lead is as rough as between its beats, and a dead one is far more or less."""
        roughness = box_means(np.abs(np.diff(values, 2)).astype(np.float32), ROUGH)
        usual, alive = float(np.quantile(roughness, 0.15)), dice.happens(0.5)
        ratio = dice.between(0.55, 1.8) if alive else dice.between(3.5, 30) ** dice.sign()
        quiet = self.noise(dice.choice(["ma", "white"] + ["hum"] * (not alive)), size, dice)
        quiet *= min(ratio * usual / np.abs(np.diff(quiet, 2)).mean(), 0.1)
        wander = dice.between(0.002, 0.04) * dice.drift(np.arange(size) / FS, 1.5)
        return labels.STILL if alive else labels.LEAD_OFF, quiet + wander * (
            alive or dice.happens(0.5)
        )

    def _add_noise(self, example: Example, part: slice, loudness: float, dice: Dice) -> None:
        size, is_pulse = part.stop - part.start, example.is_pulse
        name = dice.pick(noise.OF_A_PULSE if is_pulse else noise.OF_AN_ECG)
        added = self.noise(name, size, dice)
        if size < len(example.values) and dice.happens(0.7):
            added -= np.linspace(added[0], added[-1], size)
        example.values[part] += loudness * added / (added.std() or 1)
        states = example.states[part]
        if loudness > BEARABLE[is_pulse]:
            kept = labels.UNTIMED if loudness > DROWNING[is_pulse] else labels.UNKNOWN
            sick = np.isin(states, [labels.FIBRILLATING, labels.STILL])
            states[:] = states & kept | labels.DROWNED | sick * (states | labels.LEAD_OFF)

    def _heartless(self, size: int, is_pulse: bool, dice: Dice) -> Array:
        if not is_pulse and dice.happens(0.15):  # a pulse wave is no ECG
            return waves.pulse(made_up_rhythm(size / FS + 30, dice), np.arange(size) / FS, dice)
        shares = noise.OF_NO_HEART | {"tone": 0.2 if is_pulse else 1}
        names = [dice.pick(shares) for _ in range(dice.integers(1, 4))]
        total: Array = sum(dice.between(0.03, 1) * self.noise(name, size, dice) for name in names)
        return total / (total.std() or 1)


def _speed(pace: str, interval_s: float, dice: Dice) -> float:
    at_the_limit = FASTEST_BPM * interval_s / 60
    if pace == "too fast":
        return max(dice.between(1, 3.2) * at_the_limit, 2.2)
    low, high = {"other": (0.6, 1.8), "fast": (1.8, 3.2), "too slow": (0.12, 0.38)}.get(
        pace, (0.93, 1.07)
    )
    slowest = min(interval_s / 3.3, 1) if pace != "too slow" else 0
    return max(min(dice.between(low, high), at_the_limit), slowest)


def _suited(speed: float, interval_s: float) -> float:
    """A heart looks fast by the width of its waves, and as much by its rate."""
    return float(1 / (1 + (speed * (RESTING_S / interval_s) ** 0.5 / HUMAN) ** 12))


def _height(values: Array) -> float:
    if not len(values):
        return 1.0
    single = values.astype(np.float32)
    ranges = ranges_of(blocks_of(single - box_means(single, WAVE), round(BLOCK_S * FS)))
    return float(np.nanmedian(np.r_[ranges, np.ptp(values) + 1e-6]))


def _cut(source: Source, lead: int, wanted: int, dice: Dice) -> waves.Cycle | None:
    """One beat of a class that lies clear of its neighbours, and fades out before them."""
    times, intervals = source.beats.times[1:-1], np.diff(source.beats.times)
    clear = (intervals[:-1] > 0.45) & (intervals[1:] > 0.6)
    clear &= source.states[lead, (times * corpus.FS).astype(int)] == labels.READABLE
    found = np.flatnonzero(clear & (source.beats.classes[1:-1] == wanted))
    if not len(found):
        return None
    beat = dice.choice(found)
    wave = average_at(source.counts[lead], (times[beat] + waves.GRID_S) * corpus.FS, 1)
    ends = -min(0.35 * intervals[beat], 0.3), min(0.7 * intervals[beat + 1], 0.6)
    wave -= np.interp(waves.GRID_S, ends, np.interp(ends, waves.GRID_S, wave))
    return waves.Cycle.of(
        wave * ((ends[0] < waves.GRID_S) & (ends[1] > waves.GRID_S)) / corpus.STEPS
    )


def _as_recorded(example: Example, dice: Dice) -> None:
    """As another device would have filtered, clipped, sampled and rounded it."""
    values, places = example.values, np.arange(len(example.values), dtype=float)
    if dice.happens(0.4):
        values = values + dice.uniform(-0.25, 0.25) * np.diff(values, 2, 0, values[0], values[-1])
    if dice.happens(0.12):
        values = values - dice.random() * box_means(values.astype(np.float32), dice.integers(6, 60))
    if dice.happens(0.05):
        values = np.minimum(values * (side := dice.sign()), np.quantile(values * side, 0.97)) * side
    if example.is_pulse and dice.happens(0.4):
        sparse = np.arange(0, len(values) + FS / 20, FS / dice.uniform(20, 64))
        values = np.interp(places, sparse, np.interp(sparse, places, values))
    if dice.happens(0.08):
        step = dice.between(0.01, 0.1)
        values = np.rint(values / step) * step
    if dice.happens(0.05):  # a few wild samples
        values[dice.integers(len(values), size=3)] += dice.sign() * dice.between(0.5, 100)
    example.values = values


def _lose(example: Example, dice: Dice) -> None:
    """Gaps of every length, lost packets, and a recording that is short."""
    size, seen = len(example.values), example.seen
    if dice.happens(0.35):
        starts = dice.integers(size, size=dice.integers(1, 2 + size // 600))
        lengths = [round(dice.between(0.02, 5.5) * FS) for _ in starts]
        seen &= ~mask_of(np.c_[starts, starts + lengths], size)
    if dice.happens(0.05):
        packet = dice.integers(2, 30)
        seen &= (dice.random(size // packet + 1) > dice.uniform(0.05, 0.4)).repeat(packet)[:size]
    if dice.happens(0.25 if example.is_pulse else 0.06) and size < 40 * FS:
        seen[round(dice.uniform(2.5, 14) * FS) :] = False
