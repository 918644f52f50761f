"""The Task Force's measures of heart rate variability (Circulation 93(5), 1996), with the signs of
how far each may be off. A figure that too little supports is NaN.
"""

from dataclasses import dataclass

import numpy as np

from reservoir_ebm.analysis import spectrum
from reservoir_ebm.analysis.beats import Beats
from reservoir_ebm.beats.counting import FASTEST_HUMAN_S, both_ends
from reservoir_ebm.core.arrays import Array, Mask
from reservoir_ebm.core.spans import overlapping

IN_TIME = ("mean_nn_ms", "sdnn_ms", "rmssd_ms", "pnn50_percent", "sd1_ms", "sd2_ms")
FIGURES = ("heart_rate_bpm", *IN_TIME, "lf_ms2", "hf_ms2", "lf_hf")
RATE, RMSSD = FIGURES.index("heart_rate_bpm"), FIGURES.index("rmssd_ms")
OFFSETS = np.array([0, 0, 5, 5, 5, 3.5, 5, 5, 5, 0.05])  # errors are of log(figure + this)
# Other ways to choose the intervals that count: their least `normal` and `trusted`.
CHOICES = {"strict": (0.98, 0.9), "lax": (0.4, 0.3), "with_pauses": (0.85, -1.0)}
MOST_MOVE = 0.7  # on the log of a figure: a choice that moves it further is plainly a wrong one
SIGNS = (
    *("floor", "missing", "few", "jitter", "mistimed", "rough", "distrust", "unsure", "peaked"),
    *("left_out", "lost", "ectopy"),
    *(f"{way} if {choice}" for way in ("less", "more") for choice in CHOICES),
)
JITTER_MS = 15.0  # a usual noise in a pulse's RMSSD
LEAST_LEFT = 0.1  # of its square, by any noise
PAUSE_S = 2.0
LEAST_FOR_MEAN, LEAST = 4, 20  # intervals, or pairs of them
NEEDS = {  # each takes more than the one before
    "heart_rate_bpm": f"{LEAST_FOR_MEAN} intervals",
    "mean_nn_ms": f"{LEAST_FOR_MEAN} normal intervals",
    "sdnn_ms": f"{LEAST} normal intervals",
    "rmssd_ms": f"{LEAST} pairs of normal intervals",
    "hf_ms2": f"an unbroken {spectrum.HF[2]:g} s of mostly normal intervals, at a human's rate",
    "lf_ms2": f"an unbroken {spectrum.LF[2]:g} s of mostly normal intervals",
}


@dataclass(frozen=True)
class Estimate:
    """`values` are the `FIGURES`. For each of them, `signs` has the `SIGNS` that it may be off."""

    values: Array
    signs: Array
    nn_share: float

    @classmethod
    def of(cls, whole: Beats, start_s: float, stop_s: float) -> "Estimate":
        beats = whole.between(start_s, stop_s)
        rate, readable_s = _rate(whole, start_s, stop_s)
        known = np.count_nonzero(~np.isnan(beats.intervals))
        if known < LEAST_FOR_MEAN:
            return cls(np.full(len(FIGURES), np.nan), np.zeros((len(FIGURES), len(SIGNS))), 0.0)
        drawn = spectrum.powers(beats) + (0 if 60 / rate > FASTEST_HUMAN_S else np.nan)
        lf, hf = drawn.mean(0)
        values = np.r_[rate, in_time(beats.intervals, beats.nn), lf, hf, _ratio(lf, hf)]
        lost = max(stop_s - start_s - readable_s - 2 * 60 / rate, 0) * rate / 60
        nn_share = beats.nn.sum() / (known + lost)
        signs = _signs(beats, values, drawn, lost / (known + lost))
        return cls(values, np.nan_to_num(signs), float(nn_share))


def in_time(intervals: Array, counted: Mask) -> Array:
    """The figures `IN_TIME`, along a new last axis, of each row of `counted` intervals.

    Only intervals that share a beat make a pair.
    """
    ms, pairs = 1000 * np.nan_to_num(intervals), both_ends(counted)
    steps, sums = ms - np.roll(ms, 1), ms + np.roll(ms, 1)
    figures = [
        _mean(ms, counted, LEAST_FOR_MEAN),
        _deviation(ms, counted),
        np.sqrt(_mean(steps**2, pairs)),
        100 * _mean(np.abs(steps).round(6) > 50, pairs),
        _deviation(steps, pairs) / np.sqrt(2),
        _deviation(sums, pairs) / np.sqrt(2),
    ]
    return np.stack(figures, -1)


def seconds_in(spans: Array, start_s: float, stop_s: float) -> float:
    return float(np.diff(spans[overlapping(spans, start_s, stop_s)].clip(start_s, stop_s)).sum())


def _rate(beats: Beats, start_s: float, stop_s: float) -> tuple[float, float]:
    """Beats a minute, and the seconds that were readable.

    An interval counts as far as it lies inside. A silence at an end of the recording, or beside a
    break, counts if it is a pause longer than an interval.
    """
    first, last = beats.times.searchsorted([start_s, stop_s])
    ends, intervals = beats.times[first : last + 1], beats.intervals[first : last + 1]
    inside = np.nan_to_num(ends.clip(start_s, stop_s) - (ends - intervals).clip(start_s, stop_s))
    count, seconds = np.nansum(inside / intervals), inside.sum()
    if not count:
        return np.nan, 0.0
    recorded = min(stop_s, beats.stop_s) - max(start_s, beats.start_s)
    silent = recorded - seconds - seconds_in(beats.breaks, start_s, stop_s)
    edges = 2 + 2 * len(beats.breaks[overlapping(beats.breaks, start_s, stop_s)])
    silent -= edges * seconds / count
    seconds += silent if silent > PAUSE_S else 0
    return float(60 * count / seconds), float(seconds)


