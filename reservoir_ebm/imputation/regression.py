"""Predicting a channel across a gap from the other channels, and from its own autocovariance.

It is regressed on their values at and around each sample, on the signal nearest the gap. What that
leaves beside the gap is carried into it by kriging. This fills an EEG, which has no beats, and
foretells how the baseline of a pulse wave sways with breathing.
"""

from dataclasses import dataclass, replace

import numpy as np

from reservoir_ebm.core.arrays import Array, Array32, Indices, Mask, Signal
from reservoir_ebm.core.running import box_means
from reservoir_ebm.heads.strip import MEASURED
from reservoir_ebm.imputation.beatwise.excerpt import Excerpt
from reservoir_ebm.imputation.beatwise.fill import Z_95, BeatFill
from reservoir_ebm.imputation.beatwise.signs import Signs

FIT_FS, SLOW_FS = 100.0, 5.0
LEAST_ROWS = 100
ALIVE = (0.15, 8.0)  # a channel's roughness in the gap, over its usual, for it to be believed
LEAST_EXPLAINED = 0.3
MOST_CHANNELS = 32
DRIFT_S = 7.5  # on each side; what is slower says nothing of another channel's sway


@dataclass(frozen=True)
class _Design:
    reach_s: float  # it learns from this far
    near_s: float  # and a sample this near has half the weight
    lags_s: Array
    ridge: float
    beside_s: Array  # the samples that are carried in, on each side
    memory_s: float  # the longest lag of the autocovariance
    noise: float  # as a share of the variance


# Once artefacts are projected out of an EEG, a channel is an exact sum of the others: no ridge.
WAVES = _Design(
    40, 4, np.array([-0.05, -0.014, 0, 0.014, 0.05]), 1e-9, np.geomspace(0.002, 1, 20), 3, 1e-3
)
SWAY = _Design(90, 60, np.linspace(-1.2, 1.6, 8), 0.02, np.arange(0, 8, 0.2), 12, 1e-2)


def regress(excerpt: Excerpt, lead: int, start: int, stop: int) -> BeatFill | None:
    """None if the channels that are measured and alive through the gap say little of this one."""
    values, measured = excerpt.values, excerpt.source == MEASURED
    found = _predict(values, values, measured, lead, slice(start, stop), excerpt.fs, WAVES)
    if found is None or found[2] < LEAST_EXPLAINED:
        return None
    fill, deviation, explained = found
    signs, width = Signs(guided=1.0, akin=1.0, cost=1 - explained), Z_95 * deviation
    return BeatFill(fill, fill, width, width, deviation, np.empty((0, len(fill))), signs)


