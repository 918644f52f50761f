"""Write a set of files so that all of them appear, or none does and nothing is lost."""

import os
import shutil
import tempfile
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from types import TracebackType
from typing import Self

from reservoir_ebm.errors import InputError


class Protected:
    """Files that not even `force` replaces, under whatever name, each with what it is."""

    def __init__(self) -> None:
        self._roles: dict[tuple[int, int], str] = {}

    def add(self, paths: Iterable[Path], role: str) -> None:
        self._roles |= {_identity(path): role for path in paths if path.exists()}

    def role(self, path: Path) -> str | None:
        return self._roles.get(_identity(path))


class Staging:
    """Files are written to hidden folders beside their places, and moved in when all are done.

    `protected` files are never replaced; others only with `force`.
    """

    def __init__(self, protected: Protected, *, force: bool = False) -> None:
        self._protected = protected
        self._force = force
        self._stages: list[tuple[Path, Path]] = []  # hidden folder, main file's place
        self._made: list[Path] = []  # folders that were not there, outermost first
        self.written: list[Path] = []

    def check(self, path: Path) -> None:
        """Refuse a place that may not be written to."""
        if not path.exists():
            return
        if role := self._protected.role(path):
            raise InputError(f"{path} is {role}, which is never overwritten. Pick another name.")
        if not path.is_file():
            raise InputError(f"{path} is not a plain file. Pick another name.")
        if not self._force:
            raise InputError(f"{path} exists. Pick another name, or replace it with --force.")

    def stage(self, path: Path) -> Path:
        """Where to write `path` for now. Files written beside that one are moved in with it."""
        self.check(path)
        self._made += [folder for folder in reversed(path.parents) if not folder.exists()]
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            folder = Path(tempfile.mkdtemp(prefix=".reservoir-ebm-", dir=path.parent))
        except OSError as error:
            raise InputError(f"{path} cannot be written: {error.strerror}.") from error
        self._stages.append((folder, path))
        return folder / path.name

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self, kind: type | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        try:
            if isinstance(error, OSError) and self._stages:
                raise error
            if error is None:
                self._move_in()
        except OSError as failure:
            raise InputError(
                f"{self._stages[0][1]} was not written: {failure.strerror or failure}."
            ) from failure
        finally:
            for folder, _ in self._stages:
                shutil.rmtree(folder, ignore_errors=True)
            for folder in [] if self.written else reversed(self._made):
                with suppress(OSError):
                    folder.rmdir()

    def _move_in(self) -> None:
        # A main file goes last, so that it never stands without its marks.
        moves = [
            (new, main.with_name(new.name))
            for folder, main in self._stages
            for new in sorted(folder.iterdir(), key=lambda path: path.name == main.name)
        ]
        places = [place.parent.resolve() / place.name for _, place in moves]
        for (new, place), resolved in zip(moves, places, strict=True):
            if places.count(resolved) > 1:
                raise InputError(f"{place} is named for two outputs. Give each its own name.")
            self.check(place)
            with new.open("rb+") as file:
                os.fsync(file.fileno())
        try:
            for new, place in moves:
                if place.exists():
                    place.replace(_set_aside(new))
                new.replace(place)
        except BaseException:
            for new, place in moves:
                if _set_aside(new).exists():
                    _set_aside(new).replace(place)
                elif not new.exists():
                    place.unlink()
            raise
        self.written = [place for _, place in moves]


def _set_aside(new: Path) -> Path:
    return new.with_name(f"{new.name}.old")


def _identity(path: Path) -> tuple[int, int]:
    """The same for every name of one file: links, and other letter case where that is ignored."""
    status = path.stat()
    return status.st_dev, status.st_ino
