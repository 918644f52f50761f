"""Finding a gap's look-alikes: the shifts at which the reservoir's states match the gap's ends."""

import numpy as np
from numpy.typing import NDArray

from reservoir_ebm.core.arrays import Array32, Indices, Mask
from reservoir_ebm.core.compiled import kernel
from reservoir_ebm.core.spans import chunks
from reservoir_ebm.heads.memory.context import FULL

Totals = NDArray[np.int32]

NEAREST = 12  # a smaller shift finds only the gap itself
APART = 4  # steps within which two shifts count as one match
OTHER_END = 0.05  # the weight of the far end, for a candidate that matches one end
WARP, WARP_SHARE = 0.3, 0.04  # ends that shift apart by this, plus this share, double the cost
FLOOR, NONE = 1e-6, 1e30
GAPS_AT_ONCE, TILE = 8, 1024  # neighbouring gaps share each tile of keys while it is in the cache
WORD, WORDS = 8, 64  # costs that are passed over at once, and how many such are flagged at once


def search(
    keys: Array32,
    totals: Totals,
    leads: Indices,
    anchors: Indices,
    scales: Array32,
    reach: int,
    counts: Indices,
) -> tuple[Indices, Mask]:
    """The best shifts of each gap's two ends, (gaps, candidates, 2), and which of them are real.

    `keys` (2, leads, rank, time) are the projected forward states, and the backward ones in
    backward order. `totals` (leads, time + 1) run over how far each step is measured. `anchors`
    (gaps, 2) are the steps just outside each gap, and `scales` (gaps, 2, rank) multiply the keys.
    The first `counts[0]` candidates match both ends, and may be stretched to do so; the next match
    the left end, then the right.
    """
    size, (start, stop) = keys.shape[-1], anchors.T
    tolerance = WARP + WARP_SHARE * (stop - start)
    warp, steps = (2 * tolerance).astype(np.int64), np.maximum(stop - start - 1, 1)
    low, high = np.maximum(-reach, -stop), np.minimum(reach, size - 1 - start)
    span, pad = high - low + 1, int(steps.max()) + 1
    ranges = (
        np.array(
            [
                [leads, start, start + low, span],
                [leads, size - 1 - stop, size - 1 - stop - high - warp, span + 2 * warp],
            ]
        )
        .swapaxes(1, 2)
        .copy()
    )
    totals = totals.take(np.arange(-pad, size + 1 + pad), 1, mode="clip")
    scales, width = scales.swapaxes(0, 1).copy(), int(ranges[..., 3].max()) + 2 * WORD
    distances, costs = np.empty((2, GAPS_AT_ONCE, width), np.float32), np.empty((4, width), "f")
    shifts = np.zeros((len(anchors), counts.sum(), 2), np.int64)
    lowest = np.full(shifts.shape[:2], NONE, np.float32)
    flags = (marks := np.zeros(WORD * WORDS, bool)), marks.view(np.int64)
    facts = np.array([leads, pad + start + 1 + low, steps, low, span, warp]).T.tolist()
    for group in chunks(len(anchors), size=GAPS_AT_ONCE):
        for way in (0, 1):
            _distances(keys[way], ranges[way, group], scales[way, group], distances[way])
        for left, right, gap in zip(*distances, range(group.start, group.stop), strict=False):
            lead, first, inside, *moves = facts[gap]
            _costs(left, right, totals[lead, first:], inside, reach, *moves, tolerance[gap], costs)
            _choose(left, costs, counts, *moves, tolerance[gap], *flags, shifts[gap], lowest[gap])
    return shifts, lowest < NONE


@kernel
def _distances(keys: Array32, ranges: Indices, scales: Array32, distances: Array32) -> None:
    """For each row `lead, anchor, first, count`: from the anchor's key to those from `first` on.

    Past the strip's ends, a key matches neither well nor badly.
    """
    size = keys.shape[2]
    for gap in range(len(ranges)):
        for at in range(ranges[gap, 3]):
            distances[gap, at] = FLOOR
    for tile in range(0, size, TILE):
        for gap in range(len(ranges)):
            own, anchor, first = keys[ranges[gap, 0]], ranges[gap, 1], ranges[gap, 2]
            begin, end = max(tile, first), min(min(tile + TILE, size), first + ranges[gap, 3])
            sums, scale = distances[gap, begin - first :], scales[gap]
            for axis in range(0, len(own) * (begin < end), 4):  # spares loads and stores of sums
                a, b = own[axis, begin:], own[axis + 1, begin:]
                c, d = own[axis + 2, begin:], own[axis + 3, begin:]
                sa, sb, sc, sd = scale[axis], scale[axis + 1], scale[axis + 2], scale[axis + 3]
                ka, kb = sa * own[axis, anchor], sb * own[axis + 1, anchor]
                kc, kd = sc * own[axis + 2, anchor], sd * own[axis + 3, anchor]
                for at in range(end - begin):
                    da, db = sa * a[at] - ka, sb * b[at] - kb
                    dc, dd = sc * c[at] - kc, sd * d[at] - kd
                    sums[at] += da * da + db * db + dc * dc + dd * dd
    for gap in range(len(ranges)):
        begin, end = max(0, -ranges[gap, 2]), min(ranges[gap, 3], size - ranges[gap, 2])
        sums, total = distances[gap, begin:], np.float32(0)
        for at in range(end - begin):
            total += sums[at]
        for at in range(begin + ranges[gap, 3] - end):
            distances[gap, at if at < begin else at - begin + end] = total / (end - begin)


