"""Where time jumps, and by how many samples.

A stamp is the time of its sample plus a delay. The delay comes and goes; a loss stays. So with

    offset = stamp / period - row

a gap is a lasting rise in the lowest offsets. Everything here is in samples.
"""

from functools import cache
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from reservoir_ebm.core.arrays import Array, Array32, Signal
from reservoir_ebm.core.spans import CHUNK, chunks
from reservoir_ebm.recordings.clock.grid import Rows
from reservoir_ebm.recordings.clock.timestamps import fit_period, is_last_digit, median_period

LATE = 0.52  # a step's excess below this is no lost sample
SHARED_STAMP_LATE = 1.4  # the same, for a stamp that several rows share: it may fall between two
SMALL_STEP = 2.5  # the most that rounding, or a clock set right at each packet, adds
MIN_REPEATS = 8  # of a small step, before it is taken for the clock's habit
SET_BACK = 3  # a step that falls short by more sets the clock back
STEADY = 0.3  # stamps that never fall short by more have no jitter
LOW = 0.2  # the quantile of a stretch's offsets that is its level
SURE, FEW = 0.75, 7  # a rise is real above (SURE + FEW / stamps ** 0.75) typical delays
MOST_OF = 0.6  # a packet: a rise that is enough, where whole packets stand out
SHORT = 6  # stamps, which leave a level unsure
COMBED, MAX_TURNS = 300, 600  # stamps and packets, in which the packets' beat is looked for
SEARCHED = 0.25  # on each side of the median step, as a share of it
CLEAR = 3.0  # times the strength that chance gives
HUGE = 1e15  # fits single precision, and is refused as too long
REACHES = (0.1, 0.3, 1.0)  # of the horizon, while the period is refined


class Jumps(NamedTuple):
    """Time jumps on by `lost[k]` samples after stamp `at[k]`, and is set back after `cuts`."""

    at: Rows
    lost: Rows
    cuts: Rows
    delay: float = 0.0  # the typical one
    in_step: bool = False  # the packets keep one beat, through the gaps too


def mean_period(rows: Rows, times: Signal) -> float:
    """The median step is rounded as the stamps are. The mean, without the plain jumps, is not."""
    rows, times = rows[:CHUNK], times[:CHUNK]
    if (period := median_period(rows, times)) <= 0:
        return period
    excess = _excess(rows, times, period)
    late = _least_late(rows, excess, period)
    if np.count_nonzero(set_back := excess < -SET_BACK) <= 2:  # too few to be the clock's habit
        excess[set_back] = np.inf
    ordinary = excess <= late - 2 * min(excess.min(), 0)
    mean = np.diff(times).sum(where=ordinary) / (np.diff(rows).sum(where=ordinary) or 1)
    return float(mean) if mean > period / 2 else period  # else time falls back a long way


