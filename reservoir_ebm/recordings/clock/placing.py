"""Weigh all that speaks of the rate and of lost rows, and place the rows.

The witnesses are the stamps, a counter, a rate that the file or the user states, and the signal.
Stamps may be rounded, repeated through a packet, given on only some rows, or taken on arrival.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from reservoir_ebm.core.arrays import Signal
from reservoir_ebm.core.spans import CHUNK
from reservoir_ebm.errors import InputError
from reservoir_ebm.recordings.clock.continuity import breaks_at, runs_on
from reservoir_ebm.recordings.clock.counter import Counter
from reservoir_ebm.recordings.clock.grid import (
    FS_TOLERANCE,
    MAX_STEP_BACK_S,
    UNITS_S,
    RateConflictError,
    Rows,
    SampleGrid,
)
from reservoir_ebm.recordings.clock.jumps import Jumps, find_jumps, mean_period, without_usual
from reservoir_ebm.recordings.clock.timestamps import (
    MIN_PAUSES,
    change_of_rate,
    find_bursts,
    fit_period,
    is_even,
    new_stamps,
)
from reservoir_ebm.recordings.limits import check_size
from reservoir_ebm.signals.ecg.signs import HEART_RATES, RESTING_HEART_RATES, rough_heart_rate

ECG_RATES = (99.0, 2020.0)
NOMINAL = 0.05  # how far a device may run from the rate that it states
HORIZON_S = 10.0  # within which a late packet is made up for
COARSE_S = 0.1  # between stamps, which then cannot say where in that time rows are missing
SURELY_BURSTS, MAYBE_BURSTS = 4.0, 1.25  # the whole time over that within the bursts
MAX_DOUBT = 2e-4  # by which a rate is moved to a rounder one
NO_ROWS = np.empty(0, dtype=np.int64)


class TooCoarseError(InputError):
    """The stamps cannot place the rows, though with a known rate the rows can do without them."""


@dataclass
class Evidence:
    """What is known of a file's rows besides their stamps. `fs` is the user's rate."""

    path: Path
    fs: float | None = None
    stated_fs: float | None = None
    counter: Counter | None = None
    signal: Signal | None = None
    width: int = 1  # channels
    where: Callable[[int], str] = field(default=lambda row: f"row {row + 1}")

    @property
    def known_fs(self) -> float | None:
        return self.fs or self.stated_fs

    def refusal(self, row: int, problem: str) -> InputError:
        return InputError(f"{self.path}, {self.where(row)}: {problem}")


def place_unstamped(evidence: Evidence, size: int) -> SampleGrid:
    """Rows are even, but for what a counter shows to be lost."""
    if (fs := evidence.known_fs) is None:
        raise InputError(
            f"{evidence.path} has no time column and states no one rate; give the rate with --fs."
        )
    _hold_to_the_header(evidence, None)
    if not (counter := evidence.counter) or not len(counter.before):
        return SampleGrid(fs, 1.0, NO_ROWS, NO_ROWS)
    notes = [
        f"the counter {counter.name} skips, first at {evidence.where(counter.before[0])}. It wraps "
        f"round, so with no time column a gap may be longer by a multiple of {counter.turn} samples"
    ] * bool(counter.turn)
    before, lost = _checked(evidence, size, fs, counter.before, counter.lost)
    return SampleGrid(fs, 1.0, before, lost, notes=tuple(notes))


def place_rows(timestamps: Signal, evidence: Evidence, unit_s: float | None = None) -> SampleGrid:
    """`timestamps` is NaN on a row with no stamp. `unit_s` is None if the column does not say."""
    path = evidence.path
    notes: list[str] = []
    rows, times, in_bursts = _anchors(timestamps, evidence, unit_s)
    if len(rows) < 2 or (len(rows) < 4 and len(timestamps) > 8):
        raise TooCoarseError(f"{path}: its time hardly moves, so gives no rate. Give it with --fs.")
    counted = rows
    if evidence.counter and len(evidence.counter.before):
        counted = _places(rows, evidence.counter.before, evidence.counter.lost)
    if (period := mean_period(counted, times)) <= 0:
        raise _backwards(evidence, rows[np.argmax(np.diff(times) < 0) + 1], len(timestamps))
    unit_s = unit_s or _unit(evidence, period, notes)
    ran_back = _check_order(evidence, rows, times, unit_s, len(timestamps), notes)
    if not evidence.fs and (row := change_of_rate(counted, times)) is not None:
        raise evidence.refusal(row, "near here the rate changes. Split the file where it does.")

    rough_fs = evidence.known_fs or 1 / (period * unit_s)
    horizon = max(8, round(HORIZON_S * rough_fs * len(rows) / len(timestamps)))
    jumps = find_jumps(counted, times, period, horizon)
    if _are_no_losses(evidence, rows, jumps):
        jumps, in_bursts = without_usual(counted, times, jumps, horizon), True
    before, lost, corrections = _losses(evidence, rows, jumps, notes)
    rate = _rate(_places(rows, before, lost), times, jumps, corrections, period, unit_s, evidence)
    before, lost = _checked(evidence, len(timestamps), evidence.fs or rate, before, lost)
    _refuse_coarse(evidence, rows, jumps, rate)
    _hold_to_the_header(evidence, rate)

    overridden = evidence.fs is not None and not _agree(evidence.fs, rate, FS_TOLERANCE)
    if overridden:
        notes.append(f"the time says {rate:.6g} Hz; --fs {evidence.fs:g} was taken instead")
    if jumps.delay > 2 and not evidence.counter:
        notes.append(
            f"the stamps jitter by about {1000 * jumps.delay / rate:.0f} ms, so a gap's place is "
            "known only to that, and a shorter loss would not show"
        )
    plain = not (overridden or in_bursts or ran_back or len(corrections) or jumps.delay > 2)
    timed = unit_s in (*UNITS_S, 60.0, 3600.0) and lost.sum() == jumps.lost.sum()
    overruled = overridden and ECG_RATES[0] <= rate <= ECG_RATES[1]
    fs = evidence.fs or rate
    return SampleGrid(fs, unit_s, before, lost, plain and timed, overruled, tuple(notes))


def _agree(rate: float, other: float, tolerance: float = NOMINAL) -> bool:
    return abs(rate / other - 1) <= tolerance


def _anchors(
    timestamps: Signal, evidence: Evidence, unit_s: float | None
) -> tuple[Rows, Signal, bool]:
    """The rows whose stamp is news, those stamps, and whether they are the first of bursts."""
    rows, times = new_stamps(timestamps)
    if overall := _period_of_bursts(rows, times, evidence, unit_s):
        news = np.append(True, np.abs(np.diff(times)) > overall * np.diff(rows))
        rows, times = rows[news], times[news]
    if len(rows) > 4 and rows[1] - rows[0] < np.median(np.diff(rows[:CHUNK])):
        rows, times = rows[1:], times[1:]  # the file starts part of the way through a stamp
    return rows, times, bool(overall)


def _period_of_bursts(
    rows: Rows, times: Signal, evidence: Evidence, unit_s: float | None
) -> float | None:
    """The period if rows were stamped as they came in bursts; None if such pauses are losses."""
    if not (bursts := find_bursts(rows, times)):
        return None
    if known := evidence.known_fs:
        for unit in [unit_s] if unit_s else UNITS_S:
            off = [abs(period * unit * known - 1) for period in (bursts.brisk, bursts.overall)]
            if min(off) < NOMINAL:
                return bursts.overall if off[1] < off[0] else None
    whole: bool | None
    if evidence.counter:
        whole = bool(np.isin(bursts.starts, evidence.counter.before).mean() < 0.5)
    else:
        signal = evidence.signal
        whole = None if signal is None else runs_on(signal, bursts.starts, bursts.pause)
    ratio = bursts.overall / bursts.brisk
    if (
        whole is None
        and MAYBE_BURSTS < ratio < SURELY_BURSTS
        and not known
        and is_even(bursts.starts)
    ):
        raise evidence.refusal(
            bursts.starts[0],
            "the time pauses here and evenly after, so rows were either lost or stamped in bursts. "
            "Give the true rate with --fs.",
        )
    return bursts.overall if whole or (whole is None and ratio >= SURELY_BURSTS) else None


def _unit(evidence: Evidence, period: float, notes: list[str]) -> float:
    """Seconds in a unit of the stamps, for a column that does not say."""
    path, known = evidence.path, evidence.known_fs
    rates = {unit_s: 1 / (period * unit_s) for unit_s in UNITS_S}
    unit_s = next((u for u, rate in rates.items() if ECG_RATES[0] <= rate <= ECG_RATES[1]), None)
    may_count_rows = _agree(period, 1, 1e-6)
    if known:
        fits = unit_s and (not may_count_rows or _agree(rates[unit_s], known, 1e-6))
        return unit_s if unit_s and fits else 1 / (period * known)
    if unit_s is None:
        raise InputError(
            f"{path}: its time moves by {period:g} a row, which in no unit of time is 100 to "
            "2000 Hz. Give the rate with --fs."
        )
    if evidence.signal is None:
        return unit_s
    beats = rough_heart_rate(evidence.signal, rates[unit_s])
    if may_count_rows:
        if not RESTING_HEART_RATES[0] <= beats <= RESTING_HEART_RATES[1]:
            raise InputError(
                f"{path}: its time goes up by 1 a row, so it may count rows and not milliseconds. "
                "Give the rate with --fs."
            )
        notes.append(
            f"the time goes up by 1 a row. It was taken for milliseconds, by which the heart beats "
            f"about {beats:.0f} times a minute; if it counts rows, give the rate with --fs"
        )
    elif beats < HEART_RATES[0] or beats > HEART_RATES[1]:
        raise InputError(
            f"{path}: its time has no unit, and at {rates[unit_s]:.6g} Hz the heart would beat "
            f"{beats:.0f} times a minute. Give the rate with --fs."
        )
    return unit_s


def _check_order(
    evidence: Evidence, rows: Rows, times: Signal, unit_s: float, size: int, notes: list[str]
) -> bool:
    """True if time runs backwards, though a counter or the user vouches for the rows' order."""
    falls = np.flatnonzero(times[1:] < times[:-1])
    back = rows[falls[times[falls] - times[falls + 1] > MAX_STEP_BACK_S / unit_s] + 1]
    if not len(back):
        return False
    counter = evidence.counter
    counted_on = counter and not np.isin(back, counter.before).any()
    overridden = evidence.fs and len(back) <= 1 + size // 1000 and back[-1] < size - 1
    if not (counted_on or overridden):
        raise _backwards(evidence, back[0], size)
    notes.append(f"the clock is set back at {evidence.where(back[0])}; rows are taken in order")
    return True


