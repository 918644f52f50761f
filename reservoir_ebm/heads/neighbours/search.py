"""The search for a gap's neighbours: the shifts at which the keys match those at its ends.

With L and R the squared distances of the keys at a shift from those at the gap's two ends:

    cost of both ends   min over stretches u of (L[s] + R[s + u]) (1 + (u / tolerance)²)
    cost of the left    L[s] + OTHER_END R[s], and likewise of the right

Each is raised for a shift that is far, or that copies samples which were not measured. The
neighbours are the lowest local minima of each cost.
"""

import numpy as np
from numpy.typing import NDArray

from reservoir_ebm.core.arrays import Array32, Indices, Mask
from reservoir_ebm.core.compiled import kernel
from reservoir_ebm.core.spans import chunks
from reservoir_ebm.heads.neighbours.context import FULL

NEAREST = 12  # a smaller shift finds only the gap itself
APART = 4  # steps within which two shifts count as one neighbour
OTHER_END = 0.05
TOLERANCE, TOLERANCE_SHARE = 0.3, 0.04  # in steps, and of the gap
LEAST_SHARE, LEAST_DISTANCE, NONE = 0.02, 1e-6, 1e30
GAPS_AT_ONCE, TILE = 8, 1024  # nearby gaps share each tile of keys while it is in the cache


def search(
    keys: Array32,
    weights: NDArray[np.int32],
    leads: Indices,
    anchors: Indices,
    scales: Array32,
    reach: int,
    counts: Indices,
) -> tuple[Indices, Mask]:
    """The shifts of each gap's two ends, (gaps, neighbours, 2), and which of them were found.

    `keys` are (2, leads, rank, time), and `weights` a `Context.weight_by_step`. `anchors`
    (gaps, 2) are the steps just outside each gap, and `scales` (gaps, 2, rank) multiply the keys.
    `counts` say how many neighbours match both ends, the left and the right.
    """
    size, (start, stop) = keys.shape[-1], anchors.T
    tolerance = TOLERANCE + TOLERANCE_SHARE * (stop - start)
    slack, inside = (2 * tolerance).astype(np.int64), np.maximum(stop - start - 1, 1)
    low, high = np.maximum(-reach, -stop), np.minimum(reach, size - 1 - start)
    ranges = np.c_[leads, low - slack, high - low + 1 + 2 * slack]
    pad = int(inside.max()) + 1
    weights = weights.take(np.arange(-pad, size + 1 + pad), 1, mode="clip")
    distances = np.empty((GAPS_AT_ONCE, 2, ranges[:, 2].max()), np.float32)
    shifts = np.zeros((len(anchors), counts.sum(), 2), np.int64)
    lowest = np.full(shifts.shape[:2], NONE, np.float32)
    for group in chunks(len(anchors), size=GAPS_AT_ONCE):
        _distances(keys, ranges[group], anchors[group], scales[group], distances)
        for (left, right), gap in zip(distances, range(len(anchors))[group], strict=False):
            before = weights[leads[gap], pad + start[gap] + 1 + low[gap] :]
            costs = np.empty((3, high[gap] - low[gap] + 1), np.float32)
            ends = left[slack[gap] :], right, slack[gap], tolerance[gap], low[gap]
            _costs(*ends, before, inside[gap], reach, costs)
            _lowest_minima(costs, counts, *ends, shifts[gap], lowest[gap])
    return shifts, lowest < NONE


