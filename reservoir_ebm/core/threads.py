"""Sharing work among cores by whole jobs.

PyTorch would split each operation instead. Ours are small, so its threads would mostly wait for
each other, and on a busy machine take several times as long as one.
"""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from typing import TypeVar

import torch
from threadpoolctl import ThreadpoolController

Job = TypeVar("Job")
Result = TypeVar("Result")

_libraries = cache(ThreadpoolController)  # finding them takes milliseconds


@contextmanager
def one_thread() -> Iterator[None]:
    """For PyTorch and NumPy. The last bits of a sum then do not depend on the cores."""
    before = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        with _libraries().limit(limits=1, user_api="blas"):
            yield
    finally:
        torch.set_num_threads(before)


def on_threads(work: Callable[[Job], Result], jobs: Sequence[Job]) -> Iterator[Result]:
    """What `work` gives for each job, in order, on as many threads as PyTorch may use."""
    threads = min(torch.get_num_threads(), len(jobs))
    if threads < 2:
        yield from map(one_thread()(work), jobs)
        return
    with one_thread(), ThreadPoolExecutor(threads, "", torch.set_num_threads, (1,)) as pool:
        yield from pool.map(work, jobs)
