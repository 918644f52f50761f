"""Carry out the jobs of `impute`: read, fill, write, and say what was done."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from reservoir_ebm.cli.console import error, info, reason, stages
from reservoir_ebm.cli.interrupts import interruptible
from reservoir_ebm.cli.jobs import STDOUT, Job, Plan
from reservoir_ebm.errors import InputError
from reservoir_ebm.evaluation.gap_report import GapReport, earlier_fills, fill_recording
from reservoir_ebm.recordings import Recording
from reservoir_ebm.recordings.formats import destination, readable_format
from reservoir_ebm.recordings.leads import NothingToFillError
from reservoir_ebm.recordings.staging import Protected, Staging
from reservoir_ebm.recordings.writing import write_staged
from reservoir_ebm.reports.gaps.listing import render_list
from reservoir_ebm.zoo import load

if TYPE_CHECKING:
    from reservoir_ebm.imputation.imputer import Imputer


@dataclass
class Filler:
    reader: Callable[..., list[Recording]]
    model: str
    max_gap_s: float | None
    fill_suspect: bool
    force: bool
    protected: Protected = field(default_factory=Protected)
    parts: set[Path] = field(default_factory=set)  # every file of the recordings read so far

    @cached_property
    def imputer(self) -> "Imputer":
        return load(self.model)

    def run(self, plan: Plan) -> None:
        """Do every job that can be done, and then raise if any could not."""
        jobs = plan.jobs
        self.protected.add([*(job.path for job in jobs), Path(self.model)], "an input")
        if not plan.several:
            self._fill(jobs[0], False)
            return
        _ = self.imputer  # a bad model would fail every job, so it stops the run at once
        failed, passed_over = [], []
        for job in jobs:
            try:
                with interruptible():  # or Ctrl-C could pass for one bad file
                    self._fill(job, True)
            except NothingToFillError as nothing:
                passed_over.append(str(nothing))
            except (InputError, OSError, MemoryError) as failure:
                error(reason(failure))
                failed.append(job.path)
        tried = len(jobs) - len(passed_over)
        passed_over += [_why_not(path) for path in plan.others if path not in self.parts]
        for why in passed_over:
            info(f"passed over: {why}", "yellow")
        skipped = f"; {len(passed_over):,} other file{'s' * (len(passed_over) > 1)} passed over"
        info(
            f"{tried - len(failed)} of {tried} recordings written{skipped * bool(passed_over)}.",
            "bold",
        )
        if failed:
            raise InputError(f"{len(failed)} failed: {', '.join(map(str, failed))}")

    def _fill(self, job: Job, among_others: bool) -> None:
        out = destination(job.out)[0]
        reports = [path for path in (job.json, job.html) if path and path != STDOUT]
        with Staging(self.protected, force=self.force) as staging, stages(job.path.name) as begin:
            for path in (out, *reports):  # before the work, which may take minutes
                staging.check(path)
            begin("Reading")
            recordings = self.reader(job.path, among_others=among_others)
            recording = recordings[0]
            assert recording.source is not None
            self.protected.add(recording.source.files, "an input")
            self.parts.update(recording.source.files)
            progress = begin("Filling")
            imputer = self.imputer
            try:
                report, *slower = (
                    fill_recording(
                        each,
                        imputer,
                        max_gap_s=self.max_gap_s,
                        fill_suspect=self.fill_suspect,
                        progress=progress,
                    )
                    for each in recordings
                )
            except InputError as failure:
                raise InputError(f"{job.path}: {failure}") from failure
            begin("Writing")
            left_out = write_staged(
                staging, out, [(r.recording, r.fills) for r in (report, *slower)]
            )
            if job.json and job.json != STDOUT:
                staging.stage(job.json).write_text(
                    render_list(report, Path(self.model).name, slower), "utf-8"
                )
            if job.html:
                from reservoir_ebm.reports.gaps.page import render_page

                page = render_page(report, Path(self.model).name)
                staging.stage(job.html).write_text(page, "utf-8")
        self.protected.add(staging.written, "the result of another recording")
        if job.json == STDOUT:
            print(render_list(report, Path(self.model).name, slower), end="")
        info(f"{job.path} -> {out}", "bold")
        for line in (line for each in (report, *slower) for line in self._summary(each)):
            info(f"  {line}")
        for line in [f"note: {note}" for note in recording.source.notes] + [
            f"left out: {thing}" for thing in left_out
        ]:
            info(f"  {line}", "yellow")
        for path in reports:
            info(f"  report: {path}")

    def _summary(self, report: GapReport) -> Iterator[str]:
        recording, counts = report.recording, report.counts()
        seconds = len(recording.signal) / recording.fs
        yield f"{', '.join(recording.leads)}: {seconds:,.1f} s at {recording.fs:g} Hz"

        def amount(noun: str, *verdicts: str) -> str:
            count = sum(counts[verdict] for verdict in verdicts)
            return f"{count:,} {noun}{'s' * (count != 1)} ({report.seconds(*verdicts):,.2f} s)"

        if report.fills:
            verdicts = f"{counts['reliable']:,} reliable, {counts['uncertain']:,} uncertain"
            yield f"filled {amount('gap', 'reliable', 'uncertain')}: {verdicts}"
        elif not counts["left_open"]:
            yield "no gaps to fill"
        if replaced := sum(f.cause != "missing" and f.verdict != "kept" for f in report.findings):
            yield f"--fill-suspect replaced {replaced:,} flat or clipped, counted above"
        if counts["left_open"]:
            limit = (
                f"--max-gap {self.max_gap_s:g} s"
                if self.max_gap_s
                else "5 s with no lead to carry the beats"
            )
            why = f"over {limit}, or with too little signal nearby"
            yield f"left open {amount('gap', 'left_open')}: {why}"
        if counts["kept"]:
            why = (
                "too long for --fill-suspect, or with too little signal nearby"
                if self.fill_suspect
                else "if no real pause, --fill-suspect fills them"
            )
            yield f"kept {amount('suspect span', 'kept')}, flat or clipped: {why}"
        if earlier := len(earlier_fills(recording)):
            yield f"{earlier:,} earlier fill{'s stay' if earlier > 1 else ' stays'} marked"


def _why_not(path: Path) -> str:
    try:
        readable_format(path)
    except (InputError, OSError) as refusal:
        return str(refusal)
    return f"{path} is not known for a recording; if it is one, name it by itself."
