"""An ECG or a pulse wave with a given rhythm, from a real beat's waves or from made-up ones."""

from typing import NamedTuple

import numpy as np
from scipy.signal import lfilter

from reservoir_ebm.core.arrays import Array
from reservoir_ebm.training.beats import labels
from reservoir_ebm.training.beats.chance import Dice
from reservoir_ebm.training.beats.rhythms import Rhythm

GRID_S = np.arange(-0.4, 0.7, 0.002)  # around a beat
PULSE_GRID_S = np.arange(-0.4, 2.5, 0.005)
QRS_S, FADE_S = (-0.075, 0.1), 0.03


class Cycle(NamedTuple):
    """The three parts of one beat of an ECG, on `GRID_S`."""

    p: Array
    qrs: Array
    t: Array

    @classmethod
    def of(cls, wave: Array) -> "Cycle":
        begun, ended = (np.clip(0.5 + (GRID_S - at) / FADE_S, 0, 1) for at in QRS_S)
        return cls(wave * (1 - begun), wave * (begun - ended), wave * ended)


def made_up_cycle(dice: Dice, ventricular: bool = False) -> Cycle:
    """Sums of bumps, of sizes from a rodent's or a horse's to a paced or a failing heart's."""
    wide = ventricular or dice.happens(0.15)
    width = dice.uniform(0.02, 0.042) if wide else dice.between(0.005, 0.018)
    qrs = _bump(0, width)
    for side, deepest in ((-1, 0.35), (1, 1.0)):
        depth = deepest * dice.random() ** 2
        qrs -= depth * _bump(side * width * dice.uniform(1.6, 2.8), width * dice.uniform(0.7, 1.4))
    if dice.happens(0.2):  # a notch, or the J wave of a rodent
        qrs += dice.uniform(0.1, 0.6) * _bump(dice.uniform(0.04, 0.09), dice.uniform(0.01, 0.03))
    if wide and not ventricular and dice.happens(0.5):  # a pacemaker's spike
        qrs += dice.sign() * dice.between(0.2, 3) * _bump(-dice.uniform(0.04, 0.09), 0.003)
    tall = dice.happens(0.2)
    t_size = dice.uniform(0.5, 1.3) if tall else max(dice.uniform(-0.1, 0.5), 0)
    t_size *= -1 if ventricular else dice.sign()
    t_width = dice.uniform(max(0.03, 1.7 * width), 0.085)
    t_wave = t_size * _bump(dice.uniform(0.13, 0.33) + 2 * width, t_width)
    if dice.happens(0.1):  # a raised or sunken ST segment
        t_wave += dice.uniform(-1, 1) * _bump(dice.uniform(0.1, 0.16) + width, 0.06)
    p_size = dice.sign() * dice.uniform(0.3, 0.7) if dice.happens(0.4) else dice.uniform(-0.1, 0.3)
    p_wave = p_size * _bump(-dice.uniform(0.11, 0.26), dice.between(0.008, 0.035))
    return Cycle(p_wave * (not ventricular), qrs, t_wave)


def ecg(rhythm: Rhythm, normal: Cycle, ventricular: Cycle, time: Array, dice: Dice) -> Array:
    """At each `time`. The T wave comes sooner in a fast heart, and breathing sways each size."""
    times = rhythm.beats.times
    before = np.diff(times, prepend=2 * times[0] - times[1])
    sizes = np.exp(dice.between(0.01, 0.2) * np.sin(times * dice.uniform(1, 2.5)))
    sizes *= np.exp(dice.between(0.003, 0.05) * dice.standard_normal(len(times)))
    quickened = np.minimum(np.sqrt((before + np.median(before)) / 1.7), 1.15)
    is_ventricular = rhythm.beats.classes == labels.VENTRICULAR
    signal = np.zeros(len(time))
    for cycle, which in ((normal, ~is_ventricular), (ventricular, is_ventricular)):
        signal += _train(cycle.qrs, GRID_S, times[which], sizes[which], 1.0, time)
        signal += _train(cycle.t, GRID_S, times[which], sizes[which], quickened[which], time)
    if rhythm.fibrillates:
        cycles = dice.uniform(4, 9) * time + dice.between(0.03, 1) * dice.drift(time, 0.4)
        return signal + dice.between(0.005, 0.12) * np.sin(2 * np.pi * cycles)
    early = np.isin(rhythm.p_waves, times[rhythm.beats.classes == labels.EARLY])
    p_sizes = np.where(early, dice.uniform(-1, 1), 1)
    return signal + _train(normal.p, GRID_S, rhythm.p_waves, p_sizes, np.median(quickened), time)


def pulse(rhythm: Rhythm, time: Array, dice: Dice) -> Array:
    """An upstroke, a run-off and a reflected wave. An early beat raises a weak pulse, or none."""
    times = rhythm.beats.times
    before = np.diff(times, prepend=2 * times[0] - times[1])
    usual = np.median(before)
    rise = dice.between(0.03, 0.1)
    wave = _bump(rise, rise, PULSE_GRID_S)
    run_off = np.exp(-np.maximum(PULSE_GRID_S - rise, 0) / dice.uniform(0.12, 0.5))
    wave += dice.uniform(0, 1) * run_off / (1 + np.exp(-(PULSE_GRID_S - rise) / (0.6 * rise)))
    reflected = _bump(rise + dice.uniform(0.15, 0.38), dice.uniform(0.05, 0.11), PULSE_GRID_S)
    wave += dice.uniform(0, 0.85) * reflected
    grid = PULSE_GRID_S - PULSE_GRID_S[np.diff(wave).argmax()]
    sizes = np.clip(1 + dice.uniform(0.3, 1.8) * np.log(before / usual), 0.03, 1.5)
    sizes *= np.exp(dice.between(0.01, 0.25) * np.sin(times * dice.uniform(1, 2.5)))
    signal = _train(wave / wave.max(), grid, times, sizes, min((usual / 0.8) ** 0.5, 1.2), time)
    if dice.happens(0.5):  # a wearable's high-pass filter
        pole = np.exp(-2 * np.pi * dice.between(0.1, 1) * (time[1] - time[0]))
        signal = lfilter([1, -1], [1, -pole], signal - signal[0])
    return signal


def _bump(centre: float, width: float, grid: Array = GRID_S) -> Array:
    return np.exp(-0.5 * ((grid - centre) / width) ** 2)


def _train(
    wave: Array, grid: Array, times: Array, sizes: Array, stretch: Array | float, time: Array
) -> Array:
    """The sum of a wave's copies, each at one of the `times`, scaled in size and in duration."""
    step = time[1] - time[0]
    at = np.rint(times / step).astype(int)[:, None] + np.arange(grid[0] // step, grid[-1] // step)
    since = (at * step - times[:, None]) / np.reshape(stretch, (-1, 1))
    copies = sizes[:, None] * np.interp(since, grid, wave, 0, 0)
    places = at.clip(-1, len(time)).astype(int).ravel() + 1
    return np.bincount(places, copies.ravel(), len(time) + 2)[1:-1].astype(np.float64)
