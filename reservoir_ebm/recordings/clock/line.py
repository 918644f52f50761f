"""The one model of a clock: a line through the stamps, which rises where rows were lost.

    stamp = period * (row + samples lost so far + delay)

A delay comes and goes, and a loss stays. So a gap is a lasting rise in the lowest of the offsets,
`stamp / period - row`. The functions take the rows whose stamp is news, and those stamps.
"""

from typing import NamedTuple

import numpy as np

from reservoir_ebm.core.arrays import Array, Signal
from reservoir_ebm.core.spans import chunks
from reservoir_ebm.recordings.clock.continuity import MIN_PAUSES, runs_on
from reservoir_ebm.recordings.clock.grid import NO_ROWS, Rows

HEAD = 1 << 14  # stamps, on which periods are tried
LEAST_RISE, SET_BACK = 0.52, 3  # samples: what is no loss, and what sets the clock back
SHARED_RISE = 1.4  # the same, for a stamp that rows share: it may fall between two
CREEP = 0.004  # samples: if most steps fall short by more, they make up for a late one
LOW, LOOKS = 0.2, 64  # a stretch's level is this quantile, of so many of its offsets
SURE, FEW = 0.75, 7  # a rise is real above (SURE + FEW / stamps ** 0.75) typical delays
MOST_OF = 0.6  # a packet: a rise that is enough, where whole packets stand out
SHORT = 6  # stamps, which leave a level unsure
REACHES = (0.1, 0.3, 1.0)  # of the horizon; a wrong period's tilt hides least over a short one
ROUNDING = 0.3  # ticks: the scatter that rounding leaves, which says nothing against a line
SLOT = 1.5  # steps, by which a packet that waits for a link's slot may be late
JUMP_COST = 3.0  # as much as this many stamps that miss the line by e times more
COMBED, SEARCHED = 300, 0.25  # stamps in which the packets' beat is sought, so far from usual
REFITS, STRAY = 5, 4  # a stamp that misses the line by this many median misses is left out
HUGE = 1e15  # samples, which are refused as too long


class Line(NamedTuple):
    """Time jumps on by `lost[k]` samples after stamp `at[k]`, and is set back after `cuts`."""

    at: Rows = NO_ROWS
    lost: Rows = NO_ROWS
    cuts: Rows = NO_ROWS
    delay: float = 0.0  # the typical one, in samples


class Fit(NamedTuple):
    period: float  # in the stamps' unit; 0 if there is none
    scatter: float
    doubt: float  # about the share by which the period may be off


