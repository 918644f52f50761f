"""Which files of a folder are recordings, and which belong to one."""

import os
import re
import time
from collections import defaultdict
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

from reservoir_ebm.errors import InputError
from reservoir_ebm.recordings.formats import TABLE, locate, recognise
from reservoir_ebm.recordings.text import decode
from reservoir_ebm.recordings.wfdb.header import read_header
from reservoir_ebm.signals.kinds import says_time, says_wave

SETTLED_S = 2.0  # the coarsest clock of a file system: a folder may change unseen within it
TABLE_BYTES, TABLE_LINES = 1 << 15, 100  # of a file with no known suffix, and of numbers in them
COHORT = "recording,status,"  # how the table of a run over many recordings opens
_PAPERWORK = re.compile(
    r"(readme|licen[cs]e|(sha\d+|md5)sums|records|annotators|changes)(\.txt)?|~\$.*"
    r"|(participants|samples|.*_(events|channels|electrodes|scans|sessions|beh))\.tsv",  # BIDS's
    re.I,
)

Index = dict[str, list[str]]


def find_recordings(folder: str | Path) -> list[Path]:
    """Every recording in `folder` and below it, once each: a WFDB record by its main header."""
    return survey(folder)[0]


def survey(folder: str | Path, without: Path | None = None) -> tuple[list[Path], dict[Path, str]]:
    """The recordings in `folder` and below it, and why each other file is none.

    What cannot be looked into counts as a recording, so that reading it says why.
    """
    folder = Path(folder).expanduser()
    if not folder.is_dir():
        raise InputError(f"{folder} is not a folder.")
    files: list[Path] = []
    others: dict[Path, str] = {}
    seen = {folder.resolve(): folder}
    walk = os.walk(
        folder, onerror=lambda error: files.append(Path(error.filename)), followlinks=True
    )
    for above, folders, names in walk:
        files += [Path(above, name) for name in names if not name.startswith(".")]
        below = sorted(Path(above, name) for name in folders if not name.startswith("."))
        folders.clear()
        for path in below:
            real = path.resolve()
            if real != Path(above).resolve() / path.name and real.is_relative_to(folder.resolve()):
                seen.setdefault(real, real)  # a link to a folder that has a turn of its own
            if (first := seen.setdefault(real, path)) != path:
                others[path] = f"{path} is the same folder as {first}."
            elif not without or real != without.resolve():
                folders.append(path.name)
    parts = {part for path in files for part in parts_of(path) - {path}}
    reasons = {path: _why_no_recording(path) for path in sorted(files) if path not in parts}
    recordings = [path for path, why in reasons.items() if not why]
    return recordings, others | {path: why for path, why in reasons.items() if why}


def parts_of(path: Path) -> set[Path]:
    """The file, and for a WFDB header the segments' headers and the signal files that it names."""
    parts = {path}
    if path.suffix.lower() == ".hea":
        with suppress(InputError, OSError):  # which is reported when the record is read
            header = read_header(path)
            segments = [path.parent / f"{name}.hea" for name, _ in header.segments if name != "~"]
            parts.update(segments)
            for found in (header, *map(read_header, segments)):
                parts.update(path.parent / line.file for line in found.signals)
    return parts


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


def _why_no_recording(path: Path) -> str:
    unknown = f"{path} is not known for a recording; if it is one, name it by itself."
    if _PAPERWORK.fullmatch(path.name) or locate(path) != path:
        return unknown
    try:
        if path.exists() and not (path.is_file() or path.is_dir()):
            return f"{path} is not a plain file."
        found, text = recognise(path), _opening_text(path)
    except OSError:
        return ""
    if found and not found.reader:
        return found.refusal(path)
    rows = re.findall(r"""(?m)^["'\[ \t]*[-+]?\.?\d""", text)
    return "" if (found or len(rows) >= TABLE_LINES) and not text.startswith(COHORT) else unknown
