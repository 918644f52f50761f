"""The model that a command names, and the user's modules that it needs."""

import sys
from collections.abc import Iterable
from functools import lru_cache
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING

from reservoir_ebm.errors import InputError
from reservoir_ebm.zoo import checkpoint_of, load

if TYPE_CHECKING:
    from reservoir_ebm.imputation.imputer import Imputer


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


def load_once(name: str, modules: Iterable[str] | None = None) -> "Imputer":
    """A process that works through many recordings reads a checkpoint only when it changes."""
    import_all(modules)
    path = checkpoint_of(name).resolve()
    return _loaded(path, path.stat().st_mtime_ns)


@lru_cache(maxsize=1)
def _loaded(path: Path, _version: int) -> "Imputer":
    return load(path)
