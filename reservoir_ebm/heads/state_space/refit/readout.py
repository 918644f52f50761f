"""A gap's samples as a linear function of the states at its ends, fitted around those states."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from reservoir_ebm.core.arrays import Array, Indices, Spans
from reservoir_ebm.heads.adjustment import ridge_mixing
from reservoir_ebm.heads.memory.context import Context
from reservoir_ebm.heads.state_space.refit.neighbours import find_neighbours
from reservoir_ebm.heads.state_space.refit.states import States
from reservoir_ebm.heads.strip import BRIDGED

EDGES_S = (0.005, 0.011, 0.017, 0.025, 0.05, 0.1, 0.2, 0.4)  # of the bins beside a gap
EDGE_SIZES = (1.0, 8.0, 8.0, 8.0, 3.0, 3.0, 3.0, 3.0)  # as regressors, before training
NEAR_BINS = 4  # these count in the distance too
# Before training, for a gap of USUAL_S; and the power of the gap's length with which each grows.
START = {
    "power": (2.0, -0.1),  # of the distance, by which a neighbour's weight falls
    "ridge": (0.6, 0.5),
    "inflation": (1.0, 0.0),  # of the residuals
    "edges": (5.0, 0.0),  # in the distance
    "spread": (1.0, 0.0),
}
USUAL_S = 0.3
FAR_SHARE = 0.05  # of the distance at one end, that counts at the other
REWEIGHTINGS, SOFTNESS = 3, 0.3  # toward the least absolute error
SETTINGS_GAIN = 20.0  # so that these learn faster than the observers
FLOOR, NEVER = 1e-4, -30.0


@dataclass(frozen=True)
class Prediction:
    """`centre` and `spread` are (gaps, places); `members` and `weights` (gaps, neighbours, places).

    A member is the readout's prediction plus one neighbour's residual. `distance` and `moments`,
    (gaps,), are the nearest neighbour's, and how many there were to choose from.
    """

    centre: Tensor
    spread: Tensor
    members: Tensor
    weights: Tensor
    distance: Tensor
    moments: Indices


class LocalReadout(nn.Module):
    """ŷ[t] = line[t] + C[t] x + c[t], where x is the two states and the samples beside the gap.

    C is a ridge regression on the neighbours, each weighted by a power of its distance, and c a
    robust mean of their residuals. What is trained is how: the power, the ridge and x's scales.
    """

    def __init__(self, rank: int, neighbours: Sequence[int], reach: int) -> None:
        super().__init__()
        self.counts, self.reach = np.array(neighbours), reach
        sizes = [*START.values(), *[(1.0, 0.0)] * (2 * rank), *[(s, 0.0) for s in EDGE_SIZES * 2]]
        self.start_settings: Tensor
        start = torch.tensor([(np.log(size), power) for size, power in sizes]).float().T
        self.register_buffer("start_settings", start.contiguous())
        self.settings = nn.Parameter(torch.zeros(start.shape))

    def forward(self, states: States, gaps: Spans, places: Array) -> Prediction:
        """At `places`, (gaps, n), which are samples of the strip."""
        context, tensor = states.context, states.values.new_tensor
        anchors = context.anchors(gaps)
        beside = gaps - np.array([1, 0])
        sides = (context.weight_between(beside, beside + 1) > 0).astype(np.float32)
        arrays = states.values.detach().cpu().numpy(), context.grid_weight[0], anchors, sides
        steps, penalties, moments = find_neighbours(*arrays, self.reach, self.counts)
        steps = np.pad(steps, ((0, 0), (1, 0), (0, 0)))  # the gap itself comes first
        shifts = torch.from_numpy(steps * context.step).to(states.values.device)
        power, ridge, inflation, edges, spread, scales = self._settings(gaps, context.strip.fs)

        at = torch.from_numpy(anchors[:, None] + steps).to(states.values.device)
        own = torch.stack([states.values[way].T[at[..., way]] for way in (0, 1)], 2)
        levels, flanks = _beside(context, gaps, shifts, tensor(sides))
        apart = (own[:, 1:] - own[:, :1]) * tensor(sides)[:, None, :, None]
        distance = apart.square().sum(-1) + edges * flanks[..., 1:NEAR_BINS].square().sum(-1)
        distance = (distance + FLOOR) * tensor(penalties + FLOOR)[..., None]
        absent = NEVER * tensor(penalties == 0)[..., None]
        distance = distance - absent

        shares = (absent - power * distance.sum(-1, keepdim=True).log())[..., 0].softmax(1)
        regressors = torch.cat([apart.flatten(2), flanks.flatten(2)], -1) * scales
        size = shares[:, None] @ regressors.square().sum(-1, keepdim=True)
        mixing = ridge_mixing(regressors, shares, (ridge * size)[:, 0] + FLOOR**2, inflation)

        along = (places - gaps[:, :1] + 1) / (np.diff(gaps) + 1)
        copies, sources = context.values.read(places, along, shifts[:, 1:].contiguous())
        ramps = tensor(np.stack([1 - along, along], 1))
        members = (mixing @ copies.baddbmm(levels[:, 1:], ramps, alpha=-1)) + levels[:, :1] @ ramps
        logits = absent - power * (distance @ ramps.lerp(ramps.flip(1), FAR_SHARE)).log()
        weights = logits.add(sources == BRIDGED, alpha=NEVER / 2).softmax(1)
        centre, deviation = _robust_mean(members, weights)
        nearest = distance.sum(-1).amin(1)
        return Prediction(centre, spread[:, 0] * deviation, members, weights, nearest, moments)

    def _settings(self, gaps: Spans, fs: float) -> tuple[Tensor, ...]:
        """Those of START, (gaps, 1, 1) each, and the regressors' scales."""
        lengths = np.log(np.clip(np.diff(gaps) / fs, 0.02, 6) / USUAL_S)
        terms = self.settings.new_tensor(np.c_[np.ones(len(gaps)), lengths])
        values = (terms @ (self.start_settings + SETTINGS_GAIN * self.settings)).clamp(-7, 7).exp()
        return values[:, None].tensor_split(list(range(1, len(START) + 1)), -1)


