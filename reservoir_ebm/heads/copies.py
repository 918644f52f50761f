"""Reading shifted and stretched copies of a strip, between its samples."""

from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from reservoir_ebm.heads.search import compiled
from reservoir_ebm.heads.strip import BRIDGED, Array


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
    """Catmull-Rom interpolation. Past either end the signal is level, and counts as bridged."""
    last = len(values) - 1
    for gap in range(read.shape[0]):
        for copy in range(read.shape[1]):
            left = shifts[gap, copy, 0]
            stretch = shifts[gap, copy, 1] - left
            for point in range(read.shape[2]):
                place = places[gap, point] + left + along[gap, point] * stretch
                held = min(max(place, 0.0), last)
                at = int(held)
                t = held - at
                a, b = values[max(at - 1, 0)], values[at]
                c, d = values[min(at + 1, last)], values[min(at + 2, last)]
                first, third = (c - a) / 2, (3 * (b - c) + d - a) / 2
                second = c - b - first - third
                read[gap, copy, point] = b + t * (first + t * (second + t * third))
                if slopes.size:
                    slopes[gap, copy, point] = first + t * (2 * second + 3 * t * third)
                near = source[min(at + (t > 0.5), len(source) - 1)]
                sources[gap, copy, point] = near if held == place else BRIDGED
