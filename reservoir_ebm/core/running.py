"""Sums, means and medians over a moving window."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from reservoir_ebm.core.arrays import Array, Array32, Indices
from reservoir_ebm.core.compiled import kernel
from reservoir_ebm.core.ragged import Ragged


def running_total(values: NDArray[Any]) -> NDArray[Any]:
    """(..., n) -> (..., n + 1), from 0 on, so that a difference is the sum over a span."""
    dtype = np.int32 if values.dtype == bool else values.dtype
    totals = np.zeros((*values.shape[:-1], values.shape[-1] + 1), dtype)
    np.cumsum(values, -1, dtype, totals[..., 1:])
    return totals


def box_sums(values: Array32, before: int, after: int, rows: Ragged | None = None) -> Array32:
    """The sum from `before` samples back to `after` samples on, along the last axis or in `rows`.

    The signal is level past the ends of a row.
    """
    flat, sums = values.ravel(), np.empty(values.shape, np.float32)
    edges = np.arange(0, flat.size + 1, max(values.shape[-1], 1))
    if rows is not None:
        edges = np.concatenate([(edges[:-1, None] + rows.edges[:-1]).ravel(), edges[-1:]])
    _box_sums(flat, edges, before, after, sums.ravel())
    return sums


def box_means(values: Array32, half: int, rows: Ragged | None = None) -> Array32:
    """The mean over `half` samples on each side."""
    means = box_sums(values, half, half, rows)
    means *= np.float32(1 / (2 * half + 1))
    return means


def average_at(values: NDArray[Any], centres: Array, width: float) -> Array:
    """Resample: the mean of `values` over `width` samples around each fractional position."""
    means, places = np.empty(centres.shape), np.asarray(centres, np.float64).ravel()
    first = int(min(max(places.min() - width, 0), len(values) - 1))
    near = np.array(values[first : max(int(places.max() + width) + 2, first + 1)], np.float64)
    _averages(near, places, first, max(float(width), 1.0), np.empty(len(near)), means.ravel())
    return means


def quantile(values: NDArray[Any], share: float) -> Any:
    """Along the last axis, which has no NaN. `numpy.quantile` takes ten times as long on a few."""
    ranked, (below, part) = np.sort(values), divmod(share * (values.shape[-1] - 1), 1)
    low, high = ranked[..., int(below)], ranked[..., int(below) + (part > 0)]
    return low + part * (high - low)


def median(values: NDArray[Any]) -> Any:
    return quantile(values, 0.5)


def running_median(values: Array, around: int) -> Array:
    """Along the first axis, over `around` entries on each side, NaN aside."""
    columns = np.array(values.T, np.float64, order="C", ndmin=2)
    medians = np.full(columns.shape, np.nan)
    _medians(columns, np.isnan(columns), around, np.empty(2 * around + 2), medians)
    return medians.T.reshape(values.shape)


@kernel
def _box_sums(values: Array32, edges: Indices, before: int, after: int, sums: Array32) -> None:
    for row in range(len(edges) - 1):
        first, last, total = edges[row], edges[row + 1] - 1, 0.0
        for at in range(first - before - 1, first + after):
            total += values[min(max(at, first), last)]
        for at in range(first, last + 1):
            gained, lost = min(max(at + after, first), last), min(max(at - before - 1, first), last)
            total += np.float64(values[np.uint64(gained)]) - values[np.uint64(lost)]
            sums[np.uint64(at)] = total


@kernel
def _averages(
    values: Array, centres: Array, first: int, width: float, totals: Array, means: Array
) -> None:
    """`values` begin at sample `first`. A window is cut at their ends."""
    total, last = 0.0, len(values) - 1
    for at in range(len(values)):
        totals[at] = total
        total += values[at]
    for at in range(len(centres)):
        middle = min(max(centres[at] - first, 0.0), last + 0.0) + 0.5
        low, high = max(middle - width / 2, 0.0), min(middle + width / 2, last + 1.0)
        left, right = np.uint64(int(low)), np.uint64(min(int(high), last))
        area = totals[right] + (high - right) * values[right] - (low - left) * values[left]
        means[at] = (area - totals[left]) / (high - low)


@kernel
def _medians(rows: Array, absent: Array, around: int, window: Array, medians: Array) -> None:
    """The window stays sorted, as one value enters it and one leaves."""
    size = rows.shape[1]
    for row in range(len(rows)):
        held = 0
        for at in range(-around, size):
            if at + around < size and not absent[row, at + around]:
                place = held
                while place > 0 and window[place - 1] > rows[row, at + around]:
                    window[place] = window[place - 1]
                    place -= 1
                window[place], held = rows[row, at + around], held + 1
            if at > around and not absent[row, at - around - 1]:
                held -= 1
                for place in range(held):
                    if window[place] >= rows[row, at - around - 1]:
                        window[place] = window[place + 1]
            if at >= 0 and held:
                medians[row, at] = (window[(held - 1) // 2] + window[held // 2]) / 2
