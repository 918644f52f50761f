"""Carry out the jobs of `impute`: read, fill, write, and say what was done."""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import lru_cache
from pathlib import Path
from uuid import uuid4

from reservoir_ebm.cli.cohort import Cohort, Done, check_table, finish, passed_over, stamp
from reservoir_ebm.cli.console import Report, info, stages
from reservoir_ebm.cli.jobs import STDOUT, Job, Plan
from reservoir_ebm.cli.loading import Loader
from reservoir_ebm.errors import InputError
from reservoir_ebm.evaluation.gap_report import Finding, GapReport, earlier_fills, fill_recording
from reservoir_ebm.recordings import Recording
from reservoir_ebm.recordings.folders import parts_of
from reservoir_ebm.recordings.formats import WFDB, destination
from reservoir_ebm.recordings.marked import Marked, Span, read_marked
from reservoir_ebm.recordings.staging import Protected, Staging
from reservoir_ebm.recordings.writing import Filled, write_staged
from reservoir_ebm.reports.cohort.table import account_of
from reservoir_ebm.reports.gaps.listing import render_list
from reservoir_ebm.signals.kinds import DEFAULT, LEAST_FS

RECEIPTS, SUMMARY = ".cohort", "cohort"
REPLACED_BY = {
    "--fill-suspect": ("flat", "clipped"),
    "--fill-artefacts": ("lead_off", "artefact"),
    "--mark": ("marked",),
}


@dataclass(frozen=True)
class Filler:
    """Its `repr` shows all that a result depends on."""

    loader: Loader
    max_gap_s: float | None
    fill_suspect: bool
    fill_artefacts: bool
    typed_marks: list[Span]
    marks: Path | None
    force: bool = field(repr=False)
    run: str = field(default_factory=lambda: uuid4().hex, repr=False)

    def alone(self, job: Job) -> None:
        marked = self._marked()
        if any(marked.by_name.values()) and not marked.spans_for(job.path):
            info(f"{self.marks} has no mark for {job.path}.", "yellow")
        with stages(job.path.name) as begin:
            done, listed = self._fill(job, begin, among_others=False)
        print(listed, end="")
        for line, style in done.said:
            info(line, style)

    def several(self, plan: Plan, jobs: int, cluster: str | None) -> None:
        """Do every job that can be done, and then raise if any could not."""
        assert plan.folder
        self.loader.imputer()  # a bad model would fail every job
        self._check_marks(plan)
        taken = {job.out for job in plan.jobs}
        table = plan.folder / f"{SUMMARY}.csv"
        while table in taken:
            table = table.with_stem(f"{table.stem}_")
        page = table.with_suffix(".html")
        check_table(table, page, self.force)
        reports = [path and path.suffix for path in (plan.jobs[0].json, plan.jobs[0].html)]
        settings = repr(
            [self, stamp(self.loader.checkpoint), self.marks and stamp(self.marks), reports]
        )
        cohort = Cohort(jobs, cluster, plan.folder / RECEIPTS, settings, self.force)
        outcomes = cohort.run(self._among_others, _with_refusals(plan.jobs), lambda job: job.out)
        outcomes += passed_over(plan.others, outcomes)
        finish(outcomes, table, page, force=self.force, verb="written")

    def _check_marks(self, plan: Plan) -> None:
        """One recording's marks must not be painted over all the others."""
        marked = self._marked()
        if plan.jobs[1:] and (self.typed_marks or marked.by_name.get("")):
            raise InputError(
                "with several recordings, give --marks a table with the columns recording, start "
                "and stop."
            )
        counts = Counter(name for job in plan.jobs for name in marked.names_of(job.path))
        for name in filter(None, marked.by_name):
            if (count := counts[name]) != 1:
                raise InputError(f"{self.marks} names {name!r}, which fits {count} recordings.")

    def _marked(self, fs: float = 1.0) -> Marked:
        return _marked(self.run, self.marks, fs) if self.marks else Marked({})

    def _among_others(self, job: Job) -> Done:
        if job.refusal:
            raise InputError(job.refusal)
        return self._fill(job, lambda _: None, among_others=True)[0]

    def _fill(
        self, job: Job, begin: Callable[[str], Report | None], among_others: bool
    ) -> tuple[Done, str]:
        """What was done, and what is for stdout."""
        out, protected = destination(job.out)[0], _protected(self.run)
        model = Path(self.loader.model)
        protected.add([job.path, model, self.marks or job.path], "an input")
        places = [path for path in (job.json, job.html) if path and path != STDOUT]
        with Staging(protected, force=self.force) as staging:
            for path in (out, *places):  # before the work, which may take minutes
                staging.check(path)
            begin("Reading")
            recordings = self.loader.recordings(job.path, among_others)
            source = recordings[0].source
            assert source is not None
            protected.add(source.files, "an input")
            progress = begin("Filling")
            reports = [self._report(job, recording, progress) for recording in recordings]
            begin("Writing")
            filled = [Filled(each.recording, each.fills, each.findings) for each in reports]
            left_out = write_staged(staging, out, filled)
            listed = render_list(reports[0], model.name, reports[1:]) if job.json else ""
            if job.json and job.json != STDOUT:
                staging.stage(job.json).write_text(listed, "utf-8")
            if job.html:
                from reservoir_ebm.reports.gaps.page import render_page

                staging.stage(job.html).write_text(render_page(reports[0], model.name), "utf-8")
                left_out += ["from the page, the leads at lower rates"] * bool(reports[1:])
        protected.add(staging.written, "the result of another recording")
        said = [(f"{job.path} -> {out}", "bold")]
        said += [(f"  {line}", "") for report in reports for line in self._summary(report)]
        said += [(f"  note: {note}", "yellow") for note in source.notes]
        said += [(f"  left out: {thing}", "yellow") for thing in left_out]
        said += [(f"  report: {path}", "") for path in places]
        done = Done(account_of(*reports), [*source.files, *staging.written], said)
        return done, listed * (job.json == STDOUT)

    def _report(self, job: Job, recording: Recording, progress: Report | None) -> GapReport:
        imputer = self.loader.imputer()
        marked = list(self.typed_marks)
        if recording.source:
            marked += self._marked(recording.source.frame_rate).spans_for(job.path)
        try:
            return fill_recording(
                recording,
                imputer,
                max_gap_s=self.max_gap_s,
                fill_suspect=self.fill_suspect,
                fill_artefacts=self.fill_artefacts,
                marked=marked,
                progress=progress,
            )
        except InputError as failure:
            too_slow = (
                DEFAULT.name in recording.kinds and LEAST_FS <= recording.fs < DEFAULT.least_fs
            )
            hint = ". If it is another kind of signal, say which with --kind." * too_slow
            raise InputError(f"{job.path}: {failure}{hint}") from failure

    def _summary(self, report: GapReport) -> Iterator[str]:
        recording, counts = report.recording, report.counts()
        seconds = len(recording.signal) / recording.fs
        names = [
            name if kind == DEFAULT.name else f"{name} ({kind})"
            for name, kind in zip(recording.leads, recording.kinds, strict=True)
        ]
        yield f"{', '.join(names)}: {seconds:,.1f} s at {recording.fs:g} Hz"

        def amount(noun: str, some: list[Finding]) -> str:
            lasting = sum(each.stop - each.start for each in some) / recording.fs
            return f"{len(some):,} {noun}{'s' * (len(some) != 1)} ({lasting:,.2f} s)"

        def gaps(*verdicts: str) -> str:
            return amount("gap", [each for each in report.findings if each.verdict in verdicts])

        if report.fills:
            verdicts = f"{counts['reliable']:,} reliable, {counts['uncertain']:,} uncertain"
            yield f"filled {gaps('reliable', 'uncertain')}: {verdicts}"
        elif not counts["left_open"]:
            yield "no gaps to fill"
        for option, causes in REPLACED_BY.items():
            if replaced := sum(f.cause in causes and f.verdict != "kept" for f in report.findings):
                yield f"{option} replaced {replaced:,} {_either(causes)}, counted above"
        if counts["left_open"]:
            limit = (
                f"--max-gap {self.max_gap_s:g} s"
                if self.max_gap_s
                else "5 s with no lead to carry the beats"
            )
            why = f"over {limit}, or with too little signal nearby"
            yield f"left open {gaps('left_open')}: {why}"
        asked = (self.fill_suspect, self.fill_artefacts, True)
        for (option, causes), given in zip(REPLACED_BY.items(), asked, strict=True):
            kept = [f for f in report.findings if f.cause in causes and f.verdict == "kept"]
            why = (
                "longer than --max-gap allows, or with too little signal nearby"
                if given
                else f"if no real pause or arrhythmia, {option} fills them"
            )
            if kept:
                yield f"kept {amount('suspect span', kept)}, {_either(causes)}: {why}"
        if earlier := len(earlier_fills(recording)):
            yield f"{earlier:,} earlier fill{'s stay' if earlier > 1 else ' stays'} marked"


