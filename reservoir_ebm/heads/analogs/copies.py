"""Reading shifted and stretched copies of a strip, between its samples."""

from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from reservoir_ebm.core.arrays import Array
from reservoir_ebm.core.compiled import compiled
from reservoir_ebm.heads.strip import BRIDGED


def read_copies(
    values: NDArray[Any], source: NDArray[np.uint8], places: Array, along: Array, shifts: Tensor
) -> tuple[Tensor, Tensor]:
    """`values`, by cubic interpolation, and their `source`, each (gaps, candidates, places).

    A place moves by the left end's shift where `along` (gaps, places) is 0, by the right end's
    where it is 1, and in proportion between. `shifts` (gaps, candidates, 2) is in samples, and
    the values are differentiable in it.
    """
    shape = (*shifts.shape[:2], places.shape[1])
    read, sources = np.empty(shape, values.dtype), np.empty(shape, np.uint8)
    slopes = np.empty(shape if shifts.requires_grad else (0, 0, 0), values.dtype)
    _interpolate(
        values, source, places, along, shifts.detach().cpu().numpy(), read, slopes, sources
    )
    copies = torch.from_numpy(read).to(shifts.device)
    if shifts.requires_grad:
        change = (shifts - shifts.detach()).to(copies)
        moved = change[..., :1].lerp(change[..., 1:], torch.from_numpy(along).to(copies)[:, None])
        copies = copies + torch.from_numpy(slopes).to(copies) * moved
    return copies, torch.from_numpy(sources).to(shifts.device)


@compiled
def _interpolate(
    values: NDArray[Any],
    source: NDArray[np.uint8],
    places: Array,
    along: Array,
    shifts: Array,
    read: NDArray[Any],
    slopes: NDArray[Any],
    sources: NDArray[np.uint8],
) -> None:
    """Catmull-Rom interpolation. Past either end the signal is level, and counts as bridged.

    Finding the places, fetching, and the arithmetic are apart, so that two run in vector lanes.
    """
    last, size = len(values) - 1, read.shape[2]
    below, parts = np.empty(size, np.int64), np.empty(size, values.dtype)
    near, fetched = np.empty(size, np.int64), np.empty((4, size), values.dtype)
    a, b, c, d = fetched[0], fetched[1], fetched[2], fetched[3]
    half, two, three = np.array([0.5, 2, 3]).astype(values.dtype)
    for gap in range(read.shape[0]):
        own, share = places[gap], along[gap]
        for copy in range(read.shape[1]):
            left = shifts[gap, copy, 0]
            stretch, kinds = shifts[gap, copy, 1] - left, sources[gap, copy]
            for at in range(size):
                place = own[at] + left + share[at] * stretch
                held = min(max(place, 0.0), last)
                below[at], parts[at] = int(held), held - int(held)
                near[at] = min(int(held + 0.5), len(source) - 1) if held == place else -1
            for at in range(size):
                i = below[at]
                a[at], b[at] = values[np.uint64(max(i - 1, 0))], values[np.uint64(i)]
                c[at] = values[np.uint64(min(i + 1, last))]
                d[at] = values[np.uint64(min(i + 2, last))]
                kinds[at] = source[np.uint64(near[at])] if near[at] >= 0 else BRIDGED
            row = read[gap, copy]
            for at in range(size):
                first, t = half * (c[at] - a[at]), parts[at]
                third = half * (three * (b[at] - c[at]) + d[at] - a[at])
                second = c[at] - b[at] - first - third
                row[at] = b[at] + t * (first + t * (second + t * third))
                a[at] = first + t * (two * second + three * t * third)
            if slopes.size:
                slopes[gap, copy] = a
