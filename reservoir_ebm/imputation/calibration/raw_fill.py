"""Fills before calibration, and the features on which they will be judged."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from reservoir_ebm.core.arrays import Array
from reservoir_ebm.heads.strip import MAX_FEATURES
from reservoir_ebm.imputation.beatwise import signs
from reservoir_ebm.imputation.calibration.evidence import Batch
from reservoir_ebm.signals.kinds import KINDS

WIDTH_FLOOR, RANGE_FLOOR = 1e-3, 0.02  # in QRS heights
ENERGY_FLOOR = 1e-6
EVEN_SHARE = 0.3  # of its mean width, which the interval has on top at every sample
FEATURES = 13 + MAX_FEATURES + 3 + signs.FEATURES + len(KINDS)
TERMS = 3


@dataclass(frozen=True)
class RawFills:
    """Of a batch of gaps. `whole` is the most plausible completion, `estimate` that of least error.

    `sides` (2, samples) reach below and above the estimate. All are in QRS heights.
    """

    batch: Batch
    whole: Array
    estimate: Array
    sides: Array

    @cached_property
    def widths(self) -> Array:
        """(2, samples): the raw interval's half-widths, never zero."""
        return self.sides + self.batch.rows.spread(EVEN_SHARE * self._width / 2 + WIDTH_FLOOR)

    @property
    def errors(self) -> Array:
        """(gaps,): a normal error's mean size is a quarter of its 90% interval; sharpening adds."""
        return np.hypot((self._width + WIDTH_FLOOR) / 4, self._sharpening)

    def terms(self) -> tuple[Array, Array]:
        """With which calibration sharpens and bulges the interval; its third term is a constant."""
        rows = self.batch.rows
        along = (rows.places + 0.5) / rows.spread(rows.lengths)
        mean = rows.spread((1 + EVEN_SHARE) * self._width / 2 + WIDTH_FLOOR)
        return np.log(self.widths / mean), 4 * along * (1 - along) - 2 / 3

    def features(self) -> Array:
        """(gaps, FEATURES): what calibration goes by, in the order of its stored weights.

        They are the same in any unit. Sizes enter as logs, each with a floor.
        """
        batch, rows, heads = self.batch, self.batch.rows, [each.head for each in self.batch.gaps]
        completions = [each.completion for each in heads]
        energy, disagreement, imputed = np.array(
            [(each.energy, each.disagreement, each.imputed_fraction) for each in completions]
        ).T
        width = np.log(self._width + WIDTH_FLOOR)
        length = np.log(rows.lengths / (batch.first.head.fs * batch.first.kind.slowness))
        steps = np.abs(self.estimate - self.estimate[rows.neighbours[0]])
        top, bottom = (rows.reduce(how, self.estimate) for how in (np.maximum, np.minimum))
        of_the_head = {
            "mean width": width,
            "greatest width": np.log(rows.reduce(np.maximum, self.sides.sum(0)) + WIDTH_FLOOR),
            "energy": np.log(energy + ENERGY_FLOOR),
            "length": length,
            "length squared": length**2,
            "width by length": width * length,
            "width squared": width**2,
            "disagreement": np.sqrt(disagreement),
            "imputed fraction": imputed,
            "missing fraction": [each.missing_fraction for each in heads],
            "open sides": [2 - each.sides for each in heads],
            "range": np.log(top - bottom + RANGE_FLOOR),
            "total variation": np.log(rows.reduce(np.add, steps) + RANGE_FLOOR / 2),
        }
        own = [
            [*each.features, *[0.0] * (MAX_FEATURES - len(each.features))] for each in completions
        ]
        apart = batch.beat_curves[1] - batch.head_curves[0] if batch.beats else 0 * self.whole
        of_the_beats = {
            "sharpening": np.log(self._sharpening + WIDTH_FLOOR),
            "distance from the head": np.log(rows.means(np.abs(apart)) + WIDTH_FLOOR),
            "has a head": [each.has_head for each in batch.gaps],
        }
        first, last = (np.array(list(each.values())).T for each in (of_the_head, of_the_beats))
        return np.concatenate([first, own, last, batch.context_features], 1)

    @cached_property
    def _width(self) -> Array:
        """(gaps,): the raw interval's mean."""
        return self.batch.rows.means(self.sides.sum(0))

    @cached_property
    def _sharpening(self) -> Array:
        """(gaps,): the mean distance from the estimate to the whole completion."""
        return self.batch.rows.means(np.abs(self.whole - self.estimate))
