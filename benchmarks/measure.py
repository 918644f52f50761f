"""What a case is, and what a piece of work costs."""

import os
import resource
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

ENOUGH_S, MOST_ROUNDS = 1.0, 7
ONCE = (1,)  # the scales of a case that has one size
RUSAGE_GIB = 2**30 if sys.platform == "darwin" else 2**20

Work = Callable[[], object]
Works = dict[str, Work]  # "ours" first, and then each peer's way to do the same


class Case(NamedTuple):
    """`prepare(scale)` makes the input in the working folder, and is not timed."""

    name: str
    title: str
    prepare: Callable[[int], Works]
    scales: tuple[int, ...] = (1, 10)

    @property
    def group(self) -> str:
        return self.name.partition("/")[0]


class Cost(NamedTuple):
    """CPU time is steady on a busy machine, where wall time is not. The peak is a process's."""

    cpu_s: float
    peak_gib: float


def process(*command: object, **settings: str) -> Cost:
    """Run a program that is installed beside this Python, and return what it cost."""
    program, *arguments = map(str, command)
    with subprocess.Popen(
        [Path(sys.executable).with_name(program), *arguments],
        env=os.environ | settings,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
    ) as child:
        assert child.stderr
        messages = child.stderr.read().decode()
        _, status, usage = os.wait4(child.pid, 0)
    if status:
        sys.exit(messages)
    return Cost(usage.ru_utime + usage.ru_stime, usage.ru_maxrss / RUSAGE_GIB)


def cost(work: Work, warm: bool) -> Cost:
    """The best of several rounds, or of one long one if imports and compiling are behind us."""
    rounds = [_once(work) for _ in range(1 if warm else 2)]
    while len(rounds) < MOST_ROUNDS and sum(each.cpu_s for each in rounds[not warm :]) < ENOUGH_S:
        rounds.append(_once(work))
    return min(rounds)


def _once(work: Work) -> Cost:
    start = time.process_time()
    if isinstance(result := work(), Cost):
        return result
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return Cost(time.process_time() - start, peak / RUSAGE_GIB)
