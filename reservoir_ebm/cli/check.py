"""`reservoir-ebm check`."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import fmean
from typing import TYPE_CHECKING, Annotated, Any, NamedTuple

import typer

from reservoir_ebm.cli.console import Report, info, plain, stages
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
from reservoir_ebm.errors import InputError

if TYPE_CHECKING:
    from reservoir_ebm.cli.cohort import Done
    from reservoir_ebm.cli.loading import Loader
    from reservoir_ebm.evaluation.check import Score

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
    from reservoir_ebm.cli.cohort import Cohort, conclude, passed_over
    from reservoir_ebm.cli.jobs import are_several, gather
    from reservoir_ebm.cli.loading import Loader

    reading = {"fs": fs, "leads": lead, "all_leads": all_leads, "kind": kind}
    checker = _Checker(Loader(reading, model, imports), gaps, seed)
    if not are_several(inputs):
        with stages(inputs[0].name) as begin:
            leads, _ = checker.leads_of(inputs[0], begin, among_others=False)
        for each in leads:
            _print_by_length(each.name, each.unit, each.scores)
        return
    checker.loader.imputer()  # a bad model would fail every recording
    places, others = gather(inputs)
    outcomes = Cohort(jobs, cluster).run(checker, list(places))
    _print_cohort([(each.path, one) for each in outcomes for one in each.done.row.get("leads", ())])
    conclude(outcomes + passed_over(others, outcomes), "checked")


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

    def __call__(self, path: Path) -> "Done":
        from reservoir_ebm.cli.cohort import Done

        leads, files = self.leads_of(path, lambda _: None, among_others=True)
        return Done({"leads": [each for each in leads if each.scores]}, files, [(str(path), "")])

    def leads_of(
        self, path: Path, begin: Callable[[str], Report | None], among_others: bool
    ) -> tuple[list[_Lead], list[Path]]:
        """Its leads, and the files that they were read from."""
        begin("Reading")
        recordings = self.loader.recordings(path, among_others)
        progress, leads = begin("Checking"), []
        imputer = self.loader.imputer()
        from reservoir_ebm.evaluation.check import check_recording

        for recording in recordings:
            try:
                scores = check_recording(
                    recording, imputer, gaps=self.gaps, seed=self.seed, progress=progress
                )
            except InputError as error:
                raise InputError(f"{path}: {error}") from error
            about = zip(recording.leads, recording.kinds, recording.units, strict=True)
            leads += [
                _Lead(*own, [score for score in scores if score.lead == n])
                for n, own in enumerate(about)
            ]
        return leads, [file for each in recordings if each.source for file in each.source.files]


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
            "or leave long gaps open with --max-gap."
        )
    if narrow:
        lines.append(
            "Recalibrating on your own files can widen the interval: reservoir-ebm-train "
            "init_from=default trainer.max_epochs=0 data=wfdb data.records=FOLDER"
        )
    if few:
        lines.append(f"Under {FEW_GAPS} gaps were tried at {at(few)}, so those figures are rough.")
    return lines
