"""Which format a path names, and which files of a folder are recordings."""

import re
from pathlib import Path

from reservoir_ebm.errors import InputError
from reservoir_ebm.recordings.source import Format

FORMATS: dict[str, Format] = {
    ".hea": "wfdb",
    ".edf": "edf",
    ".bdf": "edf",
    ".npy": "npy",
    ".csv": "table",
    ".tsv": "table",
    ".txt": "table",
}
_PAPERWORK = re.compile(r"readme|licen[cs]e|(sha\d+|md5)sums|records|annotators|changes", re.I)


def locate(path: str | Path) -> tuple[Path, Format]:
    """The file to open for `path`, and its format. What has no known extension is a table."""
    path = Path(path).expanduser()
    suffix = path.suffix.lower()
    if suffix in FORMATS and path.is_file():
        return path, FORMATS[suffix]
    headers = [Path(f"{path}.hea")]
    if suffix in (".dat", ".mat"):
        headers.append(path.with_suffix(".hea"))
    for header in headers:
        if header.is_file():
            return header, "wfdb"
    if path.is_dir():
        raise InputError(f"{path} is a folder; name a recording in it.")
    if not path.is_file():
        raise InputError(f"{path} is not a file, and there is no WFDB header {path.name}.hea.")
    return path, "edf" if suffix == ".rec" else "table"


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
        return path.with_suffix(".hea"), "wfdb"
    if suffix not in FORMATS:
        raise InputError(f"{path}: cannot write {suffix}; use one of {', '.join(FORMATS)}.")
    return path, FORMATS[suffix]


def find_recordings(folder: str | Path) -> list[Path]:
    """Every recording in `folder` and below it, once each: a WFDB record by its main header."""
    folder = Path(folder).expanduser()
    if not folder.is_dir():
        raise InputError(f"{folder} is not a folder.")
    found = [
        path
        for path in sorted(folder.rglob("*"))
        if path.suffix.lower() in FORMATS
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
