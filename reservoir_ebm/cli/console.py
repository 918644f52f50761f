"""Tables on stdout; messages and progress on stderr. Text is never taken for markup or codes."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn
from rich.table import Column, Table
from rich.text import Text

UNWRAPPED = 10_000  # columns; a row stays on one line, for grep and for the eye

messages = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)

Report = Callable[[int, int], None]


def plain(text: object) -> str:
    """With anything that a terminal might act on spelled out."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in str(text))


def info(text: str, style: str = "") -> None:
    messages.print(Text(plain(text), style))


def error(text: str) -> None:
    messages.print(Text.assemble(("Error: ", "bold red"), plain(text)))


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]], labels: int = 1) -> None:
    """The first `labels` columns are set flush left, and the figures after them flush right."""
    columns = (
        Column(Text(plain(title)), justify="left" if at < labels else "right")
        for at, title in enumerate(header)
    )
    table = Table(*columns, box=None, pad_edge=False)
    for row in rows:
        table.add_row(*(Text(plain(cell)) for cell in row))
    Console(width=UNWRAPPED).print(table)


def reason(failure: BaseException) -> str:
    if isinstance(failure, MemoryError):
        return "there is not enough memory for this recording. Split it, or free some."
    return str(failure)


@contextmanager
def stages(name: str) -> Iterator[Callable[[str], Report]]:
    """A progress bar. Each call starts a stage, and returns what to tell how far that has come."""
    label = TextColumn("{task.description}", markup=False)
    columns = (label, BarColumn(), TextColumn("{task.fields[count]}"), TimeElapsedColumn())
    with Progress(
        *columns, console=messages, transient=True, disable=not messages.is_terminal
    ) as bar:

        def begin(stage: str) -> Report:
            for old in bar.task_ids:
                bar.remove_task(old)
            task = bar.add_task(f"{stage} {plain(name)}", total=None, count="")
            return lambda done, total: bar.update(
                task, completed=done, total=total, count=f"{done:,}/{total:,}"
            )

        yield begin
