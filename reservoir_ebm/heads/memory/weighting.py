"""From a gap's candidates to a weighted set of completions."""

from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from reservoir_ebm.core.arrays import Array
from reservoir_ebm.heads.analogs.copies import read_copies
from reservoir_ebm.heads.analogs.ridge import ridge_mixing
from reservoir_ebm.heads.memory.context import Recall
from reservoir_ebm.heads.memory.flanks import (
    BINS,
    INNER_BINS,
    SCALES_S,
    Bins,
    flank_part,
    kriging,
    shapes,
)
from reservoir_ebm.heads.memory.matching import CONTEXT, FLOOR, Matches, perceptron

KNOTS = 5  # places across the gap at which a candidate has its own weight
ZONES = (4, 4, 8, 8, 4, 4)  # flank bins, pooled: far, middle and near on the left, then the right
TRAITS = 27
START_VARIANCES = (-9.0, -8.0, -7.0, -6.0, -4.0, -2.0, -8.0)  # logs: each of SCALES_S, then noise


@dataclass(frozen=True)
class Plan:
    """All that is needed to give each gap's members and their weights at any of its samples."""

    recall: Recall
    gaps: NDArray[np.int64]
    matches: Matches
    ramps: Tensor  # (gaps, candidates, shapes)
    mixing: Tensor  # (gaps, candidates, candidates)
    logits: Tensor  # (gaps, candidates, KNOTS)
    source_logits: Tensor  # (2,): for a sample that is an earlier fill, and for a bridged one
    borrowed: Tensor  # (gaps, candidates): the share of a candidate that was not measured

    def at(self, places: Array, rows: slice = slice(None)) -> tuple[Tensor, Tensor, Tensor]:
        """Joined copies, adjusted members and weights: (gaps, candidates, places) each."""
        strip, (start, stop) = self.recall.strip, self.gaps[rows].T[..., None]
        along = _along(places, self.matches.ends[rows])
        shifts = self.matches.shifts[rows]
        copies, sources = read_copies(self.recall.values, strip.source, places, along, shifts)
        seconds = torch.as_tensor(np.stack([places - start, stop - 1 - places]) / strip.fs)
        joined = copies.baddbmm(self.ramps[rows], shapes(*seconds.to(copies)))
        knot = torch.as_tensor((places - start + 0.5) / (stop - start) * (KNOTS - 1)).to(copies)
        hats = (1 - (knot[:, None] - torch.arange(KNOTS).to(copies)[:, None]).abs()).relu()
        sources, (filled, bridged) = sources.float(), self.source_logits
        # The parabola through 0, `filled` and `bridged` is quicker than looking each one up.
        slopes = torch.addcmul(2 * filled - bridged / 2, sources, bridged / 2 - filled)
        logits = (self.logits[rows].clamp(min=-30) @ hats).addcmul_(sources, slopes)
        return joined, self.mixing[rows] @ joined, logits.softmax(1)


class Weigher(nn.Module):
    """Weighs the candidates against each other, joins each to the flanks, and corrects it.

    The correction is a weighted ridge regression, across the candidates, from their mismatch
    with the gap to their contents. What the mismatch explains is taken away.
    """

    def __init__(self, rank: int, hidden: int) -> None:
        super().__init__()
        self.own = nn.Linear(TRAITS, hidden)
        self.shared = nn.Linear(TRAITS + CONTEXT, hidden)
        self.pooled = nn.Linear(hidden, hidden, bias=False)
        self.judge = perceptron(hidden, hidden, KNOTS + 2)
        self.sizes = [len(SCALES_S) + 1, 2 * rank + 2 * BINS, 4, 1]
        self.settings = perceptron(TRAITS + CONTEXT + hidden, hidden, sum(self.sizes))
        self.source_logits = nn.Parameter(torch.tensor([-0.2, -1.0]))

    def forward(
        self, recall: Recall, gaps: NDArray[np.int64], matches: Matches, views: Tensor
    ) -> Plan:
        bins = Bins.around(gaps, recall.strip.fs)
        means = _bin_means(recall, bins, matches)
        measured = recall.trust_between(bins.edges[:, :-1], bins.edges[:, 1:])
        trust = flank_part(torch.as_tensor(measured).to(means)).square()
        residual = flank_part(means[:, :1] - means[:, 1:])
        sided, weight = residual.unflatten(-1, (2, BINS)), trust.view(-1, 1, 2, BINS)
        level = (sided * weight).sum(-1) / (weight.sum(-1) + 1e-3)
        flank = (sided - level[..., None]) * weight

        lacking = _lacking(recall, gaps, matches).to(means)
        absent = -30.0 * ~matches.found
        prior = (absent - 2 * matches.energy.sum(-1).log() - 5 * lacking[..., 1]).softmax(1)
        prior = prior.detach()[:, None]
        traits = _traits(recall, gaps, matches, views, means, flank, level, lacking, prior)
        typical = prior @ traits
        summary = torch.cat([typical[:, 0], matches.context], -1)
        hidden = nn.functional.silu(self.own(traits - typical) + self.shared(summary)[:, None])
        pooled = prior @ hidden
        verdicts = self.judge(hidden + self.pooled(pooled))
        settings = self.settings(torch.cat([summary, pooled[:, 0]], -1)).clamp(-7, 7)
        variances, scales, blocks, ridge = settings.split(self.sizes, -1)

        leaning = torch.linspace(0.15, 0.85, KNOTS).to(means)
        leaning = torch.cat([leaning, leaning.new_tensor([0.5])])
        energy = matches.energy[..., :1].lerp(matches.energy[..., 1:], leaning).log()
        logits = 2 * verdicts[..., :-1] - 2 * energy + absent[..., None]
        logits = logits - logits.amax(1, keepdim=True).detach()

        variances = (variances + variances.new_tensor(START_VARIANCES)).exp()
        noise = variances[:, -1:] / torch.as_tensor(bins.widths).to(means) + 1e-6
        noise = noise + 0.01 * (1 - trust).square() / (trust + 1e-4) ** 2
        ramps = kriging(bins, residual, variances[:, :-1], noise)

        shares = (logits[..., -1] - 3 * lacking[..., 1]).clamp(min=-25).softmax(1)
        parts = [_normalised(each, prior) for each in (matches.mismatch, flank)]
        sizes = blocks.exp().view(-1, 2, 1, 2, 1).unbind(1)
        clues = [(part * size).flatten(2) for part, size in zip(parts, sizes, strict=True)]
        clue = torch.cat(clues, -1) * scales.exp()[:, None]
        mixing = ridge_mixing(
            clue, shares, ridge.exp(), (verdicts[..., -1:] / 2).clamp(-2, 2).exp()
        )
        return Plan(
            recall,
            gaps,
            matches,
            ramps,
            mixing,
            logits[..., :-1],
            5 * self.source_logits,
            lacking[..., 1],
        )


