"""All that a lead may hold besides a heart. Each has unit variance."""

from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import NDArray
from scipy.signal import lfilter

from reservoir_ebm.beats.detector import FS
from reservoir_ebm.core.arrays import Array
from reservoir_ebm.core.running import average_at
from reservoir_ebm.training.beats import corpus
from reservoir_ebm.training.beats.chance import Dice, standard

# Mains at 50 and 60 Hz, as frames show it at each of the speeds at which a lead is read.
HUMS_HZ = (50, 50, 50, 60, 60, 60, 20, 24, 8.33, 10)
OF_AN_ECG = {"em": 0.42, "ma": 0.3, "white": 0.05, "coloured": 0.08, "jolts": 0.08, "ticks": 0.07}
OF_A_PULSE = {"motion": 0.4, "gait": 0.2, "em": 0.15, "coloured": 0.1, "jolts": 0.15}
OF_NO_HEART = {
    "em": 1,
    "ma": 1,
    "bw": 1,
    "white": 1,
    "coloured": 1,
    "hum": 2,
    "jolts": 1,
    "tone": 1,
}


class Noises:
    """`recorded` are tracks by name, at the corpus's rate."""

    def __init__(self, recorded: Mapping[str, Sequence[NDArray[np.int16]]]) -> None:
        self.recorded = recorded

    def __call__(self, name: str, size: int, dice: Dice) -> Array:
        if name in self.recorded:
            noise = self._replayed(name, size, dice)
            if dice.happens(0.3) and name != "fibrillation":
                noise += dice.random() * self._replayed(name, size, dice)
            return standard(noise)
        time, white = np.arange(size) / FS, dice.standard_normal(size)
        if name == "hum":
            hz = dice.choice(HUMS_HZ) if dice.happens(0.7) else dice.uniform(12, 50)
            return standard(np.sin(2 * np.pi * (hz * dice.normal(1, 0.002) * time + dice.random())))
        if name == "gait":
            return _periodic(time, dice.uniform(0.6, 1.6), dice.uniform(0.3, 1), 6, dice)
        if name == "flutter":
            return _periodic(time, dice.between(2.8, 7), dice.uniform(0.1, 1), 3, dice)
        if name == "tone":  # from a signal generator
            tone = np.sin(2 * np.pi * dice.between(0.2, 2.2) * time)
            return standard(np.sign(tone - dice.uniform(0, 0.9)) if dice.happens(0.5) else tone)
        if name == "ticks":  # of a stimulator or a scanner
            ticks = np.diff(np.floor(time * dice.between(1.5, 16) + dice.random()), prepend=0)
            return standard(lfilter(dice.standard_normal(dice.integers(1, 6)), [1.0], ticks))
        if name == "white":
            return white
        if name == "jolts":
            white *= (dice.random(size) < dice.between(1, 8) / FS) + 0.003
        memory = np.exp(-1 / (FS * dice.between(0.01 if name == "coloured" else 0.05, 1)))
        return standard(lfilter([1], [1, -memory], white))

    def _replayed(self, name: str, size: int, dice: Dice) -> Array:
        """At any place, either way up and either way in time, a little faster or slower."""
        track = dice.one_of(self.recorded[name])[:: dice.sign()]
        step = corpus.FS / FS * dice.between(0.7, 1.4)
        places = dice.uniform(0, max(len(track) - step * size, 0)) + step * np.arange(size)
        there_and_back = np.abs((places + len(track)) % (2 * len(track)) - len(track))
        return standard(average_at(track, there_and_back, step)) * dice.sign()


def _periodic(time: Array, hz: float, unrest: float, harmonics: int, dice: Dice) -> Array:
    """A wave whose rate, size and shape drift."""
    phase = np.cumsum(hz * np.exp(0.1 * unrest * dice.drift(time, 2 / hz))) / FS
    wave = np.zeros(len(time))
    for order in range(1, harmonics + 1):
        slip = dice.random() + 0.1 * unrest * dice.drift(time, 4 / hz)
        size = 1 if order == 1 else dice.random() / (order - 1) * harmonics / 4
        wave += size * np.cos(2 * np.pi * (order * phase + slip))
    return standard(wave * np.exp(0.4 * unrest * dice.drift(time, 3 / hz)))
