"""The signal on both sides of a gap, in bins that widen with distance, and what it foretells."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from reservoir_ebm.core.arrays import Array, Spans

BINS = 16  # on each side
INNER_BINS = 12  # a coarse outline of a candidate's contents
NEAREST_S, FURTHEST_S = 0.001, 0.35
SCALES_S = (0.004, 0.016, 0.064, 0.25, 1.0, 4.0)


@dataclass(frozen=True)
class Bins:
    """`edges` (gaps, 2 BINS + INNER_BINS + 1) run from the left flank through the gap to the right.

    `widths` (2 BINS,) and `times` (gaps, 2 BINS) are the flank bins' sizes in samples, and their
    centres in seconds from the gap's first sample; `outward` (2 BINS,), from its nearer end.
    """

    edges: Array
    widths: Array
    times: Array
    outward: Array

    @classmethod
    def around(cls, gaps: Spans, fs: float) -> "Bins":
        reach = np.round(np.geomspace(NEAREST_S, FURTHEST_S, BINS) * fs)
        least = np.arange(1.0, BINS + 1)
        reach = least + np.maximum.accumulate(np.maximum(reach - least, 0))  # no bin is empty
        start, stop = gaps[:, :1], gaps[:, 1:]
        inner = start + (stop - start) * np.linspace(0, 1, INNER_BINS + 1)
        edges = np.hstack([start - reach[::-1], inner, stop + reach])
        widths = np.diff(reach, prepend=0)
        centres = (edges[:, 1:] + edges[:, :-1] - 1) / 2 - start
        times = np.hstack([centres[:, :BINS], centres[:, -BINS:]]) / fs
        return cls(
            edges,
            np.r_[widths[::-1], widths],
            times,
            -np.r_[times[0, :BINS], times[0, :BINS][::-1]],
        )


def flank_part(bins: Tensor) -> Tensor:
    """(..., all bins) -> (..., 2 BINS)."""
    return torch.cat([bins[..., :BINS], bins[..., -BINS:]], -1)


def kriging(bins: Bins, residuals: Tensor, variances: Tensor, noise: Tensor) -> Tensor:
    """Carry each candidate's mismatch with the flanks into the gap, by a Gaussian process.

    Its covariance is a constant plus Matérn-3/2 kernels (1 + x) exp(-x), of `variances` (gaps,
    scales). A bin that was not measured has so much `noise` (gaps, bins) that it drops out. Such
    a kernel factors at the gap's edge, so `residuals` (gaps, candidates, bins) become a few
    coefficients, (gaps, candidates, shapes), on the curves that `shapes` gives.
    """
    times, variances = torch.as_tensor(bins.times, device=noise.device), variances.double()
    lags = _scaled((times[:, :, None] - times[:, None]).abs().flatten(1))
    gram = (variances[:, None] @ ((1 + lags) * (-lags).exp())).view(-1, 2 * BINS, 2 * BINS)
    outward = _scaled(torch.as_tensor(bins.outward, device=noise.device)[None])
    decay = variances[..., None] * (-outward).exp()
    factors = torch.cat([(1 + outward) * decay, decay], 1)
    left = torch.arange(2 * BINS, device=noise.device) < BINS
    factors = torch.cat([factors * left, factors * ~left, torch.ones_like(factors[:, :1])], 1)
    return residuals @ torch.linalg.solve(gram + 1 + noise.diag_embed(), factors.mT).float()


def shapes(since: Tensor, until: Tensor) -> Tensor:
    """Seconds from the gap's first sample, and to its last: (gaps, n) -> (gaps, shapes, n)."""
    curves = []
    for inward in (_scaled(since), _scaled(until)):
        decay = (-inward).exp()
        curves += [decay, inward * decay]
    return torch.cat([*curves, torch.ones_like(since[:, None])], 1)


def _scaled(seconds: Tensor) -> Tensor:
    """(gaps, n) -> (gaps, scales, n)."""
    return (seconds[:, None] / seconds.new_tensor(SCALES_S)[:, None]).clamp(max=30)
