"""Reading shifted and stretched copies of a strip, between its samples."""

from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from reservoir_ebm.core.arrays import Array, Array32, Indices, Signal
from reservoir_ebm.core.compiled import kernel
from reservoir_ebm.heads.strip import BRIDGED, FILLED, MEASURED

SOURCES = np.array([MEASURED, FILLED, BRIDGED], np.float32)
TAPS = 4


class Tape:
    """`values` (leads, samples), and `by_source` of each.

    Past either end they are level, and count as bridged.
    """

    def __init__(
        self, values: Signal, source: NDArray[np.uint8], by_source: Array32 = SOURCES
    ) -> None:
        padded = np.concatenate([values[:, :1], values, values[:, -1:], values[:, -1:]], 1)
        self.dtype, self.record = values.dtype, np.dtype([("taps", values.dtype, TAPS)])
        # Records that overlap, so that one load fetches the four samples around a place.
        self.taps: NDArray[Any] = np.ndarray(values.shape, self.record, padded, 0, padded.strides)
        self.sources = np.full((len(values), values.shape[1] + 1), BRIDGED, np.uint8)
        self.sources[:, : source.shape[1]], self.by_source = source, by_source

    def read(
        self, places: Array, along: Array, shifts: Tensor, leads: Indices | int = 0
    ) -> tuple[Tensor, Tensor]:
        """The values, by cubic interpolation, and their sources: (gaps, candidates, places) each.

        A place moves by the left end's shift where `along` (gaps, places) is 0, by the right end's
        where it is 1, and in proportion between. `shifts` (gaps, candidates, 2) is in samples, and
        the values are differentiable in it.
        """
        shape, size = (*shifts.shape[:2], places.shape[1]), places.shape[1]
        read, sources = np.empty(shape, self.dtype), np.empty(shape, np.float32)
        slopes = np.empty(shape if shifts.requires_grad else (1, 1, size), self.dtype)
        moves = (
            np.ascontiguousarray(each, float) for each in (places, along, shifts.numpy(force=True))
        )
        tape = self.taps, self.sources, self.by_source, np.zeros(len(places), np.int64) + leads
        fetched = np.empty(size, self.record)
        scratch = np.empty((2, size), np.uint32), np.empty(size, self.dtype), fetched
        _interpolate(
            *tape,
            *moves,
            *scratch,
            fetched.view(self.dtype),
            read,
            slopes,
            sources,
        )
        copies = torch.from_numpy(read).to(shifts.device)
        if shifts.requires_grad:
            change = (shifts - shifts.detach()).to(copies)
            moved = change[..., :1].lerp(
                change[..., 1:], torch.from_numpy(along).to(copies)[:, None]
            )
            copies = copies + torch.from_numpy(slopes).to(copies) * moved
        return copies, torch.from_numpy(sources).to(shifts.device)


@kernel
def _interpolate(
    all_taps: NDArray[Any],
    all_sources: NDArray[np.uint8],
    by_source: Array32,
    leads: Indices,
    places: Array,
    along: Array,
    shifts: Array,
    indices: NDArray[np.uint32],
    parts: Signal,
    fetched: NDArray[Any],
    flat: Signal,
    read: Signal,
    slopes: Signal,
    sources: Array32,
) -> None:
    """Catmull-Rom interpolation. `flat` is `fetched`, seen as numbers.

    Finding the places, fetching, and the arithmetic are apart, so that two run in vector lanes.
    """
    last, size, half = all_taps.shape[1] - 1.0, read.shape[2], np.float32(0.5)
    below, near = indices[0], indices[1]
    for gap in range(read.shape[0]):
        own, share = places[gap], along[gap]
        taps, source = all_taps[leads[gap]], all_sources[leads[gap]]
        for copy in range(read.shape[1]):
            left = shifts[gap, copy, 0]
            stretch, kinds = shifts[gap, copy, 1] - left, sources[gap, copy]
            for at in range(size):
                place = own[at] + left + share[at] * stretch
                held = min(max(place, 0.0), last)
                below[at], parts[at] = np.int32(held), held - np.int32(held)
                near[at] = np.int32(held + half if held == place else last + 1)
            for at in range(size):
                fetched[at], kinds[at] = taps[below[at]], by_source[source[near[at]]]
            row, slope = read[gap, copy], slopes[gap % len(slopes), copy % slopes.shape[1]]
            for at in range(size):
                tap = TAPS * at
                a, b, c, d = flat[tap], flat[tap + 1], flat[tap + 2], flat[tap + 3]
                first, t = half * (c - a), parts[at]
                third = half * (np.float32(3) * (b - c) + d - a)
                second = c - b - first - third
                row[at] = b + t * (first + t * (second + t * third))
                slope[at] = first + t * (second + second + np.float32(3) * t * third)
