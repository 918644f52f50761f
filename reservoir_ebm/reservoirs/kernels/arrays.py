"""Arrays for the kernels: aligned, padded, and for large results recycled."""

import math
import weakref
from collections import deque
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

LINE = 64  # bytes in a cache line
LANES = LINE // 4  # floats in one
# malloc reuses smaller blocks by itself, and a larger one is too much to sit on.
RECYCLED_BYTES = range(32 << 20, 129 << 20)

_spare: deque[NDArray[Any]] = deque(maxlen=1)


def zeros(shape: Sequence[int], dtype: DTypeLike) -> NDArray[Any]:
    """An array of zeros that starts on a cache line."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    return _on_line(np.zeros(size + LINE, np.uint8)).view(dtype).reshape(shape)


def padded(array: NDArray[Any], *multiples: int) -> NDArray[Any]:
    """An aligned copy, with zeros added to make each axis a multiple of the given length."""
    shape = [size + -size % step for size, step in zip(array.shape, multiples, strict=True)]
    result = zeros(shape, array.dtype)
    result[tuple(map(slice, array.shape))] = array
    return result


def links(
    edges: NDArray[Any], weights: NDArray[Any], inputs: NDArray[Any], first: int
) -> tuple[NDArray[Any], ...]:
    """A graph's targets, sources and weights, sorted by the first two.

    The columns of `inputs` (units, channels) are among the sources, numbered from `first`.
    """
    (target, source), (unit, channel) = np.divmod(edges, len(inputs)), inputs.nonzero()
    target, source = np.r_[target, unit], np.r_[source, first + channel]
    order = np.lexsort((source, target))
    return target[order], source[order], np.r_[weights, inputs[unit, channel]][order]


def for_result(shape: Sequence[int], dtype: DTypeLike) -> NDArray[Any]:
    """An aligned array with arbitrary contents.

    Having the system clear fresh pages takes a quarter of a kernel's time, so the memory of one
    large result, once nothing refers to it, is kept for the next of the same size.
    """
    size = math.prod(shape) * np.dtype(dtype).itemsize
    if size not in RECYCLED_BYTES:
        return _on_line(np.empty(size + LINE, np.uint8)).view(dtype).reshape(shape)
    try:
        memory = _spare.pop()
    except IndexError:
        memory = np.empty(0, np.uint8)
    if len(memory) != size + LINE:
        memory = np.empty(size + LINE, np.uint8)
    loan = np.frombuffer(memory.data, np.uint8)  # every view keeps this array alive
    weakref.finalize(loan, _spare.append, memory)
    return _on_line(loan).view(dtype).reshape(shape)


def _on_line(memory: NDArray[Any]) -> NDArray[Any]:
    skip = -memory.ctypes.data % LINE
    return memory[skip : skip + len(memory) - LINE]
