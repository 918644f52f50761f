"""The work of `hrv`: find or read the beats, give each period its row, and say what was found."""

import math
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from reservoir_ebm.analysis.beats import Beats
from reservoir_ebm.analysis.hrv import ENDS, rows_of
from reservoir_ebm.analysis.periods import check_window, conditions
from reservoir_ebm.cli.cohort import Cohort, Summary
from reservoir_ebm.cli.jobs import Begin, Job, Outcome
from reservoir_ebm.cli.loading import Loader, Marks, about, describe, explain_compiling
from reservoir_ebm.errors import InputError
from reservoir_ebm.imputation.gap_report import GapReport
from reservoir_ebm.imputation.request import Request
from reservoir_ebm.recordings import Recording
from reservoir_ebm.recordings.contents import FileContents
from reservoir_ebm.recordings.events import Event, check_names, events_file, events_of
from reservoir_ebm.recordings.staging import Staging
from reservoir_ebm.reports.cohort import Row, account_of
from reservoir_ebm.reports.gaps.labels import lead_labels
from reservoir_ebm.reports.hrv.page import PICTURES, render_page, render_table
from reservoir_ebm.reports.hrv.pictures import pictures_of
from reservoir_ebm.signals.kinds import KINDS, kinds_named

BEAT_FILES = (".beats.csv", ".rr.txt", ".timed-rr.txt")
DECIMALS = {"time_s": 4, "doubt_s": 4, "rr_ms": 1, "doubt_beats": 2}
DECIMALS |= {"p_normal": 4, "p_interval": 4, "p_af": 4}


class Found(NamedTuple):
    beats: Beats
    source: FileContents
    account: Row
    description: str
    recording: Recording | None = None


