"""Filling a channel that has no beats, as an EEG's, from the others of its kind.

It is regressed on their values at and around each sample, by least squares on the signal nearest
the gap. What that leaves beside the gap is carried into it, by its own autocovariance.
"""

import numpy as np

from reservoir_ebm.core.arrays import Array, Array32, Indices, Mask, Signal
from reservoir_ebm.heads.strip import MEASURED
from reservoir_ebm.imputation.beatwise.excerpt import Excerpt
from reservoir_ebm.imputation.beatwise.fill import Z_95, BeatFill
from reservoir_ebm.imputation.beatwise.signs import Signs

REACH_S, NEAR_S = 40.0, 4.0  # it learns from this far; a sample this near has half the weight
LEAST_S = 2.0
FIT_FS, LAGS_S = 100.0, np.array([-0.05, -0.014, 0.0, 0.014, 0.05])
RIDGE = 1e-9  # once artefacts are projected out, a channel is an exact sum of the others
ALIVE = (0.15, 8.0)  # a channel's roughness in the gap, over its usual, for it to be believed
LEAST_EXPLAINED = 0.3
MOST_CHANNELS = 32
BESIDE_S, MEMORY_S = (
    np.geomspace(0.002, 1.0, 20),
    3.0,
)  # the samples carried in, and the longest lag


def regress(excerpt: Excerpt, lead: int, start: int, stop: int) -> BeatFill | None:
    """None if the channels that are measured and alive through the gap say little of this one."""
    fs, reach = excerpt.fs, round(REACH_S * excerpt.fs)
    near = slice(max(start - reach, 0), stop + reach)
    values, measured = excerpt.values[:, near], excerpt.source[:, near] == MEASURED
    gap = slice(start - near.start, stop - near.start)
    others = _believed(values, measured, lead, gap, fs)
    known = measured[np.r_[lead, others]].all(0)
    rows = np.flatnonzero(known)[:: max(1, round(fs / FIT_FS))]
    if not len(others) or known.sum() < LEAST_S * fs:
        return None

    lags = (LAGS_S * fs).round().astype(np.int64)
    weights = 1 / (1 + np.maximum(gap.start - rows, rows - gap.stop) / (NEAR_S * fs))
    design = values[others].take(rows + lags[:, None], axis=1, mode="clip").reshape(-1, len(rows))
    gains, offset, explained = _ridge(design.astype(np.float64), values[lead, rows], weights)
    if explained < LEAST_EXPLAINED:
        return None
    by_lag, places = gains.reshape(len(others), -1).T @ values[others], np.arange(len(known))
    predicted = offset + np.take_along_axis(
        by_lag, (places + lags[:, None]).clip(0, places[-1]), 1
    ).sum(0)
    carried, deviation = _kriged((values[lead] - predicted) * known, known, gap, fs)
    fill, width = predicted[gap] + carried, Z_95 * deviation
    signs = Signs(guided=1.0, akin=1.0, cost=1 - explained, donors=len(others))
    return BeatFill(fill, fill, width, width, deviation, np.empty((0, len(fill))), signs)


def _believed(values: Array32, measured: Mask, lead: int, gap: slice, fs: float) -> Indices:
    """The other channels that are there, and neither dead nor wild; the most like it first."""
    there = np.flatnonzero(measured[:, gap].all(1) & (measured.mean(1) > measured[lead].mean() / 2))
    slopes, around = np.diff(values), slice(max(gap.start - round(fs / 10), 0), gap.stop)
    usual = slopes[there].std(1) + 1e-12
    ratio = slopes[there, around].std(1) / usual
    order = np.argsort(-np.abs(slopes[there] @ slopes[lead]) / usual)
    return there[order[(ratio[order] > ALIVE[0]) & (ratio[order] < ALIVE[1])]][:MOST_CHANNELS]


def _ridge(design: Array, target: Signal, weights: Array) -> tuple[Array, float, float]:
    """The gains and the offset, and the share of the target's variance that they explain."""
    shares = weights / weights.sum()
    centre, level = design @ shares, shares @ target
    design, centred = design - centre[:, None], target - level
    gram, cross, power = (
        (design * shares) @ design.T,
        design @ (shares * centred),
        shares @ centred**2,
    )
    gains = np.linalg.solve(gram + np.diag(RIDGE * gram.diagonal() + 1e-12), cross)
    left = max(power - gains @ cross, 0.0)
    return (
        gains.astype(np.float64),
        float(level - gains @ centre),
        float(1 - left / (power + 1e-12)),
    )


def _kriged(residual: Array, known: Mask, gap: slice, fs: float) -> tuple[Array, Array]:
    """The residual's mean and standard deviation in the gap, given samples on both sides."""
    memory = round(MEMORY_S * fs)
    power = np.abs(np.fft.rfft(residual, 2 * len(residual) + memory)) ** 2
    covariance = np.fft.irfft(power)[: memory + 1] / known.sum() * np.linspace(1, 0, memory + 1)
    outward = np.unique((BESIDE_S * fs).astype(np.int64))
    beside = np.r_[gap.start - 1 - outward, gap.stop + outward]
    beside = beside[(beside >= 0) & (beside < len(known))]
    beside = beside[known[beside]]
    gram, cross = (
        covariance.take(np.abs(beside[:, None] - places), mode="clip")
        for places in (beside, np.r_[gap])
    )
    solved = np.linalg.solve(gram + (1e-3 * covariance[0] + 1e-12) * np.eye(len(gram)), cross)
    return residual[beside] @ solved, np.sqrt(
        np.maximum(covariance[0] - (solved * cross).sum(0), 0)
    )
