"""The signal on both sides of a gap, in bins that widen with distance, and what it foretells."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import torch
from torch import Tensor

from reservoir_ebm.core.arrays import Array, Spans

BINS = 16  # on each side
INNER_BINS = 12  # a coarse outline of a candidate's contents
INNER_EDGES = np.linspace(0, 1, INNER_BINS + 1)
NEAREST_S, FURTHEST_S = 0.001, 0.35
SCALES_S = (0.004, 0.016, 0.064, 0.25, 1.0, 4.0)


@dataclass(frozen=True)
class Bins:
    """`edges` (gaps, 2 BINS + INNER_BINS + 1) run from the left flank through the gap to the right.

    `widths` and `outward` (2 BINS,) are the flank bins' sizes in samples, and their centres in
    seconds from the gap's nearer sample. `across` (gaps, 1) is from its first sample to its last.
    """

    edges: Array
    widths: Array
    outward: Array
    across: Array

    @classmethod
    def around(cls, gaps: Spans, fs: float) -> "Bins":
        reach, widths, outward = _flank(fs)
        start, stop = gaps[:, :1], gaps[:, 1:]
        edges = np.hstack([start - reach[::-1], start + (stop - start) * INNER_EDGES, stop + reach])
        return cls(edges, widths, outward, (stop - start - 1) / fs)


@lru_cache
def _flank(fs: float) -> tuple[Array, Array, Array]:
    """The far edges of one side's bins; then the `widths` and `outward` of both sides'."""
    reach, least = np.round(np.geomspace(NEAREST_S, FURTHEST_S, BINS) * fs), np.arange(BINS) + 1.0
    reach = least + np.maximum.accumulate(np.maximum(reach - least, 0))  # no bin is empty
    widths = np.diff(reach, prepend=0)
    outward = (reach - (widths - 1) / 2) / fs
    return reach, np.r_[widths[::-1], widths], np.r_[outward[::-1], outward]


def flank_part(bins: Tensor) -> Tensor:
    """(..., all bins) -> (..., 2 BINS)."""
    return torch.cat([bins[..., :BINS], bins[..., -BINS:]], -1)


def kriging(bins: Bins, variances: Tensor, noise: Tensor) -> Tensor:
    """(gaps, bins, shapes): carries a mismatch with the flanks into the gap, by a Gaussian process.

    Its covariance is a constant plus Matérn-3/2 kernels (1 + x) exp(-x), of `variances` (gaps,
    scales). A bin that was not measured has so much `noise` (gaps, bins) that it drops out. Such
    a kernel factors at the gap's edge, so the mismatch becomes a few coefficients on the curves
    that `shapes` gives, and the covariance between the two sides follows from those too.
    """
    variances = variances.double()
    outward, across = variances.new_tensor(bins.outward), variances.new_tensor(bins.across)
    lags = _scaled((outward[BINS:, None] - outward[BINS:]).abs().view(1, -1))[0]
    within = (variances @ ((1 + lags) * (-lags).exp())).view(-1, BINS, BINS)
    beyond = _scaled(outward[None, BINS:])
    decay = variances[..., None] * (-beyond).exp()
    side = torch.cat([(1 + beyond) * decay, decay], 1).mT
    between = side.flip(1) @ _curves(across + outward[BINS:])
    rows = [[within.flip(1, 2), between], [between.mT, within]]
    gram = torch.cat([torch.cat(row, 2) for row in rows], 1) + 1 + noise.diag_embed()
    factors = side.new_zeros(len(side), 2 * BINS, 2 * side.shape[2] + 1)
    factors[:, :BINS, : side.shape[2]], factors[:, BINS:, side.shape[2] : -1] = side.flip(1), side
    factors[..., -1] = 1
    return torch.cholesky_solve(factors, torch.linalg.cholesky(gram)).float()


def shapes(since: Tensor, until: Tensor) -> Tensor:
    """Seconds from the gap's first sample, and to its last: (gaps, n) -> (gaps, shapes, n)."""
    return torch.cat([_curves(since), _curves(until), torch.ones_like(since[:, None])], 1)


def _curves(seconds: Tensor) -> Tensor:
    """(gaps, n) -> (gaps, 2 scales, n): how the mismatch at one edge fades."""
    inward = _scaled(seconds)
    decay = (-inward).exp()
    return torch.cat([decay, inward * decay], 1)


def _scaled(seconds: Tensor) -> Tensor:
    """(gaps, n) -> (gaps, scales, n)."""
    return (seconds[:, None] / seconds.new_tensor(SCALES_S)[:, None]).clamp(max=30)
