"""Do one thing to many recordings: here, in several processes, or on a Dask cluster.

    cohort = Cohort(jobs, cluster, receipts=folder / ".cohort", settings=repr(work), redo=force)
    outcomes = cohort.run(work, paths)
    finish(outcomes, table, page, force=force)

`work` takes a path, or whatever else stands for one, and returns a `Done`. Both are pickled.
"""

import hashlib
import json
import threading
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import chdir, closing, contextmanager, nullcontext, suppress
from dataclasses import asdict, dataclass, field
from functools import partial
from importlib.metadata import version
from os import PathLike
from pathlib import Path
from typing import Any, TypeVar

from reservoir_ebm.cli.console import error, info, reason, stages
from reservoir_ebm.cli.interrupts import interruptible
from reservoir_ebm.core.atomic import atomic
from reservoir_ebm.errors import InputError
from reservoir_ebm.recordings.folders import is_cohort_table, is_prose
from reservoir_ebm.recordings.formats import readable_format
from reservoir_ebm.recordings.leads import NothingToFillError
from reservoir_ebm.recordings.staging import Protected, Staging
from reservoir_ebm.reports.cohort.table import Row, render_table

DONE, FAILED, PASSED_OVER = "done", "failed", "passed over"
VERSION = version("reservoir-ebm")
CONNECT_S = 10
_ALONE = threading.Lock()  # the working folder and the count of threads are the whole process's


@dataclass
class Done:
    """What the work made of one recording. It is done again if any of its `files` changes."""

    row: Row
    files: Sequence[Path] = ()  # that were read or written
    said: Sequence[tuple[str, str]] = ()  # lines for the user, each with its style


@dataclass
class Outcome:
    path: Path
    status: str
    failure: str = ""
    done: Done = field(default_factory=lambda: Done({}))

    @property
    def row(self) -> Row:
        about = {"recording": self.path.as_posix(), "status": self.status}
        return about | self.done.row | {"failure": self.failure}


Item = TypeVar("Item", bound=PathLike[str])
_Result = tuple[int, Outcome]


@dataclass(frozen=True)
class _Task:
    number: int
    item: PathLike[str]
    receipt: Path | None

    @property
    def path(self) -> Path:
        return Path(self.item)

    def ending(self, status: str, why: str) -> _Result:
        return self.number, Outcome(self.path, status, why)


_Attempt = Callable[[_Task], _Result]


@dataclass(frozen=True)
class _Receipt:
    settings: str
    stamps: dict[str, list[int] | None]
    row: Row


@dataclass(frozen=True)
class Cohort:
    """With a folder for `receipts`, a run with the same `settings` goes on where one stopped."""

    jobs: int = 1
    cluster: str | None = None
    receipts: Path | None = None
    settings: str = ""
    redo: bool = False

    def run(
        self,
        work: Callable[[Item], Done],
        items: Sequence[Item],
        key: Callable[[Item], Path] = Path,
    ) -> list[Outcome]:
        """One for each item, in their order. A failure is shown, and stops no other.

        An item's receipt goes by its `key`, such as the file that it is to make.
        """
        if self.cluster and self.jobs != 1:
            raise InputError("give --jobs or --cluster, not both.")
        tasks = [_Task(n, item, self._receipt_of(key(item))) for n, item in enumerate(items)]
        outcomes = {task.number: earlier for task in tasks if (earlier := self._earlier(task))}
        if outcomes:
            info(f"{len(outcomes):,} of {len(items):,} were done already; --force does them again.")
        waiting = [task for task in tasks if task.number not in outcomes]
        results = self._each(partial(self._attempt, work, Path.cwd()), waiting)
        with stages("recordings") as begin, closing(results):
            progress = begin("Working through the")
            progress(len(outcomes), len(items))
            for number, outcome in results:
                outcomes[number] = outcome
                progress(len(outcomes), len(items))
                if outcome.status == FAILED:
                    error(outcome.failure)
                for n, (line, style) in enumerate(outcome.done.said):
                    info(line + f"  [{len(outcomes):,}/{len(items):,}]" * (n == 0), style)
        return [outcomes[task.number] for task in tasks]

    def _each(self, attempt: _Attempt, tasks: list[_Task]) -> Generator[_Result, None, None]:
        """As they come."""
        if self.cluster and tasks:
            yield from _on_cluster(self.cluster, attempt, tasks)
        elif self.jobs != 1 and tasks[1:]:
            yield from _in_processes(self.jobs, attempt, tasks)
        else:
            yield from map(attempt, tasks)

    def _attempt(self, work: Callable[[Any], Done], folder: Path, task: _Task) -> _Result:
        in_main = threading.current_thread() is threading.main_thread()
        try:
            # Without `interruptible`, Ctrl-C could pass for one bad file.
            with (
                _ALONE,
                chdir(folder),
                interruptible() if in_main else nullcontext(),
                _one_thread(),
            ):
                done = work(task.item)
                self._keep(task, done)
        except NothingToFillError as nothing:
            return task.ending(PASSED_OVER, str(nothing))
        except (InputError, OSError, MemoryError) as failure:
            if is_prose(task.path):
                return task.ending(PASSED_OVER, f"{task.path} holds words, not a recording.")
            return task.ending(FAILED, reason(failure))
        except Exception as fault:  # of ours, and no reason to lose the rest of a long run
            return task.ending(FAILED, f"{task.path}: {type(fault).__name__}: {fault}")
        return task.number, Outcome(task.path, DONE, done=done)

    def _receipt_of(self, key: Path) -> Path | None:
        name = hashlib.sha256(bytes(key.resolve())).hexdigest()[:24]
        return self.receipts and self.receipts / f"{name}.json"

    def _keep(self, task: _Task, done: Done) -> None:
        if task.receipt:
            task.receipt.parent.mkdir(0o700, parents=True, exist_ok=True)
            stamps = {str(file.resolve()): stamp(file) for file in (task.path, *done.files)}
            with atomic(task.receipt) as part:
                receipt = _Receipt(self._digest(), stamps, done.row)
                part.write_text(json.dumps(asdict(receipt)), "utf-8")

    def _earlier(self, task: _Task) -> Outcome | None:
        receipt = None
        if task.receipt and not self.redo:
            with suppress(OSError, ValueError, TypeError):
                receipt = _Receipt(**json.loads(task.receipt.read_bytes()))
        if not receipt or str(task.path.resolve()) not in receipt.stamps:
            return None
        if any(stamp(Path(file)) != was for file, was in receipt.stamps.items()):
            return None
        if receipt.settings != self._digest():
            raise InputError(
                f"the result of {task.path} exists, made with other options or by another "
                "release. Pick another place for -o, or replace it with --force."
            )
        return Outcome(task.path, DONE, done=Done(receipt.row, [*map(Path, receipt.stamps)]))

    def _digest(self) -> str:
        return hashlib.sha256(f"{VERSION} {self.settings!a}".encode()).hexdigest()


