"""Which columns of a table are time or a counter, and what is kept of them."""

import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import permutations
from pathlib import Path

import numpy as np

from reservoir_ebm.core.spans import CHUNK
from reservoir_ebm.errors import InputError
from reservoir_ebm.recordings.clock.counter import Counter, read_counter
from reservoir_ebm.recordings.clock.grid import SampleGrid
from reservoir_ebm.recordings.clock.timestamps import OTHER_RATE, rises
from reservoir_ebm.recordings.contents import Channel, Column, FileContents
from reservoir_ebm.recordings.leads import is_counter, steps
from reservoir_ebm.recordings.limits import extremes
from reservoir_ebm.recordings.quantise import decimals_of
from reservoir_ebm.recordings.table.cells import Cells
from reservoir_ebm.recordings.table.headings import join_heading, says_counter, says_device_counter
from reservoir_ebm.recordings.table.layout import DATE
from reservoir_ebm.recordings.table.packed import PackedText, PackedTimes
from reservoir_ebm.recordings.table.settings import stated_start
from reservoir_ebm.recordings.table.stamps import (
    Stamps,
    complete_stamps,
    epoch_start,
    is_stamp,
    parse_stamps,
    recoded,
)
from reservoir_ebm.signals.kinds import DEFAULT, kind_of, says_time
from reservoir_ebm.signals.units import SECONDS

HEAD = 100  # rows


@dataclass
class TimeColumn:
    cells: Cells
    stamps: Stamps
    is_text: bool = False
    is_index: bool = False  # counts samples, so shows lost ones but no rate
    is_recoded: bool = False  # the cells do not hold the stamps as they stand


def find_times(path: Path, columns: list[Cells]) -> list[TimeColumn]:
    """The time columns, the best clock first: the finest, and a device's count before a date."""
    times = []
    dates = [c for c in columns if _mostly(c, DATE.fullmatch)]
    for cells in columns:
        if _mostly(cells, is_stamp):
            text = cells.text()
            first = cells.first_words()[0]
            if dates and not DATE.search(first) and ":" in first:
                days = dates[0].text()
                text = PackedText(np.strings.strip(days[at] + " " + b) for at, b in text.blocks())
            times.append(TimeColumn(cells, parse_stamps(text), is_text=True))
        elif cells.count > 1 and len(columns) > 1 and (found := _numeric_time(cells)):
            times.append(found)
    for part, whole in permutations(times, 2):
        if _are_two_rates(part, whole):
            raise InputError(
                f"{path}: its channels have times and rates of their own. Export the ECG with "
                "its time column alone."
            )
        if _is_fraction_of(part.stamps, whole.stamps):
            rest = [_joined(whole, part) if t is whole else t for t in times if t is not part]
            return [*sorted(rest, key=_merit, reverse=True), part]
    return sorted(times, key=_merit, reverse=True)


def _are_two_rates(one: TimeColumn, other: TimeColumn) -> bool:
    """True for columns of one name and unit, such as `time1` and `time2`, that run apart."""
    names = {(re.sub(r"[\W\d_]", "", t.cells.name), t.cells.unit) for t in (one, other)}
    if (
        len(names) > 1
        or not says_time(one.cells.name)
        or abs(one.cells.position - other.cells.position) < 2
    ):
        return False
    first, second = (steps(t.stamps.timestamps)[:HEAD].sum() for t in (one, other))
    return bool(0 < OTHER_RATE * first < second < 100 * first)


def _is_fraction_of(part: Stamps, whole: Stamps) -> bool:
    """True if `part` starts again from zero whenever `whole`, in seconds, goes up."""
    if not part.unit_s or whole.unit_s not in (1.0, None):
        return False
    fraction, seconds = part.timestamps[:CHUNK] * part.unit_s, whole.timestamps[:CHUNK]
    starts_again = np.diff(fraction) < -0.5
    below_one = extremes(fraction)[1] < 1
    return bool(below_one and starts_again.any() and (np.diff(seconds)[starts_again] >= 1).all())


def _joined(whole: TimeColumn, part: TimeColumn) -> TimeColumn:
    fraction = part.stamps.timestamps * (part.stamps.unit_s or 1)
    start = whole.stamps.time
    if start and np.isfinite(fraction[0]):
        start = start.replace(microsecond=int(fraction[0] * 1e6))
    timestamps = whole.stamps.timestamps - extremes(whole.stamps.timestamps)[0] + fraction
    stamps = replace(whole.stamps, timestamps=timestamps, unit_s=1.0, time=start)
    return replace(whole, stamps=stamps, is_index=False, is_recoded=True)


