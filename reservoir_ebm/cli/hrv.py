"""`reservoir-ebm hrv`."""

from pathlib import Path
from typing import Annotated

import typer

from reservoir_ebm.cli import options
from reservoir_ebm.errors import InputError


def hrv(
    inputs: options.Inputs,
    out: Annotated[
        Path,
        typer.Option("--out", "-o", metavar="TABLE.csv", help="The table. Its page is TABLE.html."),
    ],
    events: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE",
            help="A row for each condition in this table or EDF file. Given a folder, each "
            "recording takes its own BIDS events from it, or its own EDF annotations.",
        ),
    ] = None,
    window: Annotated[
        float | None, typer.Option(metavar="SECONDS", help="A row for each window of this length.")
    ] = None,
    intervals: Annotated[
        bool,
        typer.Option(
            "--intervals",
            help="The inputs list intervals or beats: RR, IBI, WFDB annotations, or an edited "
            "beats.csv.",
        ),
    ] = False,
    beats: Annotated[
        Path | None,
        typer.Option(
            metavar="DIR", help="Write each recording's beats, and RR files for other programs."
        ),
    ] = None,
    mark: options.Mark = None,
    marks: options.MarksFile = None,
    fs: options.Rate = None,
    lead: options.Leads = None,
    kind: options.Kinds = None,
    model: options.ModelName = "default",
    imports: options.Imports = None,
    force: options.Force = False,
    jobs: options.Jobs = 1,
    cluster: options.Cluster = None,
) -> None:
    """Heart rate and its variability, with 90% intervals and a verdict. Fills nothing.

    Example: `reservoir-ebm hrv study/ -o hrv.csv --events conditions.csv --beats beats/`
    """
    if out.suffix.lower() != ".csv":
        raise InputError(f"-o names the table, which must end in .csv; {out} does not.")
    from reservoir_ebm.cli.analysing import Analyst
    from reservoir_ebm.cli.loading import Loader, Marks

    loader = Loader({"fs": fs, "leads": lead, "kind": kind}, model, imports)
    events, marks, beats = (path and path.expanduser() for path in (events, marks, beats))
    work = Analyst(loader, Marks(mark, marks), events, window, intervals, beats)
    cohort, summary = work.plan(inputs, out.expanduser())
    cohort.conclude(cohort.run(work, summary, force=force, jobs=jobs, cluster=cluster), "done")