def usual_period(rows: Rows, times: Signal) -> float:
    at = np.arange(0, len(rows) - 1, len(rows) // HEAD + 1)
    return float(np.median((times[at + 1] - times[at]) / (rows[at + 1] - rows[at])))


def mean_period(rows: Rows, times: Signal, late: float = 0) -> float:
    """The usual step is rounded as the stamps are. The mean, without the plain jumps, is not.

    A step may be `late` times longer and still be no jump.
    """
    usual, moves, counts = usual_period(rows, times), np.diff(times[:HEAD]), np.diff(rows[:HEAD])
    if usual <= 0:
        return usual
    excess = moves / usual - counts
    fall = max(-np.quantile(excess, 0.01), 0)
    ordinary = (
        np.abs(excess) <= max(1.01 * _tick(times) / usual, LEAST_RISE) + 2 * fall + late * counts
    )
    mean = moves.sum(where=ordinary) / (counts.sum(where=ordinary) or 1)
    return float(mean) if mean > usual / 2 else usual  # else time falls back a long way


def fit_line(rows: Rows, times: Signal, horizon: int, at: Rows, signal: Signal | None) -> Line:
    """The line that explains the stamps best, of those at whose jumps `signal[at]` does not run on.

    A delay is made up for within `horizon` stamps.
    """
    period, tick = mean_period(rows, times), _tick(times)
    if len(firsts := _firsts_of_packets(rows, times, period, tick)):
        reach = max(horizon * len(firsts) // len(rows), SHORT)
        line = fit_line(rows[firsts], times[firsts], reach, at, None)
        return line._replace(at=firsts[line.at + 1] - 1, cuts=firsts[line.cuts + 1] - 1)
    head = rows[:HEAD], times[:HEAD]
    rounding = ROUNDING * np.clip(tick, period / 30, period)
    costs = {period: np.inf}
    starts = (period, usual_period(*head), _beat(*head), mean_period(*head, SLOT))
    for start in dict.fromkeys(starts):
        for share in REACHES:
            line = _jumps(*head, start, max(round(share * horizon), SHORT))
            fit = fit_period(*head, np.union1d(line.at, line.cuts))
            start = fit.period or start
        misfit = np.log(max(fit.scatter, rounding))
        cost: float = len(head[0]) * misfit + JUMP_COST * len(line.at)
        many = len(line.at) >= MIN_PAUSES  # as when packets wait for a link's slots
        unbroken = many and runs_on(signal, at[line.at + 1], int(np.median(line.lost)))
        costs[start] = np.inf if unbroken else cost
        if not len(line.at) and fit.scatter <= rounding:
            break  # none can do better
    return _jumps(rows, times, min(costs, key=costs.__getitem__), horizon)


def fit_period(rows: Rows, times: Signal, cuts: Rows) -> Fit:
    """One period for all stretches between `cuts`, by least squares without the stray stamps."""
    picked = np.arange(0, len(rows), len(rows) // (2 * HEAD) + 1)
    stretch = np.searchsorted(cuts, picked)
    points = rows[picked].astype(np.float64), times[picked] - times[0]
    weight, fit = np.ones(len(picked)), Fit(0.0, np.inf, 0.0)
    for _ in range(REFITS):
        sizes = np.maximum(np.bincount(stretch, weight), 1)
        x, y = (v - (np.bincount(stretch, weight * v) / sizes)[stretch] for v in points)
        if not (weight * x) @ y > 0:
            break
        period = float((weight * x) @ y / ((weight * x) @ x))
        misses = np.abs(y - x * period)
        scatter = float(np.sqrt(weight @ misses**2 / weight.sum()))
        fit = Fit(period, scatter, scatter / float(np.abs(weight * y).max()))
        kept = misses <= max(STRAY * np.median(misses[x != 0]), period)
        if np.array_equal(kept, weight):
            break
        weight[:] = kept
    return fit


def _tick(times: Signal) -> float:
    """The last digit that the stamps are rounded to, or 0."""
    moves = np.diff(times[:COMBED])
    for tick in 10.0 ** np.arange(9, -10, -1):
        if np.abs(moves - tick * np.rint(moves / tick)).max() <= min(tick, moves.max()) / 100:
            return float(tick)
    return 0.0


def _firsts_of_packets(rows: Rows, times: Signal, period: float, tick: float) -> Rows:
    """If rows are stamped evenly within their packet, they say no more than its first does."""
    excess = np.diff(times[:HEAD]) / period - np.diff(rows[:HEAD])
    odd = np.abs(excess) > max(LEAST_RISE, 1.01 * tick / period)
    if np.count_nonzero(odd) <= SHORT:
        return NO_ROWS
    uneven, sizes = rows[1:HEAD][odd], excess[odd]
    packet = int(np.median(np.diff(uneven)))
    phases = np.bincount(uneven % packet)
    are_whole = sizes.min() > 0 and abs(np.median(sizes - np.rint(sizes))) < 0.02  # as losses are
    if are_whole or packet <= max(_packet(rows), SET_BACK) or phases.max() < 0.8 * len(uneven):
        return NO_ROWS
    return np.flatnonzero(rows % packet == phases.argmax())


def _packet(rows: Rows) -> int:
    """The rows in a packet, if the stamps come with whole packets."""
    counts = np.diff(rows[:HEAD])
    usual = int(np.median(counts))
    return usual if np.count_nonzero(counts % usual) <= len(counts) // 200 else 1


def _beat(rows: Rows, times: Signal) -> float:
    """The period that packets keep to, however many are lost: that of the strongest harmonic."""
    if (packet := _packet(rows)) == 1:
        return usual_period(rows, times)
    turns = (times[:COMBED] - times[0]) / (packet * (usual := usual_period(rows, times)))
    turns = turns[np.abs(turns) < 2 * COMBED]
    ratios = 1 + np.arange(-SEARCHED, SEARCHED, 1 / (16 * np.abs(turns).max() + 1))
    return float(
        usual / ratios[np.abs(np.exp(2j * np.pi * ratios[:, None] * turns).sum(1)).argmax()]
    )


def _jumps(rows: Rows, times: Signal, period: float, horizon: int) -> Line:
    offsets = np.empty(len(rows))
    for part in chunks(len(rows), size=HEAD):
        offsets[part] = ((times[part] - times[0]) / period).clip(-HUGE, HUGE) - rows[part]
    moves, shared = np.diff(offsets), np.median(np.diff(rows[:HEAD])) > 1
    at = np.flatnonzero(moves > LEAST_RISE)
    creeps = len(at) and np.median(moves[:HEAD]) < -CREEP
    if not (shared or creeps) and moves.min() > LEAST_RISE - 1:  # no step makes up for another
        return Line(at, np.rint(moves[at]).astype(np.int64))
    falls = np.flatnonzero(moves[SHORT:] < -SET_BACK) + SHORT
    lowest, later = _levels(offsets, falls, -horizon, 0), _levels(offsets, falls, horizon, 1 - LOW)
    for cut in (cuts := falls[lowest - later > SET_BACK]):
        offsets[cut + 1 :] -= moves[cut]
    least, packet = SHARED_RISE if shared else LEAST_RISE, _packet(rows)
    lasting, rises, delay = _lasting_rises(offsets, horizon, packet, least)
    lost = _in_packets(rises, np.diff(lasting, append=len(rows)), packet, FEW * delay + least)
    return Line(lasting[lost > 0], lost[lost > 0], cuts, delay)


def _lasting_rises(
    offsets: Array, horizon: int, packet: int, least: float
) -> tuple[Rows, Array, float]:
    """The stamps after which the level rises beyond doubt, by how much, and the typical delay."""
    from scipy.ndimage import minimum_filter1d  # even stamps do without its import

    floor = minimum_filter1d(offsets, horizon, origin=-(horizon // 2), mode="nearest")
    moves = np.diff(offsets[:HEAD])
    # Among many losses the floor follows the offsets, but steps still show their jitter.
    jitter = np.median(np.abs((moves + packet / 2) % packet - packet / 2))
    delay = float(max(np.median(offsets[:HEAD] - floor[:HEAD]), jitter))
    enough = LEAST_RISE - np.diff(offsets).min()  # what a delay adds, a later step takes back
    if packet > 1 and np.median(np.abs(moves)) < packet / 2.5:
        enough = min(enough, MOST_OF * packet)
    fresh = max(np.mean(np.abs(moves) > delay / 4), 1 / horizon)  # the share with a new delay
    at = np.flatnonzero(np.diff(floor) > max(min(SURE * delay, enough), least) / 2)
    while True:  # the weakest go first, which lengthens the stretches that judge their neighbours
        lengths = np.diff(np.r_[-1, at, len(offsets) - 1]).clip(max=horizon)
        rises = _levels(offsets, at, lengths[1:], LOW) - _levels(offsets, at, -lengths[:-1], LOW)
        stamps = np.maximum(lengths * fresh, 1)
        needed = delay * (SURE + FEW / np.minimum(stamps[1:], stamps[:-1]) ** 0.75)
        clear = slice(None if stamps[-1] >= SHORT else -1)  # the last packets may be only late
        needed[clear] = np.minimum(needed[clear], enough)
        weak = np.r_[np.inf, np.where(rises < np.maximum(needed, least), rises, np.inf), np.inf]
        if not (weakest := (weak[1:-1] <= weak[2:]) & (weak[1:-1] < weak[:-2])).any():
            return at, rises, delay
        at = at[~weakest]


def _levels(offsets: Array, at: Rows, reach: Rows | int, quantile: float) -> Array:
    """Of the `reach` offsets after each stamp, or if that is negative of those up to it."""
    ends = (at + 1 + reach).clip(0, len(offsets))
    starts, lengths = np.minimum(at + 1, ends), np.abs(ends - at - 1)
    looks = starts[:, None] + lengths[:, None] * np.arange(LOOKS) // LOOKS
    return np.sort(offsets[looks], axis=1)[:, int(quantile * LOOKS)]


def _in_packets(rises: Array, stamps_after: Rows, packet: int, slack: float) -> Rows:
    """Whole packets, where the jitter allows. A short stretch's error passes to the next."""
    lost, carried = [], 0.0
    for rise, stamps in zip(rises.tolist(), stamps_after.tolist(), strict=True):
        whole = max(round((rise + carried) / packet), 0) * packet
        lost.append(whole if abs(rise + carried - whole) <= slack else round(rise))
        carried = rise + carried - lost[-1] if stamps < SHORT else 0.0
    return np.array(lost, dtype=np.int64)
