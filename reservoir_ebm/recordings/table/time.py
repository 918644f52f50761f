"""Which columns of a table are time or a counter, and what is kept of them."""

import re
from dataclasses import dataclass, field
from itertools import permutations
from pathlib import Path

import numpy as np
import polars as pl

from reservoir_ebm.core.spans import CHUNK
from reservoir_ebm.errors import InputError
from reservoir_ebm.recordings.clock.counter import Counter, read_counter
from reservoir_ebm.recordings.clock.grid import SampleGrid
from reservoir_ebm.recordings.clock.placing import OTHER_RATE
from reservoir_ebm.recordings.contents import Channel, Column, FileContents
from reservoir_ebm.recordings.leads import LOOK, is_counter, rises, steps
from reservoir_ebm.recordings.limits import extremes
from reservoir_ebm.recordings.quantise import decimals_of
from reservoir_ebm.recordings.table import stamps
from reservoir_ebm.recordings.table.cells import Cells, mostly
from reservoir_ebm.recordings.table.headings import join_heading, says_counter, says_device_counter
from reservoir_ebm.recordings.table.layout import DATE
from reservoir_ebm.recordings.table.settings import stated_start
from reservoir_ebm.signals.kinds import DEFAULT, kind_of, says_time
from reservoir_ebm.signals.units import SECONDS

HEAD = 100  # rows


@dataclass
class TimeColumn:
    """Its cells' `values` are the time, in ticks of `unit_s` seconds if that is known."""

    cells: Cells
    unit_s: float | None = None
    start: stamps.Start = field(default_factory=stamps.Start)
    is_index: bool = False  # counts samples, so shows lost ones but no rate
    is_text: bool = False


def find_times(path: Path, columns: list[Cells]) -> list[TimeColumn]:
    """The time columns, the best clock first: the finest, and a device's count before a date."""
    times = []
    dates = [c for c in columns if mostly(DATE.fullmatch, c.first_words())]
    for cells in columns:
        if mostly(stamps.is_stamp, cells.first_words()):
            text, first = cells.text(), cells.words[0]
            if dates and not DATE.search(first) and ":" in first:
                text = dates[0].text().fill_null(strategy="forward") + " " + text
            found = stamps.parse_stamps(text)
            cells.recode(found.times)
            times.append(TimeColumn(cells, found.unit_s, found.start, is_text=True))
        elif cells.count > 1 and len(columns) > 1 and (time := _numeric_time(cells)):
            times.append(time)
    for part, whole in permutations(times, 2):
        if _are_two_rates(part, whole):
            raise InputError(
                f"{path}: its channels have times and rates of their own. Export the ECG with "
                "its time column alone."
            )
        if _is_fraction_of(part, whole):
            _add_fraction(whole, part)
            return [*sorted((t for t in times if t is not part), key=_merit, reverse=True), part]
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
    first, second = (steps(t.cells.values)[:HEAD].sum() for t in (one, other))
    return bool(0 < OTHER_RATE * first < second < 100 * first)


def _is_fraction_of(part: TimeColumn, whole: TimeColumn) -> bool:
    """True if `part` starts again from zero whenever `whole`, in seconds, goes up."""
    if not part.unit_s or whole.unit_s not in (1.0, None):
        return False
    fraction, seconds = part.cells.values[:CHUNK] * part.unit_s, whole.cells.values[:CHUNK]
    starts_again = np.diff(fraction) < -0.5
    below_one = extremes(fraction)[1] < 1
    return bool(below_one and starts_again.any() and (np.diff(seconds)[starts_again] >= 1).all())


def _add_fraction(whole: TimeColumn, part: TimeColumn) -> None:
    seconds, fraction = whole.cells.values, part.cells.values * (part.unit_s or 1)
    if (time := whole.start.time) and np.isfinite(fraction[0]):
        whole.start = whole.start._replace(time=time.replace(microsecond=int(fraction[0] * 1e6)))
    whole.cells.recode(seconds - extremes(seconds)[0] + fraction)
    whole.unit_s, whole.is_index, whole.is_text = 1.0, False, False


