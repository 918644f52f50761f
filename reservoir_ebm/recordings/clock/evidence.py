"""What is known of a file's rows besides their stamps, and the doubts that it settles."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from reservoir_ebm.core.arrays import Signal
from reservoir_ebm.core.gaps import MAX_FS
from reservoir_ebm.errors import InputError
from reservoir_ebm.recordings.clock.continuity import runs_on
from reservoir_ebm.recordings.clock.counter import Counter
from reservoir_ebm.recordings.clock.grid import (
    FS_TOLERANCE,
    UNITS_S,
    RateConflictError,
    Rows,
)
from reservoir_ebm.recordings.clock.timestamps import (
    MIN_PAUSES,
    find_bursts,
    is_even,
)
from reservoir_ebm.signals.ecg.signs import MAX_HEART_RATE, is_at_rest, rough_heart_rate
from reservoir_ebm.signals.kind import Kind
from reservoir_ebm.signals.kinds import DEFAULT

RATE_SLACK = 0.01
NOMINAL = 0.05  # how far a device may run from the rate that it states
SURELY_BURSTS, MAYBE_BURSTS = 4.0, 1.25  # the whole time over that within the bursts


@dataclass
class Evidence:
    """What is known of a file's rows besides their stamps. `fs` is the user's rate."""

    path: Path
    fs: float | None = None
    stated_fs: float | None = None
    counter: Counter | None = None
    signal: Signal | None = None
    kind: Kind = DEFAULT  # of `signal`
    width: int = 1  # channels
    where: Callable[[int], str] = field(default=lambda row: f"row {row + 1}")

    @property
    def known_fs(self) -> float | None:
        return self.fs or self.stated_fs

    def allows(self, rate: float) -> bool:
        return self.kind.least_fs * (1 - RATE_SLACK) <= rate <= MAX_FS * (1 + RATE_SLACK)

    def refusal(self, row: int, problem: str) -> InputError:
        return InputError(f"{self.path}, {self.where(row)}: {problem}")


def agree(rate: float, other: float, tolerance: float = NOMINAL) -> bool:
    return abs(rate / other - 1) <= tolerance


def period_of_bursts(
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


def guess_unit(evidence: Evidence, period: float, is_unix: bool, notes: list[str]) -> float:
    """Seconds in a unit of the stamps, for a column that does not say."""
    path, known = evidence.path, evidence.known_fs
    rates = {unit_s: 1 / (period * unit_s) for unit_s in UNITS_S}
    unit_s = next((u for u, rate in rates.items() if evidence.allows(rate)), None)
    may_count_rows = agree(period, 1, 1e-6) and not is_unix
    if known:
        fits = unit_s and (not may_count_rows or agree(rates[unit_s], known, 1e-6))
        return unit_s if unit_s and fits else 1 / (period * known)
    if unit_s is None:
        raise InputError(
            f"{path}: its time moves by {period:g} a row, which in no unit of time is "
            f"{evidence.kind.least_fs:g} to {MAX_FS:g} Hz. Give the rate with --fs, or if it "
            f"is no {evidence.kind.name} its kind, as with --kind ppg for a pulse."
        )
    if evidence.signal is None or is_unix:
        return unit_s
    beats = rough_heart_rate(evidence.signal, rates[unit_s])
    if may_count_rows:
        if not is_at_rest(evidence.signal, rates[unit_s]):
            raise InputError(
                f"{path}: its time goes up by 1 a row, so it may count rows and not milliseconds. "
                "Give the rate with --fs."
            )
        notes.append(
            f"the time goes up by 1 a row. It was taken for milliseconds, by which the heart beats "
            f"about {beats:.0f} times a minute; if it counts rows, give the rate with --fs"
        )
    elif evidence.kind.beats and beats > MAX_HEART_RATE:
        raise InputError(
            f"{path}: its time has no unit, and at {rates[unit_s]:.6g} Hz the heart would beat "
            f"{beats:.0f} times a minute. Give the rate with --fs."
        )
    return unit_s


def are_losses(evidence: Evidence, rows: Rows, at: Rows, lost: Rows) -> bool:
    """False for many jumps at which the signal runs on, as when packets wait for a link's slots."""
    if len(at) < MIN_PAUSES or evidence.signal is None:
        return True
    return not runs_on(evidence.signal, rows[at + 1], int(np.median(lost)))


def hold_to_the_header(evidence: Evidence, stamped_fs: float | None) -> None:
    """A stated rate gives way only to the stamps and the user together."""
    path, fs, stated = evidence.path, evidence.fs, evidence.stated_fs
    if not stated or (fs and agree(fs, stated, FS_TOLERANCE)):
        return
    if stamped_fs and not agree(stamped_fs, stated):
        if not (fs and agree(fs, stamped_fs, FS_TOLERANCE)):
            raise InputError(
                f"{path} states {stated:g} Hz, but its time says {stamped_fs:.6g} Hz. "
                "Give the right one of the two with --fs."
            )
    elif fs and not (stamped_fs and agree(fs, stamped_fs, FS_TOLERANCE)):
        raise RateConflictError.of(path, stated, fs)
