"""Which files of a folder are recordings, and which belong to one."""

import os
import re
import time
from collections import defaultdict
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

from reservoir_ebm.errors import InputError
from reservoir_ebm.recordings.formats import TABLE, WFDB, locate, recognise
from reservoir_ebm.recordings.text import decode
from reservoir_ebm.recordings.wfdb.header import read_header
from reservoir_ebm.signals.kinds import says_time, says_wave

SETTLED_S = 2.0  # the coarsest clock of a file system: a folder may change unseen within it
TABLE_BYTES, TABLE_LINES = 1 << 15, 100  # of a file with no known suffix, and of numbers in them
COHORT_OPENING = b"recording,status,"
_PAPERWORK = re.compile(
    r"(readme|licen[cs]e|(sha\d+|md5)sums|records|annotators|changes)(\.txt)?|~\$.*", re.I
)

Index = dict[str, list[str]]


def find_recordings(folder: str | Path) -> list[Path]:
    """Every recording in `folder` and below it, once each: a WFDB record by its main header."""
    return survey(folder)[0]


def survey(folder: str | Path) -> tuple[list[Path], list[Path]]:
    """The recordings in `folder` and below it, and the other files that no header names."""
    folder = Path(folder).expanduser()
    if not folder.is_dir():
        raise InputError(f"{folder} is not a folder.")
    files = [
        path
        for path in sorted(folder.rglob("*"))
        if path.is_file() and not any(p.startswith(".") for p in path.relative_to(folder).parts)
    ]
    parts = {part for path in files if path.suffix.lower() == ".hea" for part in parts_of(path)}
    recordings: list[Path] = []
    others: list[Path] = []
    for path in (path for path in files if path not in parts):
        (recordings if _is_recording(path) else others).append(path)
    return recordings, others


def parts_of(header: Path) -> set[Path]:
    """The segments' headers and the signal files that a WFDB header names."""
    with suppress(InputError, OSError):  # which is reported when the record is read
        found = read_header(header)
        names = [f"{name}.hea" for name, _ in found.segments] + [s.file for s in found.signals]
        return {header.parent / name for name in names} - {header}
    return set()


def index_by_stem(folder: Path) -> Index:
    index = defaultdict(list)
    for name in os.listdir(folder):  # noqa: PTH208, since a `Path` for each is most of the cost
        index[name.rpartition(".")[0] or name].append(name)
    return index


def namesakes(path: Path) -> list[Path]:
    """The files beside `path` that differ from it in their suffix. A folder is listed only once."""
    status = path.parent.stat()
    if abs(time.time() - status.st_mtime) < SETTLED_S:
        index = index_by_stem(path.parent)
    else:
        index = _settled_index(path.parent.absolute(), status.st_ino, status.st_ctime_ns)
    return [path.with_name(name) for name in sorted(index.get(path.stem, [])) if name != path.name]


@lru_cache(maxsize=4)
def _settled_index(folder: Path, *_version: int) -> Index:
    return index_by_stem(folder)


def is_cohort_table(path: Path) -> bool:
    """True for the table that a run over many recordings leaves."""
    with suppress(OSError), path.open("rb") as file:
        return file.read(len(COHORT_OPENING)) == COHORT_OPENING
    return False


def is_prose(path: Path) -> bool:
    """True for notes or labels that are named like a table, but not for a broken table.

    They have more different words than numbers, and no row of headings that names a signal.
    """
    with suppress(OSError):
        text = _opening_text(path) if recognise(path) is TABLE else ""
        rows = [re.split(r"[\t,;]", line) for line in re.findall(r"(?m)^.*(?:\t|[,;]\S).*", text)]
        cells = {cell.strip('"\r ') for row in rows for cell in row if len(cell.split()) < 3}
        words, numbers = set(re.findall(r"\b[^\W\d]\w*", text)), re.findall(r"\b\d[\d.:/-]*", text)
        headed = any(says_wave(cell) or says_time(cell) for cell in cells)
        return len(words) > max(len(numbers), 1) and not headed
    return False


def _opening_text(path: Path) -> str:
    """Empty if the file is binary."""
    with path.open("rb") as file:
        opening = file.read(TABLE_BYTES)
    return "" if b"\0\0" in opening or b"\x01" in opening else decode(opening)


def _is_recording(path: Path) -> bool:
    if _PAPERWORK.fullmatch(path.name) or locate(path) != path or is_cohort_table(path):
        return False
    try:
        if found := WFDB if path.suffix.lower() == ".hea" else recognise(path):
            return bool(found.reader)
        text = _opening_text(path)
    except OSError:
        return True  # so that reading it says why it cannot be
    rows = re.findall(r"""(?m)^["'\[ \t]*[-+]?\.?\d""", text)
    return len(rows) >= TABLE_LINES
