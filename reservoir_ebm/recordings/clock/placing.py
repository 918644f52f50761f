"""Weigh all that speaks of the rate and of lost rows, and place the rows.

The evidence is the stamps, a counter, a rate that the file or the user states, and the signal.
Stamps may be rounded, repeated through a packet, given on only some rows, or taken on arrival.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from reservoir_ebm.core.arrays import Signal
from reservoir_ebm.core.gaps import MAX_FS
from reservoir_ebm.errors import InputError
from reservoir_ebm.recordings.clock.continuity import MIN_PAUSES, PAUSE, find_bursts, runs_on
from reservoir_ebm.recordings.clock.counter import Counter
from reservoir_ebm.recordings.clock.grid import NO_ROWS, Rows, SampleGrid, places_of
from reservoir_ebm.recordings.clock.line import HEAD, Line
from reservoir_ebm.recordings.clock.period import MOST_DOUBT, fit_line, fit_period, mean_period
from reservoir_ebm.recordings.leads import steps
from reservoir_ebm.recordings.limits import check_size
from reservoir_ebm.signals.ecg.signs import MAX_HEART_RATE, is_at_rest, rough_heart_rate
from reservoir_ebm.signals.kind import Kind
from reservoir_ebm.signals.kinds import DEFAULT

MAX_STEP_BACK_S = 0.25  # a packet's jitter
RATE_SLACK = 0.01  # beyond the limits of the rate
FS_TOLERANCE, NOMINAL = 0.02, 0.05  # between two accounts of one rate; and a device and its word
UNITS_S = (1.0, 1e-3, 1e-6, 1e-9, 86400.0)  # of a bare stamp; the last is a spreadsheet's date
ANY_RATES = (10.0, 50_000.0)  # beyond which the stamps, and not the recording, are at fault
HORIZON_S = 10.0  # within which a late packet is made up for
COARSE_S = 0.1  # between stamps, which then cannot say where in that time rows are missing
UNIX_FROM = 1e9
MAX_DOUBT = 2e-4  # by which a rate is moved to a rounder one
JITTER = 2  # samples of typical delay, from which a gap's place is in doubt
MAYBE_BURSTS, SURELY_BURSTS = 1.25, 4.0  # the whole time over that within the bursts
STRETCH, STRIDE = 16, 16  # strides that show one rate, and the stamps in each
ONE_RATE, OTHER_RATE = 0.07, 1.1  # the spread within such a stretch, and the ratio between two


class RateConflictError(InputError):
    """The user gives another rate than the file states."""

    @classmethod
    def of(cls, path: Path, stated_fs: float, fs: float) -> "RateConflictError":
        return cls(f"{path} says {stated_fs:g} Hz, but --fs says {fs:g}. Leave out --fs.")


class TooCoarseError(InputError):
    """The stamps cannot place the rows, though with a known rate the rows can do without them."""


@dataclass
class Clock:
    """What is known of a file's rows besides their stamps. `fs` is the user's rate."""

    path: Path
    fs: float | None = None
    stated_fs: float | None = None
    counter: Counter | None = None
    signal: Signal | None = None
    kind: Kind = DEFAULT  # of `signal`
    width: int = 1  # channels
    where: Callable[[int], str] = field(default=lambda row: f"row {row + 1}")
    notes: list[str] = field(default_factory=list)  # for the user, as the rows are placed

    @property
    def known_fs(self) -> float | None:
        return self.fs or self.stated_fs

    def place_unstamped(self, size: int) -> SampleGrid:
        """Rows are even, but for what a counter shows to be lost."""
        if (fs := self.known_fs) is None:
            raise InputError(
                f"{self.path} has no time column and states no one rate; give the rate with --fs."
            )
        self._hold_to_the_header(None)
        if not (counter := self.counter) or not len(counter.before):
            return SampleGrid(fs, 1.0, NO_ROWS, NO_ROWS)
        self.notes += [
            f"the counter {counter.name} skips, first at {self.where(counter.before[0])}. It wraps "
            f"round, so with no time a gap may be longer by a multiple of {counter.turn} samples"
        ] * bool(counter.turn)
        return SampleGrid(fs, 1.0, *self._checked(size, fs, counter.before, counter.lost))

    def place(self, stamps: Signal, unit_s: float | None = None) -> SampleGrid:
        """`stamps` is NaN on a row that has none. `unit_s` is None if the column does not say."""
        lone = self._lone_ends(stamps)
        rows, times, in_bursts = self._news(stamps, lone, unit_s)
        size, counter = len(stamps), self.counter
        if len(rows) < 2 or (len(rows) < 4 and size > 8):
            raise TooCoarseError(f"{self.path}: its time hardly moves. Give the rate with --fs.")
        counted = places_of(rows, counter.before, counter.lost) if counter else rows
        if (period := mean_period(counted, times)) <= 0:
            raise self._backwards(rows[np.argmax(np.diff(times) < 0) + 1], size, is_rare=False)
        unit_s = unit_s or self._unit(period, times[0] > UNIX_FROM)
        ran_back = self._check_order(rows, times, unit_s, size)
        self._check_pace(counted, times)

        line = self._line(
            rows, counted, times, unit_s, HORIZON_S / (period * unit_s) * len(rows) / size
        )
        before: Rows = rows[line.at + 1]
        lost, corrections = line.lost, NO_ROWS
        if counter:
            before, lost, corrections = counter.losses(rows, line, self.signal)
            self.notes += [
                f"the time jumps at {self.where(rows[at + 1])}, but the counter {counter.name} "
                "and the signal run on: taken for a clock correction, and no gap"
                for at in corrections[:1]
            ]
        line = line._replace(cuts=np.union1d(line.cuts, corrections))
        rate = self._rate(places_of(rows, before, lost), times, line, unit_s)
        before, lost = self._checked(size, self.fs or rate, before, lost)
        self._check_precision(rows, line, rate)
        self._hold_to_the_header(rate)
        if not (self.fs or ANY_RATES[0] <= rate <= ANY_RATES[1]):
            raise InputError(f"{self.path}: its time says {rate:.6g} Hz. Give the rate with --fs.")
        if overridden := bool(self.fs and not _agree(self.fs, rate, FS_TOLERANCE)):
            self.notes.append(f"the time says {rate:.6g} Hz; --fs {self.fs:g} was taken instead")
        plain = not (overridden or in_bursts or ran_back or len(corrections) or line.delay > JITTER)
        plain = plain and not lone and line.is_sure
        plain = plain and unit_s in (*UNITS_S, 60.0, 3600.0) and lost.sum() == line.lost.sum()
        overruled = overridden and self._allows(rate)
        return SampleGrid(self.fs or rate, unit_s, before, lost, plain, overruled, 0 not in lone)

    def _line(
        self, rows: Rows, counted: Rows, times: Signal, unit_s: float, horizon: float
    ) -> Line:
        """`counted` is where a counter puts the `rows`. `horizon` is in stamps."""

        def unbroken(at: Rows, lost: int) -> bool | None:
            return runs_on(self.signal, rows[at], lost)

        known = 1 / (self.known_fs * unit_s) if self.known_fs else 0
        line = fit_line(counted, times, max(8, round(horizon)), unbroken, known)
        if not (line.is_sure or known or self.counter):
            raise InputError(
                f"{self.path}: its time is too uneven to tell lost rows from late ones, and so "
                "gives no sure rate. Give the rate with --fs."
            )
        return line

    def _allows(self, rate: float) -> bool:
        return self.kind.least_fs * (1 - RATE_SLACK) <= rate <= MAX_FS * (1 + RATE_SLACK)

    def _refusal(self, row: int, problem: str) -> InputError:
        return InputError(f"{self.path}, {self.where(row)}: {problem}")

    def _lone_ends(self, stamps: Signal) -> list[int]:
        """The first or last row, if it alone is far from the others: no other stamp bears it out.

        Within the file, the next stamp shows such a one for garbled. At its end, none can.
        """
        lone = []
        for row, end in ((0, stamps[:HEAD]), (len(stamps) - 1, stamps[::-1][:HEAD])):
            moves = steps(end)
            inner = np.abs(moves[1:][moves[1:] != 0])
            is_short = row and len(moves) and moves[0] > 0  # as a truncated last row is
            if len(inner) >= MIN_PAUSES and np.isfinite(end[0]) and not is_short:
                lone += [row] * bool(abs(moves[0]) > PAUSE * np.quantile(inner, 0.99))
        self.notes += [
            f"the time at {self.where(row)} alone is far from its neighbour's: taken for garbled, "
            "and no gap"
            for row in lone
        ]
        return lone

    def _news(
        self, stamps: Signal, lone: list[int], unit_s: float | None
    ) -> tuple[Rows, Signal, bool]:
        """The rows whose stamp is news, those stamps, and whether they are the first of bursts."""
        rows, times, known = np.arange(len(stamps), dtype=np.int32), stamps, np.isfinite(stamps)
        known[lone] = False
        if not known.all():
            rows, times = rows[known], times[known]
        if len(rows) and not (news := np.append(True, times[1:] != times[:-1])).all():
            rows, times = rows[news], times[news]
        if overall := self._period_of_bursts(rows[:HEAD], times[:HEAD], unit_s):
            news = np.append(True, np.abs(np.diff(times)) > overall * np.diff(rows))
            rows, times = rows[news], times[news]
        within = len(rows) > 4 and rows[1] - rows[0] < np.median(np.diff(rows[:HEAD]))
        return rows[int(within) :], times[int(within) :], bool(overall)  # it starts within a stamp

    def _period_of_bursts(self, rows: Rows, times: Signal, unit_s: float | None) -> float | None:
        """If rows were stamped as they came in bursts; None if such pauses are losses."""
        if not (bursts := find_bursts(rows, times)):
            return None
        starts, pause, brisk, overall = bursts
        for unit in ([unit_s] if unit_s else UNITS_S) if (known := self.known_fs) else ():
            off = [abs(period * unit * (known or 0) - 1) for period in (brisk, overall)]
            if min(off) < NOMINAL:
                return overall if off[1] < off[0] else None
        whole = runs_on(self.signal, starts, pause)
        if self.counter:
            whole = bool(np.isin(starts, self.counter.before).mean() < 0.5)
        usual = np.median(spacing := np.diff(starts))
        even = np.mean(np.abs(spacing - usual) <= max(1, 0.2 * usual)) > 0.8
        if whole is None and even and not known and MAYBE_BURSTS < overall / brisk < SURELY_BURSTS:
            raise self._refusal(
                starts[0],
                "the time pauses here and evenly after, so rows were either lost or stamped in "
                "bursts. Give the true rate with --fs.",
            )
        return overall if whole or (whole is None and overall / brisk >= SURELY_BURSTS) else None

    def _unit(self, period: float, is_unix: bool) -> float:
        """Seconds in a unit of the stamps, for a column that does not say."""
        unit_s = next((unit for unit in UNITS_S if self._allows(1 / (period * unit))), None)
        may_count_rows = _agree(period, 1, 1e-6) and not is_unix
        if known := self.known_fs:
            fits = unit_s and (not may_count_rows or _agree(1 / (period * unit_s), known, 1e-6))
            return unit_s if unit_s and fits else 1 / (period * known)
        if unit_s is None:
            raise InputError(
                f"{self.path}: its time moves by {period:g} a row, which in no unit of time is "
                f"{self.kind.least_fs:g} to {MAX_FS:g} Hz. Give the rate with --fs, or if it is no "
                f"{self.kind.name} its kind, as with --kind ppg for a pulse."
            )
        if self.signal is None or is_unix:
            return unit_s
        beats = rough_heart_rate(self.signal, rate := 1 / (period * unit_s))
        if may_count_rows and not is_at_rest(self.signal, rate):
            raise InputError(
                f"{self.path}: its time goes up by 1 a row, so it may count rows and not "
                "milliseconds. Give the rate with --fs."
            )
        if self.kind.beats and beats > MAX_HEART_RATE:
            raise InputError(
                f"{self.path}: its time has no unit, and at {rate:.6g} Hz the heart would beat "
                f"{beats:.0f} times a minute. Give the rate with --fs."
            )
        self.notes += [
            f"the time goes up by 1 a row. It was taken for milliseconds, by which the heart beats "
            f"about {beats:.0f} times a minute; if it counts rows, give the rate with --fs"
        ] * may_count_rows
        return unit_s

    def _check_order(self, rows: Rows, times: Signal, unit_s: float, size: int) -> bool:
        """True if time runs backwards, though a counter or the user vouches for the rows' order."""
        falls = np.flatnonzero(times[1:] < times[:-1])
        back = rows[falls[times[falls] - times[falls + 1] > MAX_STEP_BACK_S / unit_s] + 1]
        if not len(back):
            return False
        counted_on = self.counter and not np.isin(back, self.counter.before).any()
        is_rare = bool(len(back) <= 1 + size // 1000 and back[-1] < size - 1)
        if not (counted_on or (self.fs and is_rare)):
            raise self._backwards(back[0], size, is_rare)
        self.notes.append(
            f"the clock is set back at {self.where(back[0])}; rows are taken in order"
        )
        return True

    def _backwards(self, row: int, size: int, is_rare: bool) -> InputError:
        remedy = "Sort the rows by time, or split the file there."
        if row == size - 1:
            remedy = "It is the last, so the file may be truncated. Copy it again, or remove it."
        remedy += " If only the clock was set back, give the rate with --fs." * is_rare
        return self._refusal(row, f"time runs backwards. {remedy}")

    def _check_pace(self, rows: Rows, times: Signal) -> None:
        """Refuse stamps that go on evenly, but at another rate than before."""
        paces = np.diff(times[::STRIDE]) / np.diff(rows[::STRIDE])
        paces = paces[: len(paces) // STRETCH * STRETCH].reshape(-1, STRETCH)
        middle = np.median(paces, axis=1)
        even = np.flatnonzero(np.ptp(paces, axis=1) < ONE_RATE * middle)
        other = even[np.abs(np.log(middle[even] / middle[even[:1]])) > np.log(OTHER_RATE)]
        if len(other) and not self.fs:
            row = rows[other[0] * STRETCH * STRIDE]
            raise self._refusal(row, "near here the rate changes. Split the file where it does.")

    def _check_precision(self, rows: Rows, line: Line, rate: float) -> None:
        usual = np.median(np.diff(rows[:HEAD]))
        short = line.at[rows[line.at + 1] - rows[line.at] < 0.9 * usual]
        if line.delay > JITTER and not self.counter:
            self.notes.append(
                f"the stamps jitter by about {1000 * line.delay / rate:.0f} ms, so a gap's place "
                "is known only to that, and a shorter loss would not show"
            )
        elif usual / rate > COARSE_S and len(short) and not self.counter:
            raise TooCoarseError(
                f"{self.path}, {self.where(rows[short[0]])}: rows are missing, but the time is too "
                "coarse to say where. Export it with milliseconds, or take the rows as even "
                "with --fs."
            )

    def _rate(self, places: Rows, times: Signal, line: Line, unit_s: float) -> float:
        """With as few digits as the stamps can tell apart; the stated one, if they cannot."""
        fit = fit_period(places, times, np.union1d(line.cuts, line.at))
        whole = fit_period(places, times, line.cuts) if len(line.at) else fit
        if whole.scatter <= 1.5 * fit.scatter:  # the device's clock ran on through the gaps
            fit = whole
        rate = (
            1
            / (fit.period if _agree(fit.period, line.period, MOST_DOUBT) else line.period)
            / unit_s
        )
        if self.stated_fs and _agree(self.stated_fs, rate, fit.doubt):
            return self.stated_fs
        doubt = min(max(fit.doubt, 1e-9), MAX_DOUBT * (10 if line.delay > JITTER else 1))
        return next((r for n in range(16) if _agree(r := round(rate, n), rate, doubt)), rate)

    def _hold_to_the_header(self, stamped_fs: float | None) -> None:
        """A stated rate gives way only to the stamps and the user together."""
        fs, stated = self.fs, self.stated_fs
        if not stated or any(
            fs and r and _agree(fs, r, FS_TOLERANCE) for r in (stated, stamped_fs)
        ):
            return
        if stamped_fs and not _agree(stamped_fs, stated, NOMINAL):
            raise InputError(
                f"{self.path} states {stated:g} Hz, but its time says {stamped_fs:.6g} Hz. "
                "Give the right one of the two with --fs."
            )
        if fs:
            raise RateConflictError.of(self.path, stated, fs)

    def _checked(self, rows: int, fs: float, before: Rows, lost: Rows) -> tuple[Rows, Rows]:
        """The real losses, if there is room for them."""
        size, culprit = rows + lost.sum(), str(self.path)
        if len(lost):
            culprit += f", with its jump at {self.where(before[lost.argmax()])},"
        check_size(culprit, size / fs, size * self.width, rows * self.width)
        return before[lost > 0].astype(np.int64), lost[lost > 0]


def _agree(rate: float, other: float, tolerance: float) -> bool:
    return abs(rate / other - 1) <= tolerance
