"""Delimited text, as devices and spreadsheets write it: one sample a row, in any layout."""

import gzip
from dataclasses import dataclass, replace
from pathlib import Path
from typing import BinaryIO, cast

import numpy as np

from reservoir_ebm.core.arrays import Indices, Mask, Signal
from reservoir_ebm.errors import InputError
from reservoir_ebm.recordings.clock.grid import SampleGrid
from reservoir_ebm.recordings.clock.period import mean_period
from reservoir_ebm.recordings.clock.placing import Clock, TooCoarseError
from reservoir_ebm.recordings.contents import Channel, Column, FileContents, Request
from reservoir_ebm.recordings.leads import left_for_its_rate, pick_leads, steps
from reservoir_ebm.recordings.limits import refusing
from reservoir_ebm.recordings.table.cells import Cells, read_columns
from reservoir_ebm.recordings.table.header import GUARDED, Header, find_header, named_by
from reservoir_ebm.recordings.table.intervals import refuse_intervals
from reservoir_ebm.recordings.table.layout import Layout, find_layout
from reservoir_ebm.recordings.table.marks import find_companions, read_kind, read_marks
from reservoir_ebm.recordings.table.rates import at_own_rate, own_rows
from reservoir_ebm.recordings.table.rows import (
    copies,
    first_out_of_order,
    refuse_packets,
    refuse_stacked,
    repeated_headers,
    sample_rows,
)
from reservoir_ebm.recordings.table.settings import find_sidecars, stated_rate
from reservoir_ebm.recordings.table.spelling import check_spelling
from reservoir_ebm.recordings.table.stamps import spread
from reservoir_ebm.recordings.table.text import TableText
from reservoir_ebm.recordings.table.time import TimeColumn, add_times, find_counter, find_times
from reservoir_ebm.signals.kinds import DEFAULT, KINDS, heart_kind, says_ecg, says_time

CARDIAC = "cardiac"  # BIDS's name for an ECG, and for a pulse wave too
SLOWER = 0.75  # of the fullest lead's samples


@dataclass
class _Table:
    """The rows that are samples. `lines` holds the number of each one's line."""

    path: Path
    columns: list[Cells]
    times: list[TimeColumn]
    lines: Indices
    contents: FileContents

    @property
    def time(self) -> TimeColumn | None:
        return self.times[0] if self.times else None

    def keep(self, rows: Mask) -> None:
        if not rows.all():
            self.lines = self.lines[rows]
            for cells in self.columns:
                cells.keep(rows)


def read_gzipped(path: Path, request: Request) -> FileContents:
    with refusing(path, "gzipped table"):
        return read_table(path, request, TableText(path, lambda: cast(BinaryIO, gzip.open(path))))


