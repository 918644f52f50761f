"""Write a plain table: UTF-8, one header row, one row a sample, and each lead's marks beside it."""

import datetime as dt
import re
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from reservoir_ebm.core.export import as_text
from reservoir_ebm.core.spans import chunks
from reservoir_ebm.recordings.contents import MARK_TEXTS, Channel, FileContents
from reservoir_ebm.recordings.quantise import decimals_with_fills, rounding_error, value_range
from reservoir_ebm.recordings.table.headings import join_heading, split_heading
from reservoir_ebm.recordings.table.layout import is_value
from reservoir_ebm.recordings.table.marks import COMPANIONS, KIND, MEASURED_WORD
from reservoir_ebm.recordings.table.packed import BLOCK_ROWS, PackedText, PackedTimes
from reservoir_ebm.recordings.table.printing import Texts, lines, numbers, times
from reservoir_ebm.signals.kinds import DEFAULT, kind_of

_STATUS = f"S{max(map(len, [MEASURED_WORD, *MARK_TEXTS]))}"
_HARMLESS = re.compile(r"\w[-+:./\w ]*")

Maker = Callable[[slice], list[Texts]]  # the cells of one or more columns, for some rows


def write_table(path: Path, contents: FileContents) -> list[str]:
    """Write the file, and return what it could not hold."""
    lead = contents.channels[contents.leads[0]]
    fs, size = contents.rate(lead), len(lead.values)
    # A table that had rows between the lead's gets them back. No other recording gains any.
    fastest = max(c.per_frame for c in contents.channels) if contents.format == "table" else 0
    per_frame = fastest or lead.per_frame
    spacing = per_frame // lead.per_frame
    left_out = []
    parts: list[tuple[list[str], Maker]] = []

    def add(headings: list[str], make: Maker, every: int = spacing) -> None:
        parts.append((headings, make if every == 1 else partial(_spaced, make, every)))

    if not contents.timed:
        add(["time [s]"], partial(_seconds, fs * spacing), 1)
    for column in (column for column in contents.columns if column.is_time):
        add([column.heading], partial(_column, column.cells))
    for channel in contents.channels:
        heading = channel.heading or join_heading(channel.name, channel.unit)
        every, uneven = divmod(per_frame, channel.per_frame)
        if uneven or (every != spacing and channel.marks):
            left_out.append(f"the channel {channel.name}, whose rate does not fit the rows")
        elif channel.is_lead and every == spacing:
            stem = split_heading(heading)[0]
            headings = [heading, *(f"{stem}_{kind}" for kind in COMPANIONS)]
            add(headings, partial(_lead, channel, _places(channel), _on_grid(channel)))
            if channel.kind != (kind_of(*split_heading(heading)) or DEFAULT.name):
                add([f"{stem}_{KIND}"], partial(_sparse, {0: str(channel.kind)}))
        else:
            add([heading], partial(_other, channel, _on_grid(channel)), every)
    for column in (column for column in contents.columns if not column.is_time):
        add([column.heading], partial(_column, column.cells))
    if contents.annotations:
        notes: dict[int, list[str]] = defaultdict(list)
        for annotation in contents.annotations:
            row = min(max(round(annotation.onset_s * fs), 0), size - 1)
            notes[row].append(annotation.with_duration())
        add(["annotation"], partial(_sparse, {n: "; ".join(t) for n, t in notes.items()}))
    if contents.time and not contents.dated:
        start = (
            dt.datetime.combine(contents.date, contents.time) if contents.date else contents.time
        )
        if start != dt.time():
            add(["start"], partial(_sparse, {0: start.isoformat()}))
    with path.open("wb") as file:
        separator = "," if path.suffix.lower() == ".csv" else "\t"
        file.writelines(lines([[_text(h)] for headings, _ in parts for h in headings], separator))
        for rows in chunks(size * spacing, size=BLOCK_ROWS):
            file.writelines(lines([cells for _, make in parts for cells in make(rows)], separator))
    return left_out


def _text(cell: str) -> bytes:
    if not cell or _HARMLESS.fullmatch(cell):
        return cell.encode()
    cell = cell if is_value(cell) else as_text(" ".join(cell.splitlines()))
    return ('"' + cell.replace('"', '""') + '"' if re.search(r'[,;"\t]', cell) else cell).encode()


def _seconds(fs: float, rows: slice) -> list[Texts]:
    return [times((np.arange(rows.start, rows.stop) / fs).round(7))]


def _column(cells: PackedTimes | PackedText, rows: slice) -> list[Texts]:
    if isinstance(cells, PackedText):
        return [list(map(_text, cells.cells(rows)))]
    stamps = cells[rows]
    if np.all((np.abs(stamps) < 2**53) & (stamps == np.rint(stamps))):
        return [stamps.astype(np.int64).astype("S")]
    return [numbers(stamps) if np.isnan(stamps).any() else times(stamps)]


def _sparse(texts: dict[int, str], rows: slice) -> list[Texts]:
    return [[_text(texts[n]) if n in texts else b"" for n in range(rows.start, rows.stop)]]


def _on_grid(channel: Channel) -> bool:
    """Whether the channel is float32 only to save memory, and its codes give the full values."""
    if channel.values.dtype != np.float32 or not channel.scales:
        return False
    return not any(
        scale and rounding_error(channel, part, scale) for part, scale in channel.stretches()
    )


def _values(channel: Channel, on_grid: bool, chunk: slice) -> NDArray[np.float64]:
    values = channel.complete(chunk)
    for part, scale in channel.stretches() if on_grid else []:
        here = slice(max(part.start - chunk.start, 0), max(part.stop - chunk.start, 0))
        if scale:
            values[here] = scale.physical(scale.digital(values[here]))
    return values


def _places(channel: Channel) -> int:
    """Decimal places for a fill: those of the measured values, so that they stay on one grid."""
    low, high = value_range(channel, slice(0, len(channel.values)))
    fine = 5 - int(np.floor(np.log10((high - low) or 1)))
    measured = decimals_with_fills(channel)
    return fine if measured is None else measured


def _lead(channel: Channel, places: int, on_grid: bool, rows: slice) -> list[Texts]:
    values = _values(channel, on_grid, rows)
    statuses = np.full(len(values), MEASURED_WORD, _STATUS)
    statuses[np.isnan(values)] = "left_open"
    lower, upper = np.full((2, len(values)), np.nan)
    for mark, here, there in channel.marks_in(rows):
        statuses[here] = mark.status
        if mark.values is not None:
            values[here] = np.round(values[here], places) + 0.0  # which turns -0 into 0
        for cells, bound in ((lower, mark.lower), (upper, mark.upper)):
            if bound is not None:
                cells[here] = np.round(bound[there], places) + 0.0
    return [numbers(values), statuses, numbers(lower), numbers(upper)]


def _other(channel: Channel, on_grid: bool, rows: slice) -> list[Texts]:
    return [numbers(_values(channel, on_grid, rows))]


def _spaced(make: Maker, every: int, rows: slice) -> list[Texts]:
    """Columns that have a cell on every `every`th row."""
    own = slice(-(-rows.start // every), -(-rows.stop // every))
    columns = []
    for cells in make(own):
        size = rows.stop - rows.start
        spaced: Any = [b""] * size if isinstance(cells, list) else np.zeros(size, cells.dtype)
        spaced[own.start * every - rows.start :: every] = cells
        columns.append(spaced)
    return columns
