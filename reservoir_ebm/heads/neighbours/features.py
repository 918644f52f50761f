"""How each neighbour compares with its gap, and the features by which it is weighed."""

import numpy as np
import torch
from torch import Tensor, nn

from reservoir_ebm.heads.adjustment import Flanks
from reservoir_ebm.heads.neighbours.context import Context
from reservoir_ebm.heads.neighbours.ensemble import NEVER
from reservoir_ebm.heads.neighbours.matching import Matches

FEATURES = 27
FLANK_S, BINS, INNER_BINS = 0.35, 16, 12  # bins on each side, and across a neighbour's contents
ZONES = (BINS // 4, BINS // 4, BINS // 2)  # of a flank's bins: the far, the middle and the near
EDGE_S = 0.08  # of a neighbour's flanks, checked for samples that were not measured
POWER = 2.0  # before training, a neighbour's weight falls as this power of its distance
IMPUTED_PENALTY = 5.0  # on the prior log weight of a neighbour of which nothing was measured
STRETCH_SHARE, STRETCH_S = 0.04, 0.003  # a usual stretch: this share of the gap, plus this
# The floor, centre and spread of each kind of feature's log.
DISTANCE, SQUARED_ERROR, SHIFT_S = (0, -3, 2), (1e-6, -7, 3), (0.5, 2.5, 1)
PRIOR, AMPLITUDE = (1e-4, -4.5, 3), (0.003, -3, 2)


class Comparison:
    """The gap's flanks less each neighbour's. Shapes begin with (gaps, neighbours).

    residual   (..., 2 BINS)
    level      (..., 2): the residual's mean on each side
    shape      (..., 2, BINS): what is left of the residual, in bins that were measured
    outline    (..., INNER_BINS): the neighbour's contents, brought to the gap's level
    imputed    (..., 3): the share not measured of its left flank, contents and right flank
    prior      (gaps, 1, neighbours): weights that need no training
    """

    def __init__(self, context: Context, matches: Matches) -> None:
        self.matches, self.flanks = matches, Flanks(matches.gaps, context.fs, FLANK_S, BINS)
        means = self._bin_means(context)
        flanks = torch.cat([means[..., :BINS], means[..., -BINS:]], -1)
        self.residual = flanks[:, :1] - flanks[:, 1:]
        weights = means.new_tensor(context.weights(self.flanks.edges, matches.leads)).square()
        self.bin_weights, weights = weights.flatten(1), weights[:, None]
        sided = self.residual.unflatten(-1, (2, BINS))
        self.level = (sided * weights).sum(-1) / (weights.sum(-1) + 1e-3)
        self.shape = (sided - self.level[..., None]) * weights
        across = torch.linspace(0, 1, INNER_BINS).to(means)
        ramp = self.level[..., :1].lerp(self.level[..., 1:], across)
        self.outline = (means[:, 1:, BINS:-BINS] + ramp).detach()

        start, stop = (matches.gaps[:, None] + matches.shifts.numpy(force=True).round()).T
        stop, edge = np.maximum(stop, start + 1), round(EDGE_S * context.fs)
        edges = np.array([start - edge, start, stop, stop + edge]).T
        self.imputed = means.new_tensor(1 - context.weights(edges, matches.leads))
        logits = NEVER * ~matches.found - POWER * matches.distance.detach().sum(-1).log()
        self.prior = (logits - IMPUTED_PENALTY * self.imputed[..., 1]).softmax(1)[:, None]

    def features(self) -> Tensor:
        """(gaps, neighbours, FEATURES). Only the distances carry a gradient."""
        matches, outline, fs = self.matches, self.outline, self.flanks.fs
        shift_s = matches.shifts.detach().to(outline) / fs
        gap_s = outline.new_tensor(np.diff(matches.gaps) / fs)[:, None]
        stretch = shift_s.diff() / (STRETCH_SHARE * gap_s + STRETCH_S)
        amplitude = _pooled((outline - _pooled(outline, INNER_BINS)).square(), INNER_BINS).sqrt()
        columns = [
            _log(matches.distance, *DISTANCE),
            _log(matches.distance.sum(-1, keepdim=True), *DISTANCE),
            _log(self._squared_errors(), *SQUARED_ERROR),
            stretch.square().log1p(),
            stretch.tanh(),
            _log(shift_s[..., :1].abs(), *SHIFT_S),
            _log(self.prior.mT, *PRIOR),
            _log(amplitude, *AMPLITUDE),
            3 * self.imputed,
            nn.functional.one_hot(matches.kinds, 3).to(outline).expand(len(outline), -1, -1),
        ]
        return torch.cat(columns, -1)

    def _squared_errors(self) -> Tensor:
        """Against the flanks by zone, and in slope; against the other neighbours; and in level."""
        shape, level, near = self.shape.detach().flatten(2), self.level.detach(), ZONES[-1]
        slopes = shape[..., BINS - near : BINS + near].unflatten(-1, (2, near)).diff().flatten(2)
        anomaly = self.outline - self.prior @ self.outline
        errors = torch.cat([shape, slopes, anomaly, level.diff(), level], -1).square_()
        thirds = [INNER_BINS // 3] * 3
        return _pooled(errors, *ZONES, *ZONES[::-1], near - 1, near - 1, *thirds, 1, 2)

    def _bin_means(self, context: Context) -> Tensor:
        """(gaps, 1 + neighbours, bins), the gap's own first: left flank, contents, right flank."""
        gaps, shifts = self.matches.gaps, nn.functional.pad(self.matches.shifts, (0, 0, 1, 0))
        inner = np.linspace(0, 1, INNER_BINS + 1)
        left, right = self.flanks.edges.swapaxes(0, 1)
        edges = np.hstack([left, gaps[:, :1] + np.diff(gaps) * inner[1:-1], right])
        along = np.tile(np.pad(inner, BINS, "edge"), (len(gaps), 1))
        totals, _ = context.totals.read(edges, along, shifts, self.matches.leads)
        return (totals.diff() / totals.new_tensor(np.diff(edges))[:, None]).float()


def _log(values: Tensor, floor: float, centre: float, spread: float) -> Tensor:
    """Brings a kind of feature to about ±1."""
    return ((values + floor).log() - centre) / spread


def _pooled(values: Tensor, *counts: int) -> Tensor:
    """The means of runs of so many columns. A product is far quicker than reducing a short axis."""
    return values @ values.new_tensor(np.eye(len(counts)).repeat(counts, 0) / counts)
