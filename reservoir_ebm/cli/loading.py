"""What a command works with: its recordings, its model, and the user's modules that this needs."""

import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache, lru_cache
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

from numba.core import event

from reservoir_ebm.cli.console import info
from reservoir_ebm.errors import InputError
from reservoir_ebm.recordings import Recording
from reservoir_ebm.recordings.contents import FileContents
from reservoir_ebm.recordings.events import check_names, events_of, read_events
from reservoir_ebm.recordings.marked import Span, marked_spans, parse_span
from reservoir_ebm.recordings.reading import read_by_rate
from reservoir_ebm.signals.kinds import DEFAULT, heart_kind
from reservoir_ebm.zoo import checkpoint_of, load

if TYPE_CHECKING:
    from reservoir_ebm.imputation.imputer import Imputer


@dataclass(frozen=True)
class Loader:
    """The options that `impute`, `check` and `hrv` share."""

    reading: dict[str, Any]  # the options of `read_by_rate`
    model: str
    imports: list[str] | None

    def recordings(self, path: Path, alone: bool) -> list[Recording]:
        return read_by_rate(path, **self.reading, among_others=not alone)

    @property
    def checkpoint(self) -> Path:
        return checkpoint_of(self.model)

    def imputer(self) -> "Imputer":
        """A process that works through many recordings reads a checkpoint only when it changes."""
        explain_compiling()
        import_all(self.imports)
        path = self.checkpoint.resolve()
        return _loaded(path, path.stat().st_mtime_ns)


@dataclass(frozen=True)
class Marks:
    """What `--mark` and `--marks` say."""

    typed: list[str] | None
    path: Path | None

    @property
    def files(self) -> list[Path]:
        return [self.path] if self.path else []

    def check(self, recordings: list[Path]) -> None:
        """For a cohort, in which one recording's marks must not be painted over all the others."""
        if recordings[1:] and (self.typed or (self.path and "" in read_events(self.path, 1.0))):
            raise InputError(
                "with several recordings, give --marks a table with the columns recording, start "
                "and stop."
            )
        if self.path:
            check_names(self.path, recordings)

    def of(self, recording: Path, source: FileContents | None) -> tuple[list[Span], list[str]]:
        """Its spans, and notes on which of the file's were taken."""
        typed = [parse_span(text) for text in self.typed or ()]
        if not self.path:
            return typed, []
        spans, notes = marked_spans(self.path, events_of(self.path, recording, source))
        return typed + spans, notes


def describe(recording: Recording) -> str:
    """The channels and the rate that were used."""
    names = [
        name if kind == DEFAULT.name else f"{name} ({kind})"
        for name, kind in zip(recording.leads, recording.kinds, strict=True)
    ]
    seconds = len(recording.signal) / recording.fs
    return f"{', '.join(names)}: {seconds:,.1f} s at {recording.fs:g} Hz"


@contextmanager
def about(path: Path, recording: Recording) -> Iterator[None]:
    """A model's refusal names the file, and the option that may help."""
    try:
        yield
    except InputError as failure:
        pulses = (
            kind in (DEFAULT.name, "other") and heart_kind(lead, recording.fs) == "ppg"
            for lead, kind in zip(recording.signal.T, recording.kinds, strict=True)
        )
        hint = ". If it is a pulse wave, give --kind ppg." * any(pulses)
        raise InputError(f"{path}: {failure}{hint}") from failure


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
