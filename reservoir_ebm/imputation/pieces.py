"""Working on a long recording piece by piece, so that time and memory follow the gaps."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import chain
from typing import TypeVar

import numpy as np
import torch

from reservoir_ebm.core.arrays import Indices

Result = TypeVar("Result")


def in_pieces(
    work: Callable[[Indices], list[Result]], gaps: Indices, piece: int, margin: int
) -> Iterator[Result]:
    """`work` on runs of `gaps`, whose rows begin with `start, stop` and are sorted by the first.

    Pieces lie on a fixed grid, and skip what is over `margin` from every gap. Gaps that overlap,
    in different leads, stay together.
    """
    if not len(gaps):
        return
    apart = gaps[1:, 0] - np.maximum.accumulate(gaps[:-1, 1])
    free = np.flatnonzero(apart > 0)
    cells = gaps[np.r_[0, free + 1], 0] // piece
    pieces = np.split(gaps, free[(np.diff(cells) > 0) | (apart[free] > 2 * margin)] + 1)
    threads = torch.get_num_threads()
    if threads == 1 or len(pieces) == 1:
        yield from chain.from_iterable(map(work, pieces))
        return
    pool = ThreadPoolExecutor(threads, initializer=torch.set_num_threads, initargs=(1,))
    try:
        yield from chain.from_iterable(pool.map(work, pieces))
    finally:
        pool.shutdown(cancel_futures=True)
        torch.set_num_threads(threads)
