"""From a head's energy and spread to an interval, an expected error and a verdict."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from reservoir_ebm.core.arrays import Array
from reservoir_ebm.imputation.raw_fill import FEATURES, TERMS, RawFill

COVERAGE = 0.9
RIGHT_ERROR = 0.1  # of the lead's QRS height: a fill with a larger mean error is wrong
CONFIDENCE = 0.9  # the chance of being right from which a fill is reliable
MIN_GAPS = 50  # with fewer to go by, no fill is called reliable
POINTS = 16  # samples of each gap on which the interval is fitted
HIDDEN = 24
PRIOR = 4.0  # weighs as much as a few gaps, so with few of them the hidden units fade away


class Calibration(nn.Module):
    """A small network from a raw's features to its doubts, fitted on validation data.

    It gives the log of the expected error, on top of the raw interval's own size; the log odds that
    the fill is right; and the weights of `RawFill.terms`, which sum to the log of the factor on the
    raw interval. Until it is fitted, it calls no fill reliable.
    """

    centre: Tensor
    spread: Tensor
    limits: Tensor
    hidden: Tensor
    weights: Tensor
    gaps: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("centre", torch.zeros(FEATURES))
        self.register_buffer("spread", torch.ones(FEATURES))
        self.register_buffer("limits", torch.zeros(2, FEATURES))
        self.register_buffer("hidden", torch.zeros(FEATURES + 1, HIDDEN))
        self.register_buffer("weights", torch.zeros(HIDDEN + FEATURES + 1, 2 + TERMS))
        self.register_buffer("gaps", torch.tensor(0))

    @property
    def fitted(self) -> bool:
        return int(self.gaps) >= MIN_GAPS

    def forward(self, raw_fills: Sequence[RawFill]) -> Array:
        """(fills, 2 + TERMS): error in QRS heights, chance of being right, the terms' weights."""
        features = _features(raw_fills)
        scores = _network(self._design(features), self.hidden.cpu(), self.weights.cpu()).double()
        scores[:, 0] = (_base(features) + scores[:, 0]).exp()
        scores[:, 1] = scores[:, 1].sigmoid() * self.fitted
        return scores.numpy()

    def fit(
        self, raw_fills: Sequence[RawFill], truths: Sequence[Array], right: Sequence[bool]
    ) -> None:
        """`truths` are the gaps' hidden samples, in the lead's unit."""
        features = _features(raw_fills)
        self.centre = features.mean(0)
        self.spread = features.std(0, correction=0).clamp(min=0.05)
        self.limits = torch.stack([features.amin(0), features.amax(0)])
        errors, needs, terms = (
            torch.tensor(np.array(each)).float()
            for each in zip(*map(_misses, raw_fills, truths), strict=True)
        )
        log_error, log_need = (errors + 1e-4).log() - _base(features), (needs + 1e-4).log()
        design, labels = self._design(features), torch.tensor(list(right)).float()
        hidden = 0.2 * torch.randn(self.hidden.shape, generator=torch.Generator().manual_seed(0))
        weights = torch.zeros(self.weights.shape)
        fitted = [hidden.requires_grad_(), weights.requires_grad_()]
        optimizer = torch.optim.LBFGS(fitted, max_iter=250, line_search_fn="strong_wolfe")

        def loss() -> Tensor:
            optimizer.zero_grad()
            scores = _network(design, hidden, weights)
            ratio = log_error - scores[:, 0]
            short = log_need - (terms * scores[:, None, 2:]).sum(-1)
            size = hidden.square().sum() + weights[:-1].square().sum()
            total = (
                (ratio.clamp(max=20).exp() - ratio).mean()  # Gamma deviance: it fits the mean
                + 5 * torch.maximum(COVERAGE * short, (COVERAGE - 1) * short).mean()
                + nn.functional.binary_cross_entropy_with_logits(scores[:, 1], labels)
                + (PRIOR * size + 0.01 * weights[-1].square().sum()) / len(labels)
            )
            total.backward()
            return total

        with torch.enable_grad():
            optimizer.step(loss)
        self.hidden, self.weights = hidden.detach(), weights.detach()
        self.gaps = torch.tensor(len(raw_fills))

    def _design(self, features: Tensor) -> Tensor:
        """Evidence beyond what validation showed is held at its edge: a line would run away."""
        low, high = self.limits.cpu()
        standard = (features.clamp(low, high) - self.centre.cpu()) / self.spread.cpu()
        return nn.functional.pad(standard, (0, 1), value=1.0)


def _features(raw_fills: Sequence[RawFill]) -> Tensor:
    return torch.from_numpy(np.stack([raw.features() for raw in raw_fills])).float()


def _network(design: Tensor, hidden: Tensor, weights: Tensor) -> Tensor:
    return torch.cat([nn.functional.silu(design @ hidden), design], 1) @ weights


def _base(features: Tensor) -> Tensor:
    """The log error: a normal error's mean size is a quarter of its 90% interval's width."""
    return features[:, 0] + np.log(0.25)


def _misses(raw: RawFill, truth: Array) -> tuple[float, Array, Array]:
    """A raw's mean error; at some samples, the factor that its interval needs, and the terms."""
    error = (truth - raw.values) / raw.gain
    points = ((np.arange(POINTS) + 0.5) / POINTS * len(error)).astype(int)
    side = (error[points] > 0).astype(int)
    need = np.abs(error[points]) / raw.widths[side, points]
    return float(np.abs(error).mean()), need, raw.terms()[side, points]
