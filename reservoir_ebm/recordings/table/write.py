"""Write a plain table: UTF-8, one header row, one row a sample, and each lead's marks beside it."""

import datetime as dt
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from io import BytesIO
from pathlib import Path

import numpy as np
import polars as pl

from reservoir_ebm.core.arrays import Array
from reservoir_ebm.core.export import as_text
from reservoir_ebm.core.spans import CHUNK, chunks
from reservoir_ebm.recordings.contents import MARK_TEXTS, Channel, FileContents
from reservoir_ebm.recordings.quantise import decimals_with_fills, rounding_error, value_range
from reservoir_ebm.recordings.table.cells import MEASURED_WORD
from reservoir_ebm.recordings.table.headings import join_heading, split_heading
from reservoir_ebm.recordings.table.layout import is_value
from reservoir_ebm.recordings.table.marks import COMPANIONS, KIND
from reservoir_ebm.signals.kinds import DEFAULT, kind_of

_STATUSES = [MEASURED_WORD, *MARK_TEXTS]

Maker = Callable[[slice], list[pl.Series]]  # the cells of one or more columns, for some rows


def write_table(path: Path, contents: FileContents) -> None:
    lead = contents.channels[contents.leads[0]]
    fs, size = contents.rate(lead), len(lead.values)
    # A table that had rows between the lead's gets them back. No other recording gains any.
    fastest = max(c.per_frame for c in contents.channels) if contents.format == "table" else 0
    per_frame = fastest or lead.per_frame
    spacing = per_frame // lead.per_frame
    left_out, headings, makers = contents.left_out, [], []

    def add(names: list[str], make: Maker, every: int = spacing) -> None:
        headings.extend(names)
        makers.append(make if every == 1 else partial(_spaced, make, every))

    if not contents.timed:
        add(["time [s]"], partial(_seconds, fs * spacing), 1)
    for column in (column for column in contents.columns if column.is_time):
        add([column.heading], partial(_column, pl.Series(column.cells)))
    for channel in map(_with_exact_scales, contents.channels):
        heading = channel.heading or join_heading(channel.name, channel.unit)
        every, uneven = divmod(per_frame, channel.per_frame)
        if uneven or (every != spacing and channel.marks):
            left_out.append(f"the channel {channel.name}, whose rate does not fit the rows")
        elif channel.is_lead and every == spacing:
            stem = split_heading(heading)[0]
            names = [heading, *(f"{stem}_{kind}" for kind in COMPANIONS)]
            add(names, partial(_lead, channel, _places(channel)))
            if channel.kind != (kind_of(*split_heading(heading)) or DEFAULT.name):
                add([f"{stem}_{KIND}"], partial(_sparse, {0: str(channel.kind)}))
        else:
            add([heading], partial(_other, channel), every)
    for column in (column for column in contents.columns if not column.is_time):
        add([column.heading], partial(_column, pl.Series(column.cells)))
    notes = defaultdict(list)
    for note in contents.annotations:
        notes[min(max(round(note.onset_s * fs), 0), size - 1)].append(note.with_duration())
    if notes:
        add(["annotation"], partial(_sparse, {n: "; ".join(t) for n, t in notes.items()}))
    if (time := contents.time) and not contents.dated and (contents.date or time != dt.time()):
        start = dt.datetime.combine(contents.date, time) if contents.date else time
        add(["start"], partial(_sparse, {0: start.isoformat()}))
    with path.open("wb") as file:
        separator = "," if path.suffix.lower() == ".csv" else "\t"
        file.write(f"{separator.join(_texts(pl.Series(headings)))}\n".encode())
        for rows in chunks(size * spacing, size=CHUNK // len(headings)):
            columns = (cells for make in makers for cells in make(rows))
            block = pl.DataFrame({str(n): cells for n, cells in enumerate(columns)})
            block.write_csv(
                text := BytesIO(), include_header=False, separator=separator, quote_style="never"
            )
            file.write(text.getbuffer())  # so that a full disk is Python's error


def _texts(cells: pl.Series) -> pl.Series:
    """They stay text in a spreadsheet, whichever separator it splits them at."""

    def spelled(cell: str) -> str:
        cell = cell if is_value(cell) else as_text(" ".join(cell.splitlines()))
        return '"' + cell.replace('"', '""') + '"' if {*',;"\t'} & {*cell} else cell

    odd = cells.filter(cells.str.contains(r'^[-=+@]|[,;"\p{Cc}\p{Zl}\p{Zp}]')).unique()
    return cells.replace(odd, [spelled(cell) for cell in odd]) if len(odd) else cells


def _numbers(values: Array) -> pl.Series:
    """Each as the shortest text that reads back the same; whole numbers with no decimal point."""
    whole = not (np.any(values > np.floor(values)) or np.any(np.abs(values) >= 2**53))
    return pl.Series(values, nan_to_null=True).cast(pl.Int64 if whole else pl.Float64)


def _seconds(fs: float, rows: slice) -> list[pl.Series]:
    return [pl.Series((np.arange(rows.start, rows.stop) / fs).round(7))]


def _column(cells: pl.Series, rows: slice) -> list[pl.Series]:
    return [_texts(cells[rows]) if cells.dtype == pl.String else _numbers(cells[rows].to_numpy())]


def _sparse(texts: dict[int, str], rows: slice) -> list[pl.Series]:
    at = pl.int_range(rows.start, rows.stop, eager=True)
    return [_texts(at.replace_strict(texts, default=None, return_dtype=pl.String))]


def _with_exact_scales(channel: Channel) -> Channel:
    """It keeps them if it is float32 only to save memory, and its codes give the full values."""
    on_grid = channel.values.dtype == np.float32 and not rounding_error(channel)
    return channel if on_grid else channel.scaled()


def _values(channel: Channel, chunk: slice) -> Array:
    values = channel.complete(chunk)
    for part, scale in channel.stretches():
        here = slice(max(part.start - chunk.start, 0), max(part.stop - chunk.start, 0))
        values[here] = scale.physical(scale.digital(values[here]))
    return values


def _places(channel: Channel) -> int:
    """Decimal places for a fill: those of the measured values, so that they stay on one grid."""
    low, high = value_range(channel)
    fine = 5 - int(np.floor(np.log10((high - low) or 1)))
    measured = decimals_with_fills(channel)
    return fine if measured is None else measured


def _lead(channel: Channel, places: int, rows: slice) -> list[pl.Series]:
    values = _values(channel, rows)
    statuses = np.isnan(values) * _STATUSES.index("left_open")
    lower, upper = np.full((2, len(values)), np.nan)
    for mark, here, there in channel.marks_in(rows):
        statuses[here] = _STATUSES.index(mark.status)
        for cells, new in ((values, mark.values), (lower, mark.lower), (upper, mark.upper)):
            if new is not None:  # adding 0 turns -0 into 0
                cells[here] = np.round(new[there].astype(np.float64), places) + 0.0
    return [
        _numbers(values),
        pl.Series(_STATUSES).gather(statuses),
        _numbers(lower),
        _numbers(upper),
    ]


def _other(channel: Channel, rows: slice) -> list[pl.Series]:
    return [_numbers(_values(channel, rows))]


def _spaced(make: Maker, every: int, rows: slice) -> list[pl.Series]:
    """Columns that have a cell on every `every`th row."""
    held = slice(-(-rows.start // every), -(-rows.stop // every))
    at = pl.int_range(rows.start, rows.stop, eager=True)
    return [
        cells.gather((at // every - held.start).set(at % every > 0, None)) for cells in make(held)
    ]
