"""One recording's turn: what a command does with it, and what became of it."""

import hashlib
from collections.abc import Callable, Sequence
from contextlib import chdir
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from importlib.metadata import version
from pathlib import Path
from typing import Protocol
from uuid import uuid4

from reservoir_ebm.cli.console import Report, reason
from reservoir_ebm.cli.interrupts import interruptible
from reservoir_ebm.cli.loading import Loader
from reservoir_ebm.cli.receipts import Receipt, stamps
from reservoir_ebm.errors import InputError
from reservoir_ebm.recordings.folders import is_prose, parts_of
from reservoir_ebm.recordings.leads import NothingToFillError
from reservoir_ebm.recordings.staging import Protected, Staging
from reservoir_ebm.reports.cohort import Row

DONE, FAILED, PASSED_OVER = "done", "failed", "passed over"
VERSION = version("reservoir-ebm")

Begin = Callable[[str], Report | None]  # starts a stage, and gives what to tell of its progress


@dataclass(frozen=True)
class Job:
    path: Path
    place: Path  # the name of its result, within a folder of results
    alone: bool


@dataclass(frozen=True)
class Outcome:
    """What became of one recording. Rows that a receipt is to keep hold what JSON can."""

    path: Path
    status: str = DONE
    failure: str = ""
    rows: Sequence[Row] = ()
    files: Sequence[Path] = ()  # that were read; the work is done again if one changes
    said: Sequence[tuple[str, str]] = ()  # lines for stderr, each with its style
    printed: str = ""  # for stdout

    def summary(self) -> list[Row]:
        about = {"recording": self.path.as_posix(), "status": self.status}
        return [about | row | {"failure": self.failure} for row in self.rows or [{}]]


class Work(Protocol):
    """It is pickled, and its `repr` shows every option that a result depends on."""

    @property
    def loader(self) -> Loader: ...

    def outputs(self, job: Job) -> list[Path]:
        """The files that it will stage, which are checked before it starts."""

    def __call__(self, job: Job, staging: Staging, begin: Begin) -> Outcome: ...


@dataclass(frozen=True)
class Run:
    """What every job of one command shares, in whichever process or machine it is done."""

    work: Work
    receipts: Path | None
    force: bool
    pulse: Path | None  # a file that is there for as long as the command runs
    folder: Path = field(default_factory=Path.cwd)
    release: str = VERSION
    name: str = field(default_factory=lambda: uuid4().hex)

    @cached_property
    def settings(self) -> str:
        options = ascii([VERSION, self.work, stamps([self.work.loader.checkpoint])])
        return hashlib.sha256(options.encode()).hexdigest()

    def earlier(self, job: Job) -> Outcome | None:
        """What an earlier run did, if neither the inputs nor the results have changed since."""
        receipt = Receipt.read(self.receipts, job.path)
        if self.force or not receipt.inputs or (receipt.made and not receipt.intact()):
            return None
        if receipt.settings != self.settings:
            raise InputError(
                f"the result of {job.path} exists, made with other options or by another "
                "release. Pick another place for -o, or replace it with --force."
            )
        inputs, made = [*map(Path, receipt.inputs)], [*map(Path, receipt.made)]
        if stamps(inputs) != receipt.inputs:
            return None
        if stamps([*made, *self.work.outputs(job)]) != receipt.made:
            return None
        return Outcome(job.path, rows=receipt.rows, files=inputs + made)

    def do(self, job: Job, begin: Begin) -> Outcome:
        before, earlier = stamps(parts_of(job.path)), Receipt.read(self.receipts, job.path)
        protected = _protected(self.name)
        protected.add([job.path, self.work.loader.checkpoint], "an input")
        with Staging(protected, force=self.force, own=earlier.intact()) as staging:
            for path in self.work.outputs(job):
                staging.check(path)
            done = self.work(job, staging, begin)
            protected.add(done.files, "an input")
            staging.keep_private_as(done.files)
            if self.pulse and not self.pulse.exists():
                raise InputError("the command was stopped, or this worker cannot see its files.")
            inputs = stamps(done.files) | before  # one that grew meanwhile is done again
            receipt = earlier.followed_by(self.settings, inputs, staging, done.rows)
            receipt.write(self.receipts, job.path)
        protected.add(staging.written, "the result of another recording")
        return replace(done, files=[*done.files, *staging.written])

    def attempt(self, job: Job) -> Outcome:
        """As `do`, on one thread, and a failure stops no other job."""
        from reservoir_ebm.core.threads import one_thread  # it brings PyTorch

        if self.release != VERSION:
            return Outcome(job.path, FAILED, f"a worker has release {VERSION}, not {self.release}.")
        with chdir(self.folder):
            try:
                with interruptible(), one_thread():  # or Ctrl-C could pass for one bad file
                    return self.do(job, lambda _: None)
            except NothingToFillError as nothing:
                return Outcome(job.path, PASSED_OVER, str(nothing))
            except (InputError, OSError, MemoryError) as failure:
                if is_prose(job.path):
                    return Outcome(job.path, PASSED_OVER, f"{job.path} holds words, not samples.")
                return Outcome(job.path, FAILED, reason(failure))
            except Exception as fault:  # of ours, and no reason to lose the rest of a long run
                return Outcome(job.path, FAILED, f"{job.path}: {type(fault).__name__}: {fault}")


@lru_cache(maxsize=1)
def _protected(_run: str) -> Protected:
    """What this process has learned of the disk in one run."""
    return Protected()
