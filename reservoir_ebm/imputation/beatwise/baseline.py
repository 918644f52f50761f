"""A lead's slow wander: under its measured beats, and across a gap."""

from collections.abc import Iterator

import numpy as np

from reservoir_ebm.core.arrays import Array, Array32, Indices, Mask, Spans
from reservoir_ebm.core.compiled import compiled

CUT = 0.65  # of the interval after a beat, where one cycle gives way to the next
KNOWN_SHARE, SURVEYED = 0.7, 96  # of a cycle, for its median to count; the samples that it takes
REACH_S = np.geomspace(0.003, 10, 14)  # the far edges of the bins on each side of a gap
SCALES_S = np.array([0.012, 0.06, 0.3, 1.5, 10.0], np.float32)
VARIANCES = np.array(  # at those scales; only their ratios matter
    [
        [6e-4, 7.5e-5, 7.5e-4, 2.4e-2, 1e-2],  # a lead that sways with breathing
        [6e-4, 3e-4, 3e-3, 3e-3, 3e-4],  # one that was filtered
        [6e-4, 7.5e-5, 2e-4, 1e-3, 1e-2],  # one that only drifts
        [2e-4, 1e-4, 3e-3, 4e-2, 1e-1],  # and one that is moved about
    ]
)
NOISE = 4e-4
_HALF = np.r_[0, np.geomspace(0.002, 0.475, 15)]
KNOTS = np.r_[_HALF, 1 - _HALF[::-1]]  # across a gap, dense near its ends


def wander(values: Array32, known: Mask, beats: Array) -> Array32:
    """A line through the median of each heart cycle that is mostly known."""
    edges = np.r_[0, beats[:-1] + CUT * np.diff(beats), len(values)].astype(np.int64)
    levels, found = _medians(values, known, edges)
    if not found.any():
        return np.full_like(values, np.median(values[known]) if known.any() else 0)
    centres = (edges[1:] + edges[:-1]) / 2
    return np.interp(np.arange(len(values)), centres[found], levels[found]).astype(np.float32)


def across(
    residual: Array32, known: Mask, gaps: Spans, fs: float
) -> Iterator[tuple[Array, Array, float]]:
    """Per gap: a Gaussian process's mean and standard deviation, and the size that it found.

    It sees the residual in bins that widen with distance. Its covariance is a sum of Matérn-3/2
    kernels (1 + x) exp(-x), of which the quick ones average out in a wide bin. The sets of
    `VARIANCES` are averaged by their likelihood.
    """
    reach = np.r_[0, np.maximum((REACH_S * fs).round().astype(int), 1 + np.arange(len(REACH_S)))]
    edges = np.stack([gaps[:, :1] - reach[::-1], gaps[:, 1:] + reach], 1).clip(0, len(known))
    counts, totals, moments = (
        np.diff(each[edges]).reshape(len(gaps), -1) for each in _running_sums(residual, known)
    )
    there, divisor = counts > 0, np.maximum(counts, 1)
    level = totals.sum(1, keepdims=True) / divisor.sum(1, keepdims=True)
    means, times = totals / divisor - level, (moments / divisor - gaps[:, :1]) / fs
    kept = (1 + (counts / fs)[..., None] / (4 * SCALES_S)) ** -0.5
    knots = KNOTS * (np.diff(gaps) - 1) / fs
    gram = _covariance(times, times, kept, kept)
    gram += np.eye(times.shape[1]) * (NOISE / divisor + 1e-6 + 1e3 * ~there)[:, None]
    cross = _covariance(times, knots, kept * there[..., None], np.ones((*knots.shape, 1)))
    seen, wanted = (
        np.maximum(there.sum(1), 1),
        np.broadcast_to((means * there)[..., None], (*gram.shape[:-1], 1)),
    )
    solved = np.linalg.solve(gram, np.concatenate([cross, wanted], -1))
    sizes = (solved[..., -1:] * wanted).sum((-2, -1)) / seen + 1e-12
    likelihood = -(seen * np.log(sizes) + np.linalg.slogdet(gram)[1]) / 2
    shares = np.exp(likelihood - likelihood.max(0))
    shares /= shares.sum(0)
    left = np.maximum(VARIANCES.sum(1)[:, None, None] - (solved[..., :-1] * cross).sum(2), 0)
    mean = level + np.einsum("vg,vgbk,gb->gk", shares, solved[..., :-1], means)
    variance, size = np.einsum("vg,vgk->gk", shares * sizes, left), (shares * sizes).sum(0)
    for row, length in enumerate(np.diff(gaps)[:, 0]):
        at = np.arange(length) / fs
        own, deviation = (
            np.interp(at, knots[row], each) for each in (mean[row], variance[row] ** 0.5)
        )
        yield own, deviation, float(size[row])


def _covariance(times: Array, others: Array, sizes: Array, other_sizes: Array) -> Array:
    """(sets of variances, gaps, times, others)."""
    lags = np.abs(times[:, :, None] - others[:, None]).astype(np.float32)[..., None] / SCALES_S
    lags = np.minimum(lags, 30)
    kernels = (1 + lags) * np.exp(-lags) * sizes[:, :, None] * other_sizes[:, None]
    return np.moveaxis(kernels @ VARIANCES.T, -1, 0)


@compiled
def _running_sums(values: Array32, known: Mask) -> Array:
    """(3, samples + 1): of the known samples' count, values and places."""
    sums = np.zeros((3, len(values) + 1))
    for at in range(len(values)):
        sums[0, at + 1] = sums[0, at] + known[at]
        sums[1, at + 1] = sums[1, at] + known[at] * values[at]
        sums[2, at + 1] = sums[2, at] + known[at] * at
    return sums


def _medians(values: Array32, known: Mask, edges: Indices) -> tuple[Array32, Mask]:
    places = edges[:-1, None] + (np.diff(edges)[:, None] * np.arange(SURVEYED)) // SURVEYED
    count = known[places].sum(1)
    ranked = np.sort(np.where(known[places], values[places], np.inf), 1)
    found = (count > KNOWN_SHARE * SURVEYED) & (np.diff(edges) > np.median(np.diff(edges)) / 2)
    return ranked[np.arange(len(count)), count // 2], found