@dataclass(frozen=True)
class Sway:
    """The channels' means over a heart cycle of `2 half + 1` samples, at every `step`-th."""

    excerpt: Excerpt
    means: Array32
    changes: Array32  # the same, less their drift
    measured: Mask
    half: int
    step: int

    @classmethod
    def of(cls, excerpt: Excerpt, cycle: float) -> "Sway":
        half, step = round(cycle / 2), max(1, round(excerpt.fs / SLOW_FS))
        lacking = (excerpt.source != MEASURED).astype(np.float32)
        means, lacks = (
            np.stack([box_means(row, half)[::step] for row in rows])
            for rows in (excerpt.values, lacking)
        )
        drift = np.stack([box_means(row, round(DRIFT_S * excerpt.fs / step)) for row in means])
        return cls(excerpt, means, means - drift, lacks < 0.15, half, step)

    def added_to(self, fill: BeatFill, lead: int, start: int) -> BeatFill:
        """With what it would add to the fill's own baseline, which is nothing at the edges."""
        size, half, step = len(fill.whole), self.half, self.step
        first, last = (
            max(start - 2 * half, 0),
            min(start + size + 2 * half, self.excerpt.values.shape[1]),
        )
        gap = slice(
            max(start - half, 0) // step,
            min((start + size + half) // step + 1, self.means.shape[1]),
        )
        found = _predict(
            self.means, self.changes, self.measured, lead, gap, self.excerpt.fs / step, SWAY
        )
        if found is None:
            return fill
        own, inside = (
            self.excerpt.values[lead, first:last].copy(),
            slice(start - first, start - first + size),
        )
        own[inside], along = fill.blurred, np.arange(size)
        wanted = np.interp(start + along, np.r_[gap] * step, found[0])
        taper = np.minimum((np.minimum(along, along[::-1]) + 1) / half, 1)
        return replace(fill, sway=(wanted - box_means(own, half)[inside]) * taper)


def _predict(
    values: Array32,
    regressors: Array32,
    measured: Mask,
    lead: int,
    gap: slice,
    fs: float,
    design: _Design,
) -> tuple[Array, Array, float] | None:
    """The lead's mean and deviation in the gap, and the share that the others explain."""
    first = max(gap.start - round(design.reach_s * fs), 0)
    near, gap = (
        slice(first, gap.stop + round(design.reach_s * fs)),
        slice(gap.start - first, gap.stop - first),
    )
    target, regressors, measured = values[lead, near], regressors[:, near], measured[:, near]
    others = _believed(regressors, measured, lead, gap, fs)
    known = np.asarray(measured[np.r_[lead, others]].all(0))
    known[gap] = False
    rows = np.flatnonzero(known)[:: max(1, round(fs / FIT_FS))]
    if len(rows) < LEAST_ROWS:
        return None
    places = (np.arange(len(known)) + (design.lags_s * fs).round().astype(np.int64)[:, None]).clip(
        0, len(known) - 1
    )
    weights = 1 / (1 + np.maximum(gap.start - rows, rows - gap.stop) / (design.near_s * fs))
    lagged = regressors[others][:, places[:, rows]].reshape(-1, len(rows))
    gains, explained = _ridge(lagged, regressors[lead, rows], weights, design.ridge)
    by_lag = gains.reshape(len(others), len(places)).T @ regressors[others]
    predicted = np.take_along_axis(by_lag, places, 1).sum(0)
    predicted += np.average((target - predicted)[rows], weights=weights)
    carried, deviation = _kriged((target - predicted) * known, known, gap, fs, design)
    return predicted[gap] + carried, deviation, explained


def _believed(values: Array32, measured: Mask, lead: int, gap: slice, fs: float) -> Indices:
    """The other channels that are there, and neither dead nor wild; the most like it first."""
    there = measured[:, gap].all(1) & (measured.mean(1) > measured[lead].mean() / 2)
    others = np.setdiff1d(np.flatnonzero(there), lead)
    slopes, around = np.diff(values), slice(max(gap.start - round(fs / 10) - 2, 0), gap.stop)
    usual = slopes[others].std(1) + 1e-12
    ratio = slopes[others, around].std(1) / usual
    order = np.argsort(-np.abs(slopes[others] @ slopes[lead]) / usual)
    return others[order[(ratio[order] > ALIVE[0]) & (ratio[order] < ALIVE[1])]][:MOST_CHANNELS]


def _ridge(rows: Signal, target: Signal, weights: Array, ridge: float) -> tuple[Array, float]:
    """The gains, and the share of the target's variance that they explain."""
    shares = weights / weights.sum()
    rows, target = rows - (rows @ shares)[:, None], target - shares @ target
    gram, cross = (rows * shares) @ rows.T, rows @ (shares * target)
    gains = np.linalg.solve(gram + np.diag(ridge * gram.diagonal() + 1e-12), cross)
    return gains.astype(np.float64), min(float(gains @ cross / (shares @ target**2 + 1e-12)), 1.0)


def _kriged(
    residual: Array, known: Mask, gap: slice, fs: float, design: _Design
) -> tuple[Array, Array]:
    """The residual's mean and standard deviation in the gap, given samples on both sides."""
    memory = round(design.memory_s * fs)
    power = np.abs(np.fft.rfft(residual, 1 << (len(residual) + memory).bit_length())) ** 2
    covariance = np.fft.irfft(power)[: memory + 1] / known.sum() * np.linspace(1, 0, memory + 1)
    outward = np.unique((design.beside_s * fs).round().astype(np.int64))
    beside = np.r_[gap.start - 1 - outward, gap.stop + outward]
    beside = beside[(beside >= 0) & (beside < len(known))]
    beside = beside[known[beside]]
    gram, cross = (
        covariance.take(np.abs(beside[:, None] - places), mode="clip")
        for places in (beside, np.r_[gap])
    )
    solved = np.linalg.solve(
        gram + (design.noise * covariance[0] + 1e-12) * np.eye(len(gram)), cross
    )
    return residual[beside] @ solved, np.sqrt(
        np.maximum(covariance[0] - (solved * cross).sum(0), 0)
    )
