"""The memory head's energy: a learned distance between reservoir states, and its candidates."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from reservoir_ebm.core.arrays import Array, Indices, Spans
from reservoir_ebm.core.spans import lengths_of
from reservoir_ebm.heads.memory.context import Context
from reservoir_ebm.heads.memory.keys import Keys
from reservoir_ebm.heads.memory.search import search
from reservoir_ebm.reservoirs import principal_axes

WHITENED = 128  # principal axes of the states on which the metric is learned
CROWD_S = 0.25
GAP_FEATURES = 7
FLOOR = 1e-5
DRAFT_REACH, DRAFT_COUNTS = 2, (2, 3, 3)  # a draft looks this many times less far, for so many


@dataclass(frozen=True)
class Matches:
    """`shifts` and `energy` are (gaps, candidates, 2), for the two ends; shifts are in samples.

    `mismatch` (gaps, candidates, 2, rank) is what the energy squares, `gap_features` (gaps,
    GAP_FEATURES) describes the gap, and `ends` (gaps, 2) are the positions at which the shifts
    hold. `side` (candidates,) says whether each matches both ends, the left or the right.
    """

    gaps: Spans
    leads: Indices
    shifts: Tensor
    found: Tensor
    mismatch: Tensor
    energy: Tensor
    gap_features: Tensor
    ends: Array
    side: Tensor


class Matcher(nn.Module):
    """E = ‖P_f Δ(forward state at the start)‖² + ‖P_b Δ(backward state at the end)‖².

    A small network of the gap's length scales the axes of P. The search finds whole steps; one
    Gauss-Newton step, in a metric of its own, then moves each end between steps.
    """

    whitening: Tensor

    def __init__(self, rank: int, candidates: Sequence[int], reach: int, hidden: int) -> None:
        super().__init__()
        self.rank, self.counts, self.reach = rank, np.array(candidates), reach
        self.register_buffer("whitening", torch.empty(0))
        self.metric = nn.Parameter(torch.empty(0))
        self.settings = perceptron(GAP_FEATURES, hidden, 4 * rank + 6)

    def start(self, states: Tensor) -> None:
        """Whiten (2, rows, units) training states, and start from their leading axes."""
        whitenings, metrics = [], []
        for rows in states:
            _, axes, variances = principal_axes(rows, 0.0, WHITENED)
            variances = variances + 1e-5 * variances[0]
            whitenings.append(axes / variances.sqrt() / 8)
            leading = torch.eye(len(variances), self.rank, device=rows.device)
            metrics.append(2 * leading * (variances / variances[0])[:, None] ** 0.2)
        self.whitening, self.metric.data = torch.stack(whitenings), torch.stack(metrics)

    def projection(self) -> Tensor:
        """(2, units, rank): P, forward and backward."""
        return self.whitening @ self.metric

    def forward(
        self, context: Context, keys: Keys, gaps: Spans, leads: Indices, draft: bool = False
    ) -> Matches:
        """A `draft` looks less far, and for fewer."""
        device = self.metric.device
        reach = self.reach // DRAFT_REACH if draft else self.reach
        counts = np.minimum(self.counts, DRAFT_COUNTS) if draft else self.counts
        gap_features = torch.as_tensor(
            _gap_features(context, gaps, leads), dtype=torch.float32, device=device
        )
        sides = gap_features[:, None, 3:5]
        axes, timing, rest = self.settings(gap_features).split(
            [2 * self.rank, 2 * self.rank, 6], -1
        )
        axes, timing = (each.view(-1, 1, 2, self.rank).exp() for each in (axes, timing))
        anchors, scales = context.anchors(gaps), (axes * sides[..., None])[:, 0].numpy(force=True)
        steps, real = search(
            keys.values, context.grid_weight, leads, anchors, scales, reach, counts
        )
        key, slope = keys.at(leads, np.hstack([anchors[:, None], anchors[:, None] + steps]))
        whole, found, side = (
            torch.from_numpy(each).to(device) for each in (steps, real, np.arange(3).repeat(counts))
        )
        difference, slope = key[:, 1:] - key[:, :1], slope[:, 1:]
        settings = rest.view(-1, 3, 2).index_select(1, side)
        subsample_shift = _subsample_shift(
            difference * timing, slope * timing, whole, sides, settings, gap_features
        )
        mismatch = difference.addcmul(subsample_shift[..., None], slope) * (axes * sides[..., None])
        shifts = (whole + subsample_shift.double()) * context.step
        energy = mismatch.square().sum(-1) + FLOOR
        ends = context.grid[anchors]
        return Matches(gaps, leads, shifts, found, mismatch, energy, gap_features, ends, side)


def perceptron(inputs: int, hidden: int, outputs: int) -> nn.Sequential:
    """One hidden layer, and outputs that start at zero."""
    last = nn.Linear(hidden, outputs)
    nn.init.zeros_(last.weight)
    nn.init.zeros_(last.bias)
    return nn.Sequential(nn.Linear(inputs, hidden), nn.SiLU(), last)


def _gap_features(context: Context, gaps: Spans, leads: Indices) -> Array:
    """Log length and its square, log rate, whether each side is there, and how whole it is."""
    fs, features = context.strip.fs, np.empty((len(gaps), GAP_FEATURES))
    length, crowd = np.log((lengths_of(gaps) / fs).clip(0.002, 6) / 0.3) / 1.5, round(CROWD_S * fs)
    ends = gaps[:, [0, 1, 0, 1]]
    beside = context.weight_between(
        ends - np.array([1, 0, crowd, 0]), ends + np.array([0, 1, 0, crowd]), leads
    )
    features[:, 0], features[:, 1], features[:, 2] = (
        length,
        length**2 / 3,
        np.log(min(fs, 1200) / 300),
    )
    features[:, 3:5], features[:, 5:] = beside[:, :2] > 0.99, 2 - 2 * beside[:, 2:]
    return features


def _subsample_shift(
    difference: Tensor,
    slope: Tensor,
    whole: Tensor,
    sides: Tensor,
    settings: Tensor,
    gap_features: Tensor,
) -> Tensor:
    """The steps, (gaps, candidates, 2), that best align both ends without much stretching."""
    size = difference.square().sum(-1) + FLOOR
    pull, curve = ((each * slope).sum(-1) * sides / size for each in (difference, slope))
    spring = (settings[..., 0] - 2 - 2 * gap_features[:, :1]).clamp(max=5).exp()
    curve = curve + (settings[..., 1:] - 4).exp()
    tension = spring * (whole[..., 1] - whole[..., 0])
    left, right = tension - pull[..., 0], -tension - pull[..., 1]
    determinant = curve.prod(-1) + spring * curve.sum(-1)
    shared = spring * (left + right)
    steps = torch.stack([curve[..., 1] * left + shared, curve[..., 0] * right + shared], -1)
    return 2 * torch.tanh(steps / determinant[..., None] / 2)
