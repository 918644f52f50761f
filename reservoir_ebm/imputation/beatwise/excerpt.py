"""The stretch of all leads that the beat-by-beat fill works on."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from reservoir_ebm.core.arrays import Array32, Indices, Mask
from reservoir_ebm.heads.strip import BRIDGED
from reservoir_ebm.signals.kind import Beats, Kind


@dataclass(frozen=True)
class Excerpt:
    """Arrays are (leads, samples), in QRS heights. Each lead begins at its own of the `offsets`.

    As in a `Strip`, `values` has no NaN, and `source` says where each came from. `known` samples
    are measured, or are fills that a stream has sent, whose beats can no longer be moved.
    """

    values: Array32
    source: NDArray[np.uint8]
    known: Mask
    kinds: list[Kind]
    offsets: Indices
    fs: float

    def beats(self, lead: int) -> Beats:
        beats = self.kinds[lead].beats
        assert beats
        return beats

    def of(self, leads: list[int]) -> "Excerpt":
        values, source, known = self.values[leads], self.source[leads], self.known[leads]
        kinds = [self.kinds[lead] for lead in leads]
        return Excerpt(values, source, known, kinds, self.offsets[leads], self.fs)

    def advanced(self, lags: Indices) -> "Excerpt":
        """With each lead moved earlier by its lag, and padded so that none loses a sample."""
        pads = np.c_[lags.max() - lags, lags - lags.min()]
        values = np.stack(
            [np.pad(row, pad, "edge") for row, pad in zip(self.values, pads, strict=True)]
        )
        source, known = (
            np.stack(
                [
                    np.pad(row, pad, constant_values=none)
                    for row, pad in zip(rows, pads, strict=True)
                ]
            )
            for rows, none in ((self.source, BRIDGED), (self.known, False))
        )
        return Excerpt(values, source, known, self.kinds, self.offsets - pads[:, 0], self.fs)
