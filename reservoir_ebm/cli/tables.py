"""Tables of results, on stdout."""

from collections.abc import Iterable, Sequence

from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from reservoir_ebm.cli.console import plain

UNWRAPPED = 10_000  # columns; a row stays on one line, for grep and for the eye


def print_table(header: Sequence[str], rows: Iterable[Sequence[str]], labels: int = 1) -> None:
    """The first `labels` columns are set flush left, and the figures after them flush right."""
    columns = (
        Column(Text(plain(title)), justify="left" if at < labels else "right")
        for at, title in enumerate(header)
    )
    table = Table(*columns, box=None, pad_edge=False)
    for row in rows:
        table.add_row(*(Text(plain(cell)) for cell in row))
    Console(width=UNWRAPPED).print(table)