def _merit(time: TimeColumn) -> tuple[bool, float, bool, bool, bool]:
    moves = steps(time.cells.values)
    fineness = round(np.count_nonzero(moves) / len(time.cells.values[:LOOK]), 1)
    usable = bool(moves.any()) and not time.is_index
    may_count_rows = usable and not time.unit_s and not time.start.time and np.median(moves) == 1
    named = says_time(time.cells.name) or time.is_text
    return usable, fineness, not may_count_rows, named, time.start.time is None


def _numeric_time(cells: Cells) -> TimeColumn | None:
    values, unit_s = cells.values, SECONDS.get(cells.unit)
    if says_time(cells.name) or (unit_s and rises(values)):
        moves = steps(values)
        if not moves.any() or 0.1 < np.mean(moves[moves != 0] > 0) < 0.75:
            return None  # a duration, or a delay
    elif not rises(values):
        return None
    elif says_counter(cells.name) or (is_counter(values) and kind_of(cells.name) in (None, "ecg")):
        every_row = np.median(steps(values)) == 1 and steps(values).min() > 0
        return TimeColumn(cells, is_index=True) if every_row else None
    elif kind_of(cells.name, cells.unit) not in (None, DEFAULT.name):
        return None
    if found := stamps.recoded(values):
        cells.recode(found.times)
        return TimeColumn(cells, found.unit_s or unit_s, found.start)
    return TimeColumn(cells, unit_s, stamps.epoch_start(values[np.isfinite(values).argmax()]))


def find_counter(columns: list[Cells], times: list[TimeColumn]) -> Counter | None:
    """The device's own count. A bare row number is none: it may have been added after a loss."""
    clocks = [time.cells for time in times if not time.is_index]
    for cells in columns:
        named = says_device_counter(cells.name)
        may_count = named or kind_of(cells.name) is None or says_counter(cells.name)
        if cells.count > 1 and may_count and cells not in clocks:
            counter = read_counter(cells.name, cells.values, is_named=named)
            if counter and (named or counter.turn):
                return counter
    return None


def add_times(
    contents: FileContents, times: list[TimeColumn], grid: SampleGrid, above: list[str]
) -> None:
    """Keep every time column for a table that is written later, and take the start from them."""
    for time in times:
        cells, is_clock = time.cells, time is times[0] and grid.as_stamped
        if cells.given is None:
            column = pl.Series(numbers := grid.spread(cells.values))
            if is_clock and len(grid.lost):
                grid.complete(numbers, decimals_of(Channel("", "", numbers)))
                column = pl.Series(numbers)
        else:
            column, is_clock = stamps.spread(cells.given, grid), is_clock and time.is_text
            is_clock = is_clock and (not len(grid.lost) or stamps.complete_stamps(column, grid))
        contents.timed |= bool(is_clock)
        heading = cells.heading or join_heading(cells.name, cells.unit)
        if not cells.heading and cells.name.startswith("column "):
            heading = "index" if time.is_index else "time"
        contents.columns.append(Column(heading, column, True))
    sound = times if grid.starts_right else times[1:]
    starts = [time.start for time in sorted(sound, key=lambda time: time.unit_s != 1.0)]
    if (stated := stated_start(above)) and stamps.is_stamp(stated):
        starts.append(stamps.parse_stamps(pl.Series([stated])).start)
    if known := [s for s in starts if s.date] + [s for s in starts if s.time]:
        contents.date, contents.time, doubtful = known[0]
        contents.dated = any(known[0] is time.start for time in times)
        contents.notes += [
            f"the date {doubtful} can be read in two ways or none, so the start has only a time "
            "of day; write dates as 2024-03-09"
        ] * bool(doubtful)
