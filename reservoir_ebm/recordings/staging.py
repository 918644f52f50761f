"""Write a set of files so that all of them appear, or none does and nothing is lost."""

import glob
import os
import shutil
import tempfile
from collections.abc import Collection, Iterable
from contextlib import ExitStack, suppress
from pathlib import Path
from types import TracebackType
from typing import Self

from filelock import FileLock

from reservoir_ebm.core.privacy import keep_private
from reservoir_ebm.errors import InputError
from reservoir_ebm.recordings.folders import Index, index_by_stem

PREFIX, LOCK = ".reservoir-ebm-", ".lock"  # of a hidden folder, and the file that shows it in use


class Protected:
    """What one run knows of the disk: the files that not even `force` replaces, under whatever
    name and each with what it is; and what each folder held when the run first came to it."""

    def __init__(self) -> None:
        self._roles: dict[tuple[int, int], str] = {}
        self._listings: dict[Path, Index] = {}

    def listing(self, folder: Path) -> Index:
        """On the first visit, also clears what a killed run left there."""
        if folder not in self._listings:
            self._listings[folder] = {}
            with suppress(OSError):
                self._listings[folder] = index_by_stem(folder)
                for stage in folder.glob(f"{PREFIX}*"):
                    _clear_if_abandoned(stage)
        return self._listings[folder]

    def add(self, paths: Iterable[Path], role: str) -> None:
        self._roles |= {_identity(path): role for path in paths if os.path.exists(path)}  # noqa: PTH110

    def role(self, path: Path) -> str | None:
        return self._roles.get(_identity(path)) if path.exists() else None


class Staging:
    """Files are written to hidden folders beside their places, and moved in when all are done.

    `protected` files are never replaced. Others are only with `force`, or if they are `own`: the
    full paths of what an earlier run of the same work left.
    """

    def __init__(
        self, protected: Protected, *, force: bool = False, own: Collection[Path] = ()
    ) -> None:
        self._protected = protected
        self._force, self._own = force, own
        self._stages: list[tuple[Path, Path]] = []  # hidden folder, main file's place
        self._made: list[Path] = []  # folders that were not there, outermost first
        self._locks = ExitStack()
        self._removed: list[Path] = []
        self._sources: list[Path] = []
        self.written: list[Path] = []

    def namesakes(self, path: Path) -> list[Path]:
        """The files beside `path` that have its stem."""
        return [path.with_name(n) for n in self._protected.listing(path.parent).get(path.stem, [])]

    def remove(self, paths: Iterable[Path]) -> None:
        """Have these files go as the new ones come, on the terms of files that are replaced."""
        self._removed += paths

    def keep_private_as(self, paths: Iterable[Path]) -> None:
        """Let nobody read the new files who cannot read these."""
        self._sources += paths

    def check(self, path: Path) -> None:
        """Refuse a place that may not be written to."""
        self._protected.listing(path.parent)
        if not path.exists():
            return
        if role := self._protected.role(path):
            raise InputError(f"{path} is {role}, which is never overwritten. Pick another name.")
        if not path.is_file():
            raise InputError(f"{path} is not a plain file. Pick another name.")
        if not (self._force or path.resolve() in self._own):
            raise InputError(f"{path} exists. Pick another name, or replace it with --force.")

    def stage(self, path: Path) -> Path:
        """Where to write `path` for now. Files written beside that one are moved in with it."""
        self.check(path)
        self._made += [folder for folder in reversed(path.parents) if not folder.exists()]
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            folder = Path(tempfile.mkdtemp(prefix=PREFIX, dir=path.parent))
        except OSError as error:
            raise InputError(f"{path} cannot be written: {error.strerror}.") from error
        self._stages.append((folder, path))
        with suppress(OSError, NotImplementedError):  # some shared drives have no locks
            self._locks.enter_context(FileLock(folder / LOCK))
        return folder / path.name

    def reserve(self, path: Path) -> Path:
        """As `stage`, for a file that comes at the end of a long run. No other run may have it."""
        (staged := self.stage(path)).touch()
        if len(rivals := list(path.parent.glob(f"{PREFIX}*/{glob.escape(path.name)}"))) > 1:
            folder = next(rival.parent for rival in rivals if not rival.samefile(staged))
            raise InputError(f"another run is making {path}, in {folder}. Wait for it to end.")
        return staged

    def moves(self) -> list[tuple[Path, Path]]:
        """Each new file and its place. A main file is last, so it is never without its marks."""
        return [
            (new, main.with_name(new.name))
            for folder, main in self._stages
            for new in sorted(folder.iterdir(), key=lambda path: path.name == main.name)
            if new.name != LOCK
        ]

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
            self._locks.close()
            for folder, _ in self._stages:
                shutil.rmtree(folder, ignore_errors=True)
            for folder in [] if self.written else reversed(self._made):
                with suppress(OSError):
                    folder.rmdir()

    def _move_in(self) -> None:
        moves = self.moves()
        places = [place.parent.resolve() / place.name for _, place in moves]
        replaced = [main for _, main in self._stages[:1]]
        for (new, place), resolved in zip(moves, places, strict=True):
            if places.count(resolved) > 1:
                raise InputError(f"{place} is named for two outputs. Give each its own name.")
            self.check(place)
            with new.open("rb+") as file:
                os.fsync(file.fileno())
            with suppress(OSError):  # it is new, or the file system has no modes
                shutil.copymode(place, new)
            keep_private(new, [*self._sources, *replaced, place])
        gone = {p for p in self._removed if p.exists()} - {place for _, place in moves}
        for path in gone:
            self.check(path)
        renames = [(path, _set_aside(self._stages[0][0] / path.name)) for path in gone]
        for new, place in moves:
            renames += [(place, _set_aside(new)), (new, place)]
        try:
            for source, target in renames:
                if os.path.lexists(source):
                    source.replace(target)
        except BaseException:
            for source, target in reversed(renames):
                if os.path.lexists(target) and not os.path.lexists(source):
                    target.replace(source)
            raise
        self.written = [place for _, place in moves]


def _clear_if_abandoned(stage: Path) -> None:
    """A hidden folder is locked before anything is written to it, and a lock dies with its run."""
    with suppress(OSError, NotImplementedError):  # in use, or another user's
        if stage.is_symlink() or not (held := [p for p in stage.iterdir() if p.name != LOCK]):
            return
        with FileLock(stage / LOCK, blocking=False):
            for old in (path for path in held if path.suffix == ".old"):
                if not (place := stage.parent / old.stem).exists():  # killed between two moves
                    old.replace(place)
        shutil.rmtree(stage)


def _set_aside(new: Path) -> Path:
    return new.with_name(f"{new.name}.old")


def _identity(path: Path) -> tuple[int, int]:
    """The same for every name of one file: links, and other letter case where that is ignored."""
    status = path.stat()
    return status.st_dev, status.st_ino
