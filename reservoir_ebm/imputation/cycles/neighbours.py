"""For each beat that a gap touches, the beats of the same lead that can stand in for it.

A neighbour's weight falls with its distance from all that was seen of the beat, in any lead, and
with how its intervals differ. Where nothing was seen, the intervals tell an early beat's kind.
"""

from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from reservoir_ebm.core.arrays import Array, Array32, Indices, Mask
from reservoir_ebm.core.compiled import kernel
from reservoir_ebm.imputation.cycles.cycles import FS, OFFSETS_S, REACH, SLIP, Cycles

LIBRARY, NEIGHBOURS = 96, 16  # the beats nearest in time, and the best of those
LEAST_INTACT, INTACT_POWER = 0.3, 4.0  # of a neighbour's measured share, times that of its QRS
MATCHED_LEADS = 3
MOST_SHIFT = 1.5  # steps by which a neighbour may be moved to fit, after it has slipped whole ones
SLIP_COST = 0.02  # a share, for the square of those
NOISE, UNSEEN = 1e-4, 3e-4  # the least squared difference of a step, and that of one not measured
LEAST_STEPS = 10  # of noise, so that a few seen steps do not decide
INTERVAL_TOLERANCE = 0.15  # in log length
REACH_S = 45.0  # beyond the nearest beat that can be copied
FAR_S = 15.0  # a neighbour this far away has half the weight
AT_THE_BEAT = np.abs(OFFSETS_S) < 0.03
TAPER = np.pad(np.exp(-np.abs(OFFSETS_S[SLIP:-SLIP])).astype(np.float32), SLIP)


@dataclass(frozen=True)
class Copies:
    """Arrays begin with (targets, neighbours). A neighbour lies `shifts` after its target."""

    tasks: Indices  # (targets,): which of the leads that are being filled each belongs to
    targets: Indices
    index: Indices
    shifts: Array
    weights: Array
    mismatch: Array32  # (..., steps compared)
    cost: Array  # (targets,): the best neighbour's, as a share of the power that was compared


def find_neighbours(
    cycles: Cycles,
    own_leads: Indices,
    tasks: Indices,
    targets: Indices,
    intact: Array,
    qualities: Array,
    akin: Mask,
) -> Copies:
    """Each target is a beat of the lead `own_leads[task]`; `akin` marks the leads of their kind.

    `intact` (tasks, beats) is the share of each beat that the lead can give.
    """
    index, real = _libraries(intact, tasks, targets)
    lead = own_leads[tasks]
    before, after = (REACH * cycles.intervals[targets] / cycles.fs).T[..., None]
    inside = TAPER * ((-before < OFFSETS_S) & (after > OFFSETS_S))
    worth = np.vecdot(cycles.seen[:, targets], inside).T * qualities
    worth[np.arange(len(lead)), lead] = np.inf
    leads = (-worth).argsort(1)[:, :MATCHED_LEADS].copy()
    weight = cycles.seen[leads, targets[:, None]] * inside[:, None]
    noise = NOISE * (weight.sum((1, 2)) + LEAST_STEPS)
    timed = weight[..., AT_THE_BEAT].any(2)
    aligned = (timed & akin[leads]).any(1)
    play = SLIP * (aligned & ~weight[:, 0, AT_THE_BEAT].all(1))
    (cost, steps), slips = np.zeros((2, *index.shape)), np.zeros(index.shape, np.int64)
    _compare(cycles.waves, cycles.seen, leads, targets, index, weight, play, cost, slips, steps)
    cost[(index == targets[:, None]) | ~real] = 1e9

    apart = cycles.times[index] - cycles.times[targets, None]
    far = np.where(real, np.abs(apart), np.inf)
    real &= far <= far.min(1, keepdims=True) + REACH_S * cycles.fs
    logs = np.log(cycles.intervals.T, dtype=np.float32) / INTERVAL_TOLERANCE
    unlike = 1 + np.square(logs[:, index] - logs[:, targets, None])
    weights = ((intact + 0.01) ** INTACT_POWER)[tasks[:, None], index] * real
    weights /= (
        (cost + noise[:, None]) * unlike[0] * unlike[1] * (1 + np.abs(apart) / (FAR_S * cycles.fs))
    )
    best = np.arange(len(targets))[:, None], (-weights).argsort(1)[:, :NEIGHBOURS]
    index, slips, steps, weights = index[best], slips[best], steps[best], weights[best]
    weights /= weights.sum(1, keepdims=True)

    # Aligned one by one on a flank, or on another kind of signal, the neighbours' beats would blur.
    common = (steps * weights).sum(1, keepdims=True) * timed.any(1)[:, None]
    steps = np.where(aligned[:, None], steps, common)
    rows = leads[:, None], index[..., None], SLIP + slips[..., None]
    waves, seen = (_windows(part)[rows] for part in (cycles.waves, cycles.seen))
    own, weight = cycles.waves[leads, targets[:, None], SLIP:-SLIP], weight[..., SLIP:-SLIP]
    slopes = np.gradient(waves, axis=-1)
    moved = waves + steps[..., None, None].astype(np.float32) * slopes - own[:, None]
    counted = weight[:, None] * seen
    moved -= (moved * counted).sum(-1, keepdims=True) / (counted.sum(-1, keepdims=True) + 1e-6)
    return Copies(
        tasks,
        targets,
        index,
        apart[best] + (slips + steps) * cycles.fs / FS,
        weights,
        (moved * np.sqrt(counted)).reshape(*index.shape, -1),
        np.minimum(cost.min(1) / ((weight * own**2).sum((1, 2)) + noise), 1),
    )


