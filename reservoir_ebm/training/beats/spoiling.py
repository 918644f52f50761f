"""All that may happen to a lead on its way from the heart to a file, and how that labels it."""

from dataclasses import dataclass

import numpy as np

from reservoir_ebm.beats.detector import FS, ROUGH
from reservoir_ebm.core.arrays import Array
from reservoir_ebm.core.running import box_means
from reservoir_ebm.core.spans import mask_of
from reservoir_ebm.training.beats import labels, noise, waves
from reservoir_ebm.training.beats.chance import Dice
from reservoir_ebm.training.beats.labels import Example
from reservoir_ebm.training.beats.noise import Noises
from reservoir_ebm.training.beats.rhythms import made_up_rhythm

EVENTS = {"burst": 0.6, "size": 0.06, "jolt": 0.07, "dead": 0.1, "still": 0.17, "arrest": 0.08}
# Noise, as a deviation in beat heights, that is no damage; and from which it surely is.
BEARABLE, DROWNING = {False: 0.13, True: 0.05}, {False: 0.26, True: 0.14}
HARMLESS = {"bw": 0.45, "hum": 1.2, "white": 0.1}


@dataclass(frozen=True)
class Spoiler:
    noise: Noises

    def spoil(self, example: Example, dice: Dice) -> None:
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
        """In a pause a lead is as rough as between its beats, a dead one far more or less so."""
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
        total: Array = np.sum(
            [dice.between(0.03, 1) * self.noise(name, size, dice) for name in names], 0
        )
        return total / (total.std() or 1)


def as_recorded(example: Example, dice: Dice) -> None:
    """As another device would have filtered, clipped, sampled and rounded it."""
    values, places = example.values, np.arange(len(example.values), dtype=float)
    if dice.happens(0.4):
        values = values + dice.uniform(-0.25, 0.25) * np.diff(values, 2, 0, values[0], values[-1])
    if dice.happens(0.12):
        values = values - dice.random() * box_means(
            values.astype(np.float32), int(dice.integers(6, 60))
        )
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


def lose(example: Example, dice: Dice) -> None:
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
