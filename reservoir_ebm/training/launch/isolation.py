"""Work in a forked process: if that is killed, say for memory, the sweep lives on."""

import gc
import multiprocessing
import os
import signal
import sys
import threading
from collections.abc import Callable

INTERRUPTED = 130  # the exit status after Ctrl-C
GRACE_S = 2.0  # for an interrupted job to put the terminal back


def run_apart(work: Callable[[], object]) -> None:
    """Raises OSError if the process does not end well."""
    gc.freeze()  # or each job's collector would walk, and so copy, all that was imported
    process = multiprocessing.get_context("fork").Process(target=_as_child, args=(work,))
    process.start()
    try:
        process.join()
    finally:
        process.join(GRACE_S)
        process.kill()
    if process.exitcode == -signal.SIGKILL:
        raise OSError("the job's process was killed, perhaps for lack of memory")
    if process.exitcode:
        raise OSError(f"the job's process stopped with status {process.exitcode}")


def _as_child(work: Callable[[], object]) -> None:
    threading.Thread(target=_end_with_parent, daemon=True).start()
    for notice in (signal.SIGUSR1, signal.SIGUSR2):  # of Slurm's; only the parent may requeue
        signal.signal(notice, signal.SIG_IGN)
    try:
        work()
    except KeyboardInterrupt:
        sys.exit(INTERRUPTED)


def _end_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)
