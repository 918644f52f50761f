"""The table of formats, and which of them a file has."""

import os
import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

from reservoir_ebm.errors import InputError

OPENING_BYTES = 600


@dataclass(frozen=True)
class Format:
    """`reader(path, request)` gives a `FileContents`; `writer(path, contents)` adds to its
    `left_out`.

    Both are named as `module:function`, so that a format's library is imported only for its files.
    A format with no reader is only recognised, so that it can be refused by its name.
    """

    name: str
    suffixes: tuple[str, ...] = ()
    opening: bytes = b"(?!)"  # a pattern for the first bytes, which outweighs the suffix
    reader: str = ""
    writer: str = ""
    result: str = ".csv"  # the suffix of its result, if its own cannot be written
    details: str = ""  # what its `FileContents.details` are, in a message
    export: str = "CSV, EDF or WFDB"

    def load(self, function: str) -> Callable[..., Any]:
        found: Callable[..., Any] = resolve_name(f"{__package__}.{function}")
        return found

    def refusal(self, path: Path) -> str:
        return f"{path} is {self.name}, which cannot be read. Export it as {self.export}."


WFDB = Format(
    "WFDB",
    (".hea",),
    reader="wfdb.read:read_wfdb",
    writer="wfdb.write:write_wfdb",
    details="the header's comments",
)
TABLE = Format(
    "table",
    (".csv", ".tsv", ".txt"),
    reader="table.read:read_table",
    writer="table.write:write_table",
    details="the text around the table",
)
EDF = Format(
    "EDF",
    (".edf", ".bdf"),
    rb"(0       |\xffBIOSEMI)[^\n]{160}(\d\d\D\d\d\D\d\d){2}",
    "edf.read:read_edf",
    "edf.write:write_edf",
    result=".edf",
    details="the patient and recording fields",
)
FORMATS = (
    WFDB,
    EDF,
    Format("NumPy", (".npy",), rb"\x93NUMPY", "npy:read_npy", "npy:write_npy"),
    TABLE,
    Format("NIfTI", (".nii", ".nii.gz")),
    Format("gzipped table", (".gz",), rb"\x1f\x8b", "table.read:read_gzipped"),
    Format(
        "spreadsheet",
        (".xlsx", ".xlsm", ".xls", ".xlsb", ".ods"),
        reader="read_only.sheets:read_sheet",
    ),
    Format("MATLAB 7.3 (HDF5)", opening=rb"MATLAB 7\.3", export="a .mat file with save -v7"),
    Format("MATLAB", (".mat",), rb"MATLAB 5\.0", "read_only.matlab:read_matlab"),
    Format("Biopac", (".acq",), reader="read_only.biopac:read_biopac", result=".hea"),
    Format("DICOM", (".dcm", ".dicom"), rb".{128}DICM", "read_only.dicom:read_dicom"),
    Format(
        "XML",
        (".xml",),
        rb"(\xef\xbb\xbf|\xff\xfe)?\s*<\0?(\?\0?x|[A-Za-z][^\n]*xmlns)",
        export="DICOM, CSV or EDF",
    ),
    Format("HDF5", (".h5", ".hdf5"), rb"\x89HDF\r\n"),
    Format("WAV", (".wav",), rb"RI?F[F6]4?.{4}WAVE"),
    Format("SCP-ECG", (".scp",), rb".{16}SCPECG", export="DICOM, CSV or EDF"),
    Format("ISHNE", opening=rb"ISHNE1\.0"),
    Format("AliveCor ATC", (".atc",), rb"ALIVE\0", export="EDF"),
    Format("EEGLAB", (".set", ".fdt"), export="EDF"),
    Format("XDF", (".xdf", ".xdfz", ".xdf.gz"), rb"XDF:"),
    Format("BrainVision", (".vhdr", ".vmrk", ".eeg"), rb"Brain ?Vision Data", export="EDF"),
    Format("FIF", (".fif", ".fif.gz"), export="EDF"),
    Format("GDF", (".gdf",), rb"GDF \d\.", export="EDF"),
    Format("LabChart", (".adicht", ".adidat", ".adibin"), rb"CFWB", export="text"),
    Format("Spike2", (".smr", ".smrx")),
    Format("Axon ABF", (".abf",), rb"ABF[ 2]"),
    Format("TDMS", (".tdms",), rb"TDSm"),
    Format("MFER", (".mwf",), export="DICOM, CSV or EDF"),
    Format("Garmin FIT", (".fit",), rb".{8}\.FIT", export="CSV"),
    Format("PDF", (".pdf",), rb"%PDF-"),
    Format("Parquet", (".parquet",), rb"PAR1"),
    Format("JSON", (".json",)),
    Format("ZIP", (".zip", ".npz"), rb"PK\x03\x04", export="the files that it holds"),
)
BY_SUFFIX = {suffix: each for each in FORMATS for suffix in each.suffixes}
# These open as another format does: a workbook as a ZIP file, and a `.set` as MATLAB's.
WRAPPED = ("spreadsheet", "NIfTI", "EEGLAB", "XDF", "FIF")
WRITTEN = {suffix: each for suffix, each in BY_SUFFIX.items() if each.writer}


