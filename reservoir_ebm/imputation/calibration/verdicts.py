"""From a raw fill to an interval, an expected error and a verdict."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from reservoir_ebm.core.arrays import Array, Indices, Mask
from reservoir_ebm.imputation.calibration.features import FEATURES, TERMS, RawFills
from reservoir_ebm.imputation.calibration.networks import SmallNetwork, pinball
from reservoir_ebm.signals.kind import Kind
from reservoir_ebm.signals.kinds import KINDS

COVERAGE = 0.9
RISK = 0.01  # of the reliable fills that hide a beat, the share that may be wrong in validation
LEAST_CHANCE, DEFAULT_CHANCE = 0.95, 0.97  # for a reliable fill; the second until one is chosen
MIN_GAPS = 50  # with fewer to go by, no fill is called reliable
POINTS = 16  # samples of each gap on which the interval is fitted
HIDDEN = 24
LEAST_ERROR = 1e-4


class Cases(NamedTuple):
    """How fills of validation data turned out. All arrays begin with (gaps,).

    In logs: the `errors` over the raw ones, and the factor on the raw interval that each of some
    samples `needs`, with the `terms` there.
    """

    features: Array
    kinds: Indices
    guided: Mask
    errors: Array
    needs: Array
    terms: Array
    right: Mask

    @classmethod
    def of(cls, raw: RawFills, truth: Array, right: Mask) -> "Cases":
        """`truth` holds the hidden samples, on the fills' scale."""
        fills, at = raw.ensembles, raw.ensembles.rows.points(POINTS)
        error, sharpened = (truth - fills.estimate)[at], (fills.whole - fills.estimate)[at]
        side, (relative, bulge) = (error > 0).astype(int), raw.terms()
        held_anyway = error * (sharpened - error) > 0
        need = np.abs(error) / raw.widths[side, at] * ~held_anyway
        return cls(
            raw.features(),
            raw.kinds,
            raw.guided,
            np.log((fills.rows.means(np.abs(truth - fills.whole)) + LEAST_ERROR) / raw.errors),
            np.log(need + LEAST_ERROR),
            np.stack([np.ones(at.shape), relative[side, at], bulge[at]], -1),
            right,
        )


class Calibration(SmallNetwork):
    """A small network from a raw fill's features to its doubts, fitted on validation data.

    Its scores are the log of the expected error, on top of the raw interval's own size; the log
    odds that the fill is right; and the weights of `RawFills.terms`, which sum to the log of the
    factor on the raw interval. A fill is reliable if its chance of being right reaches `threshold`.
    """

    kinds: Tensor  # how many gaps of each it was fitted on
    threshold: Tensor

    def __init__(self) -> None:
        super().__init__(len(FEATURES), HIDDEN, 2 + TERMS)
        self.register_buffer("kinds", torch.zeros(len(KINDS), dtype=torch.int64))
        self.register_buffer("threshold", torch.tensor(DEFAULT_CHANCE))

    @property
    def fitted(self) -> bool:
        return int(self.gaps) >= MIN_GAPS

    def knows(self, kind: Kind) -> bool:
        return int(self.kinds[list(KINDS).index(kind.name)]) >= MIN_GAPS

    def reliable(self, scores: Array, kinds: Indices) -> Mask:
        """Never for a kind of signal that it was not fitted on."""
        known: Mask = self.kinds.cpu().numpy()[kinds] >= MIN_GAPS
        return known & (scores[:, 1] >= float(self.threshold.logit()))

    def fit(self, cases: Cases) -> None:
        errors, needs, terms, right = (
            torch.from_numpy(part).float()
            for part in (cases.errors, cases.needs, cases.terms, cases.right)
        )
        self.kinds = torch.from_numpy(np.bincount(cases.kinds, minlength=len(KINDS)))

        def loss(scores: Tensor) -> Tensor:
            ratio = errors - scores[:, 0]
            short = needs - (terms * scores[:, None, 2:]).sum(-1)
            return (
                (ratio.clamp(max=20).exp() - ratio).mean()  # Gamma deviance: it fits the mean
                + 5 * pinball(short, COVERAGE).mean()
                + 2 * nn.functional.binary_cross_entropy_with_logits(scores[:, 1], right)
            )

        self.fit_scores(cases.features, loss)
        hides_a_beat = cases.features[:, FEATURES.index("beats")] > 0
        odds = self.scores(cases.features[hides_a_beat])[:, 1]
        self.threshold = _threshold(odds, cases.right[hides_a_beat])


def _threshold(log_odds: Array, right: Mask) -> Tensor:
    """The lowest chance at which the share of wrong fills, counting one more, is within `RISK`."""
    order = (-log_odds).argsort()
    risks = (np.cumsum(~right[order]) + 1) / np.arange(1, len(order) + 1)
    safe = torch.from_numpy(log_odds[order][risks <= RISK]).float().sigmoid()
    return safe.min().clamp(min=LEAST_CHANCE) if len(safe) else torch.tensor(DEFAULT_CHANCE)