@kernel
def _distances(
    keys: Array32, ranges: Indices, anchors: Indices, scales: Array32, distances: Array32
) -> None:
    """L and R, for each gap's row `lead, first shift, shifts`. Past the strip, they are typical."""
    size = keys.shape[3]
    for end in range(2):
        for tile in range(0, size, TILE):
            for gap in range(len(ranges)):
                axes, anchor, scale = keys[end, ranges[gap, 0]], anchors[gap, end], scales[gap, end]
                first = anchor + ranges[gap, 1]
                low, high = max(tile, first), min(min(tile + TILE, size), first + ranges[gap, 2])
                sums = distances[gap, end, low - first :]
                for at in range(high - low):
                    sums[at] = LEAST_DISTANCE
                for axis in range(0, len(axes) if low < high else 0, 4):  # spares loads of `sums`
                    a, b = axes[axis, low:], axes[axis + 1, low:]
                    c, d = axes[axis + 2, low:], axes[axis + 3, low:]
                    sa, sb, sc, sd = scale[axis], scale[axis + 1], scale[axis + 2], scale[axis + 3]
                    ka, kb = sa * axes[axis, anchor], sb * axes[axis + 1, anchor]
                    kc, kd = sc * axes[axis + 2, anchor], sd * axes[axis + 3, anchor]
                    for at in range(high - low):
                        da, db = sa * a[at] - ka, sb * b[at] - kb
                        dc, dd = sc * c[at] - kc, sd * d[at] - kd
                        sums[at] += da * da + db * db + dc * dc + dd * dd
        for gap in range(len(ranges)):
            first, count = anchors[gap, end] + ranges[gap, 1], ranges[gap, 2]
            low, high = max(0, -first), min(count, size - first)
            known, total = distances[gap, end, low:high], np.float32(0)
            for at in range(len(known)):
                total += known[at]
            for at in range(count - len(known)):
                distances[gap, end, at if at < low else at + len(known)] = total / len(known)


@kernel
def _costs(
    left: Array32,
    right: Array32,
    slack: int,
    tolerance: float,
    low: int,
    before: NDArray[np.int32],
    inside: int,
    reach: int,
    costs: Array32,
) -> None:
    """The three costs of the shifts from `low` on. `right` begins `slack` shifts earlier."""
    both, lefts, rights, after = costs[0], costs[1], costs[2], before[inside:]
    for at in range(len(both)):
        both[at] = NONE
    for stretch in range(-slack, slack + 1):
        moved, factor = right[slack + stretch :], np.float32(1 + (stretch / tolerance) ** 2)
        for at in range(len(both)):
            cost = (left[at] + moved[at]) * factor
            both[at] = cost if cost < both[at] else both[at]
    moved, other = right[slack:], np.float32(OTHER_END)
    whole, far = np.float32(1 / (FULL * inside)), np.float32(1 / (2 * reach))
    for at in range(len(both)):
        measured = np.float32(np.int32(after[at] - before[at])) * whole + np.float32(LEAST_SHARE)
        penalty = np.float32(1) + abs(np.float32(np.int32(low + at))) * far
        penalty /= measured * measured * measured
        both[at] *= penalty
        lefts[at] = (left[at] + other * moved[at]) * penalty
        rights[at] = (moved[at] + other * left[at]) * penalty


@kernel
def _lowest_minima(
    costs: Array32,
    counts: Indices,
    left: Array32,
    right: Array32,
    slack: int,
    tolerance: float,
    low: int,
    shifts: Indices,
    lowest: Array32,
) -> None:
    """For each cost in turn, its best `shifts` that no earlier cost took, sorted by `lowest`."""
    first = 0
    for kind in range(3):
        cost, last = costs[kind], first + counts[kind] - 1
        worst = lowest[last] if last >= first else -NONE
        for at in range(len(cost)):
            if cost[at] >= worst or abs(low + at) <= NEAREST:
                continue
            barred = False
            for near in range(min(at + APART, len(cost) - 1), max(at - APART, 0) - 1, -1):
                if barred := cost[near] < cost[at] or (near < at and cost[near] == cost[at]):
                    break
            for taken in range(0 if barred else first):
                apart = max(
                    abs(shifts[taken, 0] - low - at), abs(shifts[taken, 1] - shifts[taken, 0])
                )
                barred |= lowest[taken] < NONE and apart <= APART
            if not barred:
                place = last
                while place > first and lowest[place - 1] > cost[at]:
                    lowest[place], shifts[place, 0] = lowest[place - 1], shifts[place - 1, 0]
                    place -= 1
                lowest[place], shifts[place, 0] = cost[at], low + at
                worst = lowest[last]
        for place in range(first, last + 1):  # the stretch that gave each its cost
            at, least, most = shifts[place, 0] - low, NONE, slack if kind == 0 else 0
            for stretch in range(-most, most + 1 if lowest[place] < NONE else -most):
                both = (left[at] + right[at + slack + stretch]) * (1 + (stretch / tolerance) ** 2)
                if both < least:
                    least, shifts[place, 1] = both, low + at + stretch
        first = last + 1
