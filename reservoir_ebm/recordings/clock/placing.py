"""Weigh all that speaks of the rate and of lost rows, and place the rows.

The witnesses are the stamps, a counter, a rate that the file or the user states, and the signal.
Stamps may be rounded, repeated through a packet, given on only some rows, or taken on arrival.
"""

from functools import partial

import numpy as np

from reservoir_ebm.core.arrays import Signal
from reservoir_ebm.core.spans import CHUNK
from reservoir_ebm.errors import InputError
from reservoir_ebm.recordings.clock.continuity import breaks_at
from reservoir_ebm.recordings.clock.evidence import (
    Evidence,
    agree,
    are_losses,
    guess_unit,
    hold_to_the_header,
    period_of_bursts,
)
from reservoir_ebm.recordings.clock.grid import (
    FS_TOLERANCE,
    MAX_STEP_BACK_S,
    NO_ROWS,
    UNITS_S,
    Rows,
    SampleGrid,
)
from reservoir_ebm.recordings.clock.line import Line, fit_line, fit_period, mean_period
from reservoir_ebm.recordings.clock.timestamps import (
    change_of_rate,
    new_stamps,
)
from reservoir_ebm.recordings.limits import check_size

ANY_RATES = (10.0, 50_000.0)  # beyond which the stamps, and not the recording, are at fault
HORIZON_S = 10.0  # within which a late packet is made up for
COARSE_S = 0.1  # between stamps, which then cannot say where in that time rows are missing
UNIX_FROM = 1e9
MAX_DOUBT = 2e-4  # by which a rate is moved to a rounder one


class TooCoarseError(InputError):
    """The stamps cannot place the rows, though with a known rate the rows can do without them."""


def place_unstamped(evidence: Evidence, size: int) -> SampleGrid:
    """Rows are even, but for what a counter shows to be lost."""
    if (fs := evidence.known_fs) is None:
        raise InputError(
            f"{evidence.path} has no time column and states no one rate; give the rate with --fs."
        )
    hold_to_the_header(evidence, None)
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
    unit_s = unit_s or guess_unit(evidence, period, times[0] > UNIX_FROM, notes)
    ran_back = _check_order(evidence, rows, times, unit_s, len(timestamps), notes)
    if not evidence.fs and (row := change_of_rate(counted, times)) is not None:
        raise evidence.refusal(row, "near here the rate changes. Split the file where it does.")

    rough_fs = evidence.known_fs or 1 / (period * unit_s)
    horizon = max(8, round(HORIZON_S * rough_fs * len(rows) / len(timestamps)))
    jumps = fit_line(counted, times, horizon, partial(are_losses, evidence, rows))
    before, lost, corrections = _losses(evidence, rows, jumps, notes)
    rate = _rate(_places(rows, before, lost), times, jumps, corrections, period, unit_s, evidence)
    before, lost = _checked(evidence, len(timestamps), evidence.fs or rate, before, lost)
    _refuse_coarse(evidence, rows, jumps, rate)
    hold_to_the_header(evidence, rate)
    if not (evidence.fs or ANY_RATES[0] <= rate <= ANY_RATES[1]):
        raise InputError(f"{path}: its time says {rate:.6g} Hz. Give the true rate with --fs.")

    overridden = evidence.fs is not None and not agree(evidence.fs, rate, FS_TOLERANCE)
    if overridden:
        notes.append(f"the time says {rate:.6g} Hz; --fs {evidence.fs:g} was taken instead")
    if jumps.delay > 2 and not evidence.counter:
        notes.append(
            f"the stamps jitter by about {1000 * jumps.delay / rate:.0f} ms, so a gap's place is "
            "known only to that, and a shorter loss would not show"
        )
    plain = not (overridden or in_bursts or ran_back or len(corrections) or jumps.delay > 2)
    timed = unit_s in (*UNITS_S, 60.0, 3600.0) and lost.sum() == jumps.lost.sum()
    overruled = overridden and evidence.allows(rate)
    fs = evidence.fs or rate
    return SampleGrid(fs, unit_s, before, lost, plain and timed, overruled, tuple(notes))


def _anchors(
    timestamps: Signal, evidence: Evidence, unit_s: float | None
) -> tuple[Rows, Signal, bool]:
    """The rows whose stamp is news, those stamps, and whether they are the first of bursts."""
    rows, times = new_stamps(timestamps)
    if overall := period_of_bursts(rows, times, evidence, unit_s):
        news = np.append(True, np.abs(np.diff(times)) > overall * np.diff(rows))
        rows, times = rows[news], times[news]
    if len(rows) > 4 and rows[1] - rows[0] < np.median(np.diff(rows[:CHUNK])):
        rows, times = rows[1:], times[1:]  # the file starts part of the way through a stamp
    return rows, times, bool(overall)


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
    is_rare = len(back) <= 1 + size // 1000 and back[-1] < size - 1
    if not (counted_on or (evidence.fs and is_rare)):
        raise _backwards(evidence, back[0], size, is_rare)
    notes.append(f"the clock is set back at {evidence.where(back[0])}; rows are taken in order")
    return True


def _backwards(evidence: Evidence, row: int, size: int, is_rare: bool = False) -> InputError:
    remedy = (
        "It is the last, so the file may be truncated. Copy it again, or remove that row."
        if row == size - 1
        else "Sort the rows by time, or split the file there."
    )
    remedy += " If only the clock was set back, give the rate with --fs." * bool(is_rare)
    return evidence.refusal(row, f"time runs backwards. {remedy}")


def _losses(
    evidence: Evidence, rows: Rows, jumps: Line, notes: list[str]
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
    jumps: Line,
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
        if whole.period and whole.scatter <= 1.5 * scatter:
            fitted, _, doubt = whole
    rate = 1 / ((fitted or period) * unit_s)
    if evidence.stated_fs and agree(evidence.stated_fs, rate, doubt):
        return evidence.stated_fs
    doubt = min(max(doubt, 1e-9), MAX_DOUBT * (10 if jumps.delay > 2 else 1))
    return next((r for n in range(16) if agree(r := round(rate, n), rate, doubt)), rate)


def _checked(
    evidence: Evidence, rows: int, fs: float, before: Rows, lost: Rows
) -> tuple[Rows, Rows]:
    """The real losses, if there is room for them."""
    size, culprit = rows + lost.sum(), str(evidence.path)
    if len(lost):
        culprit += f", with its jump at {evidence.where(before[lost.argmax()])},"
    check_size(culprit, size / fs, size * evidence.width, rows * evidence.width)
    return before[lost > 0].astype(np.int64), lost[lost > 0]


def _refuse_coarse(evidence: Evidence, rows: Rows, jumps: Line, rate: float) -> None:
    usual = np.median(np.diff(rows[:CHUNK]))
    short = rows[jumps.at + 1] - rows[jumps.at] < 0.9 * usual
    if usual / rate > COARSE_S and short.any() and jumps.delay <= 2 and not evidence.counter:
        raise TooCoarseError(
            f"{evidence.path}, {evidence.where(rows[jumps.at[short.argmax()]])}: rows are missing, "
            "but the time is too coarse to say where. Export it with milliseconds, or take the "
            "rows as even with --fs."
        )
