"""The one driver of `impute`, `hrv` and `check`. One file is a cohort of one.

cohort = Cohort.gather(inputs)
outcomes = cohort.run(work, {table: render_table}, force=force, jobs=jobs, cluster=cluster)
cohort.conclude(outcomes, "done")
"""

from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from reservoir_ebm.cli.console import error, info, stages
from reservoir_ebm.cli.jobs import FAILED, PASSED_OVER, Job, Outcome, Run, Work
from reservoir_ebm.cli.receipts import Receipt, stamps
from reservoir_ebm.errors import InputError
from reservoir_ebm.recordings.folders import parts_of, survey
from reservoir_ebm.recordings.formats import locate, result_name
from reservoir_ebm.recordings.staging import Protected, Staging
from reservoir_ebm.reports.cohort import Row

Summary = Mapping[Path, Callable[[Sequence[Row]], str]]  # how to make each file; a table is first


@dataclass(frozen=True)
class Cohort:
    inputs: list[Path]
    jobs: list[Job]
    others: dict[Path, str]  # the folders' other files, each with why it is no recording

    @classmethod
    def gather(cls, inputs: list[Path], results: Path | None = None) -> "Cohort":
        """The `results` of an earlier run are no inputs, though they lie in one of the folders."""
        places: dict[Path, Path] = {}
        others: dict[Path, str] = {}
        for given in inputs:
            if is_folder(given):
                found, rest = survey(given, without=results)
                places |= {p: p.relative_to(given).with_name(result_name(p)) for p in found}
                others |= rest
            else:
                places[locate(given)] = Path(result_name(locate(given)))
        if not places:
            raise InputError(f"{inputs[0]} holds no recording in a format that can be read.")
        alone = not are_several(inputs)
        return cls(inputs, [Job(path, place, alone) for path, place in places.items()], others)

    @property
    def alone(self) -> bool:
        """One file was named. It leaves no receipt, and its failure is the command's."""
        return self.jobs[0].alone

    def run(
        self, work: Work, summary: Summary, *, force: bool, jobs: int, cluster: str | None
    ) -> list[Outcome]:
        """One for each file. A run with a `summary` goes on where the same run stopped."""
        if cluster and jobs != 1:
            raise InputError("give --jobs or --cluster, not both.")
        table = None if self.alone else next(iter(summary), None)
        receipts = table and table.with_name(f".{table.stem}.receipts")
        given = stamps(self.inputs)
        earlier = Receipt.read(receipts, "summary")
        own = earlier.intact() if earlier.inputs.keys() <= given.keys() else set()
        protected = Protected()
        protected.add((part for job in self.jobs for part in parts_of(job.path)), "an input")
        with Staging(protected, force=force, own=own) as staging:
            staged = {path: staging.reserve(path) for path in summary}
            run = Run(work, receipts, force, next(iter(staged.values()), None))
            if self.alone:
                with stages(self.jobs[0].path.name) as begin:
                    outcomes = [run.do(self.jobs[0], begin)]
                _say(outcomes[0])
            else:
                work.loader.imputer()  # a bad model would fail every recording
                outcomes = self._work_through(run, protected, jobs, cluster)
            files = {file.resolve() for outcome in outcomes for file in outcome.files}
            protected.add(files, "a recording or its result")
            staging.keep_private_as(files)
            files |= {path.resolve() for path in summary}
            outcomes += [
                Outcome(path, PASSED_OVER, why)
                for path, why in self.others.items()
                if path.resolve() not in files
            ]
            rows = [row for outcome in outcomes for row in outcome.summary()]
            for path, render in summary.items():
                staged[path].write_text(render(rows), "utf-8", "backslashreplace")
            earlier.followed_by("", given, staging, []).write(receipts, "summary")
        if summary:
            info("; ".join(map("{}: {}".format, ("table", "page"), summary)))
        return outcomes

    def conclude(self, outcomes: Sequence[Outcome], verb: str) -> None:
        """Say how the run went, and raise if any recording failed."""
        failed = [str(outcome.path) for outcome in outcomes if outcome.status == FAILED]
        passed = [outcome.failure for outcome in outcomes if outcome.status == PASSED_OVER]
        for why in passed:
            info(f"passed over: {why}", "yellow")
        tried = len(outcomes) - len(passed)
        rest = f"; {len(passed):,} other file{'s' * (len(passed) > 1)} passed over" * bool(passed)
        if not self.alone:
            info(f"{tried - len(failed)} of {tried} recordings {verb}{rest}.", "bold")
        if failed:
            raise InputError(f"{len(failed)} failed: {', '.join(failed)}")

    def _work_through(
        self, run: Run, inputs: Protected, jobs: int, cluster: str | None
    ) -> list[Outcome]:
        from reservoir_ebm.cli.workers import as_they_come  # one file need not wait for joblib

        total = len(self.jobs)
        outcomes = {job.path: earlier for job in self.jobs if (earlier := run.earlier(job))}
        if outcomes:
            info(f"{len(outcomes):,} of {total:,} were done already; --force does them again.")
        for outcome in self._clashes(run.work, inputs):
            outcomes[outcome.path] = outcome
            _say(outcome)
        waiting = [job for job in self.jobs if job.path not in outcomes]
        results = as_they_come(run.attempt, waiting, jobs, cluster)
        with stages("recordings") as begin, closing(results):
            progress = begin("Working through the")
            progress(len(outcomes), total)
            for outcome in results:
                outcomes[outcome.path] = outcome
                progress(len(outcomes), total)
                _say(outcome, f"  [{len(outcomes):,}/{total:,}]")
        return [outcomes[job.path] for job in self.jobs]

    def _clashes(self, work: Work, inputs: Protected) -> list[Outcome]:
        """Settled before any job starts, so that it does not matter which of them comes first."""
        owners: dict[Path, Job] = {}
        refusals: dict[Path, str] = {}
        for job in self.jobs:
            for path in work.outputs(job):
                taken = owners.setdefault(path, job) is not job
                if role := "the result of another recording" if taken else inputs.role(path):
                    why = f"{path} is {role}, which is never overwritten. Pick another name."
                    refusals.setdefault(job.path, why)
        return [Outcome(path, FAILED, why) for path, why in refusals.items()]


def are_several(inputs: list[Path]) -> bool:
    return len(inputs) > 1 or is_folder(inputs[0])


def is_folder(path: Path) -> bool:
    return path.is_dir() and not Path(f"{path}.hea").is_file()


def _say(outcome: Outcome, count: str = "") -> None:
    if outcome.status == FAILED:
        error(outcome.failure)
    print(outcome.printed, end="")
    for n, (line, style) in enumerate(outcome.said):
        info(line + count * (n == 0), style)