@kernel
def _costs(
    left: Array32,
    backward: Array32,
    before: Totals,
    steps: int,
    reach: int,
    low: int,
    span: int,
    warp: int,
    tolerance: float,
    costs: Array32,
) -> None:
    """Rows 0 to 2: of each shift, for both ends, the left and the right. Row 3: the right end's.

    A shift costs more for being far away, and for the samples that it lacks.
    """
    both, right, after = costs[0], costs[3], before[steps:]
    for at in range(span + 2 * warp):
        right[at], both[at] = backward[np.uint64(span + 2 * warp - 1 - at)], NONE
    for step in range(2 * warp + 1):
        moved, stretch = right[step:], np.float32(1 + ((step - warp) / tolerance) ** 2)
        for at in range(span):
            cost = (left[at] + moved[at]) * stretch
            both[at] = cost if cost < both[at] else both[at]
    moved, whole, far = right[warp:], np.float32(1 / (FULL * steps)), np.float32(0.5 / reach)
    lefts, rights, other = costs[1], costs[2], np.float32(OTHER_END)
    for at in range(span):
        share = np.float32(np.int32(after[at] - before[at])) * whole + np.float32(0.02)
        penalty = np.float32(1) + abs(np.float32(np.int32(low + at))) * far
        penalty /= share * share * share
        both[at] *= penalty
        lefts[at] = (left[at] + other * moved[at]) * penalty
        rights[at] = (moved[at] + other * left[at]) * penalty
    for at in range(span, span + 2 * WORD):
        both[at] = lefts[at] = rights[at] = NONE


@kernel
def _choose(
    left: Array32,
    costs: Array32,
    counts: Indices,
    low: int,
    span: int,
    warp: int,
    tolerance: float,
    flags: Mask,
    words: Indices,
    shifts: Indices,
    lowest: Array32,
) -> None:
    """The lowest local minima of each row of costs, less those that an earlier row found.

    Those that could count are flagged in vector lanes; `words` are the `flags`, eight at a time.
    """
    slot = 0
    for side in range(3):
        cost, end = costs[side], slot + counts[side]
        for word in range(-(-span // WORD) * (end > slot)):
            if word % WORDS == 0:
                tile, worst = cost[WORD * word :], lowest[end - 1]
                for at in range(min(WORD * WORDS, span + WORD - WORD * word)):
                    flags[at] = (tile[at] < worst) & (tile[at] <= tile[at + 1])
            if not words[word % WORDS]:
                continue
            for at in range(WORD * word, WORD * word + WORD):
                own, shift = cost[np.uint64(at)], low + at
                if own >= lowest[end - 1] or own > cost[np.uint64(at + 1)] or abs(shift) <= NEAREST:
                    continue
                barred = False
                for by in range(1, APART + 1):
                    barred |= cost[np.uint64(at + by)] < own or (by <= at and cost[at - by] <= own)
                for taken in range(0 if barred else slot):
                    apart = max(
                        abs(shifts[taken, 0] - shift), abs(shifts[taken, 1] - shifts[taken, 0])
                    )
                    barred |= lowest[taken] < NONE and apart <= APART
                if barred:
                    continue
                place = end - 1
                while place > slot and lowest[place - 1] > own:
                    lowest[place], shifts[place, 0] = lowest[place - 1], shifts[place - 1, 0]
                    place -= 1
                lowest[place], shifts[place, 0] = own, shift
        for place in range(slot, end):
            at, least = shifts[place, 0] - low, NONE
            shifts[place, 1] = shifts[place, 0]
            for by in range(-warp, warp + 1 if side == 0 and lowest[place] < NONE else -warp):
                stretched = (left[at] + costs[3, at + warp + by]) * (1 + (by / tolerance) ** 2)
                if stretched < least:
                    least, shifts[place, 1] = stretched, shifts[place, 0] + by
        slot = end