def _signs(beats: Beats, values: Array, drawn: Array, lost: float) -> Array:
    """(FIGURES, SIGNS). Each grows as an error on the log of the figure would."""
    nn, known = beats.nn, ~np.isnan(beats.intervals)
    organised = known & both_ends(~beats.ectopic)
    left_out = lost + (1 - lost) * np.sum(organised & ~nn) / max(organised.sum(), 1)
    _, mean, sdnn, rmssd, pnn50, *_ = values

    # What the intervals that are missing could change: as of a sample from a finite population.
    ms, pairs = 1000 * np.nan_to_num(beats.intervals), both_ends(nn)
    scatter = [
        _deviation(squares, among) / (2 * size**2 + 1e-9)
        for squares, among, size in (
            ((ms - mean) ** 2, nn, sdnn),
            (np.diff(ms, prepend=0) ** 2, pairs, rmssd),
        )
    ]
    shares = np.sqrt(pnn50 * (100 - pnn50)) / (pnn50 + 5)
    sampling = np.array([sdnn / mean, *scatter, shares, *scatter[::-1]])
    sampling *= np.sqrt(left_out / max(pairs.sum(), 1))
    miscount = np.linalg.norm(beats.count_doubts[1:]) / known.sum()
    logs = np.log(np.c_[drawn, _ratio(*drawn.T)] + OFFSETS[-3:])
    missing = 2 * np.r_[miscount, sampling, logs.std(0)]  # deviations

    # What other labels could change. The powers go as the squares of SD2 and RMSSD do.
    normal, trusted = np.transpose(list(CHOICES.values()))[..., None]
    true = known & (beats.trusted > trusted) & (beats.count_doubts == 0)
    true[0] &= beats.clean | (beats.source == "pulse")  # the strict choice shuns noise too
    rates = 60_000 / _mean(ms, true, 1)
    others = np.c_[
        rates, in_time(beats.intervals, true & both_ends(beats.seen & (beats.normal > normal)))
    ]
    moves = np.log((others + OFFSETS[:-3]) / (values + OFFSETS)[:-3])
    moves = moves.clip(-MOST_MOVE, MOST_MOVE)
    moves = np.c_[moves, 2 * moves[:, [-1, RMSSD]], 2 * (moves[:, -1] - moves[:, RMSSD])]

    steps = np.diff(ms, prepend=0)
    zigzag = -1.5 * _mean(steps * np.roll(steps, 1), both_ends(pairs), 1)
    variance = _mean(np.nan_to_num(1000 * beats.doubts) ** 2, nn, 1)
    mistimed = 6 * variance  # that of a second difference of the times
    noises = (_inflation(values, noise) for noise in (JITTER_MS**2, mistimed, zigzag))
    distrust = np.full(len(FIGURES), np.sqrt(_mean(1 - beats.trusted, nn, 1)))
    distrust[RATE] = _mean(1 - beats.trusted, known, 1) ** 2
    unsure = np.sqrt(_mean(1 - beats.normal, nn, 1))
    squares = steps[pairs] ** 2
    peaked = squares.max(initial=0) / (squares.sum() + 1e-9)
    few, ectopy = 1 / np.sqrt(nn.sum() + 1), np.sqrt(np.mean(beats.ectopic))
    signs = 1, missing, few, *noises, distrust, unsure, peaked, left_out, lost, ectopy
    return np.transpose(np.broadcast_arrays(*signs, *-moves.clip(max=0), *moves.clip(0)))


def _inflation(values: Array, noise: Array | float) -> Array:
    """What the log of each figure owes to errors in the beats' times that add `noise` to RMSSD².

    They add a third of that to SDNN² and a sixth to SD2², and make the differences zigzag, with an
    autocovariance of -2/3 of it.
    """
    sizes = values[[FIGURES.index(name) for name in ("sdnn_ms", "rmssd_ms", "sd2_ms")]]
    shares = noise / (np.array([3, 1, 6]) * sizes**2 + 1e-9)
    sdnn, fast, slow = -np.log(np.clip(1 - shares, LEAST_LEFT, 1)) / 2
    return np.array([0, 0, sdnn, fast, fast, fast, slow, slow, fast, fast])


def _ratio(lf: Array, hf: Array) -> Array:
    return lf / np.where(hf > 1e-6, hf, np.nan)


def _mean(values: Array | Mask, among: Mask, least: int = LEAST) -> Array:
    count = among.sum(-1)
    mean: Array = among @ values.astype(np.float64) / np.where(count >= least, count, np.nan)
    return mean


def _deviation(values: Array, among: Mask) -> Array:
    centred, count = values - np.median(values), among.sum(-1)
    variance = _mean(centred**2, among) - _mean(centred, among) ** 2
    deviation: Array = np.sqrt(variance.clip(0) * count / np.maximum(count - 1, 1))
    return deviation
