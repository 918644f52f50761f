"""From a head's energy and spread to an interval, an expected error and a verdict."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from reservoir_ebm.heads.strip import Array
from reservoir_ebm.imputation.drafts import EVIDENCE, Draft

COVERAGE = 0.9
RIGHT_ERROR = 0.1  # of the lead's QRS height: a fill with a larger mean error is wrong
CONFIDENCE = 0.9  # the chance of being right from which a fill is reliable
MIN_GAPS = 50  # with fewer to go by, no fill is called reliable
POINTS = 16  # samples of each gap on which the interval is fitted


class Calibration(nn.Module):
    """Three linear models of a draft's evidence, fitted on validation data.

    They give the log of the expected error and the log of the factor on the raw interval, each
    on top of the raw interval's own size, and the log odds that the fill is right. Until it is
    fitted, it calls no fill reliable.
    """

    centre: Tensor
    spread: Tensor
    limits: Tensor
    weights: Tensor
    gaps: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("centre", torch.zeros(EVIDENCE))
        self.register_buffer("spread", torch.ones(EVIDENCE))
        self.register_buffer("limits", torch.zeros(2, EVIDENCE))
        self.register_buffer("weights", torch.zeros(EVIDENCE + 1, 3))
        self.register_buffer("gaps", torch.tensor(0))

    @property
    def fitted(self) -> bool:
        return int(self.gaps) >= MIN_GAPS

    def forward(self, drafts: Sequence[Draft]) -> Array:
        """(drafts, 3): expected error in QRS heights, interval factor, chance of being right."""
        evidence = self._evidence(drafts)
        error, factor, odds = (self._design(evidence) @ self.weights.double().cpu()).T
        chance = odds.sigmoid() * self.fitted
        return torch.stack([_base(evidence, error).exp(), factor.exp(), chance], 1).numpy()

    def fit(self, drafts: Sequence[Draft], truths: Sequence[Array], right: Sequence[bool]) -> None:
        """`truths` are the gaps' hidden samples, in the lead's unit."""
        evidence = self._evidence(drafts)
        self.centre = evidence.mean(0).float()
        self.spread = evidence.std(0, correction=0).clamp(min=0.05).float()
        self.limits = torch.stack([evidence.amin(0), evidence.amax(0)]).float()
        errors, needs = zip(*map(_misses, drafts, truths), strict=True)
        log_error, log_need = (torch.tensor(np.log(np.array(x) + 1e-4)) for x in (errors, needs))
        design, labels = self._design(evidence), torch.tensor(list(right)).double()
        weights = torch.zeros(EVIDENCE + 1, 3, dtype=torch.float64, requires_grad=True)
        optimizer = torch.optim.LBFGS([weights], max_iter=80, line_search_fn="strong_wolfe")

        def loss() -> Tensor:
            optimizer.zero_grad()
            error, factor, odds = (design @ weights).T
            ratio = log_error - _base(evidence, error)
            short = log_need - factor[:, None]
            total = (
                (ratio.clamp(max=20).exp() - ratio).mean()  # Gamma deviance: it fits the mean
                + 5 * torch.maximum(COVERAGE * short, (COVERAGE - 1) * short).mean()
                + nn.functional.binary_cross_entropy_with_logits(odds, labels)
                + (weights[:-1].square().sum() + 0.01 * weights[-1].square().sum()) / len(labels)
            )
            total.backward()
            return total

        with torch.enable_grad():
            optimizer.step(loss)
        self.weights, self.gaps = weights.detach().float(), torch.tensor(len(drafts))

    @staticmethod
    def _evidence(drafts: Sequence[Draft]) -> Tensor:
        return torch.from_numpy(np.stack([draft.evidence() for draft in drafts]))

    def _design(self, evidence: Tensor) -> Tensor:
        """Evidence beyond what validation showed is held at its edge: a line would run away."""
        low, high = self.limits.double().cpu()
        standard = (evidence.clamp(low, high) - self.centre.cpu()) / self.spread.cpu()
        return nn.functional.pad(standard, (0, 1), value=1.0)


def _base(evidence: Tensor, correction: Tensor) -> Tensor:
    """The log error: a normal error's mean size is a quarter of its 90% interval's width."""
    return evidence[:, 0] + np.log(0.25) + correction


def _misses(draft: Draft, truth: Array) -> tuple[float, Array]:
    """A draft's mean error, and the factor on its interval that each of some samples needs."""
    error = (truth - draft.values) / draft.gain
    below, above = draft.widths()
    need = np.where(error < 0, -error / below, error / above)
    points = ((np.arange(POINTS) + 0.5) / POINTS * len(need)).astype(int)
    return float(np.abs(error).mean()), need[points]
