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
        help="A channel or column to use; repeat it for more. Default: every ECG lead.",
    ),
]
ModelName = Annotated[
    str,
    typer.Option(
        "--model", metavar="NAME_OR_CKPT", help="A name from `models`, or a checkpoint of yours."
    ),
]
