"""The pulse wave, as a finger's colour and an artery's pressure show it."""

import numpy as np

from reservoir_ebm.core.arrays import Array, Mask, Spans
from reservoir_ebm.signals.kind import Beats, Kind
from reservoir_ebm.signals.surroundings import means_beside, slope_over

BESIDE_S, SLOPE_S = 4.0, 0.04
LEAST_SKEW = 0.3  # of the slope: a pulse rises faster than it falls, and noise or a sine does not
LEAST_SMOOTHNESS = 0.3  # the slope's correlation with its own next moment


def looks_like_a_pulse(values: Array, present: Mask, fs: float, gaps: Spans, offset: int) -> Mask:
    slope, half = slope_over(values, SLOPE_S, fs)
    powers = np.stack([slope**2, slope**3, slope * np.roll(slope, half)])
    square, cube, shared = means_beside(powers, present, gaps, BESIDE_S * fs)
    return ((np.abs(cube) > LEAST_SKEW * square**1.5) & (shared > LEAST_SMOOTHNESS * square)).all(0)


PPG = Kind(
    "ppg",
    r"(?:photo)?pleth\w*|ppg|bvp|pulse ?wave\w*",
    rest_s=1.0,
    beats=Beats(slope_s=0.04, energy_s=0.08, rising=True, delay_s=0.45, precision=0.1, sways=True),
    plausible=looks_like_a_pulse,
)
PRESSURE = Kind(
    "pressure",
    r"\w*pressure|druck|n?[ai]?bp|art|pap|cvp|icp",
    units=r"mmhg",
    rest_s=1.5,
    beats=Beats(slope_s=0.03, energy_s=0.08, rising=True, delay_s=0.25, precision=0.2, sways=True),
    plausible=looks_like_a_pulse,
)