def _backwards(evidence: Evidence, row: int, size: int) -> InputError:
    remedy = (
        "It is the last, so the file may be truncated. Copy it again, or remove that row."
        if row == size - 1
        else "Sort the rows by time, or split the file there."
    )
    return evidence.refusal(row, f"time runs backwards. {remedy}")


def _are_no_losses(evidence: Evidence, rows: Rows, jumps: Jumps) -> bool:
    """True for many jumps at which the signal runs on, as when packets wait for a link's slots."""
    by_habit = len(jumps.at) >= MIN_PAUSES and (jumps.in_step or is_even(jumps.at))
    if not by_habit or evidence.signal is None:
        return False
    return bool(runs_on(evidence.signal, rows[jumps.at + 1], int(np.median(jumps.lost))))


def _losses(
    evidence: Evidence, rows: Rows, jumps: Jumps, notes: list[str]
) -> tuple[Rows, Rows, Rows]:
    """The rows before which samples are lost, how many, and the jumps that are only the clock's.

    With a counter, `jumps` are what the time shows beyond the counter's own skips.
    """
    after = rows[jumps.at + 1].astype(np.int64)
    if not (counter := evidence.counter):
        return after, jumps.lost, NO_ROWS
    lost, corrections = dict(zip(counter.before.tolist(), counter.lost.tolist(), strict=True)), []
    for at, row, size in zip(jumps.at.tolist(), after.tolist(), jumps.lost.tolist(), strict=True):
        slack = 2 + 4 * jumps.delay + row - rows[at] - 1
        skip = counter.before[np.searchsorted(counter.before, row - slack) :][:1]
        skips = bool(len(skip)) and skip[0] <= row + slack
        turns = round(size / counter.turn) * counter.turn if counter.turn else 0
        whole_turns = turns > 0 and abs(size - turns) <= slack and (not skips or lost[skip[0]] > 0)
        row = int(skip[0]) if skips else row
        if (
            whole_turns
            or skips
            or (evidence.signal is not None and breaks_at(evidence.signal, row))
        ):
            lost[row] = lost.get(row, 0) + (turns if whole_turns else size)
        else:
            corrections.append(at)
    if corrections:
        notes.append(
            f"the time jumps at {evidence.where(rows[corrections[0] + 1])}, but the counter "
            f"{counter.name} and the signal run on: taken for a clock correction, and no gap"
        )
    before = np.array(sorted(lost), dtype=np.int64)
    return (
        before,
        np.array([lost[row] for row in before], np.int64),
        np.array(corrections, np.int64),
    )


