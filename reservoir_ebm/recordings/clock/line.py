"""The one model of a clock: a line through the stamps, which rises where rows were lost.

    stamp = period * (row + samples lost so far + delay)

A delay comes and goes, and a loss stays. So a gap is a lasting rise in the lowest of the offsets,
`stamp / period - row`. The functions take the rows whose stamp is news, and those stamps.
"""

from typing import NamedTuple

import numpy as np

from reservoir_ebm.core.arrays import Array, Signal
from reservoir_ebm.core.spans import chunks
from reservoir_ebm.recordings.clock.grid import NO_ROWS, Rows

HEAD = 1 << 14  # stamps, on which periods are tried
LEAST_RISE, SET_BACK = 0.52, 3  # samples: what is no loss, and what sets the clock back
SHARED_RISE = 1.4  # the same, for a stamp that rows share: it may fall between two
CREEP = 0.004  # samples: if most steps fall short by more, they make up for a late one
LOW, LOOKS = 0.2, 64  # a stretch's level is this quantile, of so many of its offsets
SURE, FEW = 0.75, 7  # a rise is real above (SURE + FEW / stamps ** 0.75) typical delays
SHORT = 6  # stamps, which leave a level unsure
IN_PHASE = 400  # stamps, which show the phase of their beat
HUGE = 1e15  # samples, which are refused as too long


class Line(NamedTuple):
    """Time jumps on by `lost[k]` samples after stamp `at[k]`, and is set back after `cuts`."""

    period: float  # in the stamps' unit
    at: Rows = NO_ROWS
    lost: Rows = NO_ROWS
    cuts: Rows = NO_ROWS
    delay: float = 0.0  # the typical one, in samples
    on_beat: bool = False  # each packet was taken to its nearest beat
    is_sure: bool = True  # the stamps bear the period out


def line_at(rows: Rows, times: Signal, period: float, horizon: int, on_beat: bool = False) -> Line:
    """The line of this period. A delay is made up for within `horizon` stamps."""
    offsets = np.empty(len(rows))
    for part in chunks(len(rows), size=HEAD):
        offsets[part] = ((times[part] - times[0]) / period).clip(-HUGE, HUGE) - rows[part]
    moves, shared = np.diff(offsets), np.median(np.diff(rows[:HEAD])) > 1
    at = np.flatnonzero(moves > LEAST_RISE)
    creeps = len(at) and np.median(moves[:HEAD]) < -CREEP
    if not (on_beat or shared or creeps) and moves.min() > LEAST_RISE - 1:  # no step is made up for
        return Line(period, at, np.rint(moves[at]).astype(np.int64))
    falls = np.flatnonzero(moves[SHORT:] < -SET_BACK) + SHORT
    lowest, later = levels(offsets, falls, -horizon, 0), levels(offsets, falls, horizon, 1 - LOW)
    for cut in (cuts := falls[lowest - later > SET_BACK]):
        offsets[cut + 1 :] -= moves[cut]
    least, packet = SHARED_RISE if shared else LEAST_RISE, packet_size(rows)
    if on_beat:
        missed, delay = _missed_beats(offsets / packet)
        at = np.flatnonzero(missed)
        return Line(period, at, packet * missed[at], cuts, packet * delay, on_beat)
    lasting, rises, delay = _lasting_rises(offsets, horizon, packet, least)
    lost = _in_packets(rises, np.diff(lasting, append=len(rows)), packet, FEW * delay + least)
    return Line(period, lasting[lost > 0], lost[lost > 0], cuts, delay)


def packet_size(rows: Rows) -> int:
    """The rows in a packet, if the stamps come with whole packets."""
    counts = np.diff(rows[:HEAD])
    usual = int(np.median(counts))
    return usual if np.count_nonzero(counts % usual) <= len(counts) // 200 else 1


def _missed_beats(offsets: Array) -> tuple[Rows, float]:
    """The beats with no packet after each stamp, and the typical delay. All is in packets."""
    from scipy.ndimage import uniform_filter1d

    phase = np.unwrap(np.angle(uniform_filter1d(np.exp(2j * np.pi * offsets), IN_PHASE)))
    offsets = offsets - phase / (2 * np.pi)
    offsets[-1] = max(offsets[-2], offsets[-1] - 1)  # the last packet may be only late
    beats = np.rint(lasting_level(offsets))
    return np.diff(beats).astype(np.int64), float(np.median(np.abs(offsets - beats)))


def lasting_level(lags: Array) -> Array:
    """What of each lag is never made up for."""
    return np.minimum.accumulate(lags[::-1])[::-1]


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
    at = np.flatnonzero(np.diff(floor) > max(min(SURE * delay, enough), least) / 2)
    while True:  # the weakest go first, which lengthens the stretches that judge their neighbours
        lengths = np.diff(np.r_[-1, at, len(offsets) - 1]).clip(max=horizon)
        rises = levels(offsets, at, lengths[1:], LOW) - levels(offsets, at, -lengths[:-1], LOW)
        needed = delay * (SURE + FEW / np.minimum(lengths[1:], lengths[:-1]) ** 0.75)
        clear = slice(None if lengths[-1] >= SHORT else -1)  # the last packets may be only late
        needed[clear] = np.minimum(needed[clear], enough)
        weak = np.r_[np.inf, np.where(rises < np.maximum(needed, least), rises, np.inf), np.inf]
        if not (weakest := (weak[1:-1] <= weak[2:]) & (weak[1:-1] < weak[:-2])).any():
            return at, rises, delay
        at = at[~weakest]


def levels(offsets: Array, at: Rows, reach: Rows | int, quantile: float) -> Array:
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