def _merit(time: TimeColumn) -> tuple[bool, float, bool, bool, bool]:
    moves = steps(time.stamps.timestamps)
    fineness = round(np.count_nonzero(moves) / min(len(time.cells.numbers), CHUNK), 1)
    usable = bool(moves.any()) and not time.is_index
    may_count_rows = (
        usable and not time.stamps.unit_s and not time.stamps.time and np.median(moves) == 1
    )
    named = says_time(time.cells.name) or time.is_text
    return usable, fineness, not may_count_rows, named, time.stamps.time is None


def _mostly(cells: Cells, test: Callable[[str], object]) -> bool:
    passed = [bool(test(word)) for word in cells.first_words()]
    return 2 * sum(passed) > len(passed)


def _numeric_time(cells: Cells) -> TimeColumn | None:
    values = cells.numbers
    unit_s = SECONDS.get(cells.unit)
    if says_time(cells.name) or (unit_s and rises(values)):
        moves = steps(values)
        moves = moves[moves != 0]
        if len(moves) and not 0.1 < np.mean(moves > 0) < 0.75:  # else it is a duration, or a delay
            if stamps := recoded(values):
                stamps = replace(stamps, unit_s=stamps.unit_s or unit_s)
                return TimeColumn(cells, stamps, is_recoded=True)
            start = epoch_start(values[np.isfinite(values).argmax()])
            return TimeColumn(cells, Stamps(values, unit_s, *start))
        return None
    if not rises(values) or (
        kind_of(cells.name, cells.unit) not in (None, DEFAULT.name) and not says_counter(cells.name)
    ):
        return None
    if is_counter(values) or says_counter(cells.name):
        every_row = np.median(steps(values)) == 1 and steps(values).min() > 0
        return TimeColumn(cells, Stamps(values, None), is_index=True) if every_row else None
    if stamps := recoded(values):
        return TimeColumn(cells, stamps, is_recoded=True)
    return TimeColumn(
        cells, Stamps(values, None, *epoch_start(values[np.isfinite(values).argmax()]))
    )


def find_counter(columns: list[Cells], times: list[TimeColumn]) -> Counter | None:
    """The device's own count. A bare row number is none: it may have been added after a loss."""
    clocks = [time.cells for time in times if not time.is_index]
    for cells in columns:
        named = says_device_counter(cells.name)
        may_count = named or kind_of(cells.name) is None or says_counter(cells.name)
        if cells.count > 1 and may_count and cells not in clocks:
            counter = read_counter(cells.name, cells.numbers, is_named=named)
            if counter and (named or counter.turn):
                return counter
    return None


def add_times(
    contents: FileContents, times: list[TimeColumn], grid: SampleGrid, above: list[str]
) -> None:
    """Keep every time column for a table that is written later, and take the start from them."""
    for time in times:
        is_clock = time is times[0] and grid.as_stamped and not time.is_recoded
        time.stamps = replace(time.stamps, timestamps=np.empty(0))
        cells: PackedTimes | PackedText
        if time.is_text and not len(grid.lost):
            cells = time.cells.text()
        elif time.is_text:
            cells = PackedText()
            for rows, block in time.cells.text().blocks():
                spread = grid.within(rows).spread(block)
                is_clock = is_clock and complete_stamps(spread, grid.within(rows))
                cells.append(spread.tolist())
        else:
            numbers = grid.spread(time.cells.numbers)
            if is_clock and len(grid.lost):
                grid.complete(numbers, decimals_of(Channel("", "", numbers)))
            cells = PackedTimes(numbers)
        time.cells.clear()
        contents.timed |= bool(is_clock)
        heading = time.cells.heading or join_heading(time.cells.name, time.cells.unit)
        if not time.cells.heading and time.cells.name.startswith("column "):
            heading = "index" if time.is_index else "time"
        contents.columns.append(Column(heading, cells, True))
    starts = sorted((time.stamps for time in times), key=lambda stamps: stamps.unit_s != 1.0)
    if (stated := stated_start(above)) and is_stamp(stated):
        starts.append(parse_stamps(PackedText([np.array([stated])])))
    known = [s for s in starts if s.date] + [s for s in starts if s.time]
    if known:
        contents.date, contents.time = known[0].date, known[0].time
        contents.dated = any(known[0] is time.stamps for time in times)
        if known[0].doubtful_date:
            contents.notes.append(
                f"the date {known[0].doubtful_date} can be read in two ways or none, "
                "so the start has only a time of day; write dates as 2024-03-09"
            )
