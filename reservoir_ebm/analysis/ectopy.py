"""How odd each beat and each interval is, on a scale on which 1 parts the normal from the rest."""

import numpy as np

from reservoir_ebm.core.arrays import Array
from reservoir_ebm.core.running import running_median

NEAR, FAR = 3, 100  # beats on each side, which give the usual interval and the usual unrest
UNLIKE, TIMES_USUAL = (0.06, 0.15), 10.0  # 1 less a shape's correlation, from which it is odd
EARLY, TIMES_UNREST = 0.12, 10.0  # and so is an early beat: the log of its interval's shortfall
RUN = 0.3  # in a run of early beats, each falls this short of the intervals far around
LONGEST_S = 3.0  # of a normal interval
LATE = 0.55  # an interval this much longer has lost a beat


def oddness(intervals: Array, likeness: Array) -> tuple[Array, Array]:
    """Of each beat, and of the interval that ends in it, which is never normal after a break.

    Limits widen with the lead's noise and the rhythm's unrest, so that the beats of atrial
    fibrillation or of a deep sinus arrhythmia are normal.
    """
    unlike = 1 - likeness
    shape = unlike / np.clip(TIMES_USUAL * _usual(unlike), *UNLIKE)
    lengths = np.log(intervals)
    plain = np.where((shape < 1) & (np.roll(shape, 1) < 1), lengths, np.nan)
    unrest = _usual(np.abs(np.diff(plain, prepend=np.nan)))
    apart = np.nan_to_num(lengths - running_median(plain, NEAR))
    # A quickening heart stays quick; an early beat is followed by a longer interval.
    sudden = np.fmin(np.roll(lengths, 1) - lengths, np.roll(lengths, -1) - lengths)
    shortfall = np.fmax(-apart, np.where(np.roll(shape, 1) < 1, sudden, np.nan))
    early = shortfall / np.maximum(EARLY, TIMES_UNREST * unrest)
    run = (running_median(plain, FAR) - lengths) / np.maximum(RUN, TIMES_UNREST * unrest)
    beats = np.fmax(np.maximum(shape, early), run)
    late = apart / np.maximum(LATE, TIMES_UNREST * unrest)
    return beats, np.max(
        [beats, np.roll(beats, 1), late, np.where(intervals <= LONGEST_S, 0, np.inf)], 0
    )


def _usual(sizes: Array) -> Array:
    """The running median of the least of each three, which frequent odd beats do not raise."""
    least = np.fmin.reduce([np.roll(sizes, by) for by in (-1, 0, 1)])
    return np.nan_to_num(running_median(least, FAR))
