"""Breathing, as chest impedance, a belt or the flow of air shows it."""

import numpy as np

from reservoir_ebm.core.arrays import Array, Mask, Spans
from reservoir_ebm.signals.kind import Kind
from reservoir_ebm.signals.surroundings import means_beside, slope_over

BESIDE_S, QUICK_S, SLOW_S = 8.0, 0.1, 0.4
LEAST_GROWTH = 3.0  # in power, from a quick slope to a slow one; a ramp has 16, white noise 1/4


def looks_like_breathing(values: Array, present: Mask, fs: float, gaps: Spans, offset: int) -> Mask:
    slopes = np.stack([slope_over(values, seconds, fs)[0] for seconds in (QUICK_S, SLOW_S)])
    quick, slow = means_beside(slopes**2, present, gaps, BESIDE_S * fs)
    return (slow > LEAST_GROWTH * quick).all(0)


RESPIRATION = Kind(
    "respiration",
    r"resp\w*|rsp|breath\w*|\w*flow|co 2",
    slowness=3.0,
    rest_s=5.0,
    moves_baselines=True,
    plausible=looks_like_breathing,
)
