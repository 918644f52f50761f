"""What a signal, a rate, a gap limit and marks must be before anything is filled."""

from collections.abc import Sequence
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from reservoir_ebm.core.arrays import Spans
from reservoir_ebm.core.gaps import MAX_FS
from reservoir_ebm.core.spans import chunks, union
from reservoir_ebm.core.validation import check_float
from reservoir_ebm.errors import InputError
from reservoir_ebm.signals.kind import Kind

MAX_LEADS = 256
RATE_TOLERANCE = 0.01  # a device's true rate is never quite its nominal one


def checked_rate(fs: Any, kinds: Sequence[Kind]) -> float:
    """The sampling rate, in Hz."""
    if fs is None:
        raise InputError("the sampling rate is absent; give fs in Hz")
    if isinstance(fs, np.ndarray) and fs.size == 1:
        fs = fs.item()
    if isinstance(fs, bool) or not isinstance(fs, Real) or not float(fs) > 0:
        raise InputError(f"the sampling rate fs must be a positive number of Hz, not {fs!r}")
    strictest = max(kinds, key=lambda kind: kind.least_fs)
    least = strictest.least_fs
    if not least * (1 - RATE_TOLERANCE) <= float(fs) <= MAX_FS * (1 + RATE_TOLERANCE):
        raise InputError(
            f"the sampling rate {float(fs):g} Hz is out of range: "
            f"fs must be from {least:g} to {MAX_FS:g} Hz for {strictest.name}"
        )
    return float(fs)


def checked_limit(max_gap_s: float | None) -> float | None:
    """The longest gap to fill, in seconds."""
    return None if max_gap_s is None else check_float("max_gap_s", max_gap_s)


def checked_samples(signal: ArrayLike) -> NDArray[np.floating[Any]]:
    """Floats of shape (samples,) or (samples, leads), NaN where missing; not copied if so given."""
    try:
        array = np.asanyarray(signal)
        if array.dtype.kind not in "fiuO":
            raise TypeError(f"its type is {array.dtype}")
        if array.dtype not in (np.float32, np.float64):
            array = array.astype(np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(f"the signal must be an array of real numbers: {error}") from error
    array = np.asarray(np.ma.filled(array, np.nan))
    if array.ndim not in (1, 2):
        raise InputError(
            f"the signal's shape is {array.shape}; it must be (samples,) or (samples, leads)"
        )
    if any(np.isinf(array[part]).any() for part in chunks(len(array))):
        sample = np.unravel_index(np.isinf(array).argmax(), array.shape)[0]
        raise InputError(f"the signal is infinite at sample {sample}; mark missing samples as NaN")
    return array


def checked_signal(signal: ArrayLike) -> NDArray[np.floating[Any]]:
    """As `checked_samples`, for a whole recording."""
    array = checked_samples(signal)
    if not array.size:
        raise InputError(f"the signal is empty: its shape is {array.shape}")
    if array.ndim == 2 and array.shape[1] > array.shape[0]:
        raise InputError(
            f"the signal's shape is {array.shape}, so leads and samples look swapped; "
            "give (samples, leads), such as signal.T"
        )
    if array.ndim == 2 and array.shape[1] > MAX_LEADS:
        raise InputError(f"the signal has {array.shape[1]} leads; the limit is {MAX_LEADS}")
    return array


def checked_marks(marked: Sequence[tuple[float, float]], fs: float, size: int) -> Spans:
    """Seconds -> samples. A mark may run past the end, but must begin before it."""
    try:
        seconds = np.array([(start, stop) for start, stop in marked], float).reshape(-1, 2)
    except (TypeError, ValueError) as error:
        raise InputError("marked must be pairs of seconds, such as [(12.5, 15)]") from error
    for start, stop in seconds.tolist():
        if not 0 <= start < min(stop, size / fs):
            raise InputError(
                f"the mark from {start:g} to {stop:g} s must end after it begins, and begin "
                f"within the recording, which lasts {size / fs:g} s"
            )
    starts, stops = np.rint(np.minimum(seconds * fs, [size - 1, size])).astype(np.int64).T
    return union(np.c_[starts, np.maximum(stops, starts + 1)])