def _places(rows: Rows, before: Rows, lost: Rows) -> Rows:
    if not len(before):
        return rows
    counts = np.diff(np.searchsorted(rows, before), prepend=0, append=len(rows))
    places = np.repeat(np.append(0, np.cumsum(lost)), counts)
    places += rows
    return places


def _rate(
    places: Rows,
    times: Signal,
    jumps: Jumps,
    corrections: Rows,
    period: float,
    unit_s: float,
    evidence: Evidence,
) -> float:
    """With as few digits as the stamps can tell apart; the stated one, if they cannot."""
    cuts = np.union1d(jumps.cuts, corrections)
    fitted, scatter, doubt = fit_period(places, times, np.union1d(cuts, jumps.at))
    if len(jumps.at):  # if the device's clock ran on through the gaps, the whole fits closer
        whole = fit_period(places, times, cuts)
        if whole.period and whole.scatter <= (3 if jumps.in_step else 1.1) * scatter:
            fitted, _, doubt = whole
    rate = 1 / ((fitted or period) * unit_s)
    if evidence.stated_fs and _agree(evidence.stated_fs, rate, doubt):
        return evidence.stated_fs
    doubt = min(max(doubt, 1e-9), MAX_DOUBT * (10 if jumps.delay > 2 else 1))
    return next((r for n in range(16) if _agree(r := round(rate, n), rate, doubt)), rate)


