"""The signal as a witness: where samples were lost it breaks, and elsewhere it runs on."""

import numpy as np

from reservoir_ebm.core.arrays import Signal
from reservoir_ebm.recordings.clock.grid import Rows

SAMPLED = 4000  # rows that show how far the signal usually moves
TELLING = 0.2  # the least that a loss adds to the mean logarithm of a step, if it is to show
NEIGHBOURS, BREAK = 6, 4  # a break is so many times as large as every step this near it


def runs_on(signal: Signal, rows: Rows, lost: int) -> bool | None:
    """Whether the steps into these rows are like any other, or like steps over `lost` samples.

    None if the signal cannot tell.
    """
    if len(signal) <= lost + 1:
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
