"""From a column of timestamps to a rate, and a place for each row on an even grid of samples.

Stamps may be rounded, repeated through a packet, given on only some rows, or jittery. A jump is a
gap if the time never makes it up.
"""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from reservoir_ebm.core.arrays import Signal
from reservoir_ebm.core.spans import CHUNK
from reservoir_ebm.errors import InputError
from reservoir_ebm.recordings.leads import steps
from reservoir_ebm.recordings.limits import check_size

Rows = NDArray[np.integer]

MAX_STEP_BACK_S = 0.25  # a packet's jitter
FS_TOLERANCE = 0.02  # how far --fs may be from the file's own rate
ECG_RATES = (99.0, 2020.0)
UNITS_S = (1.0, 1e-3, 1e-6, 1e-9, 86400.0)  # the last is a spreadsheet's date
HORIZON_S = 10.0  # within which a late packet is made up for
LATE = 0.52  # of a sample: an excess below this is no lost sample
SHARED_STAMP_LATE = 1.4  # the same, for a stamp that several rows share: it may fall between two
SMALL_STEP = 2.5  # samples: the most that rounding, or a clock set right at each packet, adds
SET_BACK = 3  # samples: a step that falls short by more sets the clock back
STEADY = 0.3  # of a sample: stamps that never fall short by more have no jitter
MIN_REPEATS = 8  # of a small step, before it is taken for the clock's habit


class TooCoarseError(InputError):
    """The stamps cannot place the rows, though with a known rate the rows can do without them."""


@dataclass(frozen=True)
class SampleGrid:
    """`lost[k]` samples are missing just before row `before[k]`. A tick is `unit_s` seconds."""

    fs: float
    unit_s: float
    before: Rows
    lost: Rows

    def spread(self, cells: NDArray) -> NDArray:
        """(rows,) -> (samples,), with NaN or "" for each lost sample."""
        if not len(self.lost):
            return cells
        placed = np.empty(len(cells) + self.lost.sum(), cells.dtype)
        at = 0
        for part, lost in zip(np.split(cells, self.before), [*self.lost, 0], strict=True):
            placed[at : at + len(part)] = part
            at += len(part) + lost
            placed[at - lost : at] = np.nan if cells.dtype.kind == "f" else ""
        return placed

    def samples_of(self, rows: Rows) -> Rows:
        """Where these rows are on the grid."""
        return (
            rows + np.append(0, np.cumsum(self.lost))[np.searchsorted(self.before, rows, "right")]
        )

    def has_time_unit(self) -> bool:
        """False if the stamps count samples, or something that only a given rate explains."""
        return self.unit_s in (*UNITS_S, 60.0, 3600.0)

    def gaps(self) -> list[slice]:
        """Where the lost samples are on the grid."""
        stops = self.before + np.cumsum(self.lost)
        return [slice(int(b - n), int(b)) for b, n in zip(stops, self.lost, strict=True)]

    def complete(self, timestamps: Signal, decimals: int | None = None) -> None:
        """Give each lost sample of a spread column its time, counted back from the next row."""
        for gap in self.gaps():
            times = (
                timestamps[gap.stop]
                - np.arange(gap.stop - gap.start, 0, -1) / self.fs / self.unit_s
            )
            timestamps[gap] = times if decimals is None else times.round(decimals)


def rises(values: Signal) -> bool:
    """True if a column goes up as time does, and no signal would."""
    moves = steps(values)
    moves = moves[moves != 0]
    return len(moves) > 1 and bool(np.mean(moves > 0) >= 0.9) and not _wraps(moves)


def is_last_digit(step: float) -> bool:
    """True if a step could be the least that the stamps can spell: a power of ten."""
    return step > 0 and bool(abs(np.log10(step) - round(np.log10(step))) < 1e-4)


def _wraps(moves: Signal) -> bool:
    back = moves[moves < 0]
    return len(back) > 1 and bool(-back.sum() > 0.5 * moves[moves > 0].sum())


