"""Delimited text, as devices and spreadsheets write it: one sample a row, in any layout."""

import re
from dataclasses import replace
from pathlib import Path

import numpy as np

from reservoir_ebm.errors import InputError
from reservoir_ebm.recordings.clock.placing import SampleGrid
from reservoir_ebm.recordings.contents import Channel, Column, FileContents, Request
from reservoir_ebm.recordings.leads import is_counter, pick_leads, steps
from reservoir_ebm.recordings.limits import extremes
from reservoir_ebm.recordings.quantise import decimals_of
from reservoir_ebm.recordings.table.cells import TEXT, Cells, read_cells
from reservoir_ebm.recordings.table.header import (
    Header,
    find_header,
    from_text,
    stated_rate,
    stated_start,
)
from reservoir_ebm.recordings.table.headings import join_heading, split_heading
from reservoir_ebm.recordings.table.layout import SPACES, Layout, find_layout
from reservoir_ebm.recordings.table.marks import MEASURED_WORD, find_companions, read_marks
from reservoir_ebm.recordings.table.rows import (
    copies,
    first_out_of_order,
    refuse_packets,
    refuse_stacked,
)
from reservoir_ebm.recordings.table.stamps import complete_stamps, is_stamp, parse_stamps
from reservoir_ebm.recordings.table.time import TimeColumn, find_times, place, sample_rows
from reservoir_ebm.signals.kinds import says_ecg, says_time

_GROUPED = re.compile(r"[-+]?[1-9]\d{0,2}(?:[.,]\d{3})+")


def read_table(path: Path, request: Request) -> FileContents:
    fs, asked = request
    layout = find_layout(path)
    header = find_header(layout)
    companions = find_companions(header.headings, layout.sample)
    aside = {position for some in companions.values() for position in some.values()}
    columns = _named_columns(path, layout, header, aside)
    by_position = {cells.position: cells for cells in columns}
    times = find_times([cells for cells in columns if cells.position not in aside])
    clock = times[0] if times else None
    aside |= {time.cells.position for time in times}
    others = [cells for cells in columns if cells.position not in aside]

    rows = sample_rows(path, columns, times)
    lines = np.arange(len(rows), dtype=np.int32)[rows] + len(layout.above) + 1
    remarks = any(not rows[cells.word_rows[cells.real_words()]].all() for cells in columns)
    _keep(rows, columns, times)
    refuse_stacked(path, others)
    notes = []
    if clock and len(twice := copies(clock.stamps.timestamps, others)):
        notes.append(
            f"rows that repeat an earlier one in time and value were read once: {len(twice):,}, "
            f"from line {lines[twice[0]]}"
        )
        once = np.isin(np.arange(len(lines)), twice, invert=True)
        _keep(once, columns, times)
        lines = lines[once]
    if clock and (early := first_out_of_order(clock.stamps.timestamps)):
        notes.append(
            f"line {lines[early]} is out of order by its time; rows are taken as they stand, "
            "so sort them if the time is right"
        )
    numeric = [c for c in others if c.count > len(c.words) / 20 or says_ecg(c.name)]
    if not numeric:
        for cells in others:
            _check_spelling(path, layout, cells, lines)
        raise InputError(f"{path} has no column of ECG values, only time or text.")
    refuse_packets(path, [cells.numbers for cells in numeric])
    channels = [
        Channel(c.name, c.unit, c.numbers, is_lead=c.position in companions, heading=c.heading)
        for c in numeric
    ]
    leads = [numeric[n] for n in pick_leads(path, channels, asked)]
    if clock:
        timing = [] if clock.is_text else [clock.cells]
    else:  # a time that cannot be read hides the gaps that it would show
        timing = [cells for cells in others if says_time(cells.name)]
    for cells in leads + timing:
        _check_spelling(path, layout, cells, lines)
    if not any(cells.count for cells in leads):
        raise InputError(f"{path}: the column {leads[0].name!r} holds no numbers.")

    grid, placed = place(path, clock, lines, fs, stated_rate(header.rest), len(columns))
    contents = FileContents(
        "table", grid.fs, [], [path], details=header.rest + ["remarks"] * remarks
    )
    contents.notes += notes
    contents.names_are_sure = any(says_time(time.cells.name) for time in times)
    _add_times(contents, times, grid, placed, header)
    as_numbers = set()
    for cells, channel in zip(numeric, channels, strict=True):
        is_lead = any(cells is lead for lead in leads)
        if is_lead or channel.is_lead or says_ecg(cells.name) or not cells.real_words().any():
            channel.values = cells.numbers = grid.spread(cells.numbers)
            if channel.is_lead:
                beside = {kind: by_position[n] for kind, n in companions[cells.position].items()}
                channel.marks = read_marks(path, beside, grid, lines)
            contents.channels.append(channel)
            as_numbers.add(cells.position)
            if not placed and not is_lead:
                contents.notes += _skips(channel, lines)
    order = [cells.position for cells in numeric if cells.position in as_numbers]
    contents.leads = [order.index(cells.position) for cells in leads]
    for cells in others:
        if cells.position not in as_numbers:
            cells.words = np.array([from_text(word) for word in cells.words.tolist()], TEXT)
            contents.columns.append(
                Column(cells.heading or cells.name, grid.spread(cells.text()), False)
            )
    return contents


def _keep(rows: np.ndarray, columns: list[Cells], times: list[TimeColumn]) -> None:
    if not rows.all():
        for cells in columns:
            cells.keep(rows)
        for time in times:
            time.stamps = time.stamps.of_rows(rows)