def read_table(path: Path, request: Request, text: TableText | None = None) -> FileContents:
    text = text or TableText(path, lambda: path.open("rb"))
    layout = find_layout(text)
    contents = FileContents("table", 0.0, [], [path])
    header = named_by(find_sidecars(path), find_header(layout, path), layout, contents)
    companions = find_companions(header.headings, layout.columns)
    aside = {position for some in companions.values() for position in some.values()}
    columns = read_columns(text, layout, header, aside)
    if not request.leads:
        refuse_intervals(path, columns)
    times = find_times(path, [cells for cells in columns if cells.position not in aside])
    aside |= {time.cells.position for time in times}
    others = [cells for cells in columns if cells.position not in aside]
    top = len(layout.above) + 1
    table = _Table(path, columns, times, np.arange(top, top + len(columns[0].numbers)), contents)
    _keep_samples(table, others, header, layout)
    zeroed = [line for line in text.zeroed_lines if line < table.lines[-1]]  # else unused space

    numeric = [c for c in others if c.count > len(c.words) / 20 or says_ecg(c.name)]
    if not numeric:
        for cells in others:
            check_spelling(path, layout, cells, table.lines)
        raise InputError(f"{path} has no column of values, only time or text.")
    refuse_packets(path, [cells.numbers for cells in numeric])
    by_position = {cells.position: cells for cells in columns}
    beside = {
        position: {kind: by_position[n] for kind, n in some.items()}
        for position, some in companions.items()
    }
    channels = {cells: _channel(cells, beside.get(cells.position)) for cells in numeric}
    leads = _leads(table, channels, request)
    if table.time:
        timing = [] if table.time.is_text else [table.time.cells]
    else:  # a time that cannot be read hides the gaps that it would show
        timing = [cells for cells in others if says_time(cells.name)]
    for cells in leads + timing:
        check_spelling(path, layout, cells, table.lines)
    if not any(cells.count for cells in leads):
        raise InputError(f"{path}: the column {leads[0].name!r} holds no numbers.")

    kinds = [channels[cells].kind or DEFAULT.name for cells in leads]
    in_step = [
        c for c in numeric if c in leads or c.position in companions or channels[c].kind in kinds
    ]
    signals = [cells for cells in numeric if cells in in_step or not cells.real_words().any()]
    stated_fs = header.fs or stated_rate(header.rest, kinds) or stated_rate(text.settings, kinds)
    clock = Clock(path, request.fs, stated_fs, width=len(columns), notes=contents.notes)
    clock.kind = max((KINDS[kind] for kind in kinds), key=lambda kind: kind.least_fs)
    clock.where = lambda row: f"line {table.lines[row]}"
    grid, at_other_rates = _place(table, clock, leads, signals, in_step, bool(companions))
    if zeroed and not (times and len(grid.before)):
        raise InputError(
            f"{path}, line {zeroed[0]}: the file is damaged by a block of NUL bytes, and no time "
            "shows how many rows it replaced. Copy the file again, or split it there."
        )
    contents.notes += [
        f"line {n} is damaged by NUL bytes; its lost rows are a gap" for n in zeroed[:1]
    ]
    contents.frame_rate, contents.overruled = grid.fs, grid.overruled
    add_times(contents, times, grid, header.rest)
    for cells in signals:
        channel = channels[cells]
        if cells in at_other_rates:
            channel.values, channel.per_frame = at_other_rates[cells]
        else:
            channel.values = cells.numbers = grid.spread(cells.numbers)
        if channel.is_lead:
            channel.marks = read_marks(path, beside[cells.position], grid, table.lines)
        contents.channels.append(channel)
    contents.leads = [signals.index(cells) for cells in leads]
    contents.timed &= all(channel.per_frame == 1 for channel in contents.channels)
    for cells in (cells for cells in others if cells not in signals):
        words = spread(cells.text().str.replace(GUARDED, "$1"), grid)
        contents.columns.append(Column(cells.heading or cells.name, words, False))
    for channel in contents.channels:
        if channel.name.lower() == CARDIAC and not (channel.is_lead or channel.stated_kind):
            channel.stated_kind = heart_kind(channel.values, contents.rate(channel))
    return contents


def _keep_samples(table: _Table, others: list[Cells], header: Header, layout: Layout) -> None:
    """Drop the rows that are no samples, or that came twice."""
    path, time, contents = table.path, table.time, table.contents
    timestamps = time.cells.numbers if time else None
    rows = sample_rows(path, table.columns, table.times)
    again = repeated_headers(path, table.columns[0], layout, timestamps, table.lines)
    if not time and rows[again].any():
        contents.notes.append(
            f"the header comes again at line {table.lines[again[0]]}; if the recording was "
            "stopped there, nothing says for how long"
        )
    rows[again] = False
    remarks = any(not rows[cells.word_rows[cells.real_words()]].all() for cells in table.columns)
    contents.details = header.rest + ["remarks"] * remarks
    table.keep(rows)
    refuse_stacked(path, others)
    if time and len(twice := copies(time.cells.numbers, others)):
        contents.notes.append(
            f"rows that repeat an earlier one in time and value were read once: {len(twice):,}, "
            f"from line {table.lines[twice[0]]}"
        )
        once = np.ones(len(table.lines), dtype=bool)
        once[twice] = False
        table.keep(once)
    if time and (early := first_out_of_order(time.cells.numbers)):
        contents.notes.append(
            f"line {table.lines[early]} is out of order by its time; rows are taken as they stand, "
            "so sort them if the time is right"
        )


