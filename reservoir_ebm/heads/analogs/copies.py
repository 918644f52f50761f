"""Reading shifted and stretched copies of a strip, between its samples."""

from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from reservoir_ebm.core.arrays import Array, Array32, Indices
from reservoir_ebm.core.compiled import kernel
from reservoir_ebm.heads.strip import BRIDGED, FILLED, MEASURED

SOURCES = np.array([MEASURED, FILLED, BRIDGED], np.float32)


def read_copies(
    values: NDArray[Any],
    source: NDArray[np.uint8],
    places: Array,
    along: Array,
    shifts: Tensor,
    by_source: Array32 = SOURCES,
) -> tuple[Tensor, Tensor]:
    """`values`, by cubic interpolation, and `by_source` of each: (gaps, candidates, places) twice.

    A place moves by the left end's shift where `along` (gaps, places) is 0, by the right end's
    where it is 1, and in proportion between. `shifts` (gaps, candidates, 2) is in samples, and
    the values are differentiable in it.
    """
    shape, size = (*shifts.shape[:2], places.shape[1]), places.shape[1]
    read, sources = np.empty(shape, values.dtype), np.empty(shape, np.float32)
    slopes = np.empty(shape if shifts.requires_grad else (1, 1, size), values.dtype)
    moves = (
        np.ascontiguousarray(each, np.float64) for each in (places, along, shifts.numpy(force=True))
    )
    scratch = np.empty((2, size), np.int64), np.empty((5, size), values.dtype)
    _interpolate(values, source, by_source, *moves, *scratch, read, slopes, sources)
    copies = torch.from_numpy(read).to(shifts.device)
    if shifts.requires_grad:
        change = (shifts - shifts.detach()).to(copies)
        moved = change[..., :1].lerp(change[..., 1:], torch.from_numpy(along).to(copies)[:, None])
        copies = copies + torch.from_numpy(slopes).to(copies) * moved
    return copies, torch.from_numpy(sources).to(shifts.device)


@kernel
def _interpolate(
    values: NDArray[Any],
    source: NDArray[np.uint8],
    by_source: Array32,
    places: Array,
    along: Array,
    shifts: Array,
    indices: Indices,
    fetched: NDArray[Any],
    read: NDArray[Any],
    slopes: NDArray[Any],
    sources: Array32,
) -> None:
    """Catmull-Rom interpolation. Past either end the signal is level, and counts as bridged.

    Finding the places, fetching, and the arithmetic are apart, so that two run in vector lanes.
    """
    last, size, half = len(values) - 1, read.shape[2], np.float32(0.5)
    below, near, parts = indices[0], indices[1], fetched[4]
    a, b, c, d = fetched[0], fetched[1], fetched[2], fetched[3]
    for gap in range(read.shape[0]):
        own, share = places[gap], along[gap]
        for copy in range(read.shape[1]):
            left = shifts[gap, copy, 0]
            stretch, kinds = shifts[gap, copy, 1] - left, sources[gap, copy]
            for at in range(size):
                place = own[at] + left + share[at] * stretch
                held = min(max(place, 0.0), last + 0.0)
                below[at], parts[at] = np.int64(held), held - np.int64(held)
                near[at] = min(np.int64(held + 0.5), len(source) - 1) if held == place else -1
            for at in range(size):
                i = below[at]
                a[at], b[at] = values[np.uint64(max(i - 1, 0))], values[np.uint64(i)]
                c[at] = values[np.uint64(min(i + 1, last))]
                d[at] = values[np.uint64(min(i + 2, last))]
                kinds[at] = by_source[source[np.uint64(near[at])] if near[at] >= 0 else BRIDGED]
            row, slope = read[gap, copy], slopes[gap % len(slopes), copy % slopes.shape[1]]
            for at in range(size):
                first, t = half * (c[at] - a[at]), parts[at]
                third = half * (np.float32(3) * (b[at] - c[at]) + d[at] - a[at])
                second = c[at] - b[at] - first - third
                row[at] = b[at] + t * (first + t * (second + t * third))
                slope[at] = first + t * (second + second + np.float32(3) * t * third)
