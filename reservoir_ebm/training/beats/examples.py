"""Endless examples: a real or a made-up heart, played at any pace, with every sort of damage."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from reservoir_ebm.beats.detector import FS, WAVE
from reservoir_ebm.core.arrays import Array
from reservoir_ebm.core.running import average_at, box_means
from reservoir_ebm.core.spans import nearest, spans_of
from reservoir_ebm.signals.scaling import BLOCK_S, blocks_of, ranges_of
from reservoir_ebm.training.beats import corpus, labels, noise, waves
from reservoir_ebm.training.beats.chance import Dice
from reservoir_ebm.training.beats.corpus import Source
from reservoir_ebm.training.beats.labels import Example
from reservoir_ebm.training.beats.rhythms import made_up_rhythm
from reservoir_ebm.training.beats.spoiling import Spoiler, as_recorded, lose

PACES = {"as it was": 0.43, "other": 0.42, "fast": 0.08, "too fast": 0.06, "too slow": 0.01}
HUMAN_PACES = {"as it was": 0.6, "other": 0.4}
TIMED = ("ecg mitdb", "ecg svdb", "ecg qtdb")  # by cardiologists
FASTEST_BPM = 280  # at which beats are still asked for
HUMAN, RESTING_S = (
    1.9,
    0.8,
)  # a heart that looks so many times faster than one at rest is no human's
STILL_S = 1.0, 1.7  # from the nearest beat, where a line may be called still and where it is


class Examples:
    """`shares` say how often each database and `made-up` signal are drawn, for ECG and pulses."""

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
        name, pace = dice.pick(self.shares), dice.pick(paces)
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
            Spoiler(self.noise).spoil(example, dice)
        as_recorded(example, dice)
        lose(example, dice)
        return example

    def _real(self, sources: list[Source], size: int, pace: str, dice: Dice) -> Example:
        """One lead of a record, or a mix of two."""
        source = dice.one_of(sources)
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
        time = np.arange(size, dtype=np.float64) * step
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
        size = dice.sign() * (dice.between(0.6, 9) if dice.happens(0.75) else dice.between(0.2, 12))
        normal = waves.made_up_cycle(dice)
        ventricular = waves.Cycle(*(size * part for part in waves.made_up_cycle(dice, True)))
        if dice.happens(0.55):
            sources = self.sources[dice.one_of([name for name in TIMED if name in self.sources])]
            source = dice.one_of(sources)
            lead = int(dice.integers(len(source.counts)))
            real = _cut(source, lead, labels.NORMAL, dice) or normal
            normal = real._replace(p=normal.p) if dice.happens(0.4) else real
            ventricular = _cut(source, lead, labels.VENTRICULAR, dice) or ventricular
        return normal, ventricular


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