def _libraries(intact: Array, tasks: Indices, targets: Indices) -> tuple[Indices, Mask]:
    """(targets, library): the usable beats that are nearest to each, and which are not padding."""
    beats = intact.shape[1]
    usable = np.flatnonzero(intact >= np.minimum(LEAST_INTACT, intact.max(1, keepdims=True)))
    low, own, high = usable.searchsorted(
        tasks * beats + np.array([0 * targets, targets, 0 * targets + beats])
    )
    sizes = np.minimum(LIBRARY, high - low)
    first, places = (own - sizes // 2).clip(low, high - sizes), np.arange(sizes.max())
    return usable.take(first[:, None] + places, mode="clip") % beats, places < sizes[:, None]


def _windows(cycles: Array32) -> Array32:
    """(..., steps) -> (..., slips, the steps that are compared)."""
    return sliding_window_view(cycles, cycles.shape[-1] - 2 * SLIP, -1)


@kernel
def _compare(
    waves: Array32,
    seen: Array32,
    leads: Indices,
    targets: Indices,
    index: Indices,
    weight: Array32,
    play: Indices,
    cost: Array,
    slips: Indices,
    steps: Array,
) -> None:
    """The squared difference, less its mean, at the best slip and one Gauss-Newton step from it."""
    for row in range(len(targets)):
        wanted, tries = 0.0, 2 * play[row] + 1
        for slot in range(leads.shape[1]):
            for at in range(weight.shape[2]):
                wanted += weight[row, slot, at]
        for attempt in range(tries * index.shape[1] if wanted else 0):
            column, slip = attempt // tries, attempt % tries - play[row]
            square = pull = curve = covered = lacking = np.float32(0)
            for slot in range(leads.shape[1]):
                lead, neighbour = leads[row, slot], index[row, column]
                own, here = waves[lead, targets[row], SLIP:], weight[row, slot, SLIP:]
                other = waves[lead, neighbour, SLIP + slip :]
                there = seen[lead, neighbour, SLIP + slip :]
                count = total = squares = cross = curves = np.float32(0)
                for at in range(len(own) - SLIP - 2):
                    share, apart = here[at + 1] * there[at + 1], other[at + 1] - own[at + 1]
                    slope = (other[at + 2] - other[at]) * np.float32(0.5)
                    change = own[at + 1] - own[at]
                    count += share
                    lacking += (here[at + 1] - share) * change * change
                    total += share * apart
                    squares += share * apart * apart
                    cross += share * apart * slope
                    curves += share * slope * slope
                square += squares - total * total / (count + np.float32(1e-6))
                pull, curve, covered = pull + cross, curve + curves, covered + count
            step = min(max(float(-pull / (curve + 2 * square + 1e-9)), -MOST_SHIFT), MOST_SHIFT)
            left = max(float(square + 2 * step * pull + step * step * curve), 0.0) + float(lacking)
            left += UNSEEN * max(float(wanted - covered), 0.0)
            left *= (1 + SLIP_COST * slip * slip) * wanted / (float(covered) + 1)
            if slip == -play[row] or left < cost[row, column]:
                cost[row, column], slips[row, column], steps[row, column] = left, slip, step
