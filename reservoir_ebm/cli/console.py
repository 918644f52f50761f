"""Messages and progress, on stderr. Text from a file is never taken for markup or control codes."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn
from rich.text import Text

messages = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)

Report = Callable[[int, int], None]


def plain(text: object) -> str:
    """With anything that a terminal might act on spelled out."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in str(text))


def info(text: str, style: str = "") -> None:
    messages.print(Text(plain(text), style))


def error(text: str) -> None:
    messages.print(Text.assemble(("Error: ", "bold red"), plain(text)))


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
