"""From a raw fill to an interval, an expected error and a verdict."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from reservoir_ebm.core.arrays import Array
from reservoir_ebm.core.gaps import MAX_GAP_S, Fill, Gap, longest_gap
from reservoir_ebm.imputation.beatwise.signs import Signs
from reservoir_ebm.imputation.calibration.networks import SmallNetwork, pinball, points_of
from reservoir_ebm.imputation.calibration.raw_fill import FEATURES, TERMS, RawFill
from reservoir_ebm.signals.kind import Kind
from reservoir_ebm.signals.kinds import KINDS

COVERAGE = 0.9
# The chance of being right from which a fill is reliable, at two lengths; and for a beat that no
# lead saw, if its intervals are unlike their neighbours by STRETCH. A blind stretch of WHOLE_BEAT_S
# can hide an ectopic beat of which nothing else shows, so there the rhythm must have had none.
CHANCES, CHANCES_AT_S, ODD_CHANCE = (0.91, 0.95), (0.5, 1.0), 0.97
STRETCH, WHOLE_BEAT_S = 0.12, 0.7
RHYTHM_CONFIDENCE = 0.8  # and the least agreement on the beats that no lead saw
FAMILIAR = 0.12  # the most by which what the other leads show may differ from all their past
MIN_GAPS = 50  # with fewer to go by, no fill is called reliable
POINTS = 16  # samples of each gap on which the interval is fitted
HIDDEN = 24


class Calibration(SmallNetwork):
    """A small network from a raw fill's features to its doubts, fitted on validation data.

    It gives the log of the expected error, on top of the raw interval's own size; the log odds
    that the fill is right; and the weights of `RawFill.terms`, which sum to the log of the factor
    on the raw interval. It calls no fill reliable of a kind that it was not fitted on.
    """

    kinds: Tensor  # how many gaps of each it was fitted on

    def __init__(self) -> None:
        super().__init__(FEATURES, HIDDEN, 2 + TERMS)
        self.register_buffer("kinds", torch.zeros(len(KINDS), dtype=torch.int64))

    @property
    def fitted(self) -> bool:
        return int(self.gaps) >= MIN_GAPS

    def knows(self, kind: Kind) -> bool:
        return int(self.kinds[list(KINDS).index(kind.name)]) >= MIN_GAPS

    def forward(self, raws: Sequence[RawFill], may_trust: bool = True) -> list[Fill]:
        """In the lead's unit. The interval always holds the whole completion."""
        scores = self.scores(np.stack([raw.features() for raw in raws]))
        errors = np.exp(scores[:, 0]) * [_raw_error(raw) for raw in raws]
        chances = torch.from_numpy(scores[:, 1]).sigmoid().numpy() * may_trust
        fills = []
        for raw, error, chance, shape in zip(raws, errors, chances, scores[:, 2:], strict=True):
            evidence, head, (relative, bulge) = raw.evidence, raw.evidence.head, raw.terms()
            close = error <= evidence.kind.right_error
            sure = close and self.knows(evidence.kind) and chance >= _chance_needed(raw)
            gap = Gap(
                evidence.lead,
                head.start,
                head.stop,
                head.completion.energy,
                float(error * evidence.height),
                "reliable" if sure else "uncertain",
            )
            below, above = raw.widths * np.exp(shape[0] + shape[1] * relative + shape[2] * bulge)
            ends = (
                np.minimum(raw.estimate - below, raw.whole),
                np.maximum(raw.estimate + above, raw.whole),
            )
            lower, upper = map(evidence.in_unit, ends if head.gain[0] > 0 else ends[::-1])
            fills.append(
                Fill(gap, evidence.in_unit(raw.whole), lower, upper, evidence.in_unit(raw.estimate))
            )
        return fills

    def fit(self, raws: Sequence[RawFill], truths: Sequence[Array], right: Sequence[bool]) -> None:
        """`truths` are the gaps' hidden samples, in the lead's unit."""
        log_error, log_need, terms = (
            torch.tensor(np.array(each)).float()
            for each in zip(*map(_misses, raws, truths), strict=True)
        )
        self.kinds = torch.tensor([raw.evidence.kind_features for raw in raws]).sum(0)
        labels = torch.tensor(list(right)).float()

        def loss(scores: Tensor) -> Tensor:
            ratio = log_error - scores[:, 0]
            short = log_need - (terms * scores[:, None, 2:]).sum(-1)
            return (
                (ratio.clamp(max=20).exp() - ratio).mean()  # Gamma deviance: it fits the mean
                + 5 * pinball(short, COVERAGE).mean()
                + 2 * nn.functional.binary_cross_entropy_with_logits(scores[:, 1], labels)
            )

        self.fit_scores(np.stack([raw.features() for raw in raws]), loss)


def _chance_needed(raw: RawFill) -> float:
    """Infinite for what no amount of validation data can vouch for."""
    head, signs = raw.evidence.head, raw.evidence.beats.signs if raw.evidence.beats else Signs()
    tested, seconds = len(raw.whole) <= longest_gap(MAX_GAP_S, head.fs), len(raw.whole) / head.fs
    settled = signs.confidence >= RHYTHM_CONFIDENCE and not signs.pause and not signs.disputed
    settled &= not raw.evidence.guided or signs.cost <= FAMILIAR
    guessed = signs.beats > 0 and signs.blind > 0
    odd = guessed and signs.stretch >= STRETCH
    may_be_ectopic = (
        guessed and signs.blind * seconds >= WHOLE_BEAT_S and (odd or signs.premature > 0)
    )
    if not (tested and head.plausible and settled) or may_be_ectopic:
        return np.inf
    return ODD_CHANCE if odd else float(np.interp(seconds, CHANCES_AT_S, CHANCES))


def _raw_error(raw: RawFill) -> float:
    """A normal error's mean size is a quarter of its 90% interval; sharpening adds to it."""
    return float(np.hypot((raw.sides.sum(0).mean() + 1e-3) / 4, raw.sharpening))


def _misses(raw: RawFill, truth: Array) -> tuple[float, Array, Array]:
    """In logs: the error over the raw one, and the factor that the interval needs at some samples.

    Then the terms at those samples.
    """
    truth, at = raw.evidence.on_scale(truth), points_of(len(truth), POINTS)
    error, sharpened = (truth - raw.estimate)[at], (raw.whole - raw.estimate)[at]
    side, (relative, bulge) = (error > 0).astype(int), raw.terms()
    held_anyway = error * (sharpened - error) > 0
    need = np.abs(error) / raw.widths[side, at] * ~held_anyway
    return (
        np.log((np.abs(truth - raw.whole).mean() + 1e-4) / _raw_error(raw)),
        np.log(need + 1e-4),
        np.c_[np.ones(POINTS), relative[side, at], bulge[at]],
    )
