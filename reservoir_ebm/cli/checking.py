"""The work of `check`: try each lead, and print what came of it."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from reservoir_ebm.cli.console import info, plain, print_table
from reservoir_ebm.cli.jobs import Begin, Job, Outcome
from reservoir_ebm.cli.loading import Loader, about, describe
from reservoir_ebm.evaluation.baselines import BASELINES
from reservoir_ebm.evaluation.check import check_recording
from reservoir_ebm.recordings.staging import Staging
from reservoir_ebm.reports.cohort import Row

FEW_GAPS = 10
LOW_COVERAGE = 0.8
RIVALS = {f"mae_{name}": name for name in BASELINES}
ERRORS = {"mae": "model", "expected_error": "expected"} | RIVALS  # each with its heading
SHARES = ["coverage", "reliable"]
HEADER = ["gaps", *ERRORS.values(), *SHARES]


@dataclass(frozen=True)
class Checker:
    loader: Loader
    gaps: int
    seed: int

    def outputs(self, job: Job) -> list[Path]:
        return []

    def __call__(self, job: Job, staging: Staging, begin: Begin) -> Outcome:
        """A row for each lead, which holds the table of its gaps."""
        begin("Reading")
        recordings = self.loader.recordings(job.path, job.alone)
        progress, imputer, rows = begin("Checking"), self.loader.imputer(), []
        for recording in recordings:
            with about(job.path, recording):
                gaps = check_recording(
                    recording, imputer, gaps=self.gaps, seed=self.seed, progress=progress
                )
            for n, (lead, unit) in enumerate(zip(recording.leads, recording.units, strict=True)):
                tried = gaps[gaps.lead == n].assign(kind=recording.kinds[n], unit=unit)
                rows.append({"path": job.path, "lead": lead, "unit": unit, "gaps": tried})
        files = recordings[0].source.files if recordings[0].source else []
        said = [(f"{job.path}: {describe(recording)}", "") for recording in recordings]
        return Outcome(job.path, rows=rows, files=files, said=said)


def print_scores(leads: list[Row], alone: bool) -> None:
    """A cohort's errors are pooled only among leads of one kind and unit."""
    if alone:
        for lead in leads:
            _print_by_length(lead["lead"], lead["unit"], lead["gaps"])
    elif leads := [lead for lead in leads if len(lead["gaps"])]:
        print("Mean absolute error over all gap lengths")
        rows = ([lead["path"], lead["lead"], lead["unit"], *_cells(lead["gaps"])] for lead in leads)
        print_table(["recording", "lead", "unit", *HEADER], rows, labels=3)
        print()
        gaps = pd.concat(lead["gaps"] for lead in leads)
        for (kind, unit), alike in gaps.groupby(["kind", "unit"], sort=False):
            _print_by_length(f"All {kind}", str(unit), alike)


def _print_by_length(name: str, unit: str, gaps: pd.DataFrame) -> None:
    if gaps.empty:
        info(f"{name}: too little measured signal that looks like its kind, so nothing to check.")
        return
    print(plain(f"{name}: mean absolute error" + (f" in {unit}" if unit else "")))
    rows = ([f"{gap_s:g} s", *_cells(alike)] for gap_s, alike in gaps.groupby("gap_s"))
    print_table(["gap", *HEADER], rows, labels=0)
    print(*_findings(gaps), "", sep="\n")


def _cells(gaps: pd.DataFrame) -> list[str]:
    errors = [f"{e:.0f}" if e >= 100 else f"{e:#.3g}" for e in gaps[list(ERRORS)].mean()]
    return [str(len(gaps)), *errors, *(f"{share:.0%}" for share in gaps[SHARES].mean())]


def _findings(gaps: pd.DataFrame) -> Iterator[str]:
    def lengths(where: "pd.Series[bool]") -> str:
        return ", ".join(f"{gap_s:g}" for gap_s in where.index[where])

    means = gaps.groupby("gap_s").mean(numeric_only=True)
    if beaten := lengths(means.mae > means[list(RIVALS)].min(axis=1)):
        yield f"A simple method did better at {beaten} s."
        yield (
            "Fine-tuning seldom lowers the error. Go by each gap's verdict, "
            "or leave long gaps open with impute's --max-gap."
        )
    else:
        yield "The model beat every simple method at every length."
    if narrow := lengths(means.coverage < LOW_COVERAGE):
        yield f"The 90% interval held under {LOW_COVERAGE:.0%} of the truth at {narrow} s."
        yield (
            "Recalibrating on your own files can widen the interval: reservoir-ebm-train "
            "init_from=default trainer.max_epochs=0 data=wfdb data.records=FOLDER"
        )
    else:
        yield f"The 90% interval held at least {LOW_COVERAGE:.0%} of the truth at every length."
    if few := lengths(gaps.groupby("gap_s").size() < FEW_GAPS):
        yield f"Under {FEW_GAPS} gaps were tried at {few} s, so those figures are rough."
