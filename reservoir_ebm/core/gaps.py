"""What is known about one gap once a model has looked at it."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from math import ceil
from typing import Literal

import numpy as np

from reservoir_ebm.core.arrays import Array, Signal

Verdict = Literal["reliable", "uncertain", "left_open"]

MAX_GAP_S = 5.0  # is filled by default, with no other lead to go by
LONGEST_BLIND_S = 30.0  # and this on request
MAX_FS = 2000.0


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
    """A gap's most plausible values and their 90% interval; all NaN if it is left open.

    Each array is `(stop - start,)`. `least_error` is needed only where it differs from `values`.
    """

    gap: Gap
    values: Array
    lower: Array
    upper: Array
    least_error: Array | None = None

    @property
    def estimate(self) -> Array:
        """The value with the least expected error at each sample."""
        return self.values if self.least_error is None else self.least_error

    @classmethod
    def left_open(cls, lead: int, start: int, stop: int) -> "Fill":
        """A gap that is not filled. Its NaN take no memory, however long it is."""
        nothing = np.broadcast_to(np.nan, stop - start)
        return cls(Gap(lead, start, stop, np.nan, np.nan, "left_open"), nothing, nothing, nothing)

    def within(self, start: int, stop: int) -> "Fill":
        """The part of it that lies in a span."""
        start, stop = max(start, self.gap.start), min(stop, self.gap.stop)
        if (start, stop) == (self.gap.start, self.gap.stop):
            return self
        part = slice(start - self.gap.start, stop - self.gap.start)
        curves = self.values[part], self.lower[part], self.upper[part], self.estimate[part]
        return Fill(replace(self.gap, start=start, stop=stop), *curves)

    def moved(self, samples: int) -> "Fill":
        """The same fill, so many samples later."""
        start, stop = self.gap.start + samples, self.gap.stop + samples
        return replace(self, gap=replace(self.gap, start=start, stop=stop))


def longest_gap(max_gap_s: float, fs: float) -> int:
    """The most samples that count as `max_gap_s` seconds."""
    return ceil(max_gap_s * fs - 1e-6)


def insert_fills(signal: Signal, parts: Iterable[tuple[Gap, Signal]], start: int = 0) -> Signal:
    """A copy of a signal that begins at sample `start`, with the values of gaps written in."""
    filled = signal.copy()
    columns = filled if filled.ndim == 2 else filled[:, None]
    for gap, values in parts:
        first, last = max(gap.start, start), min(gap.stop, start + len(signal))
        if first < last:
            part = values[first - gap.start : last - gap.start]
            columns[first - start : last - start, gap.lead] = part
    return filled
