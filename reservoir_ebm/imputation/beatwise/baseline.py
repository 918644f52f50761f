"""A lead's slow wander: under its measured beats, and across a gap."""

import numpy as np
import torch

from reservoir_ebm.core.arrays import Array, Array32, Indices, Mask, Spans
from reservoir_ebm.core.ragged import Ragged
from reservoir_ebm.core.running import median, running_total
from reservoir_ebm.core.spans import chunks, lengths_of

CUT = 0.65  # of the interval after a beat, where one cycle gives way to the next
KNOWN_SHARE, SURVEYED = 0.7, 96  # of a cycle, for its median to count; the samples that it takes
REACH_S = np.r_[0, np.geomspace(0.003, 10, 11)]  # the edges of the bins on each side of a gap
SCALES_S = np.array([0.012, 0.06, 0.3, 1.5, 10.0], np.float32)[:, None, None]
VARIANCES = np.array(  # at those scales; only their ratios matter
    [
        [6e-4, 7.5e-5, 7.5e-4, 2.4e-2, 1e-2],  # a lead that sways with breathing
        [6e-4, 3e-4, 3e-3, 3e-3, 3e-4],  # one that was filtered
        [6e-4, 7.5e-5, 2e-4, 1e-3, 1e-2],  # one that only drifts
        [2e-4, 1e-4, 3e-3, 4e-2, 1e-1],  # and one that is moved about
    ]
)
NOISE = 4e-4
GAPS_AT_ONCE = 32
_HALF = np.r_[0, np.geomspace(0.004, 0.45, 9)]
KNOTS = np.r_[_HALF, 1 - _HALF[::-1]]  # across a gap, dense near its ends


def wander(values: Array32, known: Mask, beats: Array) -> Array32:
    """(leads, samples): a line through the median of each heart cycle that is mostly known."""
    cuts, size = beats[:-1] + CUT * (beats[1:] - beats[:-1]), values.shape[1]
    edges = np.concatenate([[0], cuts, [size]]).astype(np.int64)
    lengths, centres = edges[1:] - edges[:-1], (edges[1:] + edges[:-1]) / 2
    places = edges[:-1, None] + lengths[:, None] * np.arange(SURVEYED) // SURVEYED
    there = known.take(places, 1)
    counts, ranked = there.sum(-1), np.sort(np.where(there, values.take(places, 1), np.inf))
    levels = np.take_along_axis(ranked, counts[..., None] // 2, -1)[..., 0]
    found = (counts > KNOWN_SHARE * SURVEYED) & (lengths > median(lengths) / 2)
    lines, samples = np.zeros_like(values), np.arange(size, dtype=np.float64)
    for lead, own in enumerate(found):
        if own.any():
            lines[lead] = np.interp(samples, centres[own], levels[lead, own])
        elif known[lead].any():
            lines[lead] = median(values[lead, known[lead]])
    return lines


def across(
    residual: Array32, known: Mask, gaps: Spans, leads: Indices, fs: float
) -> tuple[Array, Array, Array]:
    """A Gaussian process's mean and deviation in the gaps, end to end; and each gap's size of it.

    It sees the residual, (leads, samples), in bins that widen with distance. Its covariance is a
    sum of Matérn-3/2 kernels (1 + x) exp(-x), of which the quick ones average out in a wide bin.
    The sets of `VARIANCES` are averaged by their likelihood.
    """
    reach = np.maximum((REACH_S * fs).round().astype(np.int64), np.arange(len(REACH_S)))
    edges = np.array([gaps[:, :1] - reach[::-1], gaps[:, 1:] + reach]).clip(0, known.shape[1])
    first, last = edges.min(), edges.max()
    weights = known[:, first:last].astype(np.float64)
    sums = np.array([weights, weights * residual[:, first:last], weights * np.arange(first, last)])
    sums = running_total(sums)[:, leads[:, None, None], edges.swapaxes(0, 1) - first]
    counts, totals, moments = (sums[..., 1:] - sums[..., :-1]).reshape(3, len(gaps), -1)
    there, divisor = counts > 0, np.maximum(counts, 1)
    level = totals.sum(1, keepdims=True) / divisor.sum(1, keepdims=True)
    means, times = (totals / divisor - level) * there, (moments / divisor - gaps[:, :1]) / fs
    knots = KNOTS * (lengths_of(gaps)[:, None] - 1) / fs
    bins = times.shape[1]
    kept = (there / np.sqrt(1 + counts / fs / (4 * SCALES_S))).astype(np.float32)
    noise = NOISE / divisor + 1e-6 + 1e3 * ~there
    curves, sizes = np.empty((2, *knots.shape)), np.empty(len(gaps))
    for part in chunks(len(gaps), size=GAPS_AT_ONCE):
        covariance = _covariance(times[part], knots[part], kept[:, part])
        covariance[..., np.arange(bins), np.arange(bins)] += noise[part]
        curves[:, part], sizes[part] = _predicted(covariance, means[part], there[part].sum(1))
    curves[0] += level
    rows = Ragged(lengths_of(gaps))
    places = rows.edges[:-1, None] + knots * fs
    mean, deviation = (
        np.interp(np.arange(rows.edges[-1]), places.ravel(), each.ravel()) for each in curves
    )
    return mean, deviation, sizes


def _covariance(times: Array, knots: Array, kept: Array32) -> Array:
    """(sets of variances, gaps, bins + knots, bins). `kept` is (scales, gaps, bins)."""
    lags = np.abs(np.concatenate([times, knots], 1)[..., None] - times[:, None]).astype(np.float32)
    lags = np.minimum(lags / SCALES_S[..., None], 30)
    kernels = np.exp(-lags)
    kernels *= 1 + lags
    kernels *= kept[:, :, None]
    kernels[:, :, : times.shape[1]] *= kept[..., None]
    return (VARIANCES @ kernels.reshape(len(SCALES_S), -1)).reshape(-1, *lags.shape[1:])


def _predicted(covariance: Array, means: Array, seen: Indices) -> tuple[Array, Array]:
    """The mean and the deviation at the knots, (2, gaps, knots), and the size of the process."""
    bins, seen = means.shape[1], np.maximum(seen, 1)
    factor = torch.linalg.cholesky(torch.from_numpy(covariance[:, :, :bins]))
    given = covariance[:, :, bins - 1 :].copy()
    given[:, :, 0] = means
    solved = torch.linalg.solve_triangular(
        factor, torch.from_numpy(given).mT, upper=False
    ).mT.numpy()
    squares, own = np.vecdot(solved, solved), np.matvec(solved[:, :, 1:], solved[:, :, 0])
    sizes = squares[..., 0] / seen + 1e-12
    likelihood = -seen * np.log(sizes) / 2 - np.log(factor.numpy().diagonal(0, 2, 3)).sum(-1)
    shares = np.exp(likelihood - likelihood.max(0))
    shares /= shares.sum(0)
    left = np.maximum(VARIANCES.sum(1)[:, None, None] - squares[..., 1:], 0)
    variance = ((shares * sizes)[..., None] * left).sum(0)
    return np.array([(shares[..., None] * own).sum(0), np.sqrt(variance)]), (shares * sizes).sum(0)
