"""The recordings that a user names: by folder, by path, or in a text file that lists them."""

import os
import re
from collections.abc import Sequence
from itertools import chain, islice
from pathlib import Path

from reservoir_ebm.errors import InputError
from reservoir_ebm.recordings import find_recordings
from reservoir_ebm.recordings.text import open_text

LISTINGS = ("", ".txt", ".lst", ".list")
AROUND_A_NAME = ' \t\n"\xa0\ufeff\u200b\x1a'
SAMPLES_FROM = 200  # lines, mostly numbers, of which none names a record


def record_paths(records: str | Path | Sequence[str | Path]) -> list[Path]:
    """The recordings named by folders, by text files that list them, or by their own paths."""
    if isinstance(records, Sequence) and not isinstance(records, str):
        paths = [path for each in records for path in record_paths(each)]
    else:
        path = Path(str(records)).expanduser()  # Hydra reads the record 100 as a number
        listing = path.suffix.lower() in LISTINGS and path.is_file()
        paths = _listed(path) if listing else _found(path)
    if not paths:
        raise InputError(f"{records} holds no records")
    return paths


def _found(path: Path, named: str = "") -> list[Path]:
    if not _exists(path):
        raise InputError(f"the record {path} does not exist{named}")
    return find_recordings(path) if path.is_dir() and not _exists(f"{path}.hea") else [path]


def _exists(path: str | Path) -> bool:
    """`Path.exists` would raise on a line that is too long for a name."""
    return any(map(os.path.exists, (path, f"{path}.hea")))


def _listed(path: Path) -> list[Path]:
    """One name a line, relative to the file; but a text file of samples is a record itself."""
    with open_text(path) as file:
        lines = enumerate((line.strip(AROUND_A_NAME) for line in file), 1)
        names = ((at, line.replace("\\", "/")) for at, line in lines if line[:1] not in ("", "#"))
        first = list(islice(names, SAMPLES_FROM))
        numbers = sum(bool(re.match(r"[-+.]?\d", name)) for _, name in first)
        found = any(_exists(path.parent / name) for _, name in first)
        if len(first) == SAMPLES_FROM and numbers > SAMPLES_FROM / 2 and not found:
            return [path]
        return [
            each
            for at, name in chain(first, names)
            for each in _found(path.parent / name, f"; see line {at} of {path}")
        ]
