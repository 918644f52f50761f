"""A fill before calibration, and the features on which it will be judged."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from reservoir_ebm.core.arrays import Array
from reservoir_ebm.heads import Completion
from reservoir_ebm.heads.strip import MAX_FEATURES

WIDTH_FLOOR, RANGE_FLOOR = 1e-3, 0.02  # in QRS heights
ENERGY_FLOOR = 1e-6
EVEN_SHARE = 0.3  # of its mean width, which the interval has on top at every sample
FEATURES = 13 + MAX_FEATURES
TERMS = 3


@dataclass(frozen=True)
class RawFill:
    """`completion` is in QRS heights; the lead is `level + gain * values`, sample by sample.

    `missing_fraction` is the share of the second around the gap that is missing too, `sides` how
    many of its two ends touch a measured sample, and `plausible` whether its surroundings look like
    ECG.
    """

    start: int
    stop: int
    fs: float
    completion: Completion
    level: Array
    gain: Array
    missing_fraction: float
    sides: int
    plausible: bool
    guided: bool = False

    @property
    def values(self) -> Array:
        """The fill, in the lead's unit."""
        return self.level + self.gain * self.completion.values

    @property
    def height(self) -> float:
        """The QRS height around the gap, in the lead's unit."""
        return abs(float(self.gain[len(self.gain) // 2]))

    @cached_property
    def widths(self) -> Array:
        """(2, samples): the raw interval's reach below and above the fill, never zero."""
        sides = np.stack([self.completion.below, self.completion.above])
        return sides + EVEN_SHARE * sides.mean() + WIDTH_FLOOR

    def terms(self) -> Array:
        """(2, samples, TERMS): with which calibration scales, sharpens and bulges the interval."""
        along = (np.arange(self.stop - self.start) + 0.5) / (self.stop - self.start)
        terms = np.ones((*self.widths.shape, TERMS))
        terms[..., 1] = np.log(self.widths / self.widths.mean())
        terms[..., 2] = 4 * along * (1 - along) - 2 / 3
        return terms

    def features(self) -> Array:
        """(FEATURES,): what calibration goes by, in the order of its stored weights.

        They are the same in any unit. Sizes enter as logs, each with a floor.
        """
        completion = self.completion
        spread = completion.below + completion.above + WIDTH_FLOOR
        width, length = np.log(spread.mean()), np.log((self.stop - self.start) / self.fs)
        named = {
            "mean width": width,
            "greatest width": np.log(spread.max()),
            "energy": np.log(completion.energy + ENERGY_FLOOR),
            "length": length,
            "length squared": length**2,
            "width by length": width * length,
            "width squared": width**2,
            "disagreement": np.sqrt(completion.disagreement),
            "imputed fraction": completion.imputed_fraction,
            "missing fraction": self.missing_fraction,
            "open sides": 2 - self.sides,
            "range": np.log(np.ptp(completion.values) + RANGE_FLOOR),
            "total variation": np.log(np.abs(np.diff(completion.values)).sum() + RANGE_FLOOR / 2),
        }
        unused = [0.0] * (MAX_FEATURES - len(completion.features))
        return np.array([*named.values(), *completion.features, *unused])
