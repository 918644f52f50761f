"""Delimited text, as devices and spreadsheets write it: one sample a row, in any layout."""

import gzip
from dataclasses import replace
from pathlib import Path
from typing import BinaryIO, cast

import numpy as np

from reservoir_ebm.errors import InputError
from reservoir_ebm.recordings.clock.grid import SampleGrid
from reservoir_ebm.recordings.clock.period import mean_period
from reservoir_ebm.recordings.clock.placing import Clock, TooCoarseError
from reservoir_ebm.recordings.contents import Column, FileContents, Request
from reservoir_ebm.recordings.leads import left_for_its_rate, pick_leads, steps
from reservoir_ebm.recordings.limits import refusing
from reservoir_ebm.recordings.table.cells import Cells, Table, read_cells
from reservoir_ebm.recordings.table.header import GUARDED, Header, find_header, named_by
from reservoir_ebm.recordings.table.intervals import refuse_intervals
from reservoir_ebm.recordings.table.layout import find_layout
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
    table = read_cells(text, layout, header, aside)
    if not request.leads:
        refuse_intervals(path, table.columns)
    times = find_times(path, [cells for cells in table.columns if cells.position not in aside])
    aside |= {time.cells.position for time in times}
    others = [cells for cells in table.columns if cells.position not in aside]
    _keep_samples(table, times, others, header, contents)
    zeroed = [line for line in text.zeroed_lines if line < table.lines[-1]]  # else unused space

    numeric = [c for c in others if c.count > len(c.words) / 20 or says_ecg(c.name)]
    if not numeric:
        for cells in others:
            check_spelling(table, cells)
        raise InputError(f"{path} has no column of values, only time or text.")
    refuse_packets(path, [cells.values for cells in numeric])
    by_position = {cells.position: cells for cells in table.columns}
    beside = {
        cells: {kind: by_position[n] for kind, n in companions[cells.position].items()}
        for cells in numeric
        if cells.position in companions
    }
    for cells, some in beside.items():
        cells.is_lead, cells.stated_kind = True, read_kind(some)
    leads = _leads(path, numeric, request, contents.notes)
    # A time that cannot be read hides the gaps that it would show.
    timing = [t.cells for t in times[:1] if not t.is_text]
    for cells in leads + (timing if times else [c for c in others if says_time(c.name)]):
        check_spelling(table, cells)
    if not any(cells.count for cells in leads):
        raise InputError(f"{path}: the column {leads[0].name!r} holds no numbers.")

    kinds = [cells.kind or DEFAULT.name for cells in leads]
    in_step = [c for c in numeric if c in leads or c.is_lead or c.kind in kinds]
    signals = [cells for cells in numeric if cells in in_step or not cells.real_words().any()]
    stated_fs = header.fs or stated_rate(header.rest, kinds) or stated_rate(text.settings, kinds)
    clock = Clock(path, request.fs, stated_fs, width=len(table.columns), notes=contents.notes)
    clock.kind = max((KINDS[kind] for kind in kinds), key=lambda kind: kind.least_fs)
    clock.where = lambda row: f"line {table.lines[row]}"
    contents.channels, contents.leads = [*signals], [signals.index(cells) for cells in leads]
    grid = _place(table, times, clock, in_step, contents)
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
    for cells, some in beside.items():
        cells.marks = read_marks(table, some, grid)
    contents.timed &= all(channel.per_frame == 1 for channel in contents.channels)
    for cells in (cells for cells in others if cells not in signals):
        words = spread(cells.text().str.replace(GUARDED, "$1"), grid)
        contents.columns.append(Column(cells.heading or cells.name, words, False))
    for channel in contents.channels:
        if channel.name.lower() == CARDIAC and not (channel.is_lead or channel.stated_kind):
            channel.stated_kind = heart_kind(channel.values, contents.rate(channel))
    return contents


