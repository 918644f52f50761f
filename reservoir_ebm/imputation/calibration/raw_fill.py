"""A fill before calibration, and the features on which it will be judged."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from reservoir_ebm.core.arrays import Array
from reservoir_ebm.heads.strip import MAX_FEATURES
from reservoir_ebm.imputation.beatwise import signs
from reservoir_ebm.imputation.beatwise.fill import BeatFill
from reservoir_ebm.imputation.head_fills import HeadFill
from reservoir_ebm.signals.ecg.kind import ECG
from reservoir_ebm.signals.kind import Kind
from reservoir_ebm.signals.kinds import KINDS

WIDTH_FLOOR, RANGE_FLOOR = 1e-3, 0.02  # in QRS heights
ENERGY_FLOOR = 1e-6
EVEN_SHARE = 0.3  # of its mean width, which the interval has on top at every sample
GUIDED_SHARE = 0.5  # of a gap, that another lead must have seen
FEATURES = 13 + MAX_FEATURES + 3 + signs.FEATURES + len(KINDS)
TERMS = 3


@dataclass(frozen=True)
class Evidence:
    """What the head and the beats say of one gap, both on the head's scale."""

    lead: int
    head: HeadFill
    beats: BeatFill | None = None
    has_head: bool = True
    kind: Kind = ECG

    @property
    def guided(self) -> bool:
        """Whether other leads helped."""
        return self.beats is not None and self.beats.signs.guided >= GUIDED_SHARE

    @property
    def kind_features(self) -> list[bool]:
        return [kind is self.kind for kind in KINDS.values()]

    @property
    def height(self) -> float:
        """The QRS height around the gap, in the lead's unit."""
        return abs(float(self.head.gain[len(self.head.gain) // 2]))

    def in_unit(self, values: Array) -> Array:
        return self.head.level + self.head.gain * values

    def on_scale(self, values: Array) -> Array:
        return (values - self.head.level) / self.head.gain


@dataclass(frozen=True)
class RawFill:
    """`whole` is the most plausible completion, and `estimate` the one of least error.

    `sides` (2, samples) reach below and above the estimate. All are in QRS heights.
    """

    evidence: Evidence
    whole: Array
    estimate: Array
    sides: Array

    @cached_property
    def widths(self) -> Array:
        """(2, samples): the raw interval's half-widths, never zero."""
        return self.sides + EVEN_SHARE * self.sides.mean() + WIDTH_FLOOR

    @cached_property
    def sharpening(self) -> float:
        """The mean distance from the estimate to the whole completion."""
        return float(np.abs(self.whole - self.estimate).mean())

    def terms(self) -> tuple[Array, Array]:
        """With which calibration sharpens and bulges the interval; its third term is a constant."""
        along = (np.arange(len(self.whole)) + 0.5) / len(self.whole)
        return np.log(self.widths / self.widths.mean()), 4 * along * (1 - along) - 2 / 3

    def features(self) -> Array:
        """(FEATURES,): what calibration goes by, in the order of its stored weights.

        They are the same in any unit. Sizes enter as logs, each with a floor.
        """
        head, beats = self.evidence.head, self.evidence.beats
        completion, spread = head.completion, self.sides.sum(0) + WIDTH_FLOOR
        width, length = (
            np.log(spread.mean()),
            np.log(len(spread) / head.fs / self.evidence.kind.slowness),
        )
        of_the_head = {
            "mean width": width,
            "greatest width": np.log(spread.max()),
            "energy": np.log(completion.energy + ENERGY_FLOOR),
            "length": length,
            "length squared": length**2,
            "width by length": width * length,
            "width squared": width**2,
            "disagreement": np.sqrt(completion.disagreement),
            "imputed fraction": completion.imputed_fraction,
            "missing fraction": head.missing_fraction,
            "open sides": 2 - head.sides,
            "range": np.log(np.ptp(self.estimate) + RANGE_FLOOR),
            "total variation": np.log(np.abs(np.diff(self.estimate)).sum() + RANGE_FLOOR / 2),
        }
        unused = [0.0] * (MAX_FEATURES - len(completion.features))
        apart = np.abs(beats.blurred - completion.values).mean() if beats else 0.0
        of_the_beats = {
            "sharpening": np.log(self.sharpening + WIDTH_FLOOR),
            "distance from the head": np.log(apart + WIDTH_FLOOR),
            "has a head": self.evidence.has_head,
        }
        beat_signs = beats.signs.features() if beats else [0.0] * signs.FEATURES
        return np.array(
            [
                *of_the_head.values(),
                *completion.features,
                *unused,
                *of_the_beats.values(),
                *beat_signs,
                *self.evidence.kind_features,
            ]
        )