def _either(causes: tuple[str, ...]) -> str:
    return " or ".join(causes).replace("_", "-")


@lru_cache(maxsize=1)
def _protected(_run: str) -> Protected:
    """What this process has learned of the disk in one run."""
    return Protected()


@lru_cache(maxsize=16)
def _marked(_run: str, path: Path, fs: float) -> Marked:
    """Read once in a run for each rate, and not for each recording."""
    return Marked(read_marked(path, fs))


def _with_refusals(jobs: list[Job]) -> list[Job]:
    """Settled before any job starts, so that it does not matter which of them comes first."""
    inputs, owners, settled = Protected(), dict[Path, Job](), []
    for job in jobs:
        is_record = job.path.suffix.lower() in WFDB.suffixes
        inputs.add([job.path, *(parts_of(job.path) if is_record else ())], "an input")
    for job in jobs:
        places = [path for path in (job.out, job.json, job.html) if path]
        places += [job.out.with_suffix(".dat")] * (job.out.suffix in WFDB.suffixes)
        roles = {path: inputs.role(path) for path in places if path.exists()}
        roles |= {
            path: "the result of another recording"
            for path in places
            if owners.setdefault(path, job) is not job
        }
        refusals = [
            f"{path} is {role}, which is never overwritten. Pick another name."
            for path, role in roles.items()
            if role
        ]
        settled.append(replace(job, refusal=refusals[0]) if refusals else job)
    return settled
