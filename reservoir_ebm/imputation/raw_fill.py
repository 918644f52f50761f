"""A fill before calibration, and the evidence on which it will be judged."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from reservoir_ebm.core.arrays import Array
from reservoir_ebm.heads import Completion
from reservoir_ebm.heads.strip import MAX_CLUES

WIDTH_FLOOR = 1e-3  # in QRS heights
EVIDENCE = 13 + MAX_CLUES
TERMS = 3


@dataclass(frozen=True)
class Draft:
    """`completion` is in QRS heights; the lead is `level + gain * values`, sample by sample.

    `crowding` is the share of the second around the gap that is missing too, `sides` how many
    of its two ends touch a measured sample, and `beating` whether its surroundings look like ECG.
    """

    start: int
    stop: int
    fs: float
    completion: Completion
    level: Array
    gain: Array
    crowding: float
    sides: int
    beating: bool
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
        return sides + 0.3 * sides.mean() + WIDTH_FLOOR

    def terms(self) -> Array:
        """(2, samples, TERMS): with which calibration scales, sharpens and bulges the interval."""
        along = (np.arange(self.stop - self.start) + 0.5) / (self.stop - self.start)
        terms = np.ones((*self.widths.shape, TERMS))
        terms[..., 1] = np.log(self.widths / self.widths.mean())
        terms[..., 2] = 4 * along * (1 - along) - 2 / 3
        return terms

    def evidence(self) -> Array:
        """(EVIDENCE,): what calibration goes by. It is the same in any unit."""
        completion = self.completion
        spread = completion.below + completion.above
        mean, peak = np.log([spread.mean() + WIDTH_FLOOR, spread.max() + WIDTH_FLOOR])
        length = np.log((self.stop - self.start) / self.fs)
        return np.array(
            [
                mean,
                peak,
                np.log(completion.energy + 1e-6),
                length,
                length**2,
                mean * length,
                mean**2,
                np.sqrt(completion.dissent),
                completion.borrowed,
                self.crowding,
                2 - self.sides,
                np.log(np.ptp(completion.values) + 0.02),
                np.log(np.abs(np.diff(completion.values)).sum() + 0.01),
                *completion.clues,
                *[0.0] * (MAX_CLUES - len(completion.clues)),
            ]
        )
