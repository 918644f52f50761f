"""The work of `impute`: read, fill, write, and say what was done."""

import os
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from reservoir_ebm.cli.cohort import Cohort, Summary, are_several, is_folder
from reservoir_ebm.cli.jobs import Begin, Job, Outcome
from reservoir_ebm.cli.loading import Loader, Marks, about, describe
from reservoir_ebm.core.findings import ARTEFACTS, SUSPECT, Finding
from reservoir_ebm.errors import InputError
from reservoir_ebm.imputation.gap_report import GapReport, earlier_fills, fill_recording
from reservoir_ebm.recordings.formats import WRITTEN, destination
from reservoir_ebm.recordings.staging import Staging
from reservoir_ebm.recordings.writing import Filled, write_staged
from reservoir_ebm.reports.cohort import account_of, render_cohort, render_table
from reservoir_ebm.reports.gaps.listing import render_list
from reservoir_ebm.reports.gaps.page import render_page

STDOUT = Path("-")
REPLACED_BY = {
    "--fill-suspect": SUSPECT,
    "--fill-artefacts": ARTEFACTS,
    "--mark": ("marked",),
}


@dataclass(frozen=True)
class Filler:
    loader: Loader
    options: dict[str, Any]  # of `impute`
    marks: Marks
    out: str = field(repr=False)
    json: Path | None = field(repr=False)
    html: Path | None = field(repr=False)

    def plan(self, inputs: list[Path]) -> tuple[Cohort, Summary]:
        """Recordings in a folder keep their names, formats and subfolders."""
        folder = Path(self.out).expanduser()
        if not are_several(inputs):
            return Cohort.gather(inputs), {}
        if folder.is_file() or (folder.suffix.lower() in WRITTEN and not folder.is_dir()):
            raise InputError(f"with several recordings, -o names a folder, and {folder} is a file.")
        if self.json == STDOUT:
            raise InputError("with several recordings, --json names a folder or a file, not -.")
        if any(is_folder(given) and given.resolve() == folder.resolve() for given in inputs):
            raise InputError(
                f"{folder} holds the inputs, which are never overwritten. Give -o another folder."
            )
        cohort, table = Cohort.gather(inputs, folder), Path("cohort.csv")
        self.marks.check([job.path for job in cohort.jobs])
        while any(job.place == table for job in cohort.jobs):
            table = table.with_stem(f"{table.stem}_")
        table = folder / table
        return cohort, {table: render_table, table.with_suffix(".html"): render_cohort}

    def outputs(self, job: Job) -> list[Path]:
        out = Path(self.out).expanduser()
        into_folder = not job.alone or self.out.endswith(("/", "\\")) or out.is_dir()
        return [destination(out / job.place if into_folder else out)[0], *self._pages(job).values()]

    def __call__(self, job: Job, staging: Staging, begin: Begin) -> Outcome:
        begin("Reading")
        recordings = self.loader.recordings(job.path, job.alone)
        source, model = recordings[0].source, Path(self.loader.model).name
        assert source is not None
        marked, notes = self.marks.of(job.path, source)
        options: dict[str, Any] = self.options | {"marked": marked, "progress": begin("Filling")}
        imputer, reports = self.loader.imputer(), []
        for recording in recordings:
            with about(job.path, recording):
                reports.append(fill_recording(recording, imputer, **options))
        begin("Writing")
        out, pages = self.outputs(job)[0], self._pages(job)
        filled = [Filled(report.recording, report.fills, report.findings) for report in reports]
        left_out = write_staged(staging, out, filled)
        listed = render_list(reports[0], model, reports[1:]) if self.json else ""
        if ".json" in pages:
            staging.stage(pages[".json"]).write_text(listed, "utf-8")
        if ".html" in pages:
            staging.stage(pages[".html"]).write_text(render_page(reports[0], model), "utf-8")
            left_out += ["from the page, the leads at lower rates"] * bool(reports[1:])
        said = [(f"{job.path} -> {out}", "bold")]
        said += [(f"  {line}", "") for report in reports for line in self._summary(report)]
        said += [(f"  note: {note}", "yellow") for note in source.notes + notes]
        said += [(f"  left out: {thing}", "yellow") for thing in left_out]
        said += [(f"  report: {path}", "") for path in pages.values()]
        files = [*source.files, *self.marks.files]
        row = account_of(*reports)
        if ".html" in pages:  # as a link from the cohort's page
            link = os.path.relpath(pages[".html"].resolve(), Path(self.out).expanduser().resolve())
            row["report"] = Path(link).as_posix()
        printed = listed * (self.json == STDOUT)
        return Outcome(job.path, rows=[row], files=files, said=said, printed=printed)

    def _pages(self, job: Job) -> dict[str, Path]:
        """In a cohort, `reports` -> `reports/a.edf.json`, and `gaps.json` -> `gaps.a.edf.json`."""
        pages = {}
        for suffix, given in {".json": self.json, ".html": self.html}.items():
            if given is None or given == STDOUT:
                continue
            if job.alone:
                pages[suffix] = given
            elif given.suffix.lower() == suffix:
                pages[suffix] = given.with_name(".".join([given.stem, *job.place.parts]) + suffix)
            else:
                pages[suffix] = given / f"{job.place}{suffix}"
        return pages

    def _summary(self, report: GapReport) -> Iterator[str]:
        recording, counts = report.recording, report.counts()
        yield describe(recording)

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
        limit = self.options["max_gap_s"]
        unfilled = f"over --max-gap {limit:g} s" if limit else "over 5 s with no beat seen"
        unfilled += (
            ", not reliable" * self.options["only_reliable"] + ", or with too little signal nearby"
        )
        if counts["left_open"]:
            yield f"left open {gaps('left_open')}: {unfilled}"
        asked = (self.options["fill_suspect"], self.options["fill_artefacts"], True)
        for (option, causes), given in zip(REPLACED_BY.items(), asked, strict=True):
            kept = [f for f in report.findings if f.cause in causes and f.verdict == "kept"]
            why = unfilled if given else f"if no real pause or arrhythmia, {option} fills them"
            if kept:
                yield f"kept {amount('suspect span', kept)}, {_either(causes)}: {why}"
        if earlier := len(earlier_fills(recording)):
            yield f"{earlier:,} earlier fill{'s stay' if earlier > 1 else ' stays'} marked"


def _either(causes: tuple[str, ...]) -> str:
    return " or ".join(causes).replace("_", "-")