def _beside(context: Context, gaps: Spans, shifts: Tensor, sides: Tensor) -> tuple[Tensor, Tensor]:
    """The level at each end, (gaps, 1 + neighbours, 2), and how the neighbours' flanks differ.

    A flank, (gaps, neighbours, 2, bins), is the step between the levels and then bins that run
    outward, less their side's level. Bins that the gap itself lacks are 0.
    """
    bins = len(EDGES_S)
    reach = np.maximum(np.round(np.array([0, *EDGES_S]) * context.strip.fs), np.arange(bins + 1))
    edges = gaps[..., None] + np.array([[-1], [1]]) * reach
    along = np.tile(np.repeat([0.0, 1.0], bins + 1), (len(gaps), 1))
    totals, _ = context.total.read(edges.reshape(len(gaps), -1), along, shifts)
    means = (totals.unflatten(-1, (2, -1)).diff() / totals.new_tensor(np.diff(edges[0]))).float()
    levels = means[..., 0].lerp(means[..., 0].flip(-1), 1 - sides[:, None])
    flanks = torch.cat([levels.diff()[..., None].expand(-1, -1, 2, 1), means[..., 1:]], -1)
    flanks[..., 1:] -= levels[..., None]
    ends = edges[..., :-1], edges[..., 1:]
    measured = sides.new_tensor(context.weight_between(np.minimum(*ends), np.maximum(*ends)))
    return levels, (flanks[:, 1:] - flanks[:, :1]) * (measured * sides[..., None])[:, None]


def _robust_mean(members: Tensor, weights: Tensor) -> tuple[Tensor, Tensor]:
    """Between the weighted mean and the median, and the mean distance from it: (gaps, places)."""
    centre = (weights * members).sum(1, keepdim=True)
    apart = (members - centre).abs()
    soft = SOFTNESS * (weights * apart).sum(1, keepdim=True) + FLOOR
    for _ in range(REWEIGHTINGS):
        pull = weights / (apart + soft)
        centre = (pull * members).sum(1, keepdim=True) / pull.sum(1, keepdim=True)
        apart = (members - centre).abs()
    return centre[:, 0], (weights * apart).sum(1)
