"""Heartbeats as an outside detector finds them, by which fills of an ECG are judged."""

import numpy as np

from reservoir_ebm.core.arrays import Array, Indices, Signal
from reservoir_ebm.core.resampling import interpolate_linear

QRS_HALF_S = 0.06
LEARNING_S = 2.2  # the detector learns its thresholds on 2 s


def find_beats(signal: Signal, fs: float) -> Indices:
    """The R peaks that sleepecg's detector finds; none in a flat or very short signal."""
    from sleepecg import detect_heartbeats  # slow to import, and filling has no use for it

    signal = interpolate_linear(signal)
    changes = np.flatnonzero(np.diff(signal))
    if not len(changes) or len(signal) - changes[0] < LEARNING_S * fs:
        return np.zeros(0, dtype=np.int64)
    return detect_heartbeats(signal, fs)


def qrs_height(signal: Array, fs: float) -> float:
    """The median, over beats, of the signal's range around the beat."""
    half, beats = round(QRS_HALF_S * fs), find_beats(signal, fs)
    waves = signal.take(beats[:, None] + np.arange(-half, half + 1), mode="clip")
    return float(np.nanmedian(np.ptp(waves, axis=1))) if len(beats) else float(np.ptp(signal))
