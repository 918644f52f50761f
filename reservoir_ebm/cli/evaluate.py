"""`reservoir-ebm evaluate`."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from reservoir_ebm.cli.console import info, plain, print_table
from reservoir_ebm.cli.options import Force, Imports, Rate
from reservoir_ebm.core.export import as_text
from reservoir_ebm.errors import InputError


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
        Literal["scorecard", "rhythm", "surprises", "printouts", "beats"],
        typer.Option(
            metavar="NAME",
            help="scorecard, rhythm (HRV), surprises (ectopic beats, pauses), printouts, or beats.",
        ),
    ] = "scorecard",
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
        Literal["none", "intact", "lost", "pulse"],
        typer.Option(help="The other leads: not given, intact, lost with it, or only other kinds."),
    ] = "none",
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
    import pandas as pd

    from reservoir_ebm.cli.loading import explain_compiling, import_all
    from reservoir_ebm.evaluation.held_out import Evaluation, held_out
    from reservoir_ebm.evaluation.scenarios import SCENARIOS

    if per_gap and part != "scorecard":
        raise InputError(f"--part {part} takes no --per-gap")
    if part == "rhythm" and stream:
        raise InputError("--part rhythm draws whole completions, which --stream cannot")
    if part in ("surprises", "printouts") and (scenario or others != "none"):
        raise InputError(f"--part {part} takes neither --scenario nor --others")
    import_all(imports)
    explain_compiling()
    evaluation = Evaluation(
        held_out(records),
        model or ["default"],
        start_s=start,
        seconds=seconds,
        lead=lead or 0,
        others=others,
        stream=stream,
        fs=fs,
        seed=seed,
        per_gap=per_gap,
        force=force,
    )
    info(f"Records: {', '.join(segment.name for segment in evaluation.segments)}")
    if seen := evaluation.seen():
        info(f"The shipped models learned from records with these names: {', '.join(seen)}")
    parts = {  # which are lazy
        "scorecard": evaluation.scorecard(scenario or SCENARIOS),
        "rhythm": evaluation.rhythm(scenario or SCENARIOS),
        "surprises": evaluation.surprises(),
        "printouts": evaluation.printouts(),
        "beats": evaluation.beats(scenario, noise),
    }
    if (table := pd.DataFrame(parts[part])).empty:
        raise InputError("these stretches hold no labelled ectopic beat and no pause")
    if as_csv:
        table["model"] = table.model.map(plain).map(as_text)
        print(table.to_csv(index=False, na_rep="nan", lineterminator="\n"), end="")
    else:
        cells = table.map(lambda cell: f"{cell:.3f}" if isinstance(cell, float) else cell)
        print_table(list(table.columns), cells.itertuples(index=False), labels=2)
