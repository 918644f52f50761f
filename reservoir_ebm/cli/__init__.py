"""The `reservoir-ebm` command. A command imports what it needs as it runs, so help is quick."""

import sys
from contextlib import suppress
from typing import Annotated

import typer

from reservoir_ebm.cli.check import check
from reservoir_ebm.cli.console import error, print_table, reason
from reservoir_ebm.cli.evaluate import evaluate
from reservoir_ebm.cli.hrv import hrv
from reservoir_ebm.cli.impute import impute
from reservoir_ebm.cli.interrupts import interruptible
from reservoir_ebm.cli.report import report
from reservoir_ebm.core.garbage import rare_collections
from reservoir_ebm.errors import InputError
from reservoir_ebm.zoo.catalogue import MODELS

app = typer.Typer(
    help="Fill the gaps in an ECG or another physiological recording, mark each fill, "
    "and say how far it can be trusted.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode="markdown",
    context_settings={"help_option_names": ["-h", "--help"]},
)


@app.callback(invoke_without_command=True)
def _options(
    wanted: Annotated[bool, typer.Option("--version", help="Print the version.")] = False,
) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"reservoir-ebm {version('reservoir-ebm')}")
        raise typer.Exit


def models() -> None:
    """List the models that `--model` can name."""
    print_table(["name", "what it is"], MODELS.items(), labels=2)


app.command()(impute)
app.command()(hrv)
app.command()(check)
app.command()(evaluate)
app.command()(models)
app.command()(report)


def main(arguments: list[str] | None = None) -> None:
    """Run a command. Exit with 1 on a failure, 2 on wrong usage and 130 when interrupted."""
    try:
        with interruptible(), rare_collections():
            app(arguments, prog_name="reservoir-ebm")
    except (InputError, OSError, MemoryError) as failure:
        error(reason(failure))
        sys.exit(1)
    except (KeyboardInterrupt, SystemExit) as stop:
        if isinstance(stop, SystemExit) and stop.code != 130:  # 130 is Typer's answer to Ctrl-C
            raise
        with suppress(OSError):  # after a hang-up there is no terminal
            error("interrupted; no partial output was left.")
        sys.exit(130)
