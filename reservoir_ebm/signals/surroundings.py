"""Plain measures of the signal on each side of a gap, for the kinds' tests of plausibility."""

import numpy as np

from reservoir_ebm.core.arrays import Array, Mask, Spans
from reservoir_ebm.signals import envelopes


def slope_over(values: Array, seconds: float, fs: float) -> tuple[Array, int]:
    """The slope over so long on each side of a sample, and how many samples that is."""
    half = max(1, round(seconds * fs))
    return envelopes.slope(values.astype(np.float32), half).astype(np.float64), half


def means_beside(rows: Array, present: Mask, gaps: Spans, samples: float) -> Array:
    """(rows, 2, gaps): over so many of the present samples before each gap, and after it.

    Near an end of the signal, a side that has too few reaches across the gap for the rest.
    """
    totals = np.pad(np.cumsum(rows[:, present], 1), ((0, 0), (1, 0)))
    count = min(round(samples), totals.shape[1] - 1)
    edges = np.r_[0, np.cumsum(present)][gaps.T]
    first = np.clip(edges - [[count], [0]], 0, totals.shape[1] - 1 - count)
    return (totals[:, first + count] - totals[:, first]) / max(count, 1)
