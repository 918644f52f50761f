"""Carrying a residual from the two flanks of a gap into it, by a Gaussian process."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from reservoir_ebm.core.arrays import Array, Indices, Mask, Signal, Spans
from reservoir_ebm.core.running import running_total

NEAREST_S = 0.001  # the far edge of the first bin, if that holds a sample
SCALES_S = (0.004, 0.016, 0.064, 0.25, 1.0, 4.0)
UNMEASURED_NOISE, UNMEASURED = 0.01, 1e-4  # a bin's noise grows as its weight falls to this
JITTER = 1e-6
FADED = 30  # scales away, past which exp(-x) would be slow and make no difference


@dataclass(frozen=True)
class Flanks:
    """So many `bins` on each side of each gap, which widen with distance out to `reach_s`.

    Arrays over bins are `(..., 2 bins)`, in the order of time.
    """

    gaps: Spans
    fs: float
    reach_s: float
    bins: int

    @cached_property
    def reach(self) -> Indices:
        """(bins + 1,): one side's edges, in samples from the gap. No bin is empty."""
        wanted = np.round(np.geomspace(NEAREST_S, self.reach_s, self.bins) * self.fs)
        widened = np.maximum.accumulate(np.r_[0, wanted] - np.arange(self.bins + 1))
        return (np.arange(self.bins + 1) + widened).astype(np.int64)

    @cached_property
    def edges(self) -> Indices:
        """(gaps, 2, bins + 1): of the left flank's bins and the right's, in samples."""
        return self.gaps[..., None] + np.array([-self.reach[::-1], self.reach])

    def means(self, values: Signal, known: Mask, leads: Indices) -> tuple[Tensor, Tensor]:
        """Each bin's mean of the `known` `values`, (leads, samples), and the share known."""
        edges = self.edges.clip(0, known.shape[1])
        near = slice(edges.min(), edges.max())
        terms = np.array([np.where(known[:, near], values[:, near], 0), known[:, near]], float)
        totals = running_total(terms)[:, leads[:, None, None], edges - near.start]
        sums, counts = np.diff(totals)
        means, shares = sums / np.maximum(counts, 1), counts / np.diff(self.edges)
        return torch.from_numpy(means).flatten(1), torch.from_numpy(shares).flatten(1)


class GaussianProcess:
    """A residual r, in QRS heights, with the covariance

        cov(r(t), r(u)) = 1 + Σⱼ vⱼ (1 + xⱼ) exp(-xⱼ),    xⱼ = |t - u| / scaleⱼ

    which is a level plus Matérn-3/2 kernels of `variances` v, (gaps, scales). It is seen as the
    means of the flanks' bins, under white `noise` of that variance a sample, (gaps, 1). A bin's
    weight, (gaps, 2 bins), is 1 if it was measured, and at 0 it drops out. Kernels that are
    quicker than a bin is wide average out in it.

    Such a kernel is Markov in its value and slope. So all that the flanks say of the gap is a few
    `coefficients`, on `curves` that fade from its two edges. Gradients pass through.
    """

    def __init__(
        self,
        flanks: Flanks,
        weights: Tensor,
        variances: Tensor,
        noise: Tensor,
        scales_s: Sequence[float] = SCALES_S,
    ) -> None:
        self.flanks, self.weights, self.variances = flanks, weights, variances.double()
        tensor = self.variances.new_tensor
        self.scales = tensor(scales_s)[:, None] * flanks.fs
        widths = tensor(np.diff(flanks.reach))
        outward = tensor(flanks.reach[1:]) - (widths - 1) / 2  # from the gap's nearer sample
        kept = (1 + (widths - 1) / (4 * self.scales)).rsqrt()  # of each kernel, in each bin

        lags = self._scaled((outward[:, None] - outward).abs())
        kernels = (1 + lags) * (-lags).exp() * kept * kept.T[..., None]
        within = torch.einsum("gs,asb->gab", self.variances, kernels)
        beyond = self._scaled(outward)
        decay = self.variances[..., None] * (-beyond).exp() * kept
        right = torch.cat([(1 + beyond) * decay, decay], 1).mT  # its bins' covariance, by curve
        left, none = right.flip(1), torch.zeros_like(right)
        across = tensor(np.diff(flanks.gaps) - 1) + outward
        between = left @ (self._fading(across) * kept.repeat(2, 1))
        gram = _blocks([within.flip(1, 2), between], [between.mT, within]) + 1

        unmeasured = UNMEASURED_NOISE * ((1 - weights) / (weights + UNMEASURED)).square()
        noise = noise / torch.cat([widths.flip(0), widths]) + unmeasured + JITTER
        self.factor = torch.linalg.cholesky(gram + noise.diag_embed())
        level = torch.ones_like(right[..., :1])
        self.cross = _blocks([left, none, level], [none, right, level])
        self.gain = torch.cholesky_solve(self.cross, self.factor)

    def mean(self, residuals: Tensor, places: Array) -> Tensor:
        """Of residuals (gaps, k, 2 bins), at `places` (gaps, n) in the gaps: (gaps, k, n)."""
        return self.coefficients(residuals) @ self.curves(places, residuals)

    def deviation(self, places: Array) -> Tensor:
        """(gaps, n): the standard deviation around the mean, without the white noise."""
        curves = self.curves(places, self.variances)
        explained = (curves * (self.cross.mT @ self.gain @ curves)).sum(1)
        return (1 + self.variances.sum(1, keepdim=True) - explained).clamp(min=0).sqrt()

    def size(self, residuals: Tensor) -> Tensor:
        """(gaps, k): rᵀ K⁻¹ r a measured bin, the factor by which the variances were too low."""
        white = torch.linalg.solve_triangular(self.factor, residuals.double().mT, upper=False)
        size: Tensor = white.square().sum(1) / self.weights.sum(1, keepdim=True).clamp(min=1)
        return size

    def coefficients(self, residuals: Tensor) -> Tensor:
        """(gaps, k, 2 bins) -> (gaps, k, curves)."""
        return residuals @ self.gain.to(residuals)

    def curves(self, places: Array, like: Tensor, rows: Indices | slice = slice(None)) -> Tensor:
        """At `places` (rows, n) in those gaps: (rows, curves, n), in the precision of `like`."""
        start, stop = self.flanks.gaps[rows].T[..., None]
        since, until = like.new_tensor(places - start), like.new_tensor(stop - 1 - places)
        level = torch.ones_like(since[:, None])
        return torch.cat([self._fading(since), self._fading(until), level], 1)

    def _fading(self, samples: Tensor) -> Tensor:
        """(gaps, n) from an edge -> (gaps, 2 scales, n): how its value and its slope fade."""
        inward = self._scaled(samples)
        decay = (-inward).exp()
        return torch.cat([decay, inward * decay], 1)

    def _scaled(self, samples: Tensor) -> Tensor:
        """(..., n) -> (..., scales, n)."""
        return (samples[..., None, :] / self.scales.to(samples)).clamp(max=FADED)


def _blocks(*rows: list[Tensor]) -> Tensor:
    return torch.cat([torch.cat(row, 2) for row in rows], 1)