def recognise(path: Path) -> Format | None:
    """The format that a file's first bytes or its suffix name."""
    suffixes = ("".join(path.suffixes[-2:]).lower(), path.suffix.lower())
    named = BY_SUFFIX.get(suffixes[0]) or BY_SUFFIX.get(suffixes[1])
    if named and named.name in WRAPPED:
        return named
    with path.open("rb") as file:
        opening = file.read(OPENING_BYTES)
    return next((each for each in FORMATS if re.match(each.opening, opening, re.DOTALL)), named)


def locate(path: str | Path) -> Path:
    """The file to open for `path`: a WFDB record's header, or else the file itself."""
    path = Path(path).expanduser()
    suffix = path.suffix.lower()
    is_file = os.path.isfile  # which, unlike a `Path`, does not raise in a closed folder
    headers = [] if suffix in WRITTEN and is_file(path) else [Path(f"{path}.hea")]
    if suffix in (".dat", ".mat"):
        headers += [path.with_suffix(".hea"), path.with_suffix(".HEA")]
    return next(filter(is_file, headers), path)


def readable_format(path: Path) -> Format:
    """What cannot be recognised is taken for a table."""
    if path.is_dir():
        os.scandir(path).close()  # says so, if it is closed to this user
        raise InputError(f"{path} is a folder; name a recording in it.")
    if path.is_symlink() and not path.exists():
        raise InputError(f"{path} is a link to {path.readlink()}, which is not there.")
    if not path.is_file():
        raise InputError(f"{path} is not a file, and there is no WFDB header {path.name}.hea.")
    if not path.stat().st_size:
        raise InputError(f"{path} is empty.")
    found = recognise(path) or (EDF if path.suffix.lower() == ".rec" else TABLE)
    if not found.reader:
        raise InputError(found.refusal(path))
    return found


def destination(path: str | Path) -> tuple[Path, Format]:
    """The main file to write for `path`, and its format. No extension means a WFDB record."""
    path = Path(path).expanduser()
    suffix = path.suffix.lower()
    if str(path) == "-" or (path.exists() and not (path.is_file() or path.is_dir())):
        raise InputError(f"{path} is not a plain file. Name one, such as filled.csv.")
    if suffix in ("", ".dat", ".hea"):
        if record_name(path.stem) != path.stem or not path.stem:
            raise InputError(
                f"{path}: the name of a WFDB record may hold only letters, digits, - and _."
            )
        return path.with_suffix(".hea"), WFDB
    if suffix not in WRITTEN:
        raise InputError(f"{path}: cannot write {suffix}; use one of {', '.join(WRITTEN)}.")
    return path, WRITTEN[suffix]


def result_name(path: Path) -> str:
    """The name of a recording's result: its own, as far as that can be written."""
    found = TABLE
    with suppress(InputError, OSError):  # which is reported when it is read
        found = readable_format(path)
    own = found.writer and path.suffix.lower() in found.suffixes
    name = Path(path.name if own else path.name + found.result)
    return f"{record_name(name.stem)}.hea" if name.suffix.lower() == ".hea" else name.name


def record_name(stem: str) -> str:
    return re.sub(r"[^-\w]", "_", stem, flags=re.ASCII)