def place_rows(
    path: Path,
    timestamps: NDArray[np.float64],
    *,
    unit_s: float | None = None,
    fs: float | None = None,
    stated_fs: float | None = None,
    width: int = 1,
    where: Callable[[int], str] = lambda row: f"row {row + 1}",
) -> SampleGrid:
    """Place the rows of a table with `width` channels. `timestamps` is NaN on a row with no stamp.

    `fs` is the user's rate, and `stated_fs` the one in the text above the table.
    """
    rows, times = _anchors(timestamps)
    if len(rows) < 2 or (len(rows) < 4 and len(timestamps) > 8):
        raise TooCoarseError(f"{path}: its time hardly moves, so gives no rate. Give it with --fs.")
    moves, counts = np.diff(times), np.diff(rows)
    period = _median(moves, counts)
    if period > 0:
        period = _mean_period(moves, counts, period)
        unit_s = unit_s or _unit(path, period, fs or stated_fs)
    if (back := moves < -MAX_STEP_BACK_S / unit_s if unit_s and period > 0 else moves < 0).any():
        row = rows[back.argmax() + 1]
        remedy = (
            "It is the last, so the file may be truncated. Copy it again, or remove that row."
            if row == len(timestamps) - 1
            else "Sort the rows by time, or split the file there."
        )
        raise InputError(f"{path}, {where(row)}: time runs backwards. {remedy}")
    assert unit_s is not None
    horizon = max(8, round(HORIZON_S / unit_s / period * len(rows) / len(timestamps)))
    jumps, cuts, steady = _jumps(rows, times, moves - period * counts, period, horizon)
    rate, scatter_s = _fit_rate(rows, times, np.union1d(jumps, cuts), unit_s)
    rate = rate or 1 / (period * unit_s)
    period = 1 / (rate * unit_s)
    late: Signal = moves[jumps] - period * counts[jumps]
    if not steady and len(jumps):
        late = _shifts(times - period * rows, jumps, horizon)
    lost = np.rint(late / period)
    jumps, lost = jumps[lost > 0], lost[lost > 0]
    size = len(timestamps) + lost.sum()
    culprit = (
        f"{path}, with its jump in time at {where(rows[jumps[lost.argmax()] + 1])},"
        if len(lost)
        else path
    )
    check_size(culprit, size / rate, size * width, len(timestamps) * width)
    if len(jumps):  # if the device's clock ran on through the gaps, the whole fits closer
        places = rows + np.repeat(np.cumsum([0, *lost]), np.diff([0, *(jumps + 1), len(rows)]))
        finer, wider_s = _fit_rate(places, times, cuts, unit_s)
        rate = finer if finer and wider_s <= 1.1 * scatter_s else rate
    if fs is not None and abs(fs / rate - 1) > FS_TOLERANCE:
        raise InputError(
            f"{path}: its time says {rate:g} Hz, but --fs says {fs:g}. Leave out --fs."
        )
    usual = np.median(counts[:CHUNK])
    if usual / rate > 0.1 and (short := counts[jumps] < 0.9 * usual).any():
        raise TooCoarseError(
            f"{path}, {where(rows[jumps[short.argmax()]])}: rows are missing, but the time is too "
            "coarse to say where. Export it with milliseconds, or take the rows as even with --fs."
        )
    return SampleGrid(fs or rate, unit_s, rows[jumps + 1].astype(np.int64), lost.astype(np.int64))


