"""Working on a long recording piece by piece, so that time and memory follow the gaps."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import chain
from typing import TypeVar

import numpy as np
import torch

from reservoir_ebm.core.arrays import Indices

Job = TypeVar("Job")
Result = TypeVar("Result")


def pieces(gaps: Indices, piece: int, margin: int) -> list[Indices]:
    """Runs of `gaps`, whose rows begin with `start, stop` and are sorted by the first.

    Pieces lie on a fixed grid, and skip what is over `margin` from every gap. Gaps that overlap,
    in different leads, stay together.
    """
    if len(gaps) < 2:
        return [gaps] * len(gaps)
    apart = gaps[1:, 0] - np.maximum.accumulate(gaps[:-1, 1])
    free = np.flatnonzero(apart > 0)
    cells = gaps[np.r_[0, free + 1], 0] // piece
    return np.split(gaps, free[(np.diff(cells) > 0) | (apart[free] > 2 * margin)] + 1)


def on_threads(work: Callable[[Job], list[Result]], jobs: Sequence[Job]) -> Iterator[Result]:
    """What `work` gives for each job, in order, on as many threads as PyTorch may use."""
    threads = torch.get_num_threads()
    if threads == 1 or len(jobs) < 2:
        yield from chain.from_iterable(map(work, jobs))
        return
    pool = ThreadPoolExecutor(threads, initializer=torch.set_num_threads, initargs=(1,))
    try:
        yield from chain.from_iterable(pool.map(work, jobs))
    finally:
        pool.shutdown(cancel_futures=True)
        torch.set_num_threads(threads)
