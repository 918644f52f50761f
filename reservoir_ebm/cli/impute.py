"""`reservoir-ebm impute`."""

import math
from pathlib import Path
from typing import Annotated

import typer

from reservoir_ebm.cli import options
from reservoir_ebm.errors import InputError


def impute(
    inputs: Annotated[
        list[Path],
        typer.Argument(
            metavar="IN",
            help="Recordings or folders of them: WFDB, EDF, BDF, a table of text, .xlsx, .npy, "
            ".mat, .acq or DICOM.",
        ),
    ],
    out: Annotated[
        str,
        typer.Option(
            "--out",
            "-o",
            metavar="OUT",
            help="The filled file: .csv, .tsv, .txt, .edf, .bdf, .npy, or .hea for WFDB. "
            "With several recordings, a folder.",
        ),
    ],
    fs: options.Rate = None,
    lead: options.Leads = None,
    all_leads: options.AllLeads = False,
    kind: options.Kinds = None,
    model: options.ModelName = "default",
    imports: options.Imports = None,
    max_gap: Annotated[
        float | None,
        typer.Option(
            metavar="SECONDS",
            help="Leave longer gaps open, and fill shorter ones, up to 30 with no beat seen.",
            show_default="5, or any length in which the beats were seen",
        ),
    ] = None,
    fill_suspect: Annotated[
        bool,
        typer.Option(
            "--fill-suspect",
            help="Also replace flat and clipped stretches. A real pause is flat too: "
            "look at the report first.",
        ),
    ] = False,
    fill_artefacts: Annotated[
        bool,
        typer.Option(
            "--fill-artefacts",
            help="Also replace artefact, by the beats that show through it, and lifted electrodes.",
        ),
    ] = False,
    only_reliable: Annotated[
        bool,
        typer.Option("--only-reliable", help="Leave a gap open unless its fill is reliable."),
    ] = False,
    mark: options.Mark = None,
    marks: options.MarksFile = None,
    json: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="List every gap and its verdict as JSON; - for stdout."),
    ] = None,
    html: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE", help="Draw the gaps, least trusted first, on one offline page."
        ),
    ] = None,
    force: options.Force = False,
    jobs: options.Jobs = 1,
    cluster: options.Cluster = None,
) -> None:
    """Fill the gaps in a recording, and mark every fill in the file that comes out.

    Measured samples and other channels come back unchanged. Flat, clipped and noisy stretches
    are reported, marked and kept. Several recordings end with one table and one page, and a run
    that stopped goes on where it was.

    Example: `reservoir-ebm impute night.edf -o night-filled.edf --html night.html`
    """
    if max_gap is not None and not 0 < max_gap < math.inf:
        raise InputError("--max-gap must be a number of seconds above 0.")
    from reservoir_ebm.cli.filling import Filler
    from reservoir_ebm.cli.loading import Loader, Marks

    loader = Loader({"fs": fs, "leads": lead, "all_leads": all_leads, "kind": kind}, model, imports)
    asked = {
        "max_gap_s": max_gap,
        "fill_suspect": fill_suspect,
        "fill_artefacts": fill_artefacts,
        "only_reliable": only_reliable,
    }
    work = Filler(loader, asked, Marks(mark, marks), out, json, html)
    cohort, summary = work.plan(inputs)
    cohort.conclude(cohort.run(work, summary, force=force, jobs=jobs, cluster=cluster), "written")
