"""What a head is given, and what it gives back."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from reservoir_ebm.core.arrays import Array, Signal, Spans
from reservoir_ebm.core.resampling import interpolate_linear
from reservoir_ebm.core.spans import spans_of
from reservoir_ebm.heads.energy import EnergyOf

# Where each value of a strip came from.
MEASURED, FILLED, BRIDGED = 0, 1, 2
MAX_FEATURES = 16
TAIL = 0.05  # past each end of the interval


@dataclass(frozen=True)
class Strip:
    """A stretch of one lead, scaled so that a QRS complex is about 1 high.

    It holds no hidden sample: `values` is measured, an earlier fill, or a straight bridge, as
    `source` says. `gaps` are the spans to complete. `offset` is the place of the first sample in
    the whole recording, so that a head can resample on a grid that does not depend on the cut.
    A short training window may carry a `wider` strip, with the same gaps and more around them.
    A stream's strips bring the same `memo` each time, in which a head may keep what it worked out.
    """

    values: Array
    source: NDArray[np.uint8]
    fs: float
    gaps: Spans
    offset: int = 0
    wider: "Strip | None" = None
    memo: dict[str, Any] | None = None

    @classmethod
    def of(cls, signal: Array, fs: float, gaps: Spans | None = None, offset: int = 0) -> "Strip":
        """From a scaled signal with NaN where it is missing. By default every run is a gap."""
        missing = np.isnan(signal)
        source = missing * np.uint8(BRIDGED)
        return cls(
            interpolate_linear(signal),
            source,
            fs,
            spans_of(missing) if gaps is None else gaps,
            offset,
        )

    def with_fills(self, fills: Iterable[tuple[int, Array]]) -> "Strip":
        """With `(start, values)` pairs in place of the bridges, as context for another pass."""
        values, source = self.values.copy(), self.source.copy()
        for start, fill in fills:
            first, last = max(start, 0), min(start + len(fill), len(values))
            if first < last:
                values[first:last] = fill[first - start : last - start]
                source[first:last] = FILLED
        return replace(self, values=values, source=source)

    def sides(self) -> NDArray[np.bool_]:
        """(gaps, 2): whether a measured sample touches each gap on its left and on its right."""
        measured = np.concatenate([[False], self.source == MEASURED, [False]])
        sides: NDArray[np.bool_] = measured[self.gaps + np.array([0, 1])]
        return sides


@dataclass(frozen=True)
class Completion:
    """A head's answer for one gap, before calibration. Arrays are `(gap length,)`.

    `below` and `above` are the distances to the ends of a raw 90% interval; calibration sets their
    size, so a head need only get their shape right. `disagreement` is the weight of the
    alternatives that differ from `values` by a beat, and `imputed_fraction` the share of the
    evidence that was not measured. `members` `(alternatives, gap length)` are whole plausible
    completions, to be drawn with probabilities `weights`. Where they are copies, `shifts`
    `(alternatives, 2)` say how many samples later each one's start and stop lie, so that its beats
    are known. `features` are up to `MAX_FEATURES` more numbers from which calibration may learn
    how large the error is.

    `energy` is a positive figure of doubt, whose root goes with the error. `energy_of` scores any
    completion of the gap, for a head that has an energy of its own in place of the mixture.
    """

    values: Array
    below: Array
    above: Array
    energy: float
    disagreement: float = 0.0
    imputed_fraction: float = 0.0
    members: Signal | None = None
    weights: Array | None = None
    features: Sequence[float] = ()
    energy_of: EnergyOf | None = None
    shifts: Array | None = None

    def ensemble(self) -> tuple[Signal, Array]:
        """`members` and `weights`; without any, `values` and the two ends of the interval."""
        if self.members is not None and self.weights is not None:
            return self.members, self.weights
        ends = self.values - self.below, self.values + self.above
        return np.array([self.values, *ends]), np.array([1 - 2 * TAIL, TAIL, TAIL])