def _keep_samples(
    table: Table,
    times: list[TimeColumn],
    others: list[Cells],
    header: Header,
    contents: FileContents,
) -> None:
    """Drop the rows that are no samples, or that came twice."""
    path, time = table.path, next(iter(times), None)
    rows = sample_rows(path, table.columns, times)
    again = repeated_headers(table, time.cells.values if time else None)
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
    if time and len(twice := copies(time.cells.values, others)):
        contents.notes.append(
            f"rows that repeat an earlier one in time and value were read once: {len(twice):,}, "
            f"from line {table.lines[twice[0]]}"
        )
        table.keep(np.isin(np.arange(len(table.lines)), twice, invert=True))
    if time and (early := first_out_of_order(time.cells.values)):
        contents.notes.append(
            f"line {table.lines[early]} is out of order by its time; rows are taken as they stand, "
            "so sort them if the time is right"
        )


def _leads(path: Path, numeric: list[Cells], request: Request, notes: list[str]) -> list[Cells]:
    """Those to fill. Blanks between the samples of a slower column are no gaps."""
    if not (request.leads or request.all_leads or any(c.kind == DEFAULT.name for c in numeric)):
        request = request._replace(leads=[c.name for c in numeric if c.name.lower() == CARDIAC])
    leads = [numeric[n] for n in pick_leads(path, numeric, request)]
    most = max(c.count for c in numeric if c in leads or c.is_lead)
    slower = [
        cells
        for cells in leads
        if cells.count < SLOWER * most and own_rows([cells.values], [], None) is not None
    ]
    if slower == leads:
        raise InputError(
            f"{path}: {slower[0].name!r} is slower than a column that was filled before, and a "
            "table holds marks at one rate. Fill it in the original file."
        )
    notes += [left_for_its_rate([c.name for c in slower])] if slower else []
    return [cells for cells in leads if cells not in slower]


def _place(
    table: Table,
    times: list[TimeColumn],
    clock: Clock,
    in_step: list[Cells],
    contents: FileContents,
) -> SampleGrid:
    """Put the channels on the leads' grid, or those with rows of their own on a finer one."""
    time, is_ours = next(iter(times), None), any(cells.is_lead for cells in in_step)
    leads = [contents.channels[n] for n in contents.leads]
    stamps = time.cells.values if time else None
    signals = [cells for cells in table.columns if cells in contents.channels]
    rest = {cells: cells.values for cells in signals if cells not in in_step and cells.count}
    own = own_rows([cells.values for cells in in_step], list(rest.values()), stamps)
    if own is None:
        clock.signal = max((c for c in in_step if c in leads), key=lambda c: c.count).values
        if not is_ours:  # which has a row for every sample
            clock.counter = find_counter([c for c in table.columns if c not in in_step], times)
        grid = _grid(time, clock, len(table.lines))
    else:
        texts = [c for c in table.columns if len(c.words) and not (c.count or is_ours)]
        if [cells for cells in texts if not cells.lift_words(own)]:
            contents.left_out.append("some of the text on rows that hold no sample of the leads")
        row_fs, clock.stated_fs = clock.stated_fs, None
        stamps = np.arange(len(own), dtype=float) if stamps is None else stamps
        table.keep(own)
        clock.signal = leads[0].values
        if (time and not time.is_index) or not (row_fs or clock.fs):
            grid = _grid(time, clock, len(table.lines))
        else:  # a stated rate is that of the rows, and the user's is the ECG's
            period = mean_period(np.arange(own.sum()), stamps[own])
            grid = clock.place(stamps[own], 1 / (row_fs or period * (clock.fs or 0)))
        stamps = stamps * grid.unit_s * grid.fs
        for cells, values in rest.items():
            cells.values, cells.per_frame = at_own_rate(values, stamps, own, grid)
    for cells in (cells for cells in signals if own is None or cells not in rest):
        cells.values = grid.spread(cells.values)
    return grid


def _grid(time: TimeColumn | None, clock: Clock, size: int) -> SampleGrid:
    rate = clock.known_fs
    if time and time.is_index and rate:
        grid = replace(clock, counter=None).place(time.cells.values, 1 / rate)
        return replace(grid, as_stamped=False)
    if time and not time.is_index:
        try:
            return clock.place(time.cells.values, time.unit_s)
        except TooCoarseError:
            if not (clock.fs or (rate and not steps(time.cells.values).any())):
                raise
    return clock.place_unstamped(size)
