"""Statistics over a moving window."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from reservoir_ebm.core.arrays import Array


def running_median(values: Array, around: int, least: int = 1) -> Array:
    """Along the first axis, over `around` entries on each side, NaN aside.

    It is NaN where the window holds fewer than `least` numbers.
    """
    padding = np.full((around, *values.shape[1:]), np.nan)
    windows = sliding_window_view(np.concatenate([padding, values, padding]), 2 * around + 1, 0)
    ranked = np.sort(windows, axis=-1)  # NaN sorts last
    count = np.isfinite(ranked).sum(-1, keepdims=True)
    middle = np.concatenate([np.maximum(count - 1, 0) // 2, count // 2], -1)
    return np.where(count[..., 0] >= least, np.take_along_axis(ranked, middle, -1).mean(-1), np.nan)