def stamp(path: Path) -> list[int] | None:
    """What shows that a file has changed."""
    return [path.stat().st_size, path.stat().st_mtime_ns] if path.is_file() else None


def passed_over(others: Sequence[Path], outcomes: Sequence[Outcome]) -> list[Outcome]:
    """One for each of the folders' `others` that no recording read or wrote."""
    parts = {file.resolve() for each in outcomes for file in (each.path, *each.done.files)}
    return [Outcome(p, PASSED_OVER, _why_not(p)) for p in others if p.resolve() not in parts]


def _why_not(path: Path) -> str:
    try:
        readable_format(path)
    except (InputError, OSError) as refusal:
        return str(refusal)
    return f"{path} is not known for a recording; if it is one, name it by itself."


def check_table(table: Path, page: Path, force: bool) -> None:
    """Refuse, before the work, to replace any table or page but those of an earlier run."""
    staging = Staging(Protected(), force=force or is_cohort_table(table))
    for path in (table, page):
        staging.check(path)


def finish(
    outcomes: Sequence[Outcome], table: Path, page: Path, *, force: bool, verb: str = "done"
) -> None:
    """Write the table and the page, say how the run went, and raise if any recording failed."""
    from reservoir_ebm.reports.cohort.page import render_page

    rows, protected = [each.row for each in outcomes], Protected()
    files = [file for each in outcomes for file in (each.path, *each.done.files)]
    protected.add(files, "a recording")
    with Staging(protected, force=force or is_cohort_table(table)) as staging:
        staging.keep_private_as(files)
        for path, text in ((table, render_table(rows)), (page, render_page(rows))):
            staging.stage(path).write_text(text, "utf-8", "backslashreplace")
    info(f"table: {table}; page: {page}")
    conclude(outcomes, verb)


def conclude(outcomes: Sequence[Outcome], verb: str) -> None:
    """Say how the run went, and raise if any recording failed."""
    failed, passed = ([o for o in outcomes if o.status == each] for each in (FAILED, PASSED_OVER))
    for each in passed:
        info(f"passed over: {each.failure}", "yellow")
    tried = len(outcomes) - len(passed)
    skipped = f"; {len(passed):,} other file{'s' * (len(passed) > 1)} passed over"
    info(f"{tried - len(failed)} of {tried} recordings {verb}{skipped * bool(passed)}.", "bold")
    if failed:
        raise InputError(f"{len(failed)} failed: {', '.join(str(each.path) for each in failed)}")


@contextmanager
def _one_thread() -> Iterator[None]:
    """A sum's last bits depend on how many threads share it."""
    import torch
    from threadpoolctl import threadpool_limits

    before = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        with threadpool_limits(1, "blas"):
            yield
    finally:
        torch.set_num_threads(before)


def _in_processes(jobs: int, attempt: _Attempt, tasks: list[_Task]) -> Iterator[_Result]:
    from joblib import Parallel, delayed
    from joblib.externals.loky.process_executor import TerminatedWorkerError

    pool = Parallel(min(jobs, len(tasks)), return_as="generator_unordered", batch_size=1)
    try:
        yield from pool(map(delayed(attempt), tasks))
    except TerminatedWorkerError as death:
        raise InputError(
            "a process died, perhaps for lack of memory. Run it again with fewer --jobs."
        ) from death


def _on_cluster(address: str, attempt: _Attempt, tasks: list[_Task]) -> Iterator[_Result]:
    try:
        from distributed import Client, as_completed
    except ImportError as absent:
        raise InputError("--cluster needs Dask: pip install 'reservoir-ebm[dask]'") from absent
    try:
        client = Client(address, timeout=CONNECT_S, set_as_default=False)
    except (OSError, ValueError) as silence:
        raise InputError(f"no Dask scheduler answers at {address}: {silence}") from silence
    with client:
        if not client.nthreads():
            info(f"waiting for the scheduler at {address} to get a worker")
        owners = dict(zip(client.map(attempt, tasks, pure=False), tasks, strict=True))
        for future in as_completed(owners, loop=client.loop):
            try:
                yield future.result()
            except Exception as loss:  # a worker died of it, or cannot import the work
                task = owners[future]
                yield task.ending(FAILED, f"{task.path}: the cluster lost it: {loss!r}")
