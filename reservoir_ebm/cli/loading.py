"""What a command works with: its recordings, its model, and the user's modules that this needs."""

import sys
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache, lru_cache
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

from numba.core import event

from reservoir_ebm.cli.console import info
from reservoir_ebm.errors import InputError
from reservoir_ebm.recordings import Recording
from reservoir_ebm.recordings.reading import read_by_rate
from reservoir_ebm.zoo import checkpoint_of, load

if TYPE_CHECKING:
    from reservoir_ebm.imputation.imputer import Imputer


@dataclass(frozen=True)
class Loader:
    """The options that `impute`, `check` and `hrv` share."""

    reading: dict[str, Any]  # the options of `read_by_rate`
    model: str
    imports: list[str] | None

    def recordings(self, path: Path, among_others: bool) -> list[Recording]:
        return read_by_rate(path, **self.reading, among_others=among_others)

    @property
    def checkpoint(self) -> Path:
        return checkpoint_of(self.model)

    def imputer(self) -> "Imputer":
        """A process that works through many recordings reads a checkpoint only when it changes."""
        explain_compiling()
        import_all(self.imports)
        path = self.checkpoint.resolve()
        return _loaded(path, path.stat().st_mtime_ns)


def import_all(modules: Iterable[str] | None) -> None:
    """Each is a `.py` file, or a module that is installed or lies in the working folder."""
    for given in modules or ():
        path = Path(given).expanduser()
        folder, name = (path.parent, path.stem) if path.suffix == ".py" else (Path(), given)
        if str(folder.resolve()) not in sys.path:
            sys.path.append(str(folder.resolve()))  # last, so that no file hides a library
        try:
            import_module(name)
        except Exception as error:  # the user's code may raise anything
            raise InputError(f"--import {given} failed: {type(error).__name__}: {error}") from error


@lru_cache(maxsize=1)
def _loaded(path: Path, _version: int) -> "Imputer":
    return load(path)


@cache
def explain_compiling() -> None:
    """From now on, say what the wait is for if numba has to compile."""
    event.register("numba:compile", _CompilingNotice())


class _CompilingNotice(event.Listener):
    said = False

    def on_start(self, _: event.Event) -> None:
        if not self.said:
            info("Compiling for this machine. That takes some seconds, the first time only.")
        self.said = True

    def on_end(self, _: event.Event) -> None:
        pass
