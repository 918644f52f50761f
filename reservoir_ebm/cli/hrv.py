"""`reservoir-ebm hrv`."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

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

    from reservoir_ebm.cli.jobs import Begin, Done, Job
    from reservoir_ebm.cli.loading import Loader
    from reservoir_ebm.recordings import Recording
    from reservoir_ebm.recordings.staging import Staging

BEAT_FILES = (".beats.csv", ".rr.txt", ".timed-rr.txt")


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
    from reservoir_ebm.cli.cohort import Cohort
    from reservoir_ebm.cli.loading import Loader
    from reservoir_ebm.reports.cohort.page import render_page
    from reservoir_ebm.reports.cohort.table import render_table

    out, beats = out.expanduser(), beats and beats.expanduser()
    work = _Analyst(Loader({"fs": fs, "leads": lead, "kind": kind}, model, imports), beats)
    cohort = Cohort.gather(inputs, beats)
    summary = {out: render_table} | (
        {} if cohort.alone else {out.with_suffix(".html"): render_page}
    )
    cohort.conclude(cohort.run(work, summary, force=force, jobs=jobs, cluster=cluster), "done")


@dataclass(frozen=True)
class _Analyst:
    loader: "Loader"
    beats: Path | None = field(repr=False)

    def outputs(self, job: "Job") -> list[Path]:
        return [self.beats / f"{job.place}{end}" for end in BEAT_FILES] if self.beats else []

    def __call__(self, job: "Job", staging: "Staging", begin: "Begin") -> "Done":
        from reservoir_ebm.cli.jobs import Done
        from reservoir_ebm.cli.loading import about, describe
        from reservoir_ebm.evaluation.gap_report import GapReport
        from reservoir_ebm.reports.cohort.table import account_of
        from reservoir_ebm.reports.gaps.labels import lead_labels

        begin("Analysing")
        recording, model = self._read(job.path, job.alone), self.loader.imputer()
        assert recording.source
        with about(job.path, recording):
            result = model.impute(recording, fill_suspect=True, fill_artefacts=True)
            figures = result.hrv().drop(columns=["start_s", "stop_s"]).to_dict("records")[0]
        figures["lead"] = lead_labels(recording)[figures["lead"]]
        account = account_of(GapReport.of(recording, result.damage, result.fills))
        row = figures | account | {"measured_share": figures["measured_share"]}
        row = {key: float(f"{v:.6g}") if isinstance(v, float) else v for key, v in row.items()}
        if self.beats:
            for path, text in zip(self.outputs(job), _beat_files(result.beats()), strict=True):
                staging.stage(path).write_text(text, "utf-8")
        said = [(f"{job.path}: {_summary(row)}", ""), (f"  {describe(recording)}", "")]
        said += [(f"  note: {n}", "yellow") for n in (*recording.source.notes, row["reason"]) if n]
        return Done([row], recording.source.files, said)

    def _read(self, path: Path, alone: bool) -> "Recording":
        """Of a file with leads at several rates, those that show beats best."""
        from reservoir_ebm.signals.kinds import KINDS

        def precision(recording: "Recording") -> float:
            return max(KINDS[kind].precision for kind in recording.kinds)

        return max(self.loader.recordings(path, alone), key=precision)


def _beat_files(beats: "pd.DataFrame") -> list[str]:
    """The `BEAT_FILES`. RR files cannot mark a fill, so they hold no guessed interval."""
    normal = beats[beats["nn"]]
    timed = zip(normal["time_s"], normal["rr_ms"] / 1000, strict=True)
    rounded = beats.round({"time_s": 4, "doubt_s": 4, "rr_ms": 1})
    return [
        rounded.to_csv(index=False, lineterminator="\n"),
        "".join(f"{ms:.1f}\n" for ms in normal["rr_ms"]),
        "".join(f"{time:.4f}\t{seconds:.4f}\n" for time, seconds in timed),
    ]


def _summary(row: dict[str, Any]) -> str:
    parts = [f"{row['measured_share']:.0%} of {row['lead']} measured"]
    for key, name, unit in (("heart_rate_bpm", "heart rate", "bpm"), ("rmssd_ms", "RMSSD", "ms")):
        value, lower, upper = (row[key + end] for end in ("", "_lower", "_upper"))
        parts += [f"{name} {value:.1f} {unit} ({lower:.1f} to {upper:.1f})"] * (value >= 0)
    return ", ".join(parts)
