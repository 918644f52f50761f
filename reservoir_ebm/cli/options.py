"""Options that more than one command takes."""

from typing import Annotated

import typer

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
ModelName = Annotated[
    str,
    typer.Option(
        "--model", metavar="NAME_OR_CKPT", help="A name from `models`, or a checkpoint of yours."
    ),
]
