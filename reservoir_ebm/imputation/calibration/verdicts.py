"""From a raw fill to an interval, an expected error and a verdict."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from reservoir_ebm.core.arrays import Array, Mask
from reservoir_ebm.core.gaps import MAX_GAP_S, Fill, Gap, Verdict, longest_gap
from reservoir_ebm.imputation.beatwise.signs import Signs
from reservoir_ebm.imputation.calibration.evidence import Evidence
from reservoir_ebm.imputation.calibration.networks import SmallNetwork, pinball
from reservoir_ebm.imputation.calibration.raw_fill import FEATURES, TERMS, RawFills
from reservoir_ebm.imputation.energy import own_energies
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
VERDICTS: tuple[Verdict, Verdict] = "uncertain", "reliable"
NO_SIGNS = Signs()


class Cases(NamedTuple):
    """Raw fills, their hidden samples in the lead's unit, and whether each fill is right."""

    raw: RawFills
    truth: Array
    right: Mask


class Calibration(SmallNetwork):
    """A small network from a raw fill's features to its doubts, fitted on validation data.

    It gives the log of the expected error, on top of the raw interval's own size; the log odds
    that the fill is right; and the weights of `RawFills.terms`, which sum to the log of the factor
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

    def forward(self, raw: RawFills, may_trust: bool = True) -> list[Fill]:
        """In the lead's unit. The interval always holds the whole completion."""
        batch, scores, (relative, bulge) = raw.batch, self.scores(raw.features()), raw.terms()
        errors, kind = np.exp(scores[:, 0]) * raw.errors, batch.first.kind
        chances = torch.from_numpy(scores[:, 1]).sigmoid().numpy() * (
            may_trust and self.knows(kind)
        )
        sure = (errors <= kind.right_error) & (chances >= list(map(_chance_needed, batch.gaps)))
        shape = batch.rows.spread(scores[:, 2:].T)
        below, above = raw.widths * np.exp(shape[0] + shape[1] * relative + shape[2] * bulge)
        ends = (
            np.minimum(raw.estimate - below, raw.whole),
            np.maximum(raw.estimate + above, raw.whole),
        )
        curves = batch.in_unit(np.array([raw.whole, *ends, raw.estimate]))
        curves[1:3] = np.minimum(*curves[1:3]), np.maximum(*curves[1:3])
        energies = own_energies(batch.gaps, batch.rows.split(raw.whole))
        facts = batch.gaps, energies, (errors * batch.heights).tolist(), sure.tolist()
        gaps = (
            Gap(each.lead, each.head.start, each.head.stop, energy, error, VERDICTS[is_sure])
            for each, energy, error, is_sure in zip(*facts, strict=True)
        )
        return list(map(Fill, gaps, *map(batch.rows.split, curves)))

    def fit(self, cases: Sequence[Cases]) -> None:
        log_error, log_need, terms, labels = (
            torch.from_numpy(np.concatenate(each)).float()
            for each in zip(*map(_misses, cases), strict=True)
        )
        kinds = [each.kind for case in cases for each in case.raw.batch.gaps]
        self.kinds = torch.tensor([kinds.count(kind) for kind in KINDS.values()])

        def loss(scores: Tensor) -> Tensor:
            ratio = log_error - scores[:, 0]
            short = log_need - (terms * scores[:, None, 2:]).sum(-1)
            return (
                (ratio.clamp(max=20).exp() - ratio).mean()  # Gamma deviance: it fits the mean
                + 5 * pinball(short, COVERAGE).mean()
                + 2 * nn.functional.binary_cross_entropy_with_logits(scores[:, 1], labels)
            )

        self.fit_scores(np.concatenate([each.raw.features() for each in cases]), loss)


def _chance_needed(evidence: Evidence) -> float:
    """Infinite for what no amount of validation data can vouch for."""
    head, signs = evidence.head, evidence.beats.signs if evidence.beats else NO_SIGNS
    size = head.stop - head.start
    tested, seconds = size <= longest_gap(MAX_GAP_S, head.fs), size / head.fs
    settled = signs.confidence >= RHYTHM_CONFIDENCE and not signs.pause and not signs.disputed
    settled &= not evidence.guided or signs.cost <= FAMILIAR
    settled &= signs.blind * signs.beats <= signs.donors  # a few beats seem regular by chance
    guessed = signs.beats > 0 and signs.blind > 0
    odd = guessed and signs.stretch >= STRETCH
    may_be_ectopic = (
        guessed and signs.blind * seconds >= WHOLE_BEAT_S and (odd or signs.premature > 0)
    )
    if not (tested and head.plausible and settled) or may_be_ectopic:
        return np.inf
    return ODD_CHANCE if odd else float(np.interp(seconds, CHANCES_AT_S, CHANCES))


def _misses(cases: Cases) -> tuple[Array, Array, Array, Mask]:
    """In logs: the error over the raw one, and the factor that the interval needs at some samples.

    Then the terms at those samples, and which fills are right.
    """
    raw, rows = cases.raw, cases.raw.batch.rows
    truth, at = raw.batch.on_scale(cases.truth), rows.points(POINTS)
    error, sharpened = (truth - raw.estimate)[at], (raw.whole - raw.estimate)[at]
    side, (relative, bulge) = (error > 0).astype(int), raw.terms()
    held_anyway = error * (sharpened - error) > 0
    need = np.abs(error) / raw.widths[side, at] * ~held_anyway
    return (
        np.log((rows.means(np.abs(truth - raw.whole)) + 1e-4) / raw.errors),
        np.log(need + 1e-4),
        np.stack([np.ones(at.shape), relative[side, at], bulge[at]], -1),
        cases.right,
    )
