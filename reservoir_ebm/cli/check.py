"""`reservoir-ebm check`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from reservoir_ebm.cli.console import info, plain, stages
from reservoir_ebm.cli.options import AllLeads, Kinds, Leads, ModelName, Rate
from reservoir_ebm.cli.tables import print_table
from reservoir_ebm.errors import InputError

if TYPE_CHECKING:
    from reservoir_ebm.evaluation.check import Score

FEW_GAPS = 10
LOW_COVERAGE = 0.8


def check(
    path: Annotated[Path, typer.Argument(metavar="IN", help="A recording that `impute` reads.")],
    fs: Rate = None,
    lead: Leads = None,
    all_leads: AllLeads = False,
    kind: Kinds = None,
    model: ModelName = "default",
    gaps: Annotated[
        int,
        typer.Option(min=1, max=1000, metavar="N", help="Stretches to hide, per lead and length."),
    ] = 30,
    seed: Annotated[int, typer.Option(min=0, metavar="N", help="Picks the stretches.")] = 0,
) -> None:
    """Can I trust this on my data? Hide stretches of a recording, fill them, and compare.

    Prints, by gap length, the model's mean absolute error, the error that it expected, the
    errors of three simple methods, and how much of the truth its 90% interval held.
    Writes no file.
    """
    from reservoir_ebm.recordings import read
    from reservoir_ebm.zoo import load

    with stages(path.name) as begin:
        begin("Reading")
        recording = read(path, fs=fs, leads=lead, all_leads=all_leads, kind=kind)
        progress = begin("Checking")
        imputer = load(model)
        from reservoir_ebm.evaluation.check import check_recording

        try:
            scores = check_recording(recording, imputer, gaps=gaps, seed=seed, progress=progress)
        except InputError as error:
            raise InputError(f"{path}: {error}") from error
    for n, (name, unit) in enumerate(zip(recording.leads, recording.units, strict=True)):
        own = [score for score in scores if score.lead == n]
        if not own:
            info(
                f"{name}: too little measured signal that looks like its kind, so nothing to check."
            )
            continue
        heading = f"{name}: mean absolute error" + (f" in {unit}" if unit else "")
        print(plain(heading))
        header = ["gap", "gaps", "model", "expected", *own[0].baselines, "coverage", "reliable"]
        print_table(header, map(_row, own), labels=0)
        print(*_findings(own), "", sep="\n")


def _row(score: "Score") -> list[str]:
    errors = [score.error, score.expected_error, *score.baselines.values()]
    cells = [f"{error:.0f}" if error >= 100 else f"{error:#.3g}" for error in errors]
    shares = [f"{share:.0%}" for share in (score.coverage, score.reliable)]
    return [f"{score.gap_s:g} s", str(score.gaps), *cells, *shares]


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
    if few:
        lines.append(f"Under {FEW_GAPS} gaps were tried at {at(few)}, so those figures are rough.")
    return lines
