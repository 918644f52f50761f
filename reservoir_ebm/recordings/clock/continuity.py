"""Pauses in the stamps, and the signal at them: at a loss it breaks, and elsewhere it runs on."""

import numpy as np

from reservoir_ebm.core.arrays import Signal
from reservoir_ebm.recordings.clock.grid import Rows

SAMPLED = 4000  # rows that show how far the signal usually moves
TELLING = 0.2  # the least that a loss adds to the mean logarithm of a step, if it is to show
NEIGHBOURS, BREAK = 6, 4  # a break is so many times as large as every step this near it
PAUSE = 3  # times as long as the briskest quarter of steps
MIN_PAUSES = 8
LONG_PAUSE = 5  # times the usual one: a gap, whatever the others are
BRISK = 5  # samples: a longer step is between packets, and not within a burst
MIN_PAUSED_SHARE = 0.05


def find_bursts(rows: Rows, times: Signal) -> tuple[Rows, int, float, float] | None:
    """Runs of brisk stamps with pauses between: a link that sends in bursts, or lost packets.

    Their first rows, a pause in brisk steps, and the period if pauses are losses and if not.
    """
    moves, counts = np.diff(times), np.diff(rows)
    if len(moves) < 2 * MIN_PAUSES or (least := np.quantile(moves, 0.25)) <= 0:
        return None
    if np.count_nonzero(pauses := moves > PAUSE * least) < MIN_PAUSES:
        return None
    pause = np.median(moves[pauses])
    usual, within = (moves > 0) & (moves < LONG_PAUSE * pause), (moves > 0) & ~pauses
    overall, brisk = (moves[some].sum() / counts[some].sum() for some in (usual, within))
    if least > BRISK * overall or brisk > (1 - MIN_PAUSED_SHARE) * overall:
        return None
    return rows[1:][pauses], round(pause / brisk), brisk, overall


def runs_on(signal: Signal | None, rows: Rows, lost: int) -> bool | None:
    """Whether the steps into these rows are like any other, or like steps over `lost` samples.

    None if the signal cannot tell.
    """
    if signal is None or len(signal) <= lost + 1:
        return None
    anywhere = np.random.default_rng(0).integers(lost + 1, len(signal), SAMPLED)
    pairs = ((rows, 1), (anywhere, 1), (anywhere, lost + 1))
    steps = [np.abs(signal[at] - signal[at - lag]) for at, lag in pairs]
    if not (steps[1] > 0).any() or not all(np.isfinite(each).any() for each in steps):
        return None
    usual = np.median(steps[1][steps[1] > 0])
    seen, whole, broken = (np.log(each[np.isfinite(each)] + usual) for each in steps)
    lean = seen.mean() - (whole.mean() + broken.mean()) / 2
    if broken.mean() - whole.mean() < TELLING or abs(lean) < 2 * seen.std() / len(seen) ** 0.5:
        return None
    return bool(lean < 0)


def breaks_at(signal: Signal, row: int) -> bool:
    """True if the step into this row is beyond doubt no part of the signal."""
    first = max(row - 1 - NEIGHBOURS, 0)
    steps = np.abs(np.diff(signal[first : row + 1 + NEIGHBOURS]))
    others = np.delete(steps, row - 1 - first)
    return bool(steps[row - 1 - first] > BREAK * np.fmax.reduce(others, initial=0) > 0)
