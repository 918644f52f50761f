"""A gap's neighbours, placed between steps, with a learned distance between keys."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from reservoir_ebm.core.arrays import Array, Indices, Spans
from reservoir_ebm.core.spans import lengths_of
from reservoir_ebm.heads.neighbours.context import Context
from reservoir_ebm.heads.neighbours.search import search

GAP_FEATURES = 7
LENGTHS_S, USUAL_S, LENGTH_SPREAD = (0.002, 6.0), 0.3, 1.5  # of gaps, as the networks see them
USUAL_FS, CROWD_S = 300, 0.25
FLOOR = 1e-5


@dataclass(frozen=True)
class Matches:
    """Of each gap's neighbours. The last axis of `shifts` and `distance` is for the two ends."""

    gaps: Spans
    leads: Indices
    ends: Array  # (gaps, 2): the places at which the shifts hold
    gap_features: Tensor  # (gaps, GAP_FEATURES)
    kinds: Tensor  # (neighbours,): whether each matches both ends, the left or the right
    found: Tensor  # (gaps, neighbours)
    shifts: Tensor  # (gaps, neighbours, 2), in samples
    mismatch: Tensor  # (gaps, neighbours, 2, rank)
    distance: Tensor  # (gaps, neighbours, 2): the mismatch, squared


class Matcher(nn.Module):
    """distance = ‖D Δ(forward key at the start)‖² + ‖D Δ(backward key at the end)‖².

    D is diagonal, and comes from a small network of the gap. The search finds whole steps; one
    Gauss-Newton step, with a D of its own, then moves each end between steps.
    """

    def __init__(self, rank: int, hidden: int) -> None:
        super().__init__()
        self.rank, self.sizes = rank, [2 * rank, 2 * rank, 3 * 2]
        self.settings = perceptron(GAP_FEATURES, hidden, sum(self.sizes))

    def forward(
        self, context: Context, keys: Tensor, rows: slice, reach: int, counts: Indices
    ) -> Matches:
        """For those `rows` of the context's gaps. `keys` are (2, leads, rank, time)."""
        gaps, leads = context.gaps[rows], context.leads[rows]
        anchors, gap_features = context.anchors(gaps), keys.new_tensor(_described(context, rows))
        sides = gap_features[:, None, 3:5, None]
        log_scales, log_timing, springs = self.settings(gap_features).split(self.sizes, -1)
        scales = log_scales.view(-1, 1, 2, self.rank).exp() * sides
        timing = log_timing.view(-1, 1, 2, self.rank).exp() * sides
        arrays = keys.numpy(force=True), context.weight_by_step, leads, anchors
        steps, found = search(*arrays, scales[:, 0].numpy(force=True), reach, counts)

        places = anchors[:, None] + np.pad(steps, ((0, 0), (1, 0), (0, 0)))  # the gap's own first
        around = np.array([places - 1, places, places + 1]).clip(0, keys.shape[-1] - 1)
        before, key, after = _gathered(keys, leads, around)
        difference, slope = key[:, 1:] - key[:, :1], (after - before)[:, 1:] / 2
        whole = torch.from_numpy(steps).to(keys.device)
        kinds = torch.from_numpy(np.arange(3).repeat(counts)).to(keys.device)
        springs = springs.view(-1, 3, 2).index_select(1, kinds)
        moves = _gauss_newton(difference * timing, slope * timing, whole, springs, gap_features)
        mismatch = difference.addcmul(moves[..., None], slope) * scales
        return Matches(
            gaps,
            leads,
            context.grid[anchors],
            gap_features,
            kinds,
            torch.from_numpy(found).to(keys.device),
            (whole + moves.double()) * context.step,
            mismatch,
            mismatch.square().sum(-1) + FLOOR,
        )


def perceptron(inputs: int, hidden: int, outputs: int) -> nn.Sequential:
    """One hidden layer, and outputs that start at zero."""
    last = nn.Linear(hidden, outputs)
    nn.init.zeros_(last.weight)
    nn.init.zeros_(last.bias)
    return nn.Sequential(nn.Linear(inputs, hidden), nn.SiLU(), last)


def _gathered(keys: Tensor, leads: Indices, steps: Indices) -> Tensor:
    """At `steps` (..., gaps, neighbours, 2): forward keys, and backward; (..., 2, rank)."""
    _, count, rank, size = keys.shape
    rows = np.arange(2) * count + leads[:, None, None]
    places = torch.from_numpy(rows * rank * size + steps).to(keys.device)
    axes = size * torch.arange(rank, device=keys.device)[:, None]  # each in turn stays in the cache
    return keys.take(axes + places.flatten()).T.reshape(*steps.shape, rank)


def _described(context: Context, rows: slice) -> Array:
    """Log length and its square, log rate, whether each side is there, and how much it lacks."""
    gaps, leads, fs = context.gaps[rows, :, None], context.leads[rows], context.fs
    seconds = (lengths_of(context.gaps[rows]) / fs).clip(*LENGTHS_S)
    length = np.log(seconds / USUAL_S) / LENGTH_SPREAD
    rate = np.full(len(gaps), np.log(min(fs / USUAL_FS, 4)))
    outward = np.array([[-1, 0], [0, 1]])
    touching = context.weights(gaps + outward, leads)[..., 0] == 1
    near = context.weights(gaps + outward * round(CROWD_S * fs), leads)[..., 0]
    return np.column_stack([length, length**2 / 3, rate, touching, 2 * (1 - near)])


def _gauss_newton(
    difference: Tensor, slope: Tensor, whole: Tensor, springs: Tensor, gap_features: Tensor
) -> Tensor:
    """The moves x of both ends, (gaps, neighbours, 2) in steps, that minimise

    Σ over ends of (‖difference + x slope‖² / ‖difference‖² + damping x²) + spring stretch²

    where the stretch is how far the two ends' shifts then differ. None is over two steps.
    """
    size = difference.square().sum(-1) + FLOOR
    spring = (springs[..., 0] - 2 - 2 * gap_features[:, :1]).clamp(max=5).exp()
    curvature = slope.square().sum(-1) / size + (springs[..., 1:] - 4).exp()
    tension = spring * whole.diff()[..., 0]
    force = torch.stack([tension, -tension], -1) - (difference * slope).sum(-1) / size
    determinant = curvature.prod(-1) + spring * curvature.sum(-1)
    moves = curvature.flip(-1) * force + (spring * force.sum(-1))[..., None]
    return 2 * torch.tanh(moves / determinant[..., None] / 2)
