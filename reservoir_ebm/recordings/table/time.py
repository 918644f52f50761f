"""Which columns of a table are time, which rows are samples, and where each row belongs."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import permutations
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from reservoir_ebm.core.spans import CHUNK, spans_of
from reservoir_ebm.errors import InputError
from reservoir_ebm.recordings.clock.placing import (
    FS_TOLERANCE,
    SampleGrid,
    TooCoarseError,
    place_rows,
    rises,
)
from reservoir_ebm.recordings.leads import is_counter, steps
from reservoir_ebm.recordings.limits import extremes
from reservoir_ebm.recordings.table.cells import Cells
from reservoir_ebm.recordings.table.headings import says_counter
from reservoir_ebm.recordings.table.layout import DATE
from reservoir_ebm.recordings.table.stamps import Stamps, epoch_start, is_stamp, parse_stamps
from reservoir_ebm.signals.kinds import kind_of, says_time
from reservoir_ebm.signals.units import SECONDS

MAX_TOTALS = 5


@dataclass
class TimeColumn:
    cells: Cells
    stamps: Stamps
    is_text: bool = False
    is_index: bool = False  # counts samples, so shows lost ones but no rate
    is_part: bool = False  # the cells hold only the whole seconds of the stamps


def find_times(columns: list[Cells]) -> list[TimeColumn]:
    """The time columns, the best clock first: the finest, and a device's count before a date."""
    times = []
    dates = [c for c in columns if _mostly(c, DATE.fullmatch)]
    for cells in columns:
        if _mostly(cells, is_stamp):
            text = cells.text()
            if dates and not DATE.search(cells.words[0]) and ":" in cells.words[0]:
                text = np.strings.strip(dates[0].text() + " " + text)
            times.append(TimeColumn(cells, parse_stamps(text), is_text=True))
        elif cells.count > 1 and len(columns) > 1 and (found := _numeric_time(cells)):
            times.append(found)
    for part, whole in permutations(times, 2):
        if _is_fraction_of(part.stamps, whole.stamps):
            rest = [_joined(whole, part) if t is whole else t for t in times if t is not part]
            return [*sorted(rest, key=_merit, reverse=True), part]
    return sorted(times, key=_merit, reverse=True)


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
    return replace(whole, stamps=stamps, is_index=False, is_part=True)


def _merit(time: TimeColumn) -> tuple[bool, float, bool, bool]:
    moves = int(np.count_nonzero(steps(time.stamps.timestamps)))
    fineness = round(moves / min(len(time.cells.numbers), CHUNK), 1)
    named = says_time(time.cells.name) or time.is_text
    return moves > 0 and not time.is_index, fineness, named, time.stamps.time is None


def _mostly(cells: Cells, test: Callable[[str], object]) -> bool:
    passed = [bool(test(word)) for word in cells.words[:200].tolist()]
    return len(cells.words) > cells.count and 2 * sum(passed) > len(passed)


def _numeric_time(cells: Cells) -> TimeColumn | None:
    values = cells.numbers
    unit_s = SECONDS.get(cells.unit)
    if says_time(cells.name) or (unit_s and rises(values)):
        moves = steps(values)
        moves = moves[moves != 0]
        if len(moves) and not 0.1 < np.mean(moves > 0) < 0.75:  # else it is a duration, or a delay
            start = epoch_start(values[np.isfinite(values).argmax()])
            return TimeColumn(cells, Stamps(values, unit_s, *start))
        return None
    if not rises(values) or (
        kind_of(cells.name, cells.unit) not in (None, "ecg") and not says_counter(cells.name)
    ):
        return None
    if is_counter(values) or says_counter(cells.name):
        every_row = np.median(steps(values)) == 1 and steps(values).min() > 0
        return TimeColumn(cells, Stamps(values, None), is_index=True) if every_row else None
    return TimeColumn(
        cells, Stamps(values, None, *epoch_start(values[np.isfinite(values).argmax()]))
    )


def sample_rows(path: Path, columns: list[Cells], times: list[TimeColumn]) -> NDArray[np.bool_]:
    """Which rows are samples, and not empty lines, remarks or a footer."""
    numbered = np.zeros(len(columns[0].numbers), dtype=bool)
    for cells in columns:
        numbered |= ~np.isnan(cells.numbers)
    if times and (stamped := ~np.isnan(times[0].stamps.timestamps)).sum() > numbered.sum() / 2:
        rows = numbered | stamped
        for time in times:  # a word below the last stamp heads a row of totals
            worded = time.cells.word_rows[time.cells.real_words()]
            last = len(rows) - 1 - np.isnan(time.stamps.timestamps[::-1]).argmin()
            below = worded[worded > last]
            if numbered[below].sum() <= MAX_TOTALS:
                rows[below] = False
        top = int(rows.argmax())
        if not stamped[top] and any(_is_length(cells.numbers[top:]) for cells in columns):
            rows[top] = False
        return rows
    held = numbered.copy()
    for cells in columns:
        held[cells.word_rows[~cells.real_words()]] = True
    if not held.any():
        raise InputError(f"{path} holds no samples.")
    runs = spans_of(held)
    if len(runs) > 2 and np.mean(runs[:, 1] - runs[:, 0] == 1) > 0.9:
        raise InputError(
            f"{path} is double-spaced. With no time column, each blank line would be a missing "
            "sample. Remove the blank lines."
        )
    held[runs[0, 0] : runs[-1, 1]] = True
    return held


def _is_length(numbers: NDArray[np.float64]) -> bool:
    """True if the first number is no sample but their count, which some programs put there."""
    return bool(numbers[0] % 1 == 0 and numbers[0] > 10 * np.abs(extremes(numbers[1:])).max())


def place(
    path: Path,
    clock: TimeColumn | None,
    lines: NDArray[np.integer],
    fs: float | None,
    stated_fs: float | None,
    width: int,
) -> tuple[SampleGrid, bool]:
    """The rows' places, and whether the clock gave them. `lines` holds each row's line number."""
    rate = fs or stated_fs
    if clock and (rate or not clock.is_index):
        try:
            grid = place_rows(
                path,
                clock.stamps.timestamps,
                unit_s=1 / rate if rate and clock.is_index else clock.stamps.unit_s,
                fs=fs,
                stated_fs=stated_fs,
                width=width,
                where=lambda row: f"line {lines[row]}",
            )
        except TooCoarseError:
            if not (fs or (stated_fs and not steps(clock.stamps.timestamps).any())):
                raise
        else:
            return grid, True
    if rate is None:
        raise InputError(
            f"{path} has no time column and states no one rate; give the rate with --fs."
        )
    if fs and stated_fs and abs(fs / stated_fs - 1) > FS_TOLERANCE:
        raise InputError(f"{path} says {stated_fs:g} Hz, but --fs says {fs:g}. Leave out --fs.")
    nothing = np.empty(0, dtype=np.int64)
    return SampleGrid(rate, 1.0, nothing, nothing), False
