"""The signal on both sides of a gap, in bins that widen with distance, and what it says of the gap."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from reservoir_ebm.heads.strip import Array

BINS = 16  # on each side
INNER_BINS = 12  # a coarse outline of a candidate's contents
NEAREST_S, FURTHEST_S = 0.001, 0.35
SCALES_S = (0.004, 0.016, 0.064, 0.25, 1.0, 4.0)


@dataclass(frozen=True)
class Bins:
    """`edges` (gaps, 2 BINS + INNER_BINS + 1) run from the left flank through the gap to the right.

    `widths` (2 BINS,) and `times` (gaps, 2 BINS) are the flank bins' sizes in samples, and their
    centres in seconds from the gap's first sample.
    """

    edges: Array
    widths: Array
    times: Array

    @classmethod
    def around(cls, gaps: Array, fs: float) -> "Bins":
        reach = np.round(np.geomspace(NEAREST_S, FURTHEST_S, BINS) * fs)
        reach = np.maximum(reach, np.arange(1, BINS + 1))
        start, stop = gaps[:, :1], gaps[:, 1:]
        inner = start + (stop - start) * np.linspace(0, 1, INNER_BINS + 1)
        edges = np.hstack([start - reach[::-1], inner, stop + reach])
        widths = np.diff(reach, prepend=0)
        centres = (edges[:, 1:] + edges[:, :-1] - 1) / 2 - start
        times = np.hstack([centres[:, :BINS], centres[:, -BINS:]]) / fs
        return cls(edges, np.r_[widths[::-1], widths], times)


def flank_part(bins: Tensor) -> Tensor:
    """(..., all bins) -> (..., 2 BINS)."""
    return torch.cat([bins[..., :BINS], bins[..., -BINS:]], -1)


def covariance(first: Tensor, second: Tensor, variances: Tensor) -> Tensor:
    """A sum of Matérn-3/2 kernels and a constant. (gaps, m), (gaps, n) seconds -> (gaps, m, n)."""
    lag = (first[:, :, None] - second[:, None, :]).abs()
    scaled = (lag[:, None] / lag.new_tensor(SCALES_S)[:, None, None]).clamp_(max=40)
    shapes = (1 + scaled).mul_(scaled.neg_().exp_())
    return (variances[:, None] @ shapes.flatten(2)).view_as(lag) + 1


def kriging_weights(times: Tensor, residuals: Tensor, variances: Tensor, noise: Tensor) -> Tensor:
    """Gaussian-process weights, (gaps, candidates, bins), for residuals of the same shape.

    Times `covariance(times, places)`, they carry each candidate's mismatch with the flanks into
    the gap. A bin that was not measured has so much `noise`, (gaps, bins), that it drops out.
    """
    gram = covariance(times.double(), times.double(), variances.double()) + noise.diag_embed()
    return torch.linalg.solve(gram, residuals.mT.double()).mT.float()
