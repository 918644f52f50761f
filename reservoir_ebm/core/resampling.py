"""Values across a gap."""

import numpy as np

from reservoir_ebm.core.arrays import Array, Signal
from reservoir_ebm.core.spans import spans_of


def interpolate_linear(signal: Signal) -> Array:
    """A copy with a straight line across each run of NaN, level at the ends; zeros if all NaN."""
    missing, bridged = np.isnan(signal), np.array(signal, dtype=np.float64)
    lost = missing.nonzero()[0]
    if len(lost) == len(signal):
        return np.zeros_like(bridged)
    edges = (spans_of(missing) - np.array([1, 0])).ravel()
    edges = edges[(edges >= 0) & (edges < len(signal))]
    bridged[lost] = np.interp(lost, edges, bridged[edges]) if len(lost) else 0.0
    return bridged
