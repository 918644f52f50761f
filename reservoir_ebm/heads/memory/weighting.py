"""From a gap's candidates to a weighted set of completions."""

from collections.abc import Iterator, Sequence

import torch
from torch import Tensor, nn

from reservoir_ebm.heads.adjustment import ridge_mixing
from reservoir_ebm.heads.adjustment.gaussian_process import SCALES_S, GaussianProcess
from reservoir_ebm.heads.memory.candidates import (
    BINS,
    ENERGY_POWER,
    FEATURES,
    Comparison,
    candidate_features,
)
from reservoir_ebm.heads.memory.context import Context
from reservoir_ebm.heads.memory.ensemble import KNOTS, NEVER, Ensemble
from reservoir_ebm.heads.memory.matching import FLOOR, GAP_FEATURES, Matches, perceptron

# Log variances before training: of each of the Gaussian process's SCALES_S, then of its noise.
START_VARIANCES = (-9.0, -8.0, -7.0, -6.0, -4.0, -2.0, -8.0)
# How much the right end's energy counts, against the left's: at each knot, then for the whole gap.
RIGHT_SHARES = (0.15, 0.325, 0.5, 0.675, 0.85, 0.5)
SCORE_GAIN, SOURCE_GAIN = 2.0, 5.0  # so that these learn faster than the other weights
LOG_LIMIT, INFLATION_LOG_LIMIT = 7.0, 2.0
RIDGE_IMPUTED_PENALTY, RIDGE_LEAST_LOGIT = 3.0, -25.0


class CandidateWeighting(nn.Module):
    """Weighs the candidates, joins each to the flanks, and corrects it.

    With E_k the energy of candidate k, and f a small network of its features and the others':

    log weight  = SCORE_GAIN f_k - ENERGY_POWER log E_k, at each knot
    joined_k    = copy_k + the Gaussian process's prediction from its residual on the flanks
    member_k    = joined_k - what a ridge regression across candidates explains by their mismatch
    """

    def __init__(self, rank: int, hidden: int) -> None:
        super().__init__()
        self.own = nn.Linear(FEATURES, hidden)
        self.shared = nn.Linear(FEATURES + GAP_FEATURES, hidden)
        self.pooled = nn.Linear(hidden, hidden, bias=False)
        self.judge = perceptron(hidden, hidden, KNOTS + 2)
        self.sizes = [len(SCALES_S) + 1, 2 * rank + 2 * BINS, 4, 1]
        self.settings = perceptron(FEATURES + GAP_FEATURES + hidden, hidden, sum(self.sizes))
        self.source_logits = nn.Parameter(torch.tensor([-0.2, -1.0]))

    def forward(self, context: Context, matches: Matches, kept: int | None = None) -> Ensemble:
        """All candidates inform the regression, and the `kept` likeliest become members."""
        comparison = Comparison.of(context, matches)
        features = candidate_features(comparison, matches, context.strip.fs)
        scores, settings = self._network(features, matches.gap_features, comparison.prior)
        log_variances, scales, block_scales, ridge = settings.split(self.sizes, -1)
        logits, imputed = _log_weights(scores[..., :-1], matches), comparison.imputed[..., 1]

        regressors = _regressors(matches, comparison, block_scales.exp(), scales.exp())
        by_candidate = [logits, imputed, scores[..., -1:], regressors, comparison.residual]
        by_candidate += [matches.shifts, matches.energy]
        order = logits[..., :KNOTS].softmax(1).sum(-1).argsort(1, descending=True)
        logits, imputed, inflation, regressors, residual, shifts, energy = _in_order(
            by_candidate, order
        )
        ridge_logits = logits[..., -1] - RIDGE_IMPUTED_PENALTY * imputed
        mixing = ridge_mixing(
            regressors,
            ridge_logits.clamp(min=RIDGE_LEAST_LOGIT).softmax(1),
            ridge.exp(),
            (inflation[:, :kept] / 2).clamp(-INFLATION_LOG_LIMIT, INFLATION_LOG_LIMIT).exp(),
            kept,
        )
        variances = (log_variances + log_variances.new_tensor(START_VARIANCES)).exp()
        process = GaussianProcess(
            comparison.flanks, comparison.bin_weight, variances[:, :-1], variances[:, -1:]
        )
        return Ensemble(
            context,
            process,
            matches.gaps,
            matches.leads,
            matches.ends,
            shifts,
            process.coefficients(residual),
            mixing,
            logits[:, :kept, :KNOTS],
            SOURCE_GAIN * self.source_logits,
            imputed[:, :kept],
            energy[:, :kept],
        )

    def _network(
        self, features: Tensor, gap_features: Tensor, prior: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Each candidate's scores, given the rest of its set, and each gap's log settings."""
        typical = prior @ features
        summary = torch.cat([typical[:, 0], gap_features], -1)
        hidden = nn.functional.silu(self.own(features - typical) + self.shared(summary)[:, None])
        pooled = prior @ hidden
        settings = self.settings(torch.cat([summary, pooled[:, 0]], -1))
        return self.judge(hidden + self.pooled(pooled)), settings.clamp(-LOG_LIMIT, LOG_LIMIT)


def _log_weights(scores: Tensor, matches: Matches) -> Tensor:
    """(gaps, candidates, KNOTS + 1), with 0 for the best."""
    left, right = matches.energy.split(1, -1)
    energy = left.lerp(right, left.new_tensor(RIGHT_SHARES))
    logits = SCORE_GAIN * scores - ENERGY_POWER * energy.log() + NEVER * ~matches.found[..., None]
    return logits - logits.amax(1, keepdim=True).detach()


def _in_order(by_candidate: Sequence[Tensor], order: Tensor) -> Iterator[Tensor]:
    """Each of (gaps, candidates, ...), with every gap's candidates in its `order`."""
    rows = (order + torch.arange(0, order.numel(), order.shape[1]).to(order)[:, None]).flatten()
    return (each.flatten(0, 1).index_select(0, rows).view(each.shape) for each in by_candidate)


def _regressors(
    matches: Matches, comparison: Comparison, block_scales: Tensor, scales: Tensor
) -> Tensor:
    """Each candidate's mismatch in reservoir state and in the flanks' shape, on each side.

    Each of the four blocks has length 1 for a likely candidate, before the learned scales.
    """
    blocks = []
    sides, widths = block_scales.view(-1, 2, 1, 2).unbind(1), [matches.mismatch.shape[-1], BINS]
    parts = scales.split([2 * width for width in widths], -1)
    for mismatch, side, part in zip(
        (matches.mismatch, comparison.shape), sides, parts, strict=True
    ):
        typical = comparison.prior @ mismatch.square().sum(-1) + FLOOR
        factors = (typical.rsqrt() * side)[..., None] * part.view(len(part), 1, 2, -1)
        blocks.append((mismatch * factors).flatten(2))
    return torch.cat(blocks, -1)
