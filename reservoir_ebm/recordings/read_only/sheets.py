"""A spreadsheet's main sheet, read as the table that saving it as text would give."""

import csv
import datetime as dt
import io
import re
import zipfile
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path, PurePosixPath
from typing import IO, cast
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
_ROW, _CELLS, _SHEET = 0, range(2, 12), 156  # types of record in an .xlsb, by [MS-XLSB]


@dataclass
class _Span:
    """The cells and rows that a sheet holds, and how far they reach."""

    cells: int = 0
    rows: int = 0
    height: int = 0
    width: int = 0

    @property
    def is_nearly_empty(self) -> bool:
        return self.width * self.height > MAX_EMPTY + 2 * self.cells


def read_sheet(path: Path, request: Request) -> FileContents:
    with path.open("rb") as file:
        if file.read(2) not in (b"PK", b"\xd0\xcf"):
            return read_table(path, request)  # many programs call their text files .xls
    with path.open("rb") as file, refusing(path, "unlocked spreadsheet"):
        spans, book = _spans(path), CalamineWorkbook.from_filelike(file)
        sized = zip(book.sheet_names, spans, strict=False)
        strayed = {name: span for name, span in sized if span.is_nearly_empty}
        shown = [s.name for s in book.sheets_metadata if s.visible == SheetVisibleEnum.Visible]
        sheets = [book.get_sheet_by_name(name) for name in shown if name not in strayed]
    chosen = max(
        sheets, key=lambda s: (s.height > SETTINGS_ROWS, _names_an_ecg(s), s.height), default=None
    )
    for name, span in strayed.items():
        if not chosen or (
            name in shown and span.rows > SETTINGS_ROWS and not _names_an_ecg(chosen)
        ):
            raise InputError(
                f"{path}: the sheet {name} reaches row {span.height:,} and column {span.width:,}. "
                "Delete its stray cells."
            )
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


def _spans(path: Path) -> list[_Span]:
    """Of each sheet of an `.xlsx` or `.xlsb`, in order."""
    if not zipfile.is_zipfile(path):
        return []  # an `.xls` has at most 2 ** 24 cells
    with zipfile.ZipFile(path) as archive:
        if "content.xml" in archive.namelist():
            _check_ods(path, archive.read("content.xml"))
            return []
        if "xl/workbook.bin" in archive.namelist():
            book, span_of = "workbook.bin", _binary_span
            sheets = (body for kind, body in _records(archive.open(f"xl/{book}")) if kind == _SHEET)
            ids = [body[12:][: 2 * _integer(body[8:])].decode("utf-16-le") for body in sheets]
        else:
            book, span_of = "workbook.xml", _xml_span
            tags = fromstring(archive.read(f"xl/{book}")).iterfind(".//{*}sheet")
            ids = [value for tag in tags for key, value in tag.items() if key.endswith("}id")]
        links = fromstring(archive.read(f"xl/_rels/{book}.rels"))
        parts = {link.get("Id"): PurePosixPath("/xl", link.attrib["Target"]) for link in links}
        return [span_of(archive.open(str(parts[link])[1:])) for link in ids if link in parts]


def _xml_span(part: IO[bytes]) -> _Span:
    span, tail = _Span(), b""
    while block := part.read(BLOCK):
        block, _, tail = (tail + block).rpartition(b"<")
        columns, rows = re.findall(rb' r="([A-Z]+)', block), re.findall(rb' r="(\d+)', block)
        span.cells, span.rows = span.cells + len(columns), span.rows + len(rows)
        span.height = max([span.height, *map(int, rows)])
        for column in set(columns):
            number = sum((letter - 64) * 26**n for n, letter in enumerate(reversed(column)))
            span.width = max(span.width, number)
    return span


def _binary_span(part: IO[bytes]) -> _Span:
    span, row = _Span(), 0
    for kind, body in _records(part):
        if kind == _ROW:
            span.rows, row = span.rows + 1, _integer(body) + 1
        elif kind in _CELLS:
            span.cells, span.height = span.cells + 1, max(span.height, row)
            span.width = max(span.width, _integer(body) + 1)
    return span


def _records(part: IO[bytes]) -> Iterator[tuple[int, bytes]]:
    """The type and body of each. Type and length come first, in seven bits to a byte."""
    file = io.BufferedReader(cast(io.RawIOBase, part))

    def number() -> int:
        byte = file.read(1)[0]
        return byte if byte < 128 else byte - 128 + 128 * number()

    while file.peek(1):
        yield number(), file.read(number())


def _integer(body: bytes) -> int:
    return int.from_bytes(body[:4], "little")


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
