"""A spreadsheet's largest sheet, read as the table that saving it as text would give."""

import csv
import datetime as dt
import io
from itertools import islice
from pathlib import Path

from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook

from reservoir_ebm.errors import InputError
from reservoir_ebm.recordings.contents import FileContents, Request
from reservoir_ebm.recordings.formats import OPENING_BYTES
from reservoir_ebm.recordings.table.read import read_table
from reservoir_ebm.recordings.table.text import TableText
from reservoir_ebm.signals.kinds import says_ecg

SETTINGS_ROWS = 100  # a sheet with no more holds settings, such as the rate
HEADING_ROWS = 30


def read_sheet(path: Path, request: Request) -> FileContents:
    with path.open("rb") as file:
        if not file.read(OPENING_BYTES).startswith((b"PK", b"\xd0\xcf")):
            return read_table(path, request)  # many programs call their text files .xls
        file.seek(0)
        try:
            book = CalamineWorkbook.from_filelike(file)
            sheets = [book.get_sheet_by_name(name) for name in book.sheet_names]
        except CalamineError as error:
            raise InputError(f"{path} is damaged, locked or no spreadsheet ({error}).") from error
    chosen = max(sheets, key=lambda s: (s.height > SETTINGS_ROWS, _names_an_ecg(s), s.height))
    others = [sheet for sheet in sheets if sheet is not chosen and sheet.height]
    content = _as_text(chosen).encode()
    settings = [_as_text(sheet) for sheet in others if sheet.height <= SETTINGS_ROWS]
    text = TableText(path, lambda: io.BytesIO(content), "".join(settings).splitlines())
    contents = read_table(path, request, text)
    contents.left_out += [f"the sheet {sheet.name}" for sheet in others]
    if any(sheet.height > SETTINGS_ROWS for sheet in others):
        contents.notes.append(
            f"only the sheet {chosen.name} was read; save another as a file of its own to fill it"
        )
    return contents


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
