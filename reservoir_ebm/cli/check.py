"""`reservoir-ebm check`."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import fmean
from typing import TYPE_CHECKING, Annotated, Any, NamedTuple

import typer

from reservoir_ebm.cli.console import info, plain
from reservoir_ebm.cli.options import (
    AllLeads,
    Cluster,
    Imports,
    Inputs,
    Jobs,
    Kinds,
    Leads,
    ModelName,
    Rate,
)
from reservoir_ebm.cli.tables import print_table

if TYPE_CHECKING:
    from reservoir_ebm.cli.jobs import Begin, Done, Job
    from reservoir_ebm.cli.loading import Loader
    from reservoir_ebm.evaluation.check import Score
    from reservoir_ebm.recordings.staging import Staging

FEW_GAPS = 10
LOW_COVERAGE = 0.8


def check(
    inputs: Inputs,
    fs: Rate = None,
    lead: Leads = None,
    all_leads: AllLeads = False,
    kind: Kinds = None,
    model: ModelName = "default",
    imports: Imports = None,
    gaps: Annotated[
        int,
        typer.Option(min=1, max=1000, metavar="N", help="Stretches to hide, per lead and length."),
    ] = 30,
    seed: Annotated[int, typer.Option(min=0, metavar="N", help="Picks the stretches.")] = 0,
    jobs: Jobs = 1,
    cluster: Cluster = None,
) -> None:
    """Can I trust this on my data? Hide stretches of a recording, fill them, and compare.

    Prints, by gap length, the model's mean absolute error, the error that it expected, the
    errors of three simple methods, and how much of the truth its 90% interval held.
    For several recordings it prints a row for each lead, and then the table of them all.
    Writes no file.
    """
    from reservoir_ebm.cli.cohort import Cohort
    from reservoir_ebm.cli.loading import Loader

    loader = Loader({"fs": fs, "leads": lead, "all_leads": all_leads, "kind": kind}, model, imports)
    cohort = Cohort.gather(inputs)
    outcomes = cohort.run(_Checker(loader, gaps, seed), {}, force=False, jobs=jobs, cluster=cluster)
    leads = [(outcome.path, row["lead"]) for outcome in outcomes for row in outcome.done.rows]
    if cohort.alone:
        for _, checked in leads:
            _print_by_length(checked.name, checked.unit, checked.scores)
    else:
        _print_cohort([(path, checked) for path, checked in leads if checked.scores])
    cohort.conclude(outcomes, "checked")


class _Lead(NamedTuple):
    name: str
    kind: str
    unit: str
    scores: list["Score"]


@dataclass(frozen=True)
class _Checker:
    loader: "Loader"
    gaps: int
    seed: int

    def outputs(self, job: "Job") -> list[Path]:
        return []

    def __call__(self, job: "Job", staging: "Staging", begin: "Begin") -> "Done":
        from reservoir_ebm.cli.jobs import Done
        from reservoir_ebm.cli.loading import about, describe
        from reservoir_ebm.evaluation.check import check_recording

        begin("Reading")
        recordings = self.loader.recordings(job.path, job.alone)
        progress, imputer, rows = begin("Checking"), self.loader.imputer(), []
        for recording in recordings:
            with about(job.path, recording):
                scores = check_recording(
                    recording, imputer, gaps=self.gaps, seed=self.seed, progress=progress
                )
            for n, lead in enumerate(
                zip(recording.leads, recording.kinds, recording.units, strict=True)
            ):
                rows.append({"lead": _Lead(*lead, [score for score in scores if score.lead == n])})
        files = recordings[0].source.files if recordings[0].source else []
        return Done(rows, files, [(f"{job.path}: {describe(some)}", "") for some in recordings])


def _print_cohort(leads: list[tuple[Path, _Lead]]) -> None:
    """Errors are pooled only among leads of one kind and unit."""
    if not leads:
        return
    print("Mean absolute error over all gap lengths")
    print_table(
        ["recording", "lead", "unit", *_header(leads[0][1].scores[0])],
        ([str(path), each.name, each.unit, *_row(_pooled(each.scores))] for path, each in leads),
        labels=3,
    )
    print()
    alike: dict[tuple[str, str], dict[float, list[Score]]] = defaultdict(lambda: defaultdict(list))
    for _, each in leads:
        for score in each.scores:
            alike[each.kind, each.unit][score.gap_s].append(score)
    for (kind, unit), by_length in alike.items():
        _print_by_length(f"All {kind}", unit, [_pooled(by_length[s]) for s in sorted(by_length)])


def _pooled(scores: Sequence["Score"]) -> "Score":
    gaps = [score.gaps for score in scores]
    means: dict[str, Any] = {
        name: fmean([getattr(score, name) for score in scores], gaps)
        for name in ("error", "expected_error", "coverage", "reliable")
    }
    baselines = {
        name: fmean([score.baselines[name] for score in scores], gaps)
        for name in scores[0].baselines
    }
    return replace(scores[0], gaps=sum(gaps), baselines=baselines, **means)


def _print_by_length(name: str, unit: str, scores: list["Score"]) -> None:
    if not scores:
        info(f"{name}: too little measured signal that looks like its kind, so nothing to check.")
        return
    print(plain(f"{name}: mean absolute error" + (f" in {unit}" if unit else "")))
    rows = ([f"{score.gap_s:g} s", *_row(score)] for score in scores)
    print_table(["gap", *_header(scores[0])], rows, labels=0)
    print(*_findings(scores), "", sep="\n")


def _header(score: "Score") -> list[str]:
    return ["gaps", "model", "expected", *score.baselines, "coverage", "reliable"]


def _row(score: "Score") -> list[str]:
    errors = [score.error, score.expected_error, *score.baselines.values()]
    cells = [f"{error:.0f}" if error >= 100 else f"{error:#.3g}" for error in errors]
    shares = [f"{share:.0%}" for share in (score.coverage, score.reliable)]
    return [str(score.gaps), *cells, *shares]


def _findings(scores: list["Score"]) -> list[str]:
    def at(some: list["Score"]) -> str:
        return ", ".join(f"{score.gap_s:g}" for score in some) + " s"

    beaten = [s for s in scores if s.error > min(s.baselines.values())]
    narrow = [s for s in scores if s.coverage < LOW_COVERAGE]
    few = [s for s in scores if s.gaps < FEW_GAPS]
    lines = [
        f"A simple method did better at {at(beaten)}."
        if beaten
        else "The model beat every simple method at every length.",
        f"The 90% interval held under {LOW_COVERAGE:.0%} of the truth at {at(narrow)}."
        if narrow
        else f"The 90% interval held at least {LOW_COVERAGE:.0%} of the truth at every length.",
    ]
    if beaten:
        lines.append(
            "Fine-tuning seldom lowers the error. Go by each gap's verdict, "
            "or leave long gaps open with impute's --max-gap."
        )
    if narrow:
        lines.append(
            "Recalibrating on your own files can widen the interval: reservoir-ebm-train "
            "init_from=default trainer.max_epochs=0 data=wfdb data.records=FOLDER"
        )
    if few:
        lines.append(f"Under {FEW_GAPS} gaps were tried at {at(few)}, so those figures are rough.")
    return lines
