"""`reservoir-ebm hrv`."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from reservoir_ebm.cli.console import info, stages
from reservoir_ebm.cli.options import (
    Cluster,
    Force,
    Imports,
    Inputs,
    Jobs,
    Kinds,
    Leads,
    ModelName,
    Rate,
)
from reservoir_ebm.errors import InputError

if TYPE_CHECKING:
    import pandas as pd

    from reservoir_ebm.cli.cohort import Done
    from reservoir_ebm.cli.loading import Loader
    from reservoir_ebm.recordings import Recording


def hrv(
    inputs: Inputs,
    out: Annotated[
        Path, typer.Option("--out", "-o", metavar="TABLE.csv", help="A row for each recording.")
    ],
    beats: Annotated[
        Path | None,
        typer.Option(
            metavar="DIR", help="Write each recording's beats, and RR files for other programs."
        ),
    ] = None,
    fs: Rate = None,
    lead: Leads = None,
    kind: Kinds = None,
    model: ModelName = "default",
    imports: Imports = None,
    force: Force = False,
    jobs: Jobs = 1,
    cluster: Cluster = None,
) -> None:
    """Heart rate and its variability, each with a 90% interval, from damaged recordings.

    Gaps, lifted electrodes and artefact count as missing. Writes no signal.

    Example: `reservoir-ebm hrv study/ -o hrv.csv --beats beats/`
    """
    if out.suffix.lower() != ".csv":
        raise InputError(f"-o names the table, which must end in .csv; {out} does not.")
    from reservoir_ebm.cli.jobs import are_several, gather
    from reservoir_ebm.cli.loading import Loader

    out, beats = out.expanduser(), beats and beats.expanduser()
    analyst = _Analyst(
        Loader({"fs": fs, "leads": lead, "kind": kind}, model, imports), beats, force
    )
    places, others = gather(inputs, beats)
    if beats and len(set(places.values())) < len(places):
        raise InputError("two recordings have one name; give the folder that holds them both.")
    work = [_Job(path, place) for path, place in places.items()]
    if are_several(inputs):
        analyst.several(work, others, out, jobs, cluster)
    else:
        analyst.alone(work[0], out)


@dataclass(frozen=True)
class _Job:
    path: Path
    place: Path  # of its beats, within their folder

    def __fspath__(self) -> str:
        return str(self.path)


@dataclass(frozen=True)
class _Analyst:
    """Its `repr` shows all that a row depends on."""

    loader: "Loader"
    beats: Path | None
    force: bool = field(repr=False)

    def several(
        self, work: list[_Job], others: list[Path], table: Path, jobs: int, cluster: str | None
    ) -> None:
        from reservoir_ebm.cli.cohort import Cohort, check_table, finish, passed_over, stamp

        self.loader.imputer()  # a bad model would fail every recording
        page, receipts = table.with_suffix(".html"), table.with_name(f".{table.name}.cohort")
        check_table(table, page, self.force)
        settings = repr([self, stamp(self.loader.checkpoint)])
        outcomes = Cohort(jobs, cluster, receipts, settings, self.force).run(self, work)
        strangers = [p for p in others if p.resolve() not in (table.resolve(), page.resolve())]
        finish(outcomes + passed_over(strangers, outcomes), table, page, force=self.force)

    def alone(self, job: _Job, table: Path) -> None:
        from reservoir_ebm.cli.cohort import DONE, Outcome
        from reservoir_ebm.recordings.staging import Protected, Staging
        from reservoir_ebm.reports.cohort.table import render_table

        protected = Protected()
        protected.add([job.path], "an input")
        with Staging(protected, force=self.force) as staging, stages(job.path.name) as begin:
            staging.check(table)
            begin("Analysing")
            done = self(job, among_others=False)
            protected.add(done.files, "an input or its beats")
            staging.keep_private_as(done.files)
            text = render_table([Outcome(job.path, DONE, done=done).row])
            staging.stage(table).write_text(text, "utf-8", "backslashreplace")
        for line, style in [*done.said, (f"table: {table}", "")]:
            info(line, style)

    def __call__(self, job: _Job, among_others: bool = True) -> "Done":
        from reservoir_ebm.cli.cohort import Done
        from reservoir_ebm.evaluation.gap_report import GapReport
        from reservoir_ebm.recordings.staging import Protected, Staging
        from reservoir_ebm.reports.cohort.table import account_of
        from reservoir_ebm.reports.gaps.labels import lead_labels

        recording, model = self._read(job.path, among_others), self.loader.imputer()
        assert recording.source
        try:
            result = model.impute(recording, fill_suspect=True, fill_artefacts=True)
            figures = result.hrv().drop(columns=["start_s", "stop_s"]).to_dict("records")[0]
        except InputError as failure:
            raise InputError(f"{job.path}: {failure}") from failure
        figures["lead"] = lead_labels(recording)[figures["lead"]]
        account = account_of(GapReport.of(recording, result.damage, result.fills))
        row = figures | account | {"measured_share": figures["measured_share"]}
        row = {key: float(f"{v:.6g}") if isinstance(v, float) else v for key, v in row.items()}
        protected = Protected()
        protected.add(recording.source.files, "an input")
        with Staging(protected, force=self.force) as staging:
            staging.keep_private_as(recording.source.files)
            if self.beats:
                for ending, text in _beat_files(result.beats()).items():
                    staging.stage(self.beats / f"{job.place}{ending}").write_text(text, "utf-8")
        said = [(f"{job.path}: {_summary(row)}", "")]
        said += [(f"  note: {n}", "yellow") for n in (*recording.source.notes, row["reason"]) if n]
        return Done(row, [*recording.source.files, *staging.written], said)

    def _read(self, path: Path, among_others: bool) -> "Recording":
        """Of a file with leads at several rates, those that show beats best."""
        from reservoir_ebm.signals.kinds import KINDS

        def precision(recording: "Recording") -> float:
            return max(beats.precision if (beats := KINDS[k].beats) else 0 for k in recording.kinds)

        return max(self.loader.recordings(path, among_others), key=precision)


def _beat_files(beats: "pd.DataFrame") -> dict[str, str]:
    """By the ending of each name. RR files cannot mark a fill, so they hold no guessed interval."""
    normal = beats[beats["nn"]]
    timed = zip(normal["time_s"], normal["rr_ms"] / 1000, strict=True)
    rounded = beats.round({"time_s": 4, "doubt_s": 4, "rr_ms": 1})
    return {
        ".beats.csv": rounded.to_csv(index=False, lineterminator="\n"),
        ".rr.txt": "".join(f"{ms:.1f}\n" for ms in normal["rr_ms"]),
        ".timed-rr.txt": "".join(f"{time:.4f}\t{seconds:.4f}\n" for time, seconds in timed),
    }


def _summary(row: dict[str, Any]) -> str:
    parts = [f"{row['measured_share']:.0%} of {row['lead']} measured"]
    for key, name, unit in (("heart_rate_bpm", "heart rate", "bpm"), ("rmssd_ms", "RMSSD", "ms")):
        value, lower, upper = (row[key + end] for end in ("", "_lower", "_upper"))
        parts += [f"{name} {value:.1f} {unit} ({lower:.1f} to {upper:.1f})"] * (value >= 0)
    return ", ".join(parts)
