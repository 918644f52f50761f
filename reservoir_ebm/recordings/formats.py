"""The table of formats, and which of them a path names."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

from reservoir_ebm.errors import InputError


@dataclass(frozen=True)
class Format:
    """`reader(path, request)` gives a `FileContents`; `writer(path, contents)`, what it left out.

    Both are named as `module:function`, so that a format's library is imported only for its files.
    """

    name: str
    suffixes: tuple[str, ...]
    reader: str
    writer: str = ""
    details: str = ""  # what its `FileContents.details` are, in a message

    def load(self, function: str) -> Callable[..., Any]:
        return resolve_name(f"{__package__}.{function}")


WFDB = Format(
    "wfdb", (".hea",), "wfdb.read:read_wfdb", "wfdb.write:write_wfdb", "the header's comments"
)
EDF = Format(
    "edf",
    (".edf", ".bdf"),
    "edf.read:read_edf",
    "edf.write:write_edf",
    "the patient and recording fields",
)
TABLE = Format(
    "table",
    (".csv", ".tsv", ".txt"),
    "table.read:read_table",
    "table.write:write_table",
    "the text around the table",
)
FORMATS = (WFDB, EDF, Format("npy", (".npy",), "npy:read_npy", "npy:write_npy"), TABLE)
WRITTEN = {suffix: each for each in FORMATS if each.writer for suffix in each.suffixes}
_PAPERWORK = re.compile(r"readme|licen[cs]e|(sha\d+|md5)sums|records|annotators|changes", re.I)


def locate(path: str | Path) -> tuple[Path, Format]:
    """The file to open for `path`, and its format. What has no known extension is a table."""
    path = Path(path).expanduser()
    suffix = path.suffix.lower()
    if suffix in WRITTEN and path.is_file():
        return path, WRITTEN[suffix]
    headers = [Path(f"{path}.hea")]
    if suffix in (".dat", ".mat"):
        headers.append(path.with_suffix(".hea"))
    for header in headers:
        if header.is_file():
            return header, WFDB
    if path.is_dir():
        raise InputError(f"{path} is a folder; name a recording in it.")
    if not path.is_file():
        raise InputError(f"{path} is not a file, and there is no WFDB header {path.name}.hea.")
    return path, EDF if suffix == ".rec" else TABLE


def destination(path: str | Path) -> tuple[Path, Format]:
    """The main file to write for `path`, and its format. No extension means a WFDB record."""
    path = Path(path).expanduser()
    suffix = path.suffix.lower()
    if str(path) == "-" or (path.exists() and not (path.is_file() or path.is_dir())):
        raise InputError(f"{path} is not a plain file. Name one, such as filled.csv.")
    if suffix in ("", ".dat", ".hea"):
        if not re.fullmatch(r"[-\w]+", path.stem, re.ASCII):
            raise InputError(
                f"{path}: the name of a WFDB record may hold only letters, digits, - and _."
            )
        return path.with_suffix(".hea"), WFDB
    if suffix not in WRITTEN:
        raise InputError(f"{path}: cannot write {suffix}; use one of {', '.join(WRITTEN)}.")
    return path, WRITTEN[suffix]


def find_recordings(folder: str | Path) -> list[Path]:
    """Every recording in `folder` and below it, once each: a WFDB record by its main header."""
    folder = Path(folder).expanduser()
    if not folder.is_dir():
        raise InputError(f"{folder} is not a folder.")
    found = [
        path
        for path in sorted(folder.rglob("*"))
        if path.suffix.lower() in WRITTEN
        and path.is_file()
        and not any(part.startswith(".") for part in path.relative_to(folder).parts)
        and not (path.suffix.lower() == ".txt" and _PAPERWORK.fullmatch(path.stem))
    ]
    segments = {name for path in found if path.suffix == ".hea" for name in _segments(path)}
    return [path for path in found if path not in segments]


def _segments(header: Path) -> list[Path]:
    lines = [line.split() for line in header.read_text("latin-1").splitlines()]
    firsts = [line[0] for line in lines if line and not line[0].startswith("#")]
    if not firsts or "/" not in firsts[0]:
        return []
    return [header.parent / f"{name}.hea" for name in firsts[1:] if name != header.stem]
