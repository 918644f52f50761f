"""Between boolean masks and half-open `(start, stop)` spans of samples."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

Mask = NDArray[np.bool_]
Spans = NDArray[np.int64]


def spans_of(mask: Mask) -> Spans:
    """(samples,) -> (runs, 2): the runs of true values."""
    return np.flatnonzero(np.diff(mask, prepend=False, append=False)).reshape(-1, 2)


def mask_of(spans: ArrayLike, size: int) -> Mask:
    """(runs, 2) -> (size,): true inside the spans."""
    mask = np.zeros(size, dtype=bool)
    for start, stop in np.reshape(spans, (-1, 2)):
        mask[start:stop] = True
    return mask