@dataclass(frozen=True)
class Analyst:
    loader: Loader
    marks: Marks
    events: Path | None
    window_s: float | None
    intervals: bool
    beats: Path | None = field(repr=False)

    def plan(self, inputs: list[Path], out: Path) -> tuple[Cohort, Summary]:
        check_window(self.window_s)
        if self.intervals and self.loader.reading["leads"]:
            raise InputError("a list of intervals has no leads; give --lead or --intervals.")
        cohort = Cohort.gather(inputs, self.beats)
        if not cohort.alone:
            cohort = replace(cohort, jobs=self._to_analyse(cohort))
            self.marks.check(paths := [job.path for job in cohort.jobs])
            if self.events and not self.events.is_dir():
                check_names(self.events, paths)
        marks = self.marks.typed or self.marks.path
        command = {"window_s": self.window_s, "has_events": self.events, "has_marks": marks}
        page = partial(render_page, command=command | {"from_lists": self.intervals})
        return cohort, {out: render_table, out.with_suffix(".html"): page}

    def outputs(self, job: Job) -> list[Path]:
        return [self.beats / f"{job.place}{end}" for end in BEAT_FILES] if self.beats else []

    def __call__(self, job: Job, staging: Staging, begin: Begin) -> Outcome:
        begin("Analysing")
        explain_compiling()
        beats, source, account, description, recording = (
            self._listed(job) if self.intervals else self._measured(job)
        )
        periods = self._conditions(job, source) if self.events else []
        rows = rows_of(beats, self.window_s, periods)
        for row in rows if self.events and not periods else ():
            row["reason"] = f"no condition was found for it; {row['reason']}".strip("; ")
        lead = lead_labels(recording)[beats.lead or 0] if recording else ""
        account.pop("measured_share", None)
        rows = [_rounded(row | account | {"lead": lead}) for row in rows]
        for path, text in zip(self.outputs(job), _beat_files(beats), strict=False):
            staging.stage(path).write_text(text, "utf-8")
        said = [(f"{job.path}: {_summary(rows)}", ""), (f"  {description}", "")]
        notes = source.notes + [row["reason"] for row in rows if row["reason"] and not rows[1:]]
        said += [(f"  note: {note}", "yellow") for note in notes]
        rows[0][PICTURES] = pictures_of(beats, periods, recording)
        return Outcome(job.path, rows=rows, files=[*source.files, *self.marks.files], said=said)

    def _to_analyse(self, cohort: Cohort) -> list[Job]:
        """Not a folder's file of events or marks, nor the RR files beside a table of beats."""
        named = {path.resolve() for path in cohort.inputs}
        aside = {path.resolve() for path in (self.events, self.marks.path) if path} - named
        for path in (str(job.path.resolve()) for job in cohort.jobs):
            if (stem := path.removesuffix(BEAT_FILES[0])) != path:
                aside |= {Path(stem + end) for end in BEAT_FILES[1:]} - named
        if not (jobs := [job for job in cohort.jobs if job.path.resolve() not in aside]):
            raise InputError(f"{cohort.inputs[0]} holds no recording in a format that can be read.")
        return jobs

    def _measured(self, job: Job) -> Found:
        """Of a file with leads at several rates, those that show beats best."""

        def precision(recording: Recording) -> float:
            return max(KINDS[kind].precision for kind in recording.kinds)

        try:
            recording = max(self.loader.recordings(job.path, job.alone), key=precision)
        except InputError as refusal:
            self._explain(job, refusal)
            raise
        assert recording.source
        marked, notes = self.marks.of(job.path, recording.source)
        recording.source.notes += notes
        with about(job.path, recording):
            request = Request.of(recording, None, marked=marked)
            beats = Beats.of(request.finder.table())
        account = account_of(GapReport.of(recording, request.damage or (), request.answered([])))
        return Found(beats, recording.source, account, describe(recording), recording)

    def _explain(self, job: Job, refusal: InputError) -> None:
        """A list of intervals with no heading is refused for its rate, which is not the cause."""
        from reservoir_ebm.recordings.beat_lists import read_beat_list

        with suppress(InputError, OSError):
            if "--intervals" not in str(refusal) and job.path.suffix.lower() != ".hea":
                read_beat_list(job.path)
                refusal.args = (f"{refusal} If it lists beats or intervals, give --intervals.",)

    def _listed(self, job: Job) -> Found:
        from reservoir_ebm.recordings.beat_lists import read_beat_list  # it brings Polars

        fs, kinds = self.loader.reading["fs"], self.loader.reading["kind"]
        listed = read_beat_list(job.path, fs)
        table = pd.DataFrame(listed.columns)
        if kinds:
            table["pulse"] = kinds_named(kinds, 1)[0].is_pulse
        source = FileContents("list", fs or math.nan, [], listed.files, notes=listed.notes)
        marked, notes = self.marks.of(job.path, source)
        source.notes += notes
        try:
            beats = Beats.of(table)
        except InputError as refusal:
            raise InputError(f"{job.path}: {refusal}") from refusal
        beats = beats.without(np.array(marked)) if marked else beats
        seconds = beats.stop_s - beats.start_s
        return Found(
            beats, source, {"length_s": seconds}, f"{len(beats.times):,} beats in {seconds:,.1f} s"
        )

    def _conditions(self, job: Job, source: FileContents) -> list[Event]:
        assert self.events
        path = events_file(self.events, job.path, alone=job.alone)
        events = events_of(path, job.path, source) if path else []
        found = conditions(events)
        source.files += [path] if path else []
        if skipped := len(set(events)) - len(found):
            source.notes.append(
                f"from {path}, skipped {skipped:,} events that last no time or mark damage"
            )
        if job.alone and not found:
            raise InputError(
                f"{self.events} has no event for {job.path} that lasts and is no mark of damage."
            )
        if not found:
            source.notes.append(f"{self.events} has no condition for it, so it is analysed whole")
        return found


def _rounded(row: Row) -> Row:
    """Times keep their milliseconds, and figures six digits."""
    return {
        key: (round(v, 3) if key.endswith("_s") else float(f"{v:.6g}"))
        if isinstance(v, float)
        else v
        for key, v in row.items()
    }


def _beat_files(beats: Beats) -> Iterator[str]:
    """The `BEAT_FILES`. RR files cannot mark a fill, so they hold no guessed interval."""
    normal = beats.intervals[beats.nn]
    timed = zip(beats.times[beats.nn], normal, strict=True)
    yield beats.table().round(DECIMALS).to_csv(index=False, lineterminator="\n")
    yield "".join(f"{ms:.1f}\n" for ms in (1000 * normal).round(1))
    yield "".join(f"{time:.4f}\t{seconds:.4f}\n" for time, seconds in timed)


def _summary(rows: list[Row]) -> str:
    if rows[1:]:
        return f"{len(rows):,} rows, {sum(row['verdict'] == 'reliable' for row in rows):,} reliable"
    (row,) = rows
    parts = [row["verdict"], f"{row['nn_share']:.0%} of the intervals count"]
    for key, name, unit in (("heart_rate_bpm", "heart rate", "bpm"), ("rmssd_ms", "RMSSD", "ms")):
        value, lower, upper = (row[key + end] for end in ENDS)
        parts += [f"{name} {value:.1f} {unit} ({lower:.1f} to {upper:.1f})"] * (value >= 0)
    return ", ".join(parts)
