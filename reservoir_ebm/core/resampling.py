"""Values between samples: across a gap, and on another grid."""

import numpy as np

from reservoir_ebm.core.arrays import Array, Signal
from reservoir_ebm.core.spans import spans_of


def interpolate_linear(signal: Signal) -> Array:
    """A copy with a straight line across each run of NaN, level at the ends; zeros if all NaN."""
    missing = np.isnan(signal)
    edges = np.unique(spans_of(missing) - np.array([1, 0]))
    edges = edges[(edges >= 0) & (edges < len(signal))]
    bridged = np.array(signal, dtype=np.float64)
    lost = np.flatnonzero(missing)
    bridged[lost] = np.interp(lost, edges, bridged[edges]) if len(edges) else 0.0
    return bridged


def average_at(values: Array, centres: Array, width: float) -> Array:
    """Resample: the mean of `values` over `width` samples around each fractional position."""
    width = max(width, 1.0)
    first = int(np.clip(centres[0] - width, 0, len(values) - 1))
    near = values[first : max(int(centres[-1] + width) + 2, first + 1)]
    total = np.concatenate([[0.0], np.cumsum(near)])
    middle = np.clip(centres - first, 0, len(near) - 1) + 0.5
    ends = np.clip([middle - width / 2, middle + width / 2], 0, len(near))
    whole = np.minimum(ends.astype(np.int64), len(near) - 1)
    area = total[whole] + (ends - whole) * near[whole]
    return (area[1] - area[0]) / (ends[1] - ends[0])