def _named_columns(path: Path, layout: Layout, header: Header, ours: set[int]) -> list[Cells]:
    named = max((n + 1 for n, heading in enumerate(header.headings) if heading), default=0)
    columns = read_cells(path, layout, named, dict.fromkeys(ours, MEASURED_WORD))
    usual = max(named, int(np.median([len(row) for row in layout.sample if row] or [0])))
    for cells in columns:
        n = cells.position
        cells.heading = header.headings[n] if n < named else ""
        cells.name, cells.unit = split_heading(cells.heading)
        cells.name = cells.name or f"column {n + 1}"
        if not cells.unit and n < len(header.units) and header.units[n] not in ("-", "unit"):
            cells.unit, cells.heading = header.units[n], ""
        held = ~np.isnan(cells.numbers)
        held[cells.word_rows] = True
        if named and n >= len(header.headings) and cells.count:
            odd, problem = ~np.isnan(cells.numbers), "more numbers than the header has names"
        elif layout.separator == SPACES and n == usual - 1 >= 2 and cells.count > len(held) / 2:
            odd = ~held & ~np.isnan(columns[1].numbers)
            problem = "too few values, and spaces do not say which is missing"
        else:
            continue
        if odd.any():
            raise InputError(
                f"{path}, line {odd.argmax() + len(layout.above) + 1} has {problem}. "
                "Check its separators and decimal marks."
            )
    return [cells for cells in columns if cells.count or len(cells.words) or cells.heading]


def _check_spelling(path: Path, layout: Layout, cells: Cells, lines: np.ndarray) -> None:
    """Refuse numbers that would be misread, or taken for missing samples and painted over."""
    words = cells.words[:100_000].tolist()
    odd = {word: row for row, word in reversed(list(enumerate(words))) if re.search(r"\d", word)}
    if len(odd) > max(5, len(lines) / 10_000):
        word = min(odd, key=odd.__getitem__)
        raise InputError(
            f"{path}, line {lines[cells.word_rows[odd[word]]]}: {word[:40]!r} in the column "
            f"{cells.name!r} is not a plain number, nor are many more. Save the column as numbers, "
            "with no units, brackets or thousands separators and the minus sign in front, "
            "or dates as 2024-03-09 10:00:00.004."
        )
    sample = [row[cells.position] for row in layout.sample if cells.position < len(row)]
    marked = [cell for cell in sample if re.search(r"\d[.,]\d", cell)]
    bare = [cell for cell in sample if re.fullmatch(r"[-+]?\d{2,3}", cell)]
    if marked and len(bare) > len(sample) / 20 and all(map(_GROUPED.fullmatch, marked)):
        row = next(n for n, some in enumerate(layout.sample) if marked[0] in some)
        line, cell = len(layout.above) + 1 + row, marked[0]
    elif bare and not marked and len(late := _could_be_thousands(cells.numbers)):
        line, cell = lines[late[0]], f"{cells.numbers[late[0]]:.3f}"
    else:
        return
    raise InputError(
        f"{path}, line {line}: {cell!r} in the column {cells.name!r} could hold a decimal mark "
        "or a thousands separator. Save the numbers with no thousands separators."
    )


def _could_be_thousands(numbers: np.ndarray) -> np.ndarray:
    """The rows of a few small fractions in a column of whole numbers that stop short of 1,000."""
    rows = np.flatnonzero(numbers % 1 > 0)
    sizes, largest = np.abs(numbers[rows]), np.abs(extremes(numbers)).max()
    return rows if 500 < largest < 1000 and np.all((sizes > 1) & (sizes < 100)) else rows[:0]


def _add_times(
    contents: FileContents, times: list[TimeColumn], grid: SampleGrid, placed: bool, header: Header
) -> None:
    """Keep every time column for a table that is written later, and take the start from them."""
    for time in times:
        cells = time.cells.text() if time.is_text else time.cells.numbers
        time.cells.clear()  # a day of stamps as text takes a gigabyte, and `spread` copies them
        time.stamps = replace(time.stamps, timestamps=np.empty(0))
        cells = grid.spread(cells)
        if placed and time is times[0] and not time.is_part:
            if time.is_text:
                contents.timed = complete_stamps(cells, grid)
            else:
                places = decimals_of(Channel("", "", cells)) if len(grid.lost) else None
                grid.complete(cells, places)
                # A count of samples or of a device's timestamps does not give the rate by itself.
                contents.timed = not time.is_index and grid.has_time_unit()
        heading = time.cells.heading or join_heading(time.cells.name, time.cells.unit)
        if not time.cells.heading and time.cells.name.startswith("column "):
            heading = "index" if time.is_index else "time"
        contents.columns.append(Column(heading, cells, True))
    starts = sorted((time.stamps for time in times), key=lambda stamps: stamps.unit_s != 1.0)
    if (stated := stated_start(header.rest)) and is_stamp(stated):
        starts.append(parse_stamps(np.array([stated], TEXT)))
    known = [s for s in starts if s.date] + [s for s in starts if s.time]
    if known:
        contents.date, contents.time = known[0].date, known[0].time
        contents.dated = any(known[0] is time.stamps for time in times)
        if known[0].doubtful_date:
            contents.notes.append(
                f"the date {known[0].doubtful_date} can be read in two ways or none, "
                "so the start has only a time of day; write dates as 2024-03-09"
            )


def _skips(channel: Channel, lines: np.ndarray) -> list[str]:
    """A counter that wraps round shows that rows were lost, but not how many."""
    moves = steps(channel.values)
    if not is_counter(channel.values) or not (moves > 1).any():
        return []
    return [
        f"the counter {channel.name} skips near line {lines[(moves > 1).argmax() + 1]}: rows may "
        "be lost there, but with no time column the gap has no length and is not filled"
    ]
