"""A spreadsheet's main sheet, read as the table that saving it as text would give."""

import csv
import datetime as dt
import io
import re
import zipfile
from itertools import islice
from pathlib import Path, PurePosixPath
from xml.etree.ElementTree import fromstring

from python_calamine import CalamineSheet, CalamineWorkbook, SheetVisibleEnum

from reservoir_ebm.errors import InputError
from reservoir_ebm.recordings.contents import FileContents, Request
from reservoir_ebm.recordings.limits import refusing
from reservoir_ebm.recordings.table.read import read_table
from reservoir_ebm.recordings.table.settings import ABOUT_ALL
from reservoir_ebm.recordings.table.text import BLOCK, TableText
from reservoir_ebm.signals.kinds import says_ecg
from reservoir_ebm.signals.words import words

SETTINGS_ROWS = 100  # a sheet with no more holds settings, such as the rate
HEADING_ROWS = 30
MAX_EMPTY = 10_000_000  # cells; the library makes room for all between a sheet's corners


def read_sheet(path: Path, request: Request) -> FileContents:
    with path.open("rb") as file:
        if file.read(2) not in (b"PK", b"\xd0\xcf"):
            return read_table(path, request)  # many programs call their text files .xls
    with path.open("rb") as file, refusing(path, "unlocked spreadsheet"):
        strayed, book = _too_sparse(path), CalamineWorkbook.from_filelike(file)
        shown = [s.name for s in book.sheets_metadata if s.visible == SheetVisibleEnum.Visible]
        sheets = [book.get_sheet_by_name(name) for name in shown if name not in strayed]
    chosen = max(
        sheets, key=lambda s: (s.height > SETTINGS_ROWS, _names_an_ecg(s), s.height), default=None
    )
    for name, (rows, corner) in strayed.items():
        if not chosen or (name in shown and rows > SETTINGS_ROWS and not _names_an_ecg(chosen)):
            raise InputError(f"{path}: the sheet {name} reaches {corner}. Delete its stray cells.")
    if not chosen:
        raise InputError(f"{path} has no visible sheet.")
    others = [sheet for sheet in sheets if sheet is not chosen and sheet.height]
    rivals = any(sheet.height > SETTINGS_ROWS for sheet in others)
    general = (
        rf"(?:(?:{ABOUT_ALL}|recording|{words(chosen.name)})\b ?)+"  # and not another signal's
    )
    about = [_as_text(s) for s in others if not rivals and re.fullmatch(general, words(s.name))]
    content = _as_text(chosen).encode()
    text = TableText(path, lambda: io.BytesIO(content), "".join(about).splitlines())
    contents = read_table(path, request, text)
    unused = {sheet.name for sheet in sheets if sheet is chosen or not sheet.height}
    contents.left_out += [f"the sheet {name}" for name in book.sheet_names if name not in unused]
    if rivals:
        contents.notes.append(
            f"only the sheet {chosen.name} was read; save another as a file of its own to fill it"
        )
    return contents


def _too_sparse(path: Path) -> dict[str, tuple[int, str]]:
    """The sheets of an `.xlsx` that are nearly all empty: the rows held, and the last corner."""
    if not zipfile.is_zipfile(path):
        return {}  # an `.xls` has at most 2 ** 24 cells
    found = {}
    with zipfile.ZipFile(path) as archive:
        if "content.xml" in archive.namelist():
            _check_ods(path, archive.read("content.xml"))
        if "xl/workbook.xml" not in archive.namelist():
            return {}
        links = fromstring(archive.read("xl/_rels/workbook.xml.rels"))
        parts = {link.get("Id"): PurePosixPath("/xl", link.attrib["Target"]) for link in links}
        for sheet in fromstring(archive.read("xl/workbook.xml")).iterfind(".//{*}sheet"):
            link = next(value for key, value in sheet.items() if key.endswith("}id"))
            cells, rows, last, columns = 0, 0, 0, {b"A"}
            with archive.open(str(parts[link])[1:]) as part:
                tail = b""
                while block := part.read(BLOCK):
                    block, _, tail = (tail + block).rpartition(b"<")
                    letters = re.findall(rb' r="([A-Z]+)', block)
                    numbers = re.findall(rb' r="(\d+)', block)
                    cells, rows = cells + len(letters), rows + len(numbers)
                    last, columns = max([last, *map(int, numbers)]), columns.union(letters)
            column = max(columns, key=lambda name: (len(name), name))
            width = sum((letter - 64) * 26**n for n, letter in enumerate(reversed(column)))
            if width * last > MAX_EMPTY + 2 * cells:
                found[sheet.attrib["name"]] = rows, f"{column.decode()}{last}"
    return found


def _check_ods(path: Path, content: bytes) -> None:
    """The library loads all its sheets at once. Empty cells and rows are written as repeats."""
    for sheet in content.split(b"<table:table ")[1:]:
        sheet = sheet[: sheet.rfind(b"office:value-type") + len("office:value")]
        rows = sum(map(int, re.findall(rb'rows-repeated="(\d+)"', sheet)))
        skips = re.findall(rb'columns-repeated="(\d+)"[^>]*>\s*<[^>]*office:value', sheet)
        if (rows + sheet.count(b"<table:table-row")) * max(map(int, [1, *skips])) > MAX_EMPTY:
            raise InputError(f"{path} has a sheet that is nearly empty. Delete its stray cells.")


def _names_an_ecg(sheet: CalamineSheet) -> bool:
    top = islice(sheet.iter_rows(), HEADING_ROWS) if sheet.height else []
    return says_ecg(sheet.name) or any(
        says_ecg(c) for row in top for c in row if isinstance(c, str)
    )


def _as_text(sheet: CalamineSheet) -> str:
    text = io.StringIO()
    rows = sheet.iter_rows() if sheet.height else []
    if sheet.width == 1:  # perhaps a whole row of a CSV file in each cell
        return "".join(_cell(row[-1]) + "\n" for row in rows)
    csv.writer(text, delimiter="\t").writerows(map(_cell, row) for row in rows)
    return text.getvalue()


def _cell(value: object) -> str:
    if isinstance(value, dt.datetime | dt.time):
        return value.isoformat(timespec="milliseconds")
    if isinstance(value, dt.timedelta):
        value = round(value.total_seconds(), 6)
    return (
        repr(value).removesuffix(".0") if isinstance(value, float) else " ".join(str(value).split())
    )
