"""Finding heartbeats, and comparing two sets of them."""

import numpy as np
from sleepecg import detect_heartbeats

from reservoir_ebm.core.arrays import Array, Indices, Signal
from reservoir_ebm.core.resampling import interpolate_linear

BEAT_TOLERANCE_S = 0.05
QRS_HALF_S = 0.06


def find_beats(signal: Signal, fs: float) -> Indices:
    """The R peaks that sleepecg's detector finds; none in a flat or very short signal."""
    signal = interpolate_linear(signal)
    changes = np.flatnonzero(np.diff(signal))
    if not len(changes) or len(signal) - changes[0] < 2.2 * fs:  # it learns its thresholds on 2 s
        return np.zeros(0, dtype=np.int64)
    return detect_heartbeats(signal, fs)


def qrs_height(signal: Array, fs: float, beats: Indices) -> float:
    """The median, over beats, of the signal's range around the beat."""
    half = round(QRS_HALF_S * fs)
    waves = signal.take(beats[:, None] + np.arange(-half, half + 1), mode="clip")
    return float(np.nanmedian(np.ptp(waves, axis=1))) if len(beats) else float(np.ptp(signal))


def unmatched(beats: Indices, others: Indices, fs: float) -> Indices:
    """The beats that have none of the others near them."""
    tolerance = BEAT_TOLERANCE_S * fs
    first = np.searchsorted(others, beats - tolerance)
    return beats[first == np.searchsorted(others, beats + tolerance, side="right")]