def _along(places: Array, ends: Array) -> Array:
    return np.clip((places - ends[:, :1]) / np.maximum(ends[:, 1:] - ends[:, :1], 1e-6), 0, 1)


def _bin_means(recall: Recall, bins: Bins, matches: Matches) -> Tensor:
    """(gaps, 1 + candidates, bins): the gap's own, then each candidate's."""
    shifts = torch.cat([torch.zeros_like(matches.shifts[:, :1]), matches.shifts], 1)
    along = np.clip((np.arange(bins.edges.shape[1]) - BINS) / INNER_BINS, 0, 1)
    along = np.tile(along, (len(bins.edges), 1))
    totals, _ = read_copies(recall.total, recall.strip.source, bins.edges, along, shifts)
    return (totals.diff() / torch.as_tensor(np.diff(bins.edges)).to(totals)[:, None]).float()


def _lacking(recall: Recall, gaps: NDArray[np.int64], matches: Matches) -> Tensor:
    """(gaps, candidates, 3): the distrust in a candidate's left flank, contents and right flank."""
    flank = round(0.08 * recall.strip.fs)
    ends = gaps[:, None] + matches.shifts.detach().round().cpu().numpy()
    start, stop = ends[..., 0], np.maximum(ends[..., 1], ends[..., 0] + 1)
    edges = np.stack([start - flank, start, stop, stop + flank], -1)
    return torch.from_numpy(1 - recall.trust_between(edges[..., :-1], edges[..., 1:]))


def _traits(
    recall: Recall,
    gaps: NDArray[np.int64],
    matches: Matches,
    views: Tensor,
    means: Tensor,
    flank: Tensor,
    level: Tensor,
    lacking: Tensor,
    prior: Tensor,
) -> Tensor:
    """(gaps, candidates, TRAITS): what a candidate is judged by."""
    flat = flank.detach().flatten(2)
    zones = torch.stack([zone.square().mean(-1) for zone in flat.split(list(ZONES), -1)], -1)
    near = flat[..., BINS - 8 : BINS + 8].unflatten(-1, (2, 8))
    rough = near.diff().square().mean(-1)
    level = level.detach()
    across = torch.linspace(0, 1, INNER_BINS).to(means)
    outline = means[:, 1:, BINS:-BINS].detach() + level[..., :1].lerp(level[..., 1:], across)
    odd = (outline - prior @ outline).square().unflatten(-1, (3, -1)).mean(-1)
    tilt = (level[..., :1] - level[..., 1:]).square()
    sizes = torch.cat([zones, rough, odd, tilt, level.square().mean(-1, keepdim=True)], -1)
    seconds = matches.shifts.detach().to(means) / recall.strip.fs
    length = torch.as_tensor(np.diff(gaps) / recall.strip.fs).to(means)[:, None]
    stretch = seconds.diff() / (0.04 * length + 0.003)
    energy = matches.energy.log()
    return torch.cat(
        [
            (energy + 3) / 2,
            (matches.energy.sum(-1, keepdim=True).log() + 3) / 2,
            ((sizes + FLOOR / 10).log() + 7) / 3,
            stretch.square().log1p(),
            stretch.tanh(),
            (seconds[..., :1].abs() + 0.5).log() - 2.5,
            (prior.mT + 1e-4).log() / 3 + 1.5,
            (
                (outline - outline.mean(-1, keepdim=True)).square().mean(-1, keepdim=True).sqrt()
                + 0.003
            ).log()
            / 2
            + 1.5,
            3 * lacking,
            nn.functional.one_hot(views, 3).to(means).expand(len(gaps), -1, -1),
        ],
        -1,
    )


def _normalised(sided: Tensor, prior: Tensor) -> Tensor:
    """(gaps, candidates, 2, n), scaled so that each side of a likely candidate has length 1."""
    return sided * (prior @ sided.square().sum(-1) + FLOOR).rsqrt()[..., None]