def _anchors(timestamps: Signal) -> tuple[Rows, Signal]:
    """The rows whose stamp is news, and those stamps: the first of each repeat or burst."""
    rows, times = np.arange(len(timestamps), dtype=np.int32), timestamps
    if not (known := np.isfinite(timestamps)).all():
        rows, times = rows[known], times[known]
    if len(rows) and not (news := np.append(True, times[1:] != times[:-1])).all():
        rows, times = rows[news], times[news]
    if len(rows) > 16:
        stride = min(128, len(rows) // 4)
        overall = _median(np.diff(times[::stride]), np.diff(rows[::stride]))
        brisk = np.quantile(np.diff(times[:CHUNK]) / np.diff(rows[:CHUNK]), 0.25)
        if overall > 4 * brisk and overall > 0:  # stamped on arrival, a packet at a time
            news = np.append(True, np.abs(np.diff(times)) > overall * np.diff(rows))
            rows, times = rows[news], times[news]
    if len(rows) > 4 and rows[1] - rows[0] < np.median(np.diff(rows[:CHUNK])):
        return rows[1:], times[1:]  # the file starts part of the way through a stamp
    return rows, times


def _median(moves: Signal, counts: Rows) -> float:
    stride = len(moves) // CHUNK + 1
    return float(np.median(moves[::stride] / counts[::stride]))


def _tolerance(excess: Signal, counts: Rows, period: float) -> tuple[float, float]:
    """The excess that stamps show with no sample lost, and the most that they fall short by."""
    short = max(0.0, -float(excess.min()))
    if np.median(counts[:CHUNK]) > 1:  # a stamp that several rows share may fall between two
        return SHARED_STAMP_LATE * period, short
    small = np.flatnonzero((excess > LATE * period) & (excess < SMALL_STEP * period))
    if len(small) >= MIN_REPEATS:
        # A rate that the stamps cannot spell, or a clock set right at each packet, recurs evenly.
        spacing = np.diff(small)
        even = np.mean(np.abs(spacing - np.median(spacing)) <= 1) >= 0.8
        size = float(np.median(excess[small])) / period
        whole = abs(size - round(size)) < 0.02
        last_digit = is_last_digit(period) and np.median(spacing) < 50
        if even and (last_digit or not whole):
            return (size + 0.5) * period, short
    return LATE * period, short


def _mean_period(moves: Signal, counts: Rows, period: float) -> float:
    """The median step is rounded as the stamps are. The mean, without the plain jumps, is not."""
    excess = moves - period * counts
    usual, short = _tolerance(excess, counts, period)
    if (
        np.count_nonzero(set_back := excess < -SET_BACK * period) <= 2
    ):  # too few to be the clock's habit
        excess[set_back] = np.inf
        short = max(0.0, -float(excess.min()))
    ordinary = (excess <= usual + 2 * short) & np.isfinite(excess)
    if (mean := moves.sum(where=ordinary) / (counts.sum(where=ordinary) or 1)) > period / 2:
        return float(mean)
    return period  # time falls back a long way, which is refused next


def _jumps(
    rows: Rows, times: Signal, excess: Signal, period: float, horizon: int
) -> tuple[Rows, Rows, bool]:
    """The steps at which time jumps on for good, or back for good, and whether it is steady."""
    usual, short = _tolerance(excess, np.diff(rows[:CHUNK]), period)
    late = excess > usual
    if usual == LATE * period and _is_steady(excess[:CHUNK], short, period):
        return np.flatnonzero(late), rows[:0], True
    rise, fall = _lasting_moves(times - period * rows, horizon)
    shortfalls = -excess[excess < -period / 2]
    jitter = max(period / 4, float(np.median(shortfalls)) if len(shortfalls) > 2 else 0)
    late &= (rise > jitter) | (excess > usual + 2 * short)
    return np.flatnonzero(late), np.flatnonzero(fall > SET_BACK * period), False


def _is_steady(excess: Signal, short: float, period: float) -> bool:
    """True if the stamps are off by no more than rounding, so that each late one is a loss."""
    rounded = short < period / 2 and np.mean(excess < -0.9 * short) > 0.01
    # A whole sample of excess at every packet shows only in that the other steps fall short.
    made_up_for = np.median(excess) < -0.004 * period and np.any(excess > LATE * period)
    return bool((rounded or short < STEADY * period) and not made_up_for)


def _lasting_moves(offsets: Signal, horizon: int) -> tuple[Signal, Signal]:
    """At each step, how far all offsets ahead lie above, and below, all those behind."""
    import pandas as pd

    behind, ahead = (pd.Series(each).rolling(horizon, 1) for each in (offsets, offsets[::-1]))
    rise = ahead.min().to_numpy()[-2::-1] - behind.max().to_numpy()[:-1]
    return rise, behind.min().to_numpy()[:-1] - ahead.max().to_numpy()[-2::-1]


def _shifts(offsets: Signal, jumps: Rows, horizon: int) -> Signal:
    """How far each jump moves the mean offset, which jitter disturbs less than the one step."""
    sums = np.append(0, np.cumsum(offsets - offsets[0]))
    at = jumps + 1
    start = np.maximum(np.append(0, at[:-1]), at - horizon)
    stop = np.minimum(np.append(at[1:], len(offsets)), at + horizon)
    return (sums[stop] - sums[at]) / (stop - at) - (sums[at] - sums[start]) / (at - start)


def _fit_rate(rows: Rows, times: Signal, cuts: Rows, unit_s: float) -> tuple[float, float]:
    """One rate for all stretches between `cuts`, and the stamps' scatter about it; 0 if none.

    The rate has as few digits as the stamps can tell apart.
    """
    picked = np.arange(0, len(rows), len(rows) // CHUNK + 1)
    stretch = np.searchsorted(cuts, picked)
    sizes = np.maximum(np.bincount(stretch), 1)
    x, y = rows[picked].astype(np.float64), (times[picked] - times[0]) * unit_s
    x, y = (v - (np.bincount(stretch, v) / sizes)[stretch] for v in (x, y))
    if not x @ y > 0:
        return 0.0, 0.0
    rate = float(x @ x / (x @ y))
    scatter_s = float(np.std(y - x / rate))
    doubt = np.clip(scatter_s / np.abs(y).max(), 1e-9, 2e-4)
    return next(r for n in range(16) if abs((r := round(rate, n)) / rate - 1) <= doubt), scatter_s


def _unit(path: Path, period: float, known_fs: float | None) -> float:
    """Seconds in a tick, for a column that does not say."""
    for unit_s in UNITS_S:
        rate = 1 / (period * unit_s)
        counts_samples = known_fs is not None and abs(period - 1) < 1e-6
        if ECG_RATES[0] <= rate <= ECG_RATES[1] and not counts_samples:
            return unit_s
    if known_fs is None:
        raise InputError(
            f"{path}: its time moves by {period:g} a row, which in no unit of time is 100 to "
            "2000 Hz. Give the rate with --fs."
        )
    return 1 / (period * known_fs)