def _channel(cells: Cells, companions: dict[str, Cells] | None) -> Channel:
    channel = Channel(cells.name, cells.unit, cells.numbers, is_lead=companions is not None)
    channel.heading, channel.alias = cells.heading, cells.alias
    channel.stated_kind = read_kind(companions or {})
    return channel


def _leads(table: _Table, by_column: dict[Cells, Channel], request: Request) -> list[Cells]:
    """Those to fill. Blanks between the samples of a slower column are no gaps."""
    path, numeric, channels = table.path, list(by_column), list(by_column.values())
    if not (request.leads or request.all_leads or any(c.kind == DEFAULT.name for c in channels)):
        request = request._replace(leads=[c.name for c in channels if c.name.lower() == CARDIAC])
    leads = [numeric[n] for n in pick_leads(path, channels, request)]
    most = max(c.count for c in numeric if c in leads or by_column[c].is_lead)
    slower = [
        cells
        for cells in leads
        if cells.count < SLOWER * most and own_rows([cells.numbers], [], None) is not None
    ]
    if slower == leads:
        raise InputError(
            f"{path}: {slower[0].name!r} is slower than a column that was filled before, and a "
            "table holds marks at one rate. Fill it in the original file."
        )
    table.contents.notes += [left_for_its_rate([c.name for c in slower])] if slower else []
    return [cells for cells in leads if cells not in slower]


def _place(
    table: _Table,
    clock: Clock,
    leads: list[Cells],
    signals: list[Cells],
    in_step: list[Cells],
    is_ours: bool,
) -> tuple[SampleGrid, dict[Cells, tuple[Signal, int]]]:
    """The leads' grid, and the channels that have rows of their own."""
    time = table.time
    stamps = time.cells.numbers if time else None
    rest = {cells: cells.numbers for cells in signals if cells not in in_step and cells.count}
    own = own_rows([cells.numbers for cells in in_step], list(rest.values()), stamps)
    if own is None:
        clock.signal = max(leads, key=lambda cells: cells.count).numbers
        if not is_ours:  # which has a row for every sample
            clock.counter = find_counter(
                [c for c in table.columns if c not in in_step], table.times
            )
        return _grid(time, clock, len(table.lines)), {}
    texts = [c for c in table.columns if len(c.words) and not (c.count or is_ours)]
    if [cells for cells in texts if not cells.lift_words(own)]:
        table.contents.left_out.append("some of the text on rows that hold no sample of the leads")
    row_fs, clock.stated_fs = clock.stated_fs, None
    timestamps = time.cells.numbers if time else np.arange(len(own), dtype=float)
    table.keep(own)
    clock.signal = leads[0].numbers
    if time and not time.is_index:
        grid = _grid(time, clock, len(table.lines))
    elif row_fs or clock.fs:  # a stated rate is that of the rows, and the user's is the ECG's
        period = mean_period(np.arange(own.sum()), timestamps[own])
        grid = clock.place(timestamps[own], 1 / (row_fs or period * (clock.fs or 0)))
    else:
        grid = clock.place_unstamped(len(table.lines))
    times = timestamps * grid.unit_s * grid.fs
    return grid, {c: at_own_rate(values, times, own, grid) for c, values in rest.items()}


def _grid(time: TimeColumn | None, clock: Clock, size: int) -> SampleGrid:
    rate = clock.known_fs
    if time and time.is_index and rate:
        grid = replace(clock, counter=None).place(time.cells.numbers, 1 / rate)
        return replace(grid, as_stamped=False)
    if time and not time.is_index:
        try:
            return clock.place(time.cells.numbers, time.unit_s)
        except TooCoarseError:
            if not (clock.fs or (rate and not steps(time.cells.numbers).any())):
                raise
    return clock.place_unstamped(size)
