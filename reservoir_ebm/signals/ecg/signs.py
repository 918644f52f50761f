"""Quick signs of an ECG, for a reader that must judge a rate or a name. They need only NumPy."""

import numpy as np

from reservoir_ebm.core.arrays import Signal
from reservoir_ebm.core.resampling import interpolate_linear
from reservoir_ebm.core.spans import spans_of

MAX_HEART_RATE = 300.0  # a minute
# A wrong sampling rate is off by a factor of 2 or more, and rarely gives both of these.
RESTING_RATES, STEEPEST_HZ = (45.0, 110.0), (12.0, 23.0)
SLOPE_HZ = (3.0, 45.0)  # the band in which the median frequency of the slope is taken
MIN_INTERVAL = 20  # samples: what recurs faster is noise
SAMPLES = 1 << 17  # that are looked at
UPSTROKE_S = 0.01
STEEP = 0.5  # of the steepest slopes
MAX_STEEP_SHARE = 0.15
MAX_SPREAD = 1.7  # between the quartiles of the intervals
QRS_HZ, PULSE_HZ = (12.0, 30.0), (0.8, 6.0)
MIN_QRS_POWER = 0.008  # over that of the pulse band


def rough_heart_rate(signal: Signal, fs: float) -> float:
    """Beats a minute, or NaN if no steep wave clearly recurs. It holds even if `fs` is far off."""
    values, lag = interpolate_linear(signal[:SAMPLES].astype(float)), max(round(UPSTROKE_S * fs), 1)
    slopes = np.abs(values[lag:] - values[:-lag])
    if len(slopes) < 100:
        return np.nan
    # The median of several parts' steepest, so that one artefact does not set it.
    steep = slopes > STEEP * np.median([part.max() for part in np.array_split(slopes, 5)])
    intervals = np.sort(np.diff(spans_of(steep)[:, 0]))
    if len(intervals) < 3 or steep.mean() > MAX_STEEP_SHARE:
        return np.nan
    # By their share of the time, in which the steps within one QRS complex count for little.
    low, middle, high = intervals[
        np.searchsorted(np.cumsum(intervals), np.array([0.35, 0.55, 0.75]) * intervals.sum())
    ]
    return 60 * fs / middle if high <= MAX_SPREAD * low and middle >= MIN_INTERVAL else np.nan


def is_at_rest(signal: Signal, fs: float) -> bool:
    """True if at this rate the beats come as often, and are as sharp, as a resting heart's."""
    if not RESTING_RATES[0] <= rough_heart_rate(signal, fs) <= RESTING_RATES[1]:
        return False
    hz, power = _spectrum(signal, fs)
    of_slope = np.cumsum(power * hz**2 * (hz > SLOPE_HZ[0]) * (hz < SLOPE_HZ[1]))
    return bool(STEEPEST_HZ[0] <= hz[np.searchsorted(of_slope, of_slope[-1] / 2)] <= STEEPEST_HZ[1])


def is_pulse_wave(signal: Signal, fs: float) -> bool:
    """True for a smooth wave, such as a PPG, that lacks the sharp QRS complexes of an ECG."""
    hz, power = _spectrum(signal, fs)
    qrs, pulse = (power[(hz >= low) & (hz < high)] for low, high in (QRS_HZ, PULSE_HZ))
    beyond = power[hz > 2 * QRS_HZ[1]]
    noise = np.median(beyond) / np.log(2) * len(qrs) if len(beyond) else 0.0
    return bool(qrs.sum() - noise < MIN_QRS_POWER * pulse.sum())


def _spectrum(signal: Signal, fs: float) -> tuple[Signal, Signal]:
    values = interpolate_linear(signal[:SAMPLES].astype(float))
    power = np.abs(np.fft.rfft((values - values.mean()) * np.hanning(len(values)))) ** 2
    return np.fft.rfftfreq(len(values), 1 / fs), power