def find_jumps(rows: Rows, times: Signal, period: float, horizon: int) -> Jumps:
    """`horizon` is the number of stamps within which a delay is made up for."""
    excess = _excess(rows, times, period)
    late = _least_late(rows, excess, period)
    if late == LATE and _is_steady(excess):
        at = np.flatnonzero(excess > late)
        period = fit_period(rows, times, at).period or period
        lost = (times[at + 1] - times[at]) / period - (rows[at + 1] - rows[at])
        return Jumps(at, np.rint(lost).astype(np.int64), at[:0])
    # Rows that are stamped evenly within their packet say no more than its first does.
    uneven = rows[1:][np.abs(excess) > late]
    del excess
    packet = int(np.median(np.diff(uneven))) if len(uneven) > MIN_REPEATS else 1
    phases = np.bincount(uneven % packet, minlength=1)
    if packet > max(np.median(np.diff(rows[:CHUNK])), SET_BACK) and phases.max() > 0.8 * len(
        uneven
    ):
        firsts = np.flatnonzero(rows % packet == phases.argmax())
        reach = max(horizon * len(firsts) // len(rows), SHORT)
        found = _of_packets(rows[firsts], times[firsts], period, reach, late)
        return found._replace(at=firsts[found.at + 1] - 1, cuts=firsts[found.cuts + 1] - 1)
    return _of_packets(rows, times, period, horizon, late)


def without_usual(rows: Rows, times: Signal, jumps: Jumps, horizon: int) -> Jumps:
    """The jumps that are found if those of the usual size are at first taken for delays."""
    large = jumps.at[jumps.lost > 2 * np.median(jumps.lost)]
    period = fit_period(rows, times, np.union1d(large, jumps.cuts)).period
    return _refined(rows, times, period, horizon, SHARED_STAMP_LATE)


def _of_packets(rows: Rows, times: Signal, period: float, horizon: int, late: float) -> Jumps:
    packet = _packet(rows)
    if packet > 1 and (beat := _beat_of_packets(times, packet * median_period(rows, times))):
        return _under_jitter(rows, times, beat / packet, horizon, late)._replace(in_step=True)
    return _refined(rows, times, period, horizon, late)


def _refined(rows: Rows, times: Signal, period: float, horizon: int, late: float) -> Jumps:
    """Find the jumps and the period in turn."""
    head = rows[:CHUNK], times[:CHUNK]
    for reach in REACHES:  # a wrong period tilts the offsets, which hides least over a short reach
        found = _under_jitter(*head, period, max(round(reach * horizon), SHORT), late)
        period = fit_period(*head, np.union1d(found.at, found.cuts)).period or period
    return _under_jitter(rows, times, period, horizon, late)


def _beat_of_packets(times: Signal, about: float) -> float | None:
    """The interval that packets keep to, however many are lost; None if the jitter hides it.

    It maximises |mean of exp(2 pi i time / interval)|.
    """
    turns = (times[:COMBED] - times[0]) / about
    turns = turns[np.abs(turns) < MAX_TURNS]
    ratios = 1 + np.arange(-SEARCHED, SEARCHED, 1 / (8 * np.abs(turns).max() + 1))
    strength = np.abs(np.exp(2j * np.pi * ratios[:, None] * turns).mean(axis=1))
    best = int(strength.argmax())
    if strength[best] < CLEAR / len(turns) ** 0.5 or not 0 < best < len(ratios) - 1:
        return None
    before, peak, after = strength[best - 1 : best + 2]
    between = (before - after) / (2 * (before - 2 * peak + after))
    return float(about / (ratios[best] + between * (ratios[1] - ratios[0])))


def _packet(rows: Rows) -> int:
    """The rows in a packet, if the stamps come with whole packets."""
    counts = np.diff(rows[:CHUNK])
    usual = int(np.median(counts))
    return usual if np.count_nonzero(counts % usual) <= len(counts) // 200 else 1


def _excess(rows: Rows, times: Signal, period: float) -> Array32:
    """By how much each step is longer than its rows account for."""
    excess = np.empty(len(rows) - 1, np.float32)
    for chunk in chunks(len(excess)):
        ends = slice(chunk.start, chunk.stop + 1)
        excess[chunk] = (np.diff(times[ends]) / period - np.diff(rows[ends])).clip(-HUGE, HUGE)
    return excess


def _least_late(rows: Rows, excess: Array32, period: float) -> float:
    """The excess that stamps may show with no sample lost, and no jitter."""
    if np.median(np.diff(rows[:CHUNK])) > 1:
        return SHARED_STAMP_LATE
    small = np.flatnonzero((excess > LATE) & (excess < SMALL_STEP))
    if len(small) < MIN_REPEATS:
        return LATE
    # A rate that the stamps cannot spell, or a clock set right at each packet, recurs evenly.
    spacing, size = np.diff(small), float(np.median(excess[small]))
    even = np.mean(np.abs(spacing - np.median(spacing)) <= 1) >= 0.8
    whole = abs(size - round(size)) < 0.02
    last_digit = is_last_digit(period) and np.median(spacing) < 50
    return size + 0.5 if even and (last_digit or not whole) else LATE


def _is_steady(excess: Array32) -> bool:
    """True if the stamps are off by no more than rounding, so that each late one is a loss."""
    short, head = max(0.0, -float(excess.min())), excess[:CHUNK]
    rounded = short < 0.5 and np.mean(head < -0.9 * short) > 0.01
    # A whole sample of excess at every packet shows only in that the other steps fall short.
    made_up_for = np.median(head) < -0.004 and np.any(head > LATE)
    return bool((rounded or short < STEADY) and not made_up_for)


def _under_jitter(rows: Rows, times: Signal, period: float, horizon: int, late: float) -> Jumps:
    offsets = np.empty(len(rows), np.float32)
    for chunk in chunks(len(rows)):
        offsets[chunk] = ((times[chunk] - times[0]) / period).clip(-HUGE, HUGE) - (
            rows[chunk] - rows[0]
        )
    cuts = _set_backs(offsets, horizon)
    for cut in cuts:
        offsets[cut + 1 :] += offsets[cut] - offsets[cut + 1]
    floor = _lowest_ahead(offsets, horizon)
    delay = float(np.median(offsets[:CHUNK] - floor[:CHUNK]))
    packet, enough = _packet(rows), np.inf
    if packet > 1:  # among many losses the floor follows the offsets, and shows too little delay
        jitter = np.median(np.abs((np.diff(offsets[:CHUNK]) + packet / 2) % packet - packet / 2))
        delay = max(delay, float(jitter))
        enough = (
            MOST_OF * packet
            if np.median(np.abs(np.diff(offsets[:CHUNK]))) < packet / 2.5
            else enough
        )
    stairs = np.flatnonzero(np.diff(floor) > max(min(SURE * delay, enough), late) / 2)
    at, rises = _lasting(offsets, np.union1d(stairs, cuts), horizon, late, delay, enough)
    lost = _in_packets(rises, np.diff(at, append=len(rows)), packet, delay)
    real = (lost > 0) & ~np.isin(at, cuts)
    return Jumps(at[real], lost[real], cuts, delay)


def _lowest_ahead(offsets: Array32, horizon: int) -> Array32:
    from scipy.ndimage import minimum_filter1d  # steady stamps do without its import

    return minimum_filter1d(offsets, horizon, origin=-(horizon // 2), mode="nearest")


def _set_backs(offsets: Array32, horizon: int) -> Rows:
    """The steps after which most offsets lie below all those before."""
    behind = _lowest_ahead(offsets[::-1], horizon)[::-1]
    below = np.flatnonzero(offsets[1:] < behind[:-1] - SET_BACK)
    lasts = [
        behind[at] - np.quantile(offsets[at + 1 :][:horizon], 1 - LOW) > SET_BACK and at >= SHORT
        for at in below
    ]
    return below[np.array(lasts, dtype=bool)]


def _lasting(
    offsets: Array32, at: Rows, horizon: int, late: float, delay: float, enough: float
) -> tuple[Rows, Array]:
    """Those of the steps `at` by which the level rises beyond doubt, and by how much.

    The weakest go first, which lengthens the stretches by which their neighbours are judged.
    """

    @cache
    def level(start: int, stop: int) -> float:
        rank = int(LOW * (stop - start - 1))
        return float(np.partition(offsets[start:stop], rank)[rank])

    # Rows that share a packet's delay are one witness.
    fresh = max(np.mean(np.abs(np.diff(offsets[:CHUNK])) > delay / 4), 1 / horizon)
    while len(at):
        edges = [0, *(at + 1).tolist(), len(offsets)]
        stretches = list(pairwise(edges))
        before = [level(max(start, stop - horizon), stop) for start, stop in stretches[:-1]]
        after = [level(start, min(stop, start + horizon)) for start, stop in stretches[1:]]
        rises, stamps = np.subtract(after, before), np.clip(np.diff(edges) * fresh, 1, horizon)
        needed = delay * (SURE + FEW / np.minimum(stamps[1:], stamps[:-1]) ** 0.75)
        clear = slice(None if stamps[-1] >= SHORT else -1)  # the last packets may be only late
        needed[clear] = np.minimum(needed[clear], enough)
        strength = rises / np.maximum(needed, late)
        padded = np.pad(rises, 1, constant_values=np.inf)
        padded[1:-1][strength >= 1] = np.inf
        weakest = (strength < 1) & (rises <= padded[2:]) & (rises < padded[:-2])
        if not weakest.any():
            return at, rises
        at = at[~weakest]
    return at, np.empty(0)


def _in_packets(rises: Array, stamps_after: Rows, packet: int, delay: float) -> Rows:
    """Round to whole packets, where the jitter allows. What a short stretch's level is off by,
    the next rise makes up."""
    lost, carried = [], 0.0
    for rise, stamps in zip(rises.tolist(), stamps_after.tolist(), strict=True):
        whole = max(round((rise + carried) / packet), 0) * packet
        fits = abs(rise + carried - whole) <= FEW * delay + SHARED_STAMP_LATE
        lost.append(whole if fits else round(rise))
        carried = rise + carried - lost[-1] if stamps < SHORT else 0.0
    return np.array(lost, dtype=np.int64)
