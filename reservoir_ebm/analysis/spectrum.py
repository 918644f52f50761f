"""The power of the normal intervals, by Welch's method, where some of them are missing.

A line across a hole has no fast waves, so it biases HF low. Here the intervals are taken for an
autoregressive process, x[k] = a[1] x[k-1] + ... + a[p] x[k-p] + noise, which is fitted by Monte
Carlo EM. The holes are drawn from it, and the power is that of each completed series.
"""

from collections.abc import Iterator

import numpy as np
from numpy.random import Generator
from scipy.interpolate import CubicSpline
from scipy.linalg import solve_toeplitz
from scipy.signal import welch
from threadpoolctl import ThreadpoolController

from reservoir_ebm.analysis.beats import Beats
from reservoir_ebm.core.arrays import Array, Indices, Mask
from reservoir_ebm.core.ragged import Ragged

LF, HF = (0.04, 0.15, 120.0), (0.15, 0.4, 60.0)  # Hz, and the shortest run that shows the band
NEARLY = 0.9  # of that will do, since a run lacks the intervals at its ends
SERIES_FS, SEGMENT_S, BLOCK_S = 4.0, 128.0, 300.0
BRIDGED_S, LEAST_SHARE = 10.0, 0.6  # the longest hole in a run, and how much of a run is measured
DRAWS, ROUNDS, ORDER = 24, 5, 20
OUTLYING = 5.0  # deviations by which a hole's length may differ from what the process expects
NEAR = np.arange(-2, 4)  # the intervals around a hole, which say how many it holds
LIBRARIES = ThreadpoolController()


def powers(beats: Beats) -> Array:
    """(DRAWS, 2): LF and HF in ms², averaged over the blocks that show them; or else NaN."""
    totals, weights, rng = np.zeros((DRAWS, 2)), np.zeros(2), np.random.default_rng(0)
    for block in _blocks(beats):
        with LIBRARIES.limit(limits=1, user_api="blas"):  # the matrices are too small to share
            times, intervals = _completed(beats, block, rng)
        seconds = times[-1] - times[0] + beats.intervals[block[0]]
        shown = seconds * (seconds >= NEARLY * np.array([LF[2], HF[2]]))
        totals += shown * _welch(times, 1000 * intervals)
        weights += shown
    return totals / np.where(weights > 0, weights, np.nan)


def _blocks(beats: Beats) -> Iterator[Indices]:
    """The normal intervals of each run, cut into about five minutes each."""
    counted = np.flatnonzero(beats.nn)
    stops = beats.times[counted]
    holes = np.diff(stops, prepend=np.nan) - beats.intervals[counted]
    for run in np.split(counted, np.flatnonzero(holes > BRIDGED_S)) if len(counted) else ():
        for block in np.array_split(
            run, np.clip(round(np.ptp(beats.times[run]) / BLOCK_S), 1, len(run))
        ):
            seconds = np.ptp(beats.times[block]) + beats.intervals[block[0]]
            long_enough = seconds >= NEARLY * HF[2] and len(block) > ORDER
            if long_enough and beats.intervals[block].sum() >= LEAST_SHARE * seconds:
                yield block


def _completed(beats: Beats, block: Indices, rng: Generator) -> tuple[Array, Array]:
    """The times of a beat for each interval, and (draws, beats) of the intervals."""
    times, intervals = beats.times[block], beats.intervals[block]
    before = np.flatnonzero(np.diff(block) > 1)
    if not len(before):
        return times, intervals[None]
    lengths = np.diff(times)[before] - intervals[before + 1]
    usual = intervals.take(before[:, None] + NEAR, mode="clip").mean(1)
    counts = np.maximum(np.rint(lengths / usual), 1).astype(np.int64)
    hole = np.arange(len(before)).repeat(counts)
    within = (Ragged(counts).places + 1) / counts[hole]
    added = times[before][hole] + within * lengths[hole]
    # An ectopic beat resets the heart's clock, so its hole's length says nothing of the rhythm.
    ectopics = beats.ectopic.cumsum()[block]
    lengths[np.diff(ectopics)[before] > 0] = np.nan
    places = before[hole] + 1
    series = np.insert(intervals, places, np.interp(added, times, intervals))
    sums = hole == np.arange(len(before))[:, None]
    drawn = _drawn(series, places + np.arange(len(hole)), sums, lengths, rng)
    return np.insert(times, places, added), drawn


def _drawn(series: Array, missing: Indices, sums: Mask, lengths: Array, rng: Generator) -> Array:
    """Draws of the `missing`, given the rest and that `sums @ series[missing]` is `lengths`."""
    mean = series.mean()
    centred, lengths = series - mean, lengths - mean * sums.sum(1)
    drawn, apart = np.tile(centred, (DRAWS, 1)), np.abs(missing[:, None] - missing)
    noise = rng.standard_normal((DRAWS // 2, len(missing)))
    for _ in range(ROUNDS):
        band = _precision(drawn)
        covariance = np.linalg.inv(np.r_[band[ORDER:], 0].take(apart, mode="clip"))
        pull = np.convolve(np.pad(centred, ORDER, "reflect"), band, "valid")[missing]
        expected = centred[missing] - covariance @ pull
        values = expected + np.r_[noise, -noise] @ np.linalg.cholesky(covariance).T
        variances = ((sums @ covariance) * sums).sum(1)
        told = np.abs(lengths - sums @ expected) < OUTLYING * np.sqrt(variances)
        shared = sums[told] @ covariance
        gain = np.linalg.solve(shared @ sums[told].T, shared)
        drawn[:, missing] = values + (lengths[told] - values @ sums[told].T) @ gain
        centred = drawn.mean(0)
    completed: Array = drawn + mean
    return completed


def _precision(drawn: Array) -> Array:
    """One row of the inverse covariance, of the process that Yule and Walker's equations give."""
    size = drawn.shape[1]
    lags = np.array([np.vdot(drawn[:, lag:], drawn[:, : size - lag]) for lag in range(ORDER + 1)])
    lags = lags / drawn.size + 1e-9 * (np.arange(ORDER + 1) == 0)  # a paced heart does not vary
    whitening = np.r_[1, -solve_toeplitz(lags[:-1], lags[1:])]
    band: Array = np.correlate(whitening, whitening, "full") / (whitening @ lags)
    return band


def _welch(times: Array, intervals: Array) -> Array:
    """(draws, beats) -> (draws, 2)."""
    series = CubicSpline(times, intervals, 1)(np.arange(times[0], times[-1], 1 / SERIES_FS))
    length = series.shape[1]
    size = min(length, round(SEGMENT_S * SERIES_FS))
    steps = int(np.ceil(2 * (length - size) / size))  # so that the last segment reaches the end
    step = max((length - size) // steps, 1) if steps else size
    # SciPy's stubs misspell "linear".
    hz, density = welch(series, SERIES_FS, "hann", size, size - step, 4 * size, "linear")  # type: ignore[call-overload]
    bands = [(hz >= low) & (hz < high) for low, high, _ in (LF, HF)]
    power: Array = density @ np.transpose(bands) * hz[1]
    return power
