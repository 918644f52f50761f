"""How each candidate compares with its gap, and the features by which it is weighed."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from reservoir_ebm.core.arrays import Array
from reservoir_ebm.core.spans import lengths_of
from reservoir_ebm.heads.adjustment import Flanks
from reservoir_ebm.heads.memory.context import Context
from reservoir_ebm.heads.memory.ensemble import NEVER
from reservoir_ebm.heads.memory.matching import Matches

FEATURES = 27
FLANK_S, BINS, INNER_BINS = 0.35, 16, 12
INNER_EDGES = np.linspace(0, 1, INNER_BINS + 1)
ALONG = np.pad(INNER_EDGES, BINS, "edge")[None]  # of each bin's edge, from one end to the other
ZONES = (4, 4, 8, 8, 4, 4)  # flank bins, pooled: far, middle and near on the left, then the right
NEAR_BINS = 8  # on each side, in which roughness is measured
EDGE_S = 0.08  # of a candidate's flanks, checked for samples that were not measured
ENERGY_POWER = 2.0  # before training, a candidate's weight falls as this power of its energy
IMPUTED_PENALTY = 5.0  # on the prior log weight of a candidate of which nothing was measured
STRETCH_SHARE, STRETCH_S = 0.04, 0.003  # a usual stretch: this share of the gap, plus this


@dataclass(frozen=True)
class _Log:
    """(log(x + floor) - centre) / spread, which brings a kind of feature to about ±1."""

    floor: float
    centre: float
    spread: float

    def __call__(self, values: Tensor) -> Tensor:
        return ((values + self.floor).log() - self.centre) / self.spread


ENERGY, SQUARED_ERROR = _Log(0, -3, 2), _Log(1e-6, -7, 3)
DISTANCE_S, PRIOR, AMPLITUDE = _Log(0.5, 2.5, 1), _Log(1e-4, -4.5, 3), _Log(0.003, -3, 2)


@dataclass(frozen=True)
class Comparison:
    """The gap's flanks less each candidate's. Shapes begin with (gaps, candidates)."""

    flanks: Flanks
    bin_weight: Tensor  # (gaps, 2 BINS): 1 for a bin that was measured
    residual: Tensor  # (..., 2 BINS)
    level: Tensor  # (..., 2): the residual's mean on each side
    shape: Tensor  # (..., 2, BINS): what is left of the residual, weighted
    outline: Tensor  # (..., INNER_BINS): the candidate's contents, brought to the gap's level
    imputed: Tensor  # (..., 3): the share not measured of its left flank, contents and right flank
    prior: Tensor  # (gaps, 1, candidates): weights that need no training

    @classmethod
    def of(cls, context: Context, matches: Matches) -> "Comparison":
        flanks = Flanks(matches.gaps, context.strip.fs, FLANK_S, BINS)
        inner = matches.gaps[:, :1] + np.diff(matches.gaps) * INNER_EDGES[1:-1]
        edges = np.hstack([flanks.edges[:, 0], inner, flanks.edges[:, 1]])
        means = _bin_means(context, edges, matches)
        measured = context.weight_between(edges[:, :-1], edges[:, 1:], matches.leads)
        bin_weight = flank_part(torch.as_tensor(measured).to(means)).square()
        residual = flank_part(means[:, :1] - means[:, 1:])
        sided, weight = residual.unflatten(-1, (2, BINS)), bin_weight.view(-1, 1, 2, BINS)
        level = (sided * weight).sum(-1) / (weight.sum(-1) + 1e-3)
        shape = (sided - level[..., None]) * weight
        across = torch.linspace(0, 1, INNER_BINS).to(means)
        outline = means[:, 1:, BINS:-BINS] + level[..., :1].lerp(level[..., 1:], across)
        imputed = _imputed_fractions(context, matches).to(means)
        logits = NEVER * ~matches.found - ENERGY_POWER * matches.energy.sum(-1).log()
        prior = (logits - IMPUTED_PENALTY * imputed[..., 1]).softmax(1).detach()[:, None]
        return cls(flanks, bin_weight, residual, level, shape, outline.detach(), imputed, prior)


def candidate_features(comparison: Comparison, matches: Matches, fs: float) -> Tensor:
    """(gaps, candidates, FEATURES). Only the energies carry a gradient."""
    outline, gaps = comparison.outline, matches.gaps
    shift_s = matches.shifts.detach().to(outline) / fs
    gap_s = torch.as_tensor(lengths_of(gaps) / fs).to(outline)[:, None, None]
    stretch = shift_s.diff() / (STRETCH_SHARE * gap_s + STRETCH_S)
    return torch.cat(
        [
            ENERGY(matches.energy),
            ENERGY(matches.energy.sum(-1, keepdim=True)),
            SQUARED_ERROR(_squared_errors(comparison)),
            stretch.square().log1p(),
            stretch.tanh(),
            DISTANCE_S(shift_s[..., :1].abs()),
            PRIOR(comparison.prior.mT),
            AMPLITUDE(
                _means((outline - _means(outline, (INNER_BINS,))).square(), (INNER_BINS,)).sqrt()
            ),
            3 * comparison.imputed,
            nn.functional.one_hot(matches.side, 3).to(outline).expand(len(gaps), -1, -1),
        ],
        -1,
    )


def _squared_errors(comparison: Comparison) -> Tensor:
    """Against the flanks by zone, and in slope; against the other candidates; and in level."""
    shape, level = comparison.shape.detach().flatten(2), comparison.level.detach()
    near = shape[..., BINS - NEAR_BINS : BINS + NEAR_BINS].unflatten(-1, (2, NEAR_BINS))
    oddness = comparison.outline - comparison.prior @ comparison.outline
    errors = torch.cat([shape, near.diff().flatten(2), oddness, level.diff(), level], -1)
    return _means(errors.square_(), (*ZONES, *[NEAR_BINS - 1] * 2, *[INNER_BINS // 3] * 3, 1, 2))


def _means(values: Tensor, counts: tuple[int, ...]) -> Tensor:
    """Of runs of so many columns. A product is far quicker than reducing a short axis."""
    pooling = np.eye(len(counts), dtype=np.float32).repeat(counts, 0) / np.array(counts, "f")
    return values @ torch.from_numpy(pooling).to(values.device)


def flank_part(bins: Tensor) -> Tensor:
    return torch.cat([bins[..., :BINS], bins[..., -BINS:]], -1)


def _bin_means(context: Context, edges: Array, matches: Matches) -> Tensor:
    """(gaps, 1 + candidates, bins): the gap's own, then each candidate's."""
    shifts = torch.cat([torch.zeros_like(matches.shifts[:, :1]), matches.shifts], 1)
    along = ALONG.repeat(len(edges), 0)
    totals, _ = context.total.read(edges, along, shifts, matches.leads)
    return (totals.diff() / torch.as_tensor(np.diff(edges)).to(totals)[:, None]).float()


def _imputed_fractions(context: Context, matches: Matches) -> Tensor:
    edge = round(EDGE_S * context.strip.fs)
    ends = matches.gaps[:, None] + matches.shifts.detach().round().cpu().numpy()
    start, stop = ends[..., 0], np.maximum(ends[..., 1], ends[..., 0] + 1)
    edges = np.stack([start - edge, start, stop, stop + edge], -1)
    return torch.from_numpy(
        1 - context.weight_between(edges[..., :-1], edges[..., 1:], matches.leads)
    )
