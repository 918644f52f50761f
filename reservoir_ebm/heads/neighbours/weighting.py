"""From a gap's neighbours to its ensemble."""

import torch
from torch import Tensor, nn

from reservoir_ebm.heads.adjustment import GaussianProcess, ridge_mixing
from reservoir_ebm.heads.neighbours.context import Context
from reservoir_ebm.heads.neighbours.ensemble import KNOTS, NEVER, Ensemble
from reservoir_ebm.heads.neighbours.features import BINS, FEATURES, POWER, Comparison
from reservoir_ebm.heads.neighbours.matching import FLOOR, GAP_FEATURES, Matches, perceptron

# Log variances before training: at each of the Gaussian process's scales, then of its noise.
START_VARIANCES = (-9.0, -8.0, -7.0, -6.0, -4.0, -2.0, -8.0)
FAR_SHARE = 0.15  # of the distance at one end, that counts at the other
SOURCE_GAIN = 5.0  # so that the sources' logits learn faster than the other weights
LOG_LIMIT, LEAST_RIDGE_LOGIT = 7.0, -25.0


class Weighting(nn.Module):
    """With dₖ the distance of neighbour k, and f a small network of its features and the others':

        log weight = 2 fₖ - POWER log dₖ,  at each knot, and once more for the ridge regression

    The network also sets, for each gap, the Gaussian process that joins a neighbour to the flanks,
    and the ridge regression across neighbours that removes what their mismatch explains.
    """

    def __init__(self, rank: int, hidden: int) -> None:
        super().__init__()
        self.own = nn.Linear(FEATURES, hidden)
        self.shared = nn.Linear(FEATURES + GAP_FEATURES, hidden)
        self.pooled = nn.Linear(hidden, hidden, bias=False)
        self.judge = perceptron(hidden, hidden, KNOTS + 2)
        self.sizes = [len(START_VARIANCES), 2 * rank, 2 * BINS, 2, 2, 1]
        self.settings = perceptron(FEATURES + GAP_FEATURES + hidden, hidden, sum(self.sizes))
        self.source_logits = nn.Parameter(torch.tensor([-1 / SOURCE_GAIN, -1]))

    def forward(self, context: Context, matches: Matches, members: int | None = None) -> Ensemble:
        """All neighbours inform the regression, and so many of the likeliest become `members`."""
        comparison = Comparison(context, matches)
        scores, settings = self._network(comparison)
        variances, key_axes, bins, key_sides, flank_sides, ridge = settings.split(self.sizes, -1)
        variances = variances * variances.new_tensor(START_VARIANCES).exp()
        process = GaussianProcess(
            comparison.flanks, comparison.bin_weights, variances[:, :-1], variances[:, -1:]
        )
        in_keys = _regressors(matches.mismatch, comparison.prior, key_sides, key_axes)
        in_flanks = _regressors(comparison.shape, comparison.prior, flank_sides, bins)
        logits = _log_weights(scores[..., :-1], matches)

        order = logits[..., :KNOTS].softmax(1).sum(-1).argsort(1, descending=True)
        rows = (order + order.shape[1] * torch.arange(len(order)).to(order)[:, None]).flatten()

        def ranked(values: Tensor) -> Tensor:
            return values.flatten(0, 1).index_select(0, rows).view(values.shape)

        logits, imputed = ranked(logits), ranked(comparison.imputed[..., 1])
        shares = (logits[..., -1] - 3 * imputed).clamp(min=LEAST_RIDGE_LOGIT).softmax(1)
        inflation = (ranked(scores[..., -1:])[:, :members] / 2).clamp(-2, 2).exp()
        regressors = ranked(torch.cat([in_keys, in_flanks], -1))
        return Ensemble(
            context.values,
            matches,
            process,
            ranked(matches.shifts),
            process.coefficients(ranked(comparison.residual)),
            ridge_mixing(regressors, shares, ridge, inflation, members),
            logits[:, :members, :KNOTS],
            SOURCE_GAIN * self.source_logits,
            imputed[:, :members],
            ranked(matches.distance)[:, :members],
        )

    def _network(self, comparison: Comparison) -> tuple[Tensor, Tensor]:
        """Each neighbour's scores, given the rest of its set, and each gap's positive settings."""
        features, prior = comparison.features(), comparison.prior
        typical = prior @ features
        summary = torch.cat([typical[:, 0], comparison.matches.gap_features], -1)
        hidden = nn.functional.silu(self.own(features - typical) + self.shared(summary)[:, None])
        pooled = prior @ hidden
        logs = self.settings(torch.cat([summary, pooled[:, 0]], -1))
        return self.judge(hidden + self.pooled(pooled)), logs.clamp(-LOG_LIMIT, LOG_LIMIT).exp()


def _log_weights(scores: Tensor, matches: Matches) -> Tensor:
    """(gaps, neighbours, KNOTS + 1), with 0 for the best. The last weighs both ends alike."""
    along = torch.linspace(FAR_SHARE, 1 - FAR_SHARE, KNOTS).to(scores)
    left, right = matches.distance.chunk(2, -1)
    distance = left.lerp(right, torch.cat([along, along.mean()[None]]))
    logits = 2 * scores - POWER * distance.log() + NEVER * ~matches.found[..., None]
    return logits - logits.amax(1, keepdim=True).detach()


def _regressors(mismatch: Tensor, prior: Tensor, by_side: Tensor, by_axis: Tensor) -> Tensor:
    """(gaps, neighbours, 2, n) -> (..., 2 n), of length 1 a side before the learned scales."""
    typical = prior @ mismatch.square().sum(-1) + FLOOR
    sides = (typical.rsqrt() * by_side[:, None])[..., None]
    return (mismatch * (sides * by_axis.reshape(len(by_axis), 1, 2, -1))).flatten(2)
