"""Predicting a channel across a gap from the other channels, and from its own autocovariance.

It is regressed on their values at and around each sample, on the signal nearest the gap. What that
leaves beside the gap is carried into it by kriging. This fills an EEG, which has no beats, and
foretells how the baseline of a pulse wave sways with breathing.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch

from reservoir_ebm.core.arrays import Array, Array32, Indices, Mask, Signal, Spans
from reservoir_ebm.core.ridge import solve_ridge
from reservoir_ebm.core.running import box_means
from reservoir_ebm.heads.strip import MEASURED
from reservoir_ebm.imputation.ensembles import Z_95, Ensembles, smooth_noise
from reservoir_ebm.imputation.excerpt import Excerpt

FIT_FS, SLOW_FS = 100.0, 5.0
LEAST_ROWS = 100
ALIVE = (0.15, 8.0)  # a channel's roughness in the gap, over its usual, for it to be believed
LEAST_EXPLAINED = 0.3
MOST_CHANNELS = 32
LACKING, SWAY_SHARE = 0.15, 0.7  # of a cycle that may be missing; of the sway that is added
WIGGLE_S = 0.05  # in which a member's own error turns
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


def regressed(
    excerpt: Excerpt, gaps: Sequence[Spans], members: int, seed: int
) -> Iterator[Ensembles]:
    """Of each lead's gaps, those of which the channels that are alive through them say enough."""
    values, measured, fs = excerpt.values, excerpt.source == MEASURED, excerpt.leads[0].fs
    for row, number in enumerate(excerpt.numbers):
        for start, stop in (gaps[number] - excerpt.offsets[row]).tolist():
            found = _predict(values, values, measured, row, slice(start, stop), fs, WAVES)
            if found and found[2] >= LEAST_EXPLAINED:
                fill, deviation, explained = found
                places = (excerpt.offsets[row] + np.arange(start, stop)) / (WIGGLE_S * fs)
                alternatives = fill + deviation * smooth_noise(places + number * fs, members, seed)
                curves = np.array([fill, fill, Z_95 * deviation, Z_95 * deviation])
                features = {"has copies": np.ones(1), "cost": np.log([1.003 - explained])}
                yield excerpt.ensembles(
                    np.array([[start, stop, row]]), curves, alternatives, features
                )


def with_sway(copies: Ensembles, excerpt: Excerpt, cycle: float) -> Ensembles:
    """Fills of pulse waves, whose mean over each heart cycle follows the other channels' means."""
    half, fs = round(cycle / 2), excerpt.leads[0].fs
    step, size = max(1, round(fs / SLOW_FS)), excerpt.values.shape[1]
    lacking = (excerpt.source != MEASURED).astype(np.float32)
    means, lacks = (box_means(rows, half)[:, ::step].copy() for rows in (excerpt.values, lacking))
    changes, sways = means - box_means(means, round(DRIFT_S * fs / step)), []
    gaps = copies.gaps - excerpt.offsets[0] * np.array([1, 1, 0])
    for (start, stop, lead), estimate in zip(
        gaps.tolist(), copies.rows.split(copies.estimate), strict=True
    ):
        gap = slice(max(start - half, 0) // step, min((stop + half) // step + 1, means.shape[1]))
        sways.append(np.zeros(stop - start))
        if stop - start > half and (
            found := _predict(means, changes, lacks < LACKING, lead, gap, fs / step, SWAY)
        ):
            first, along = max(start - half, 0), np.arange(stop - start)
            level, gain = excerpt.leads[lead].scale(excerpt.offsets[0] + start + along)
            usual_level, usual_gain = excerpt.leads[lead].usual
            own = excerpt.values[lead, first : min(stop + half, size)].copy()
            own[start - first : stop - first] = (level + gain * estimate - usual_level) / usual_gain
            wanted = np.interp(start + along, np.r_[gap] * step, found[0])
            taper = np.minimum((np.minimum(along, along[::-1]) + 1) / half, 1)
            apart = wanted - box_means(own, half)[start - first : stop - first]
            sways[-1] = SWAY_SHARE * apart * taper * usual_gain / gain
    members = [own + sway for own, sway in zip(copies.members, sways, strict=True)]
    total = np.concatenate(sways)
    return replace(
        copies, whole=copies.whole + total, estimate=copies.estimate + total, members=members
    )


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
    near = slice(first, gap.stop + round(design.reach_s * fs))
    gap = slice(gap.start - first, gap.stop - first)
    target, regressors, measured = values[lead, near], regressors[:, near], measured[:, near]
    others = _believed(regressors, measured, lead, gap, fs)
    known = np.asarray(measured[np.r_[lead, others]].all(0))
    known[gap] = False
    rows = np.flatnonzero(known)[:: max(1, round(fs / FIT_FS))]
    if len(rows) < LEAST_ROWS:
        return None
    lags = (design.lags_s * fs).round().astype(np.int64)
    places = (np.arange(len(known)) + lags[:, None]).clip(0, len(known) - 1)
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
    alive: Indices = others[order[(ratio[order] > ALIVE[0]) & (ratio[order] < ALIVE[1])]]
    return alive[:MOST_CHANNELS]


def _ridge(rows: Signal, target: Signal, weights: Array, ridge: float) -> tuple[Array, float]:
    """The gains, and the share of the target's variance that they explain."""
    shares = weights / weights.sum()
    rows, target = rows - (rows @ shares)[:, None], target - shares @ target
    gram, cross = (rows * shares) @ rows.T, rows @ (shares * target)
    gains = _solved(gram, cross[:, None], ridge * gram.diagonal())[:, 0]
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
    solved = _solved(gram, cross, design.noise * covariance[:1])
    variance = np.maximum(covariance[0] - (solved * cross).sum(0), 0)
    return residual[beside] @ solved, np.sqrt(variance)


def _solved(gram: Signal, cross: Signal, ridge: Signal) -> Array:
    return solve_ridge(
        *(torch.from_numpy(part).double() for part in (gram, cross, ridge + 1e-12))
    ).numpy()
