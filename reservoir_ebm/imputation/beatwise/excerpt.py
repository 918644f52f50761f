"""The stretch of all leads that the beat-by-beat fill works on."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from reservoir_ebm.core.arrays import Array32, Mask


@dataclass(frozen=True)
class Excerpt:
    """Arrays are (leads, samples), from sample `offset` of the recording, in QRS heights.

    As in a `Strip`, `values` has no NaN, and `source` says where each came from. `known` samples
    are measured, or are fills that a stream has sent, whose beats can no longer be moved.
    """

    values: Array32
    source: NDArray[np.uint8]
    known: Mask
    fs: float
    offset: int

    def of(self, leads: list[int]) -> "Excerpt":
        return Excerpt(
            self.values[leads], self.source[leads], self.known[leads], self.fs, self.offset
        )
