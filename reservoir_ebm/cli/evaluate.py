"""`reservoir-ebm evaluate`."""

import csv
import sys
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from reservoir_ebm.cli.console import info, plain
from reservoir_ebm.cli.options import Force, Imports, Rate
from reservoir_ebm.cli.tables import print_table
from reservoir_ebm.core.export import as_text
from reservoir_ebm.errors import InputError


class Part(StrEnum):
    scorecard = "scorecard"
    rhythm = "rhythm"
    surprises = "surprises"
    printouts = "printouts"
    beats = "beats"


class Others(StrEnum):
    none = "none"
    intact = "intact"
    lost = "lost"
    pulse = "pulse"


def evaluate(
    records: Annotated[
        Path,
        typer.Argument(
            metavar="RECORDS",
            help="PhysioNet's mitdb or ludb folder, of which the test patients are used; or any "
            "other folder, list of records, or recording.",
        ),
    ],
    model: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME_OR_CKPT",
            help="A model; the baseline linear, ar2 or template; or MODULE:FUNCTION, a function "
            "f(signal, fs) of yours from --import. For --part beats, also sleepecg or neurokit2. "
            "Repeat it for more.",
            show_default="default",
        ),
    ] = None,
    imports: Imports = None,
    scenario: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME",
            help="qrs-SECONDS, random-SECONDS, one-SECONDS or packets-SHARE; for --part beats, "
            "clean, noise-DB, bursts, hum, rate-HZ or speed-FACTOR. Repeat it for more.",
            show_default="the usual ones",
        ),
    ] = None,
    part: Annotated[
        Part,
        typer.Option(
            metavar="NAME",
            help="scorecard, rhythm (HRV), surprises (ectopic beats, pauses), printouts, or beats.",
        ),
    ] = Part.scorecard,
    start: Annotated[
        float | None,
        typer.Option(
            min=0,
            metavar="S",
            help="Seconds into each record.",
            show_default="300, or 0 in a shorter record",
        ),
    ] = None,
    seconds: Annotated[
        float, typer.Option(min=10, metavar="S", help="Of each record, at most.")
    ] = 180,
    lead: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="The lead to score.", show_default="the first"),
    ] = None,
    others: Annotated[
        Others,
        typer.Option(help="The other leads: not given, intact, lost with it, or only other kinds."),
    ] = Others.none,
    stream: Annotated[bool, typer.Option("--stream", help="Fill as a live signal.")] = False,
    noise: Annotated[
        Path | None, typer.Option(metavar="DIR", help="PhysioNet's nstdb, for --part beats.")
    ] = None,
    fs: Rate = None,
    seed: Annotated[int, typer.Option(min=0, metavar="N", help="Places the gaps.")] = 0,
    as_csv: Annotated[bool, typer.Option("--csv", help="Print CSV, with all digits.")] = False,
    per_gap: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Write each gap's place and errors to this CSV file."),
    ] = None,
    force: Force = False,
) -> None:
    """Score models, baselines or your own filler, by hiding parts of intact recordings."""
    from reservoir_ebm.cli.loading import explain_compiling, import_all
    from reservoir_ebm.evaluation.beats import CONDITIONS
    from reservoir_ebm.evaluation.held_out import Evaluation, held_out
    from reservoir_ebm.evaluation.scenarios import SCENARIOS

    if per_gap and part is not Part.scorecard:
        raise InputError(f"--part {part} takes no --per-gap")
    if part is Part.rhythm and stream:
        raise InputError("--part rhythm draws whole completions, which --stream cannot")
    if part in (Part.surprises, Part.printouts) and (scenario or others is not Others.none):
        raise InputError(f"--part {part} takes neither --scenario nor --others")
    import_all(imports)
    explain_compiling()
    models, scenarios = model or ["default"], (part is not Part.beats and scenario) or SCENARIOS
    usual = [name for name in CONDITIONS if noise or not name.startswith(("noise", "bursts"))]
    evaluation = Evaluation(
        held_out(records),
        models,
        scenarios,
        fs,
        start,
        seconds,
        seed,
        others.value,
        stream,
        lead or 0,
        per_gap=per_gap,
        force=force,
        conditions=scenario or usual,
        noise=noise,
    )
    info(f"Records: {', '.join(segment.name for segment in evaluation.segments)}")
    if seen := evaluation.seen():
        info(f"The shipped models learned from records with these names: {', '.join(seen)}")
    if not (rows := list(getattr(evaluation, part)())):
        raise InputError("these stretches hold no labelled ectopic beat and no pause")
    header = ["model", "scenario", *rows[0][2]]
    cells = [
        [
            name,
            case,
            *(str(v) if as_csv or type(v) is int else f"{v:.3f}" for v in metrics.values()),
        ]
        for name, case, metrics in rows
    ]
    if as_csv:
        csv.writer(sys.stdout).writerows(
            [header, *([as_text(plain(row[0])), *row[1:]] for row in cells)]
        )
    else:
        print_table(header, cells, labels=2)
