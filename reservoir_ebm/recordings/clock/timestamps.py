"""What a column of timestamps says of the rate, before any gap is looked for.

The functions here take the rows whose stamp is news, and those stamps. A period is in the stamps'
own unit.
"""

from typing import NamedTuple

import numpy as np

from reservoir_ebm.core.arrays import Signal
from reservoir_ebm.recordings.clock.grid import Rows
from reservoir_ebm.recordings.leads import LOOK, steps

PAUSE = 3  # times as long as the briskest quarter of steps
MIN_PAUSES = 8
LONG_PAUSE = 5  # times the usual one: a gap, whatever the others are
BRISK = 5  # samples: a longer step is between packets, and not within a burst
MIN_PAUSED_SHARE = 0.05
STRETCH, STRIDE = 256, 16  # stamps that show one rate, and over which each step of it is taken
ONE_RATE, OTHER_RATE = 0.07, 1.1  # the spread within such a stretch, and the ratio between two


class Bursts(NamedTuple):
    """Runs of brisk stamps with pauses between: a link that sends in bursts, or lost packets."""

    starts: Rows
    pause: int  # in brisk steps
    brisk: float  # the period if the pauses are losses
    overall: float  # and if they are not


def rises(values: Signal) -> bool:
    """True if a column goes up as time does, and no signal would."""
    moves = steps(values)
    ups, downs = np.count_nonzero(moves > 0), np.count_nonzero(moves < 0)
    if ups + downs < 2 or ups / (ups + downs) < 0.9:
        return False
    return not (downs > 1 and -moves[moves < 0].sum() > 0.5 * moves[moves > 0].sum())  # it wraps


def is_last_digit(step: float) -> bool:
    """True if a step could be the least that the stamps can spell: a power of ten."""
    return step > 0 and bool(abs(np.log10(step) - round(np.log10(step))) < 1e-4)


def new_stamps(timestamps: Signal) -> tuple[Rows, Signal]:
    """The rows whose stamp is not the one above, and those stamps."""
    rows, times = np.arange(len(timestamps), dtype=np.int32), timestamps
    if not (known := np.isfinite(timestamps)).all():
        rows, times = rows[known], times[known]
    if len(rows) and not (news := np.append(True, times[1:] != times[:-1])).all():
        rows, times = rows[news], times[news]
    return rows, times


def find_bursts(rows: Rows, times: Signal) -> Bursts | None:
    moves, counts = np.diff(times[:LOOK]), np.diff(rows[:LOOK])
    if len(moves) < 2 * MIN_PAUSES or (least := np.quantile(moves, 0.25)) <= 0:
        return None
    if np.count_nonzero(pauses := moves > PAUSE * least) < MIN_PAUSES:
        return None
    pause = np.median(moves[pauses])
    usual, within = (moves > 0) & (moves < LONG_PAUSE * pause), (moves > 0) & ~pauses
    overall, brisk = (moves[some].sum() / counts[some].sum() for some in (usual, within))
    if least > BRISK * overall or brisk > (1 - MIN_PAUSED_SHARE) * overall:
        return None
    starts = rows[1:LOOK][pauses]
    return Bursts(starts, round(pause / brisk), brisk, overall)


def is_even(places: Rows) -> bool:
    """True if most are about as far apart as usual."""
    spacing = np.diff(places)
    usual = np.median(spacing)
    return bool(np.mean(np.abs(spacing - usual) <= max(1, 0.2 * usual)) > 0.8)


def change_of_rate(rows: Rows, times: Signal) -> int | None:
    """About the first row at which the stamps go on evenly, but at another rate than before."""
    paces = np.diff(times[::STRIDE]) / np.diff(rows[::STRIDE])
    each = STRETCH // STRIDE
    paces = paces[: len(paces) // each * each].reshape(-1, each)
    middle = np.median(paces, axis=1)
    even = np.flatnonzero(np.ptp(paces, axis=1) < ONE_RATE * middle)
    other = np.abs(np.log(middle[even] / middle[even[:1]])) > np.log(OTHER_RATE)
    return int(rows[even[other.argmax()] * STRETCH]) if other.any() else None
