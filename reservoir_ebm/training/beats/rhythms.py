"""Made-up rhythms, for all that the labelled databases hold too little of."""

from dataclasses import dataclass

import numpy as np

from reservoir_ebm.core.arrays import Array
from reservoir_ebm.training.beats import labels
from reservoir_ebm.training.beats.chance import Dice
from reservoir_ebm.training.beats.labels import Beats

RHYTHMS = {
    "sinus": 0.2,
    "ectopic": 0.37,
    "fibrillation": 0.16,
    "block": 0.14,
    "complete block": 0.1,
    "ventricular": 0.03,
}
PATTERNS = {"scattered": 0.37, "every": 0.3, "runs": 0.33}
LEAST_INTERVAL_S = 0.2


@dataclass(frozen=True)
class Rhythm:
    """`p_waves` are timed by the beat that each would lead to."""

    beats: Beats
    p_waves: Array
    fibrillates: bool


def made_up_rhythm(seconds: float, dice: Dice) -> Rhythm:
    name = dice.pick(RHYTHMS)
    bpm = dice.between(45, 130) if dice.happens(0.75) else dice.between(22, 220)
    if name == "ventricular":
        bpm = dice.between(120, 250)
    elif name == "fibrillation":
        bpm = dice.between(50, 200)
    elif name == "complete block":
        bpm = dice.between(22, 55)
    intervals = _sinus(60 / bpm, seconds, dice)
    classes = np.full(len(intervals), labels.NORMAL, np.uint8)
    if name == "fibrillation":
        unrest = dice.uniform(0.1, 0.3) * (60 / bpm) ** 0.2
        intervals *= np.exp(unrest * dice.standard_normal(len(intervals)) - unrest**2 / 2)
    if name == "ventricular":
        classes[:] = labels.VENTRICULAR
    elif name == "ectopic" or (name == "fibrillation" and dice.happens(0.25)):
        _add_ectopy(intervals, classes, name == "fibrillation" or dice.happens(0.6), dice)
    times = np.cumsum(np.maximum(intervals, LEAST_INTERVAL_S))
    times -= times[0] + dice.uniform(0, 60 / bpm)
    blocks = name == "block" or (name == "ectopic" and dice.happens(0.45))
    conducted = _conducted(times, seconds, dice) if blocks else times < np.inf
    p_waves = times[(classes != labels.VENTRICULAR) & (conducted | dice.happens(0.75))]
    rhythm = labels.ATRIAL_FIBRILLATION if name == "fibrillation" else labels.ORGANISED
    beats = Beats(times, classes, np.full_like(classes, rhythm), np.r_[False, ~conducted[:-1]])
    if name == "complete block":  # the atria go their way
        p_waves = np.arange(0, seconds, dice.uniform(0.5, 0.9))
    return Rhythm(beats[conducted], p_waves, name == "fibrillation")


def _sinus(mean_s: float, seconds: float, dice: Dice) -> Array:
    """Breathing, slower waves, a trend and jitter; all are larger in a slow heart."""
    time = mean_s * np.arange(int(2.2 * seconds / mean_s) + 8)
    size = dice.between(0.004, 0.085) * min(mean_s, 1.2) ** 1.5
    breath = time / max(dice.uniform(2.5, 10), 3 * mean_s) + dice.between(0.02, 0.4) * dice.drift(
        time, 6
    )
    logs = size * dice.uniform(0, 1.6) * np.sin(2 * np.pi * (breath + dice.random()))
    logs += size * dice.uniform(0, 1) * dice.drift(time, 4)
    logs += size * dice.uniform(0, 0.6) * dice.standard_normal(len(time))
    logs += dice.between(0.005, 0.15) * dice.drift(time, dice.uniform(15, 60))
    intervals: Array = mean_s * np.exp(logs)
    return intervals


def _add_ectopy(intervals: Array, classes: labels.Bits, ventricular: bool, dice: Dice) -> None:
    """An atrial beat resets the sinus node. A ventricular one is made up for, or slips between."""
    count, pattern, places = len(intervals), dice.pick(PATTERNS), np.arange(len(intervals))
    spell = dice.drift(places, dice.between(10, 150)) > dice.uniform(-2, 1)
    if pattern == "every":
        early = spell & (places % dice.choice([2, 2, 3, 4, 5]) == 1)
    elif pattern == "runs":
        early = dice.drift(places, dice.between(3, 80)) > dice.uniform(-0.2, 1.2)
    else:
        early = dice.random(count) < dice.between(0.01, 0.25)
    coupling = dice.uniform(0.4, 0.75 if pattern == "runs" else 0.86)
    if ventricular and pattern == "scattered" and dice.happens(0.4):  # only its shape tells
        coupling = dice.uniform(0.86, 1.05)
    couplings = coupling * np.exp(dice.between(0.005, 0.07) * dice.standard_normal(count))
    pauses = (2 - couplings) if ventricular else np.full(count, dice.uniform(0.98, 1.3))
    if ventricular and pattern != "runs" and dice.happens(0.45) and intervals[0] > 0.7:
        couplings = dice.uniform(0.38, 0.52) + 0.1 * (couplings - coupling)
        pauses = 1.05 - couplings
    intervals *= np.where(early, couplings, np.where(np.roll(early, 1), np.roll(pauses, 1), 1))
    classes[early] = labels.VENTRICULAR if ventricular else labels.EARLY


def _conducted(times: Array, seconds: float, dice: Dice) -> np.ndarray:
    """Which beats come, where some are dropped or the heart stands still for a while."""
    if dice.happens(0.65):
        return np.asarray(dice.random(len(times)) > dice.between(0.03, 0.3))
    starts = dice.uniform(-2, seconds, (1 + int(seconds / 40), 1))
    stops = starts + [[dice.between(1.5, 16)] for _ in starts]
    return np.asarray(~((times > starts) & (times < stops)).any(0))
