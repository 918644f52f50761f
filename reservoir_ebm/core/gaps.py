"""What is known about one gap once a model has looked at it."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
from numpy.typing import NDArray

Verdict = Literal["reliable", "uncertain", "left_open"]

MAX_GAP_S = 5.0
MIN_FS, MAX_FS = 100.0, 2000.0


@dataclass(frozen=True)
class Gap:
    """One run of missing samples, `start` up to but not including `stop`.

    `expected_error` is the predicted mean absolute error, in the signal's unit. It and `energy`
    are NaN when the gap is left open.
    """

    lead: int
    start: int
    stop: int
    energy: float
    expected_error: float
    verdict: Verdict


@dataclass(frozen=True)
class Fill:
    """A gap's values and their 90% interval, each `(stop - start,)`; all NaN if left open."""

    gap: Gap
    values: NDArray[np.float64]
    lower: NDArray[np.float64]
    upper: NDArray[np.float64]

    @classmethod
    def left_open(cls, lead: int, start: int, stop: int) -> "Fill":
        """A gap that is not filled. Its NaN take no memory, however long it is."""
        nothing = np.broadcast_to(np.nan, stop - start)
        return cls(Gap(lead, start, stop, np.nan, np.nan, "left_open"), nothing, nothing, nothing)

    def moved(self, samples: int) -> "Fill":
        """The same fill, so many samples later."""
        start, stop = self.gap.start + samples, self.gap.stop + samples
        return replace(self, gap=replace(self.gap, start=start, stop=stop))


def longest_gap(max_gap_s: float, fs: float) -> int:
    """The most samples that count as `max_gap_s` seconds."""
    return int(np.ceil(max_gap_s * fs - 1e-6))
