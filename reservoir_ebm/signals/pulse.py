"""The pulse wave, as a finger's colour and an artery's pressure show it."""

import numpy as np

from reservoir_ebm.core.arrays import Indices, Signal
from reservoir_ebm.core.resampling import interpolate_linear
from reservoir_ebm.signals.kind import Kind, usual_range

SLOPE_S, APART_S = 0.04, 0.3
STEEP = 0.3  # of the slope's usual range


def upstrokes(signal: Signal, fs: float) -> Indices:
    """The steepest rises, as SciPy finds peaks. A pulse rises faster than it falls."""
    from scipy.ndimage import gaussian_filter1d  # slow to import, and filling has no use for them
    from scipy.signal import find_peaks

    slope = gaussian_filter1d(interpolate_linear(signal), SLOPE_S * fs, order=1)
    slope *= np.sign(np.sum(slope**3))
    peaks: Indices = find_peaks(slope, STEEP * usual_range(slope, fs), distance=APART_S * fs)[0]
    return peaks


PPG = Kind(
    "ppg",
    r"(?:photo)?pleth\w*|ppg|bvp|pulse ?wave\w*",
    rest_s=1.0,
    precision=0.1,
    delay_s=0.45,
    find_beats=upstrokes,
)
PRESSURE = Kind(
    "pressure",
    r"\w*pressure|druck|n?[ai]?bp|art|pap|cvp|icp",
    units=r"mmhg",
    rest_s=1.5,
    precision=0.2,
    delay_s=0.25,
    find_beats=upstrokes,
)