def _checked(
    evidence: Evidence, rows: int, fs: float, before: Rows, lost: Rows
) -> tuple[Rows, Rows]:
    """The real losses, if there is room for them."""
    size, culprit = rows + lost.sum(), str(evidence.path)
    if len(lost):
        culprit += f", with its jump at {evidence.where(before[lost.argmax()])},"
    check_size(culprit, size / fs, size * evidence.width, rows * evidence.width)
    return before[lost > 0].astype(np.int64), lost[lost > 0]


def _refuse_coarse(evidence: Evidence, rows: Rows, jumps: Jumps, rate: float) -> None:
    usual = np.median(np.diff(rows[:CHUNK]))
    short = rows[jumps.at + 1] - rows[jumps.at] < 0.9 * usual
    if usual / rate > COARSE_S and short.any() and jumps.delay <= 2 and not evidence.counter:
        raise TooCoarseError(
            f"{evidence.path}, {evidence.where(rows[jumps.at[short.argmax()]])}: rows are missing, "
            "but the time is too coarse to say where. Export it with milliseconds, or take the "
            "rows as even with --fs."
        )


def _hold_to_the_header(evidence: Evidence, stamped_fs: float | None) -> None:
    """A stated rate gives way only to the stamps and the user together."""
    path, fs, stated = evidence.path, evidence.fs, evidence.stated_fs
    if not stated or (fs and _agree(fs, stated, FS_TOLERANCE)):
        return
    if stamped_fs and not _agree(stamped_fs, stated):
        if not (fs and _agree(fs, stamped_fs, FS_TOLERANCE)):
            raise InputError(
                f"{path} states {stated:g} Hz, but its time says {stamped_fs:.6g} Hz. "
                "Give the right one of the two with --fs."
            )
    elif fs and not (stamped_fs and _agree(fs, stamped_fs, FS_TOLERANCE)):
        raise RateConflictError.of(path, stated, fs)
