"""The moments of a recording on which a gap's readout is fitted: those with the nearest states."""

import numpy as np
from numpy.typing import NDArray

from reservoir_ebm.core.arrays import Array32, Indices
from reservoir_ebm.core.compiled import compiled
from reservoir_ebm.heads.memory.context import FULL

RIGHT_SHARES = (0.5, 0.03, 0.97)  # of the distance: for both ends, the left end and the right
STRETCH = 0.04  # how much longer or shorter than the gap a neighbour may be
MISSING_PENALTY = 3.0
MOST_MISSING = 0.6  # of a neighbour's contents
NONE = 1e30


@compiled
def find_neighbours(
    states: Array32,
    weights: NDArray[np.int32],
    anchors: Indices,
    sides: Array32,
    reach: int,
    counts: Indices,
) -> tuple[Indices, Array32, Indices]:
    """Shifts (gaps, neighbours, 2) of the two ends, in steps; penalties; and the moments in reach.

    `states` is (2, rank, time) and `weights` a `Context.grid_weight`. `counts` go with
    RIGHT_SHARES. A penalty multiplies the distance, and is 0 where there was no neighbour.
    """
    gaps, steps = len(anchors), states.shape[2]
    shifts = np.zeros((gaps, counts.sum(), 2), np.int64)
    penalties, moments = np.zeros((gaps, counts.sum()), np.float32), np.zeros(gaps, np.int64)
    for gap in range(gaps):
        first, last = anchors[gap]
        low, length = -min(reach, first), last - first
        size = min(reach, steps - 1 - last) - low + 1
        left = _distances(states[0], first, first + low, size, sides[gap, 0])
        right = _distances(states[1], last, last + low, size, sides[gap, 1])
        penalty = _penalties(weights[first + low :], weights[last + low + 1 :], size, length + 1)
        apart = length + int(STRETCH * length + 0.5)  # a neighbour holds nothing of the gap
        penalty[max(-low - apart, 0) : -low + apart + 1] = NONE
        moments[gap] = (penalty < NONE).sum()
        done = 0
        for view in range(len(counts)):
            slack = int(STRETCH * length + 0.5) if view == 0 and sides[gap].all() else 0
            cost = _costs(left, right, penalty, np.float32(RIGHT_SHARES[view]), slack)
            for place, at in enumerate(_lowest(cost, counts[view])):
                near = max(at - slack, 0)
                end = near + right[near : at + slack + 1].argmin()
                shifts[gap, done + place, 0], shifts[gap, done + place, 1] = at + low, end + low
                penalties[gap, done + place] = penalty[at]
            done += counts[view]
    return shifts, penalties, moments


@compiled
def _distances(states: Array32, own: int, first: int, size: int, weight: float) -> Array32:
    total = np.zeros(size, np.float32)
    for axis in range(len(states)):
        row, value = states[axis, first : first + size], states[axis, own]
        for at in range(size):
            total[at] += weight * (row[at] - value) * (row[at] - value)
    return total


@compiled
def _penalties(
    before: NDArray[np.int32], after: NDArray[np.int32], size: int, length: int
) -> Array32:
    penalty, one = np.empty(size, np.float32), np.float32(1)
    for at in range(size):
        missing = one - np.float32(after[at] - before[at]) / np.float32(FULL * length)
        root = one + np.float32(MISSING_PENALTY) * missing
        penalty[at] = root * root if missing <= np.float32(MOST_MISSING) else np.float32(NONE)
    return penalty


@compiled
def _costs(left: Array32, right: Array32, penalty: Array32, share: float, slack: int) -> Array32:
    cost = right.copy()
    for by in range(1, min(slack, len(cost) - 1) + 1):
        for own, other in ((cost[:-by], right[by:]), (cost[by:], right[:-by])):
            for at in range(len(own)):
                own[at] = min(own[at], other[at])
    for at in range(len(cost)):
        distance = left[at] + share * (cost[at] - left[at]) + np.float32(1e-4)
        cost[at] = distance * penalty[at] if penalty[at] < NONE else penalty[at]
    return cost


@compiled
def _lowest(cost: Array32, count: int) -> Indices:
    """The places of the lowest costs under NONE, in order."""
    best, values, held = np.empty(count, np.int64), np.full(count, NONE / 2, np.float32), 0
    worst = values[-1] if count else np.float32(0)
    for at in range(len(cost)):
        if cost[at] < worst:
            place = min(held, count - 1)
            while place > 0 and values[place - 1] > cost[at]:
                best[place], values[place] = best[place - 1], values[place - 1]
                place -= 1
            best[place], values[place], held = at, cost[at], min(held + 1, count)
            worst = values[-1]
    return best[:held]
