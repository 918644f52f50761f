"""Options that more than one command takes."""

from pathlib import Path
from typing import Annotated

import typer

Inputs = Annotated[
    list[Path],
    typer.Argument(metavar="IN", help="Recordings that `impute` reads, or folders of them."),
]
Rate = Annotated[
    float | None,
    typer.Option(
        "--fs",
        metavar="HZ",
        help="Samples per second, where no header says. For one file, it overrides the timestamps.",
    ),
]
Leads = Annotated[
    list[str] | None,
    typer.Option(
        "--lead",
        metavar="NAME",
        help="A channel or column of any kind; repeat it for more. "
        "Default: every ECG lead, or if there is none the other waves.",
    ),
]
AllLeads = Annotated[
    bool, typer.Option("--all-leads", help="Every channel that holds a wave, of whatever kind.")
]
Kinds = Annotated[
    list[str] | None,
    typer.Option(
        "--kind",
        metavar="KIND",
        help="What the signal is, if its name does not say: ecg, ppg, pressure, respiration, eeg "
        "or other. One for all, or one for each --lead.",
    ),
]
Imports = Annotated[
    list[str] | None,
    typer.Option(
        "--import",
        metavar="MODULE",
        help="A module or .py file of yours that defines the checkpoint's classes; repeat it for "
        "more. Its code is run.",
    ),
]
Mark = Annotated[
    list[str] | None,
    typer.Option(
        metavar="START-STOP",
        help="Count these seconds as lost in every lead, as in 12.5-15; repeat it for more.",
    ),
]
MarksFile = Annotated[
    Path | None,
    typer.Option(
        metavar="FILE",
        help="Count as lost the spans in a table of starts and stops, or those that its labels or "
        "WFDB or EDF annotations call BAD, noise or artefact.",
    ),
]
Force = Annotated[
    bool, typer.Option("--force", help="Replace files that exist, though never an input.")
]
Jobs = Annotated[
    int, typer.Option("--jobs", min=1, metavar="N", help="Recordings to work on at once.")
]
Cluster = Annotated[
    str | None,
    typer.Option(
        "--cluster",
        metavar="ADDRESS",
        help="Hand the recordings to this Dask scheduler. Its workers must see the same files.",
    ),
]
ModelName = Annotated[
    str,
    typer.Option(
        "--model", metavar="NAME_OR_CKPT", help="A name from `models`, or a checkpoint of yours."
    ),
]
