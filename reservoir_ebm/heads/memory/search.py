"""Finding a gap's look-alikes: the shifts at which the reservoir's states match the gap's ends."""

import numpy as np
from numpy.typing import NDArray

from reservoir_ebm.core.arrays import Array32, Indices
from reservoir_ebm.core.compiled import compiled
from reservoir_ebm.heads.analogs.context import FULL
from reservoir_ebm.heads.analogs.minima import APART, local_minima

Totals = NDArray[np.int32]

NEAREST = 12  # a smaller shift finds only the gap itself
OTHER_END = 0.05  # the weight of the far end, for a candidate that matches one end
FLOOR = 1e-6


@compiled
def warp_scale(steps: float) -> float:
    """The difference between the two ends' shifts that doubles a candidate's cost."""
    return 0.3 + 0.04 * steps


@compiled
def search(
    keys: Array32,
    sample_weight: Totals,
    anchors: Indices,
    axes: Array32,
    reach: int,
    counts: Indices,
) -> tuple[Indices, NDArray[np.bool_]]:
    """The best shifts of each gap's two ends, (gaps, candidates, 2), and which of them are real.

    `keys` (2, rank, time) are the projected forward and backward states, `sample_weight` (time +
    1,) the running total of how far each step is measured, `anchors` (gaps, 2) the steps just
    outside each gap, and `axes` (gaps, 2, rank) the weight of each key. The first `counts[0]`
    candidates match both ends, and may be stretched to do so; the next match the left end, then the
    right.
    """
    size = keys.shape[2]
    shifts = np.zeros((len(anchors), counts.sum(), 2), np.int64)
    found = np.zeros((len(anchors), counts.sum()), np.bool_)
    for gap in range(len(anchors)):
        start, stop = anchors[gap, 0], anchors[gap, 1]
        scale = warp_scale(stop - start)
        warp = int(2 * scale)
        low, high = max(-reach, -stop), min(reach, size - 1 - start)
        span = high - low + 1
        left = _distances(keys[0], axes[gap, 0], start, low, span)
        right = _distances(keys[1], axes[gap, 1], stop, low - warp, span + 2 * warp)
        stretch = (1 + (np.arange(-warp, warp + 1) / scale) ** 2).astype(np.float32)
        penalty = _penalty(sample_weight, start + 1, stop, low, span, reach)
        cost = np.empty(span, np.float32)
        slot = 0
        for side in range(3):
            if side == 0:
                cost[:] = 1e20
                for step in range(2 * warp + 1):
                    moved, factor = right[step:], stretch[step]
                    for at in range(span):
                        cost[at] = min(cost[at], (left[at] + moved[at]) * factor)
            else:
                near, far = (left, right[warp:]) if side == 1 else (right[warp:], left)
                for at in range(span):
                    cost[at] = near[at] + np.float32(OTHER_END) * far[at]
            for at in range(span):
                cost[at] *= penalty[at]
            barred = np.zeros(span, np.bool_)
            barred[max(0, -low - NEAREST) : -low + NEAREST + 1] = True
            for taken in range(slot):
                at = shifts[gap, taken, 0] - low
                if found[gap, taken] and abs(shifts[gap, taken, 1] - low - at) <= APART:
                    barred[max(0, at - APART) : at + APART + 1] = True
            for rank, at in enumerate(local_minima(cost, barred, counts[side])):
                stretched_by = 0
                if side == 0:
                    costs = (left[at] + right[at : at + 2 * warp + 1]) * stretch
                    stretched_by = int(np.argmin(costs)) - warp
                shifts[gap, slot + rank, 0] = low + at
                shifts[gap, slot + rank, 1] = low + at + stretched_by
                found[gap, slot + rank] = True
            slot += counts[side]
    return shifts, found


@compiled
def _distances(keys: Array32, axes: Array32, anchor: int, low: int, span: int) -> Array32:
    """The weighted squared distance from the anchor's key to those `low`, `low` + 1, ... away."""
    size = keys.shape[1]
    first = anchor + low
    begin, end = max(0, -first), min(span, size - first)
    distances = np.full(span, FLOOR, np.float32)
    inside = distances[begin:end]
    for axis in range(0, len(axes), 4):  # four at once, to spare loads and stores of the sum
        a, b = keys[axis, first + begin :], keys[axis + 1, first + begin :]
        c, d = keys[axis + 2, first + begin :], keys[axis + 3, first + begin :]
        ka, kb, kc, kd = keys[axis : axis + 4, anchor]
        wa, wb, wc, wd = axes[axis : axis + 4]
        for at in range(end - begin):
            da, db, dc, dd = a[at] - ka, b[at] - kb, c[at] - kc, d[at] - kd
            inside[at] += wa * da * da + wb * db * db + wc * dc * dc + wd * dd * dd
    if begin > 0 or end < span:  # past the strip's end, an end matches neither well nor badly
        typical = inside.mean()
        distances[:begin] = typical
        distances[end:] = typical
    return distances


@compiled
def _penalty(
    sample_weight: Totals, start: int, stop: int, low: int, span: int, reach: int
) -> Array32:
    """A factor on each shift's cost, for being far away and for what it lacks."""
    steps, first = max(stop - start, 1), start + low
    begin, end = max(0, -first), min(span + steps, len(sample_weight) - first)
    totals = np.empty(span + steps, np.int32)
    totals[:begin], totals[end:] = sample_weight[0], sample_weight[-1]
    inside, stored = totals[begin:], sample_weight[first + begin :]
    for at in range(end - begin):
        inside[at] = stored[at]
    penalty, after = np.empty(span, np.float32), totals[steps:]
    for at in range(span):
        share = np.float32(after[at] - totals[at]) / np.float32(FULL * steps) + np.float32(0.02)
        distance = np.abs(np.float32(low + at)) / np.float32(2 * reach)
        penalty[at] = (np.float32(1) + distance) / (share * share * share)
    return penalty


@compiled
def by_axis(ahead: Array32, behind: Array32) -> Array32:
    """(time, rank) twice, the second backward in time -> (2, rank, time), both forward."""
    size, rank = ahead.shape
    keys = np.empty((2, rank, size), np.float32)
    for first in range(0, size, 64):
        for axis in range(rank):
            for at in range(first, min(first + 64, size)):
                keys[0, axis, at], keys[1, axis, at] = ahead[at, axis], behind[size - 1 - at, axis]
    return keys
