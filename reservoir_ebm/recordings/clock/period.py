"""The period of a clock: of those that could be, the one whose line the stamps bear out.

Where losses are few or stand out, the stretches between them give the period. Where they hide in
the jitter, those stretches would give too long a one, and only the beat of the packets tells.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from reservoir_ebm.core.arrays import Signal
from reservoir_ebm.recordings.clock.continuity import MIN_PAUSES
from reservoir_ebm.recordings.clock.grid import NO_ROWS, Rows
from reservoir_ebm.recordings.clock.line import (
    HEAD,
    LEAST_RISE,
    LOOKS,
    LOW,
    SET_BACK,
    SHORT,
    Line,
    levels,
    line_at,
    packet_size,
)

REACHES = (0.1, 0.3, 1.0)  # of the horizon; a wrong period's tilt hides least over a short one
FIRST = 300  # stamps, which show how they are rounded
SETTLED = 1e-9  # a change in the period that is only rounding
ROUNDING = 0.3  # ticks: the scatter that rounding leaves, which says nothing against a line
SLOT = 1.5  # steps, by which a packet that waits for a link's slot may be late
JUMP_COST = 3.0  # as much as this many stamps that miss the line by e times more
REFITS, STRAY = 5, 4  # a stamp that misses the line by this many median misses is left out
NO_DOUBT, MOST_DOUBT = 0.001, 0.003  # shares of the samples that may be lost unseen
CHANCE, BLOCKS = 3, 16  # the delays that chance explains; the parts in which a line may wander
COMBED, TEETH = 2048, 16  # packets in which their beat is sought, and the parts of each
BEATS, MOST_BEATS = (0.8, 2.2), 4  # the beats to a usual step that are sought, and how many
CLEAR = 4  # by which the power of a beat passes the most that chance gives
LONG_STEP = 0.4  # packets, beyond the line's
KNOWN = (0.55, 1.5)  # of the stamps' period, within which losses may explain a known one

RunsOn = Callable[[Rows, int], bool | None]  # whether the signal shows no such loss at these stamps


class Fit(NamedTuple):
    period: float  # in the stamps' unit; 0 if there is none
    scatter: float
    doubt: float  # about the share by which the period may be off


def fit_line(rows: Rows, times: Signal, horizon: int, runs_on: RunsOn, known: float = 0) -> Line:
    """The best line. If none is sure, it has the `known` period, if losses could explain that."""
    if 1 < len(firsts := _firsts_of_packets(rows, times)) < len(rows):
        reach = max(horizon * len(firsts) // len(rows), SHORT)
        line = fit_line(
            rows[firsts], times[firsts], reach, lambda a, n: runs_on(firsts[a], n), known
        )
        return line._replace(at=firsts[line.at + 1] - 1, cuts=firsts[line.cuts + 1] - 1)
    if best := _Trial(rows[:HEAD], times[:HEAD], horizon, runs_on).best():
        return line_at(rows, times, best.period, horizon, best.on_beat)
    period = mean_period(rows, times, SLOT)
    period = known if KNOWN[0] < known / period < KNOWN[1] else period
    return line_at(rows, times, period, horizon)._replace(is_sure=False)


@dataclass(frozen=True)
class _Trial:
    """The stamps on which periods are tried."""

    rows: Rows
    times: Signal
    horizon: int
    runs_on: RunsOn

    def best(self) -> Line | None:
        best, least_cost = None, np.inf
        for estimate in (mean_period, _usual_period, partial(mean_period, late=SLOT)):
            line = self.by_stretches(estimate(self.rows, self.times))
            if (cost := self.cost(line)) < least_cost and self.doubt(line) <= MOST_DOUBT:
                best, least_cost = line, cost
            if least_cost == 0:
                break  # none can do better
        return best if best and self.doubt(best) <= NO_DOUBT else self.by_beat() or best

    def by_stretches(self, period: float) -> Line:
        for share in REACHES:
            line = line_at(self.rows, self.times, period, max(round(share * self.horizon), SHORT))
            fit = fit_period(self.rows, self.times, np.union1d(line.at, line.cuts))
            if abs((fit.period or period) / period - 1) < SETTLED and not len(line.at):
                break
            period = fit.period or period
        return line._replace(period=period)

    def by_beat(self) -> Line | None:
        """None also if a slower beat would do: the best one may then be that of a link's slots."""
        lines = [
            line_at(self.rows, self.times, beat, self.horizon, on_beat)
            for beat in _beats(self.rows, self.times)
            for on_beat in (False, True)
        ]
        lines = [line for line in lines if self.doubt(line, has_beat=True) <= MOST_DOUBT]
        best = min(lines, key=self.cost, default=None)
        return best if best and best.period == max(line.period for line in lines) else None

    def cost(self, line: Line) -> float:
        """Of the stamps' scatter beyond their rounding, and of the jumps."""
        period = mean_period(self.rows[:FIRST], self.times[:FIRST])
        rounding = ROUNDING * np.clip(_tick(self.times), period / 30, period)
        scatter = fit_period(self.rows, self.times, np.union1d(line.at, line.cuts)).scatter
        return float(len(self.rows) * np.log(max(scatter / rounding, 1)) + JUMP_COST * len(line.at))

    def doubt(self, line: Line, *, has_beat: bool = False) -> float:
        """About the share of the samples that may be lost unseen, or be taken for lost.

        Each jump that hardly stands out may have a twin that does not. And n unseen losses make
        the stamps wander from the line by about the root of n packets, with at least n / 2 long
        steps. Without those, it is the clock that wanders.
        """
        if len(line.at) >= MIN_PAUSES and self.runs_on(line.at + 1, int(np.median(line.lost))):
            return np.inf  # as when packets wait for a link's slots
        rows, packet = self.rows, packet_size(self.rows)
        offsets, steps = (self.times - self.times[0]) / line.period - rows, np.zeros(len(rows))
        steps[line.at + 1], steps[line.cuts + 1] = line.lost, np.diff(offsets)[line.cuts]
        misses, size = offsets - steps.cumsum(), max(len(rows) // BLOCKS, 4)
        blocks = levels(misses, np.arange(-1, max(len(rows) - size, 0), size), size, LOW)
        wander = (np.quantile(blocks, 1 - LOW) - blocks.min()) / (1 - LOW)  # the rest may be stalls
        wander -= CHANCE * np.median(np.abs(np.diff(misses))) / min(size, LOOKS) ** 0.5
        noise = max(line.delay, np.median(np.abs(misses - np.median(misses))))
        faint = line.lost < CHANCE * (noise + packet * (line.lost % packet > 0))
        long_steps = np.count_nonzero(np.diff(misses) > LONG_STEP * packet)
        unseen = min((max(wander, 0) / packet) ** 2, 2 * long_steps)
        packets = unseen + faint.sum() * (not has_beat) + len(line.cuts[1:])
        tilt = line.delay * (12 / len(rows)) ** 0.5  # the standard error of a line's rise
        return float((packet * packets + tilt) / (rows[-1] - rows[0]))


def _usual_period(rows: Rows, times: Signal) -> float:
    at = np.arange(0, len(rows) - 1, len(rows) // HEAD + 1)
    return float(np.median((times[at + 1] - times[at]) / (rows[at + 1] - rows[at])))


def mean_period(rows: Rows, times: Signal, late: float = 0) -> float:
    """The usual step is rounded as the stamps are. The mean, without the plain jumps, is not.

    A step may be `late` times longer and still be no jump.
    """
    usual, moves, counts = _usual_period(rows, times), np.diff(times[:HEAD]), np.diff(rows[:HEAD])
    if usual <= 0:
        return usual
    excess = moves / usual - counts
    fall = max(-np.quantile(excess, 0.01), 0)
    ordinary = (
        np.abs(excess) <= max(1.01 * _tick(times) / usual, LEAST_RISE) + 2 * fall + late * counts
    )
    mean = moves.sum(where=ordinary) / (counts.sum(where=ordinary) or 1)
    return float(mean) if mean > usual / 2 else usual  # else time falls back a long way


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
    moves = np.diff(times[:FIRST])
    for tick in 10.0 ** np.arange(9, -10, -1):
        if np.abs(moves - tick * np.rint(moves / tick)).max() <= min(tick, moves.max()) / 100:
            return float(tick)
    return 0.0


def _firsts_of_packets(rows: Rows, times: Signal) -> Rows:
    """If rows are stamped evenly within their packet, they say no more than its first does."""
    period, tick = mean_period(rows, times), _tick(times)
    excess = np.diff(times[:HEAD]) / period - np.diff(rows[:HEAD])
    odd = np.abs(excess) > max(LEAST_RISE, 1.01 * tick / period)
    if np.count_nonzero(odd) <= SHORT:
        return NO_ROWS
    uneven, sizes = rows[1:HEAD][odd], excess[odd]
    packet = int(np.median(np.diff(uneven)))
    phases = np.bincount(uneven % packet)
    are_whole = sizes.min() > 0 and abs(np.median(sizes - np.rint(sizes))) < 0.02  # as losses are
    if are_whole or packet <= max(packet_size(rows), SET_BACK) or phases.max() < 0.8 * len(uneven):
        return NO_ROWS
    return np.flatnonzero(rows % packet == phases.argmax())


def _beats(rows: Rows, times: Signal) -> list[float]:
    """The periods that packets keep to, however many are lost: the peaks of their spectrum."""
    usual, packet = mean_period(rows, times, SLOT), packet_size(rows)
    if np.mean(np.diff(rows) == packet) < 0.95:
        return []  # rows share a stamp by chance, so any beat is the link's or the timer's
    turns = (times - times[0]) / (packet * usual)
    teeth = np.rint(TEETH * turns[(turns >= 0) & (turns < COMBED)]).astype(np.int64)
    size = 8 * COMBED  # of the spectrum, up to one beat a usual step
    power = np.abs(np.fft.rfft(np.bincount(teeth), TEETH * size)) ** 2 / len(teeth)
    power[: int(BEATS[0] * size)] = power[int(BEATS[1] * size) :] = 0
    beats: list[float] = []
    while power.max() > np.log(len(teeth)) + CLEAR and len(beats) < MOST_BEATS:
        peak = int(power.argmax())
        beats.append(usual * size / peak)
        power[peak - size // 50 : peak + size // 50] = 0
    return [beat for beat in beats if not np.isclose(beat * packet, _tick(times), 0.01, 0)]
