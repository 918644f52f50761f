"""The Task Force's measures of heart rate variability (Circulation 93(5), 1996).

Each takes beat times and the interval that ends in each beat, in seconds, with NaN for every
interval that is not normal-to-normal. A figure that too little supports is NaN.
"""

import numpy as np

from reservoir_ebm.core.arrays import Array

IN_TIME = ("heart_rate_bpm", "sdnn_ms", "rmssd_ms", "pnn50_percent")
IN_FREQUENCY = ("lf_ms2", "hf_ms2", "lf_hf")
LEAST_FOR_RATE, LEAST = 4, 20  # intervals, or pairs of them
LF, HF = (0.04, 0.15, 120.0), (0.15, 0.4, 60.0)  # Hz, and the shortest run that shows the band
SERIES_FS, SEGMENT_S = 4.0, 128.0
SPLINED_S, BRIDGED_S, LEAST_SHARE = 0.5, 10.0, 0.6
NEEDS = {
    "heart_rate_bpm": f"{LEAST_FOR_RATE} measured normal intervals",
    "sdnn_ms": f"{LEAST} measured normal intervals",
    "rmssd_ms": f"{LEAST} pairs of measured normal intervals",
    "lf_ms2": f"{LF[2]:g} s of mostly normal intervals with no break over {BRIDGED_S:g} s",
    "hf_ms2": f"{HF[2]:g} s of the same",
}


def in_time(intervals: Array) -> Array:
    """The figures `IN_TIME`. Only intervals that share a beat make a successive difference."""
    normal, steps = (1000 * each[~np.isnan(each)] for each in (intervals, np.diff(intervals)))
    figures = np.full(len(IN_TIME), np.nan)
    if len(normal) >= LEAST_FOR_RATE:
        figures[0] = 60_000 / normal.mean()
    if len(normal) >= LEAST:
        figures[1] = normal.std(ddof=1)
    if len(steps) >= LEAST:
        figures[2:] = np.sqrt(np.mean(steps**2)), 100 * np.mean(np.abs(steps) > 50)
    return figures


def in_frequency(times: Array, intervals: Array) -> Array:
    """The figures `IN_FREQUENCY`, by Welch's method on each unbroken run, weighted by length."""
    from scipy.signal import welch  # slow to import, and filling has no use for it

    times, intervals = times[~np.isnan(intervals)], intervals[~np.isnan(intervals)]
    lost = np.diff(times, prepend=np.nan) - intervals
    powers, weights = np.zeros((2, 2))
    for run in np.split(np.arange(len(times)), np.flatnonzero(lost > BRIDGED_S)):
        seconds = np.ptp(times[run]) if len(run) else 0.0
        if seconds < HF[2] or intervals[run].sum() < LEAST_SHARE * seconds:
            continue
        series = 1000 * _evenly(times[run], intervals[run], lost[run])
        size = min(len(series), round(SEGMENT_S * SERIES_FS))
        count = int(np.ceil(2 * (len(series) - size) / size))  # of steps, to reach the run's end
        step = (len(series) - size) // count if count else size
        hz, density = welch(
            series, SERIES_FS, "hann", size, size - max(step, 1), 4 * size, "linear"
        )
        for band, (low, high, shortest) in enumerate((LF, HF)):
            if seconds >= shortest:
                powers[band] += seconds * density[(hz >= low) & (hz < high)].sum() * hz[1]
                weights[band] += seconds
    lf, hf = powers / np.where(weights > 0, weights, np.nan)
    return np.array([lf, hf, lf / hf if hf > 0 else np.nan])


def _evenly(times: Array, intervals: Array, lost: Array) -> Array:
    """A spline, which keeps the fast waves; but a line where it would swing through a hole."""
    from scipy.interpolate import CubicSpline

    grid = np.arange(times[0], times[-1], 1 / SERIES_FS)
    in_hole = lost[times.searchsorted(grid)] > SPLINED_S
    return np.where(in_hole, np.interp(grid, times, intervals), CubicSpline(times, intervals)(grid))
