"""Where jobs are done: here, in several processes, or on a Dask cluster."""

import multiprocessing
import os
import threading
import time
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import BrokenExecutor, ThreadPoolExecutor, as_completed
from functools import partial

from joblib.externals.loky import ProcessPoolExecutor

from reservoir_ebm.cli.console import info
from reservoir_ebm.cli.jobs import FAILED, Job, Outcome
from reservoir_ebm.errors import InputError

CONNECT_S, IDLE_S, WATCH_S = 10, 60, 0.2
_PROCESSES: dict[int, ProcessPoolExecutor] = {}  # one for each thread that hands out jobs

Attempt = Callable[[Job], Outcome]


def as_they_come(
    attempt: Attempt, waiting: list[Job], jobs: int, cluster: str | None
) -> Generator[Outcome, None, None]:
    if cluster and waiting:
        yield from _on_cluster(cluster, partial(_apart, attempt), waiting)
    elif jobs == 1:
        yield from map(attempt, waiting)
    else:
        threads = ThreadPoolExecutor(jobs)
        try:
            futures = [threads.submit(_apart, attempt, job) for job in waiting]
            yield from (future.result() for future in as_completed(futures))
        finally:
            threads.shutdown(wait=False, cancel_futures=True)
            while _PROCESSES:
                _PROCESSES.popitem()[1].shutdown(kill_workers=True)


def _apart(attempt: Attempt, job: Job) -> Outcome:
    """In a process that has no other job, so that its death fails this one alone."""
    if (thread := threading.get_ident()) not in _PROCESSES:
        multiprocessing.current_process().daemon = False  # or Dask's worker may have no child
        _PROCESSES[thread] = ProcessPoolExecutor(1, timeout=IDLE_S, initializer=_die_with_parent)
    try:
        outcome: Outcome = _PROCESSES[thread].submit(attempt, job).result()
    except BrokenExecutor:
        _PROCESSES.pop(thread, None)
        why = "its process died: the file may be damaged, or memory may have run out."
        return Outcome(job.path, FAILED, f"{job.path}: {why}")
    return outcome


def _die_with_parent() -> None:
    def watch(parent: int) -> None:
        while os.getppid() == parent:
            time.sleep(WATCH_S)
        os._exit(1)

    threading.Thread(target=watch, args=[os.getppid()], daemon=True).start()


def _on_cluster(address: str, attempt: Attempt, waiting: list[Job]) -> Iterator[Outcome]:
    try:
        import distributed
    except ImportError as absent:
        raise InputError("--cluster needs Dask: pip install 'reservoir-ebm[dask]'") from absent
    try:
        client = distributed.Client(address, timeout=CONNECT_S, set_as_default=False)
    except (OSError, ValueError) as silence:
        raise InputError(f"no Dask scheduler answers at {address}: {silence}") from silence
    with client:
        if not client.nthreads():
            info(f"waiting for the scheduler at {address} to get a worker")
        owners = dict(zip(client.map(attempt, waiting, pure=False), waiting, strict=True))
        for future in distributed.as_completed(owners, loop=client.loop):
            path = owners.pop(future).path
            try:
                outcome = future.result()
            except Exception as loss:  # a worker cannot import the work
                outcome = Outcome(path, FAILED, f"{path}: the cluster lost it: {loss!r}")
            future.release()  # or it is done again when its worker dies
            yield outcome
