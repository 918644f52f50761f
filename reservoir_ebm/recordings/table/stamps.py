"""Times written as text: ISO 8601, a time of day with or without a date, or a very long count."""

import datetime as dt
import re
import warnings
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from reservoir_ebm.core.arrays import Signal
from reservoir_ebm.core.spans import CHUNK, chunks
from reservoir_ebm.recordings.clock.grid import SampleGrid
from reservoir_ebm.recordings.limits import extremes
from reservoir_ebm.recordings.table.cells import LONG_COUNT
from reservoir_ebm.recordings.table.layout import DATE, PACKED, TIME_OF_DAY, is_value
from reservoir_ebm.recordings.table.packed import TEXT, PackedText

_ISO = re.compile(r"\d{4}-\d\d-\d\d([T ])\d\d:\d\d:\d\d(?:\.(\d+))?( ?(?:Z|[-+]\d\d(?::?\d\d)?))?")
DAY_S = 86400
SPARSE = 101  # rows
TURN_S = 5  # the longest step over the turn of a minute that still shows it
TURNS = (2.0**16, 2.0**24, 2.0**31, 2.0**32)  # of a device's timer


@dataclass(frozen=True)
class Stamps:
    """A time column as numbers, NaN on a row that has none, and the first of them as a date."""

    timestamps: Signal
    unit_s: float | None
    date: dt.date | None = None
    time: dt.time | None = None
    doubtful_date: str = ""  # could be day first or month first


def is_stamp(cell: str) -> bool:
    whole = LONG_COUNT.fullmatch(cell) or PACKED.fullmatch(cell)
    return bool(whole or (is_value(cell) and TIME_OF_DAY.search(cell)))


def parse_stamps(cells: PackedText) -> Stamps:
    """Parse a column of text, some of which `is_stamp`."""
    first = next(cell for cell in cells if is_stamp(cell))
    if PACKED.fullmatch(first) and not (DATE.match(first) and ":" in first):
        cells = PackedText(np.array([*map(_unpacked, b.tolist())], TEXT) for _, b in cells.blocks())
        first = _unpacked(first)
    if LONG_COUNT.fullmatch(first):
        origin = int(first)
        timestamps = (int(cell) - origin if cell.isdecimal() else np.nan for cell in cells)
        return Stamps(np.fromiter(timestamps, float, len(cells)), None, *epoch_start(origin))
    if _ISO.fullmatch(first):
        start = pd.to_datetime(first, format="ISO8601", errors="coerce")
        if start is not pd.NaT:
            return Stamps(_iso_seconds(cells, first), 1.0, start.date(), start.time())
    return _times_of_day(cells, first)


def _unpacked(cell: str) -> str:
    found = PACKED.fullmatch(cell)
    return "{}-{}-{}T{}:{}:{}.{:0<3}".format(*found.groups()) if found else ""


def recoded(numbers: Signal) -> Stamps | None:
    """Numbers that are time, but not as they stand: `hhmmss`, or a count that wraps round."""
    low, high = extremes(numbers)
    head = numbers[:CHUNK][np.isfinite(numbers[:CHUNK])]
    for per_second in (1, 1000, 10**6):
        turns = low >= 0 and low / per_second // 100 < high / per_second // 100  # a minute does
        if turns and _is_sexagesimal(head, per_second):
            seconds = _from_sexagesimal(numbers / per_second % 10**6)
            start = dt.datetime.min + dt.timedelta(seconds=seconds[np.isfinite(seconds).argmax()])
            return Stamps(_unwrapped(seconds, DAY_S), 1.0, None, start.time())
    turn = 2.0 ** np.ceil(np.log2(high - low + 1))
    if turn in TURNS and not np.any(head % 1) and np.any(np.diff(numbers) < -0.95 * turn):
        return Stamps(_unwrapped(numbers, turn), None)
    return None


def _from_sexagesimal(numbers: Signal) -> Signal:
    return numbers // 10_000 * 3600 + numbers // 100 % 100 * 60 + numbers % 100


def _is_sexagesimal(stamps: Signal, per_second: int) -> bool:
    """True if seconds and minutes stay below 60, and a minute turns with next to no pause."""
    for some in (stamps[::SPARSE], stamps):  # a few refute most columns
        numbers = some / per_second % 10**6  # a date may come first
        if np.any((numbers % 100 >= 60) | (numbers // 100 % 100 >= 60) | (numbers >= 240_000)):
            return False
    turns = np.diff(_from_sexagesimal(numbers))[np.diff(numbers // 100) != 0] % DAY_S
    return bool(len(turns) and len(turns) < len(numbers) / 100 + 1 and np.median(turns) < TURN_S)


def _unwrapped(times: Signal, turn: float) -> Signal:
    times, last = times.copy(), np.nan
    for chunk in chunks(len(times)):
        known = np.flatnonzero(~np.isnan(times[chunk])) + chunk.start
        moves = np.diff(times[known], prepend=last)
        times[known] += turn * np.cumsum(np.floor(np.nan_to_num(0.25 - moves / turn)).clip(0))
        last = times[known[-1]] if len(known) else last
    return times


def epoch_start(count: float) -> tuple[dt.date | None, dt.time | None]:
    """The UTC date and time of a count, if it could be Unix time between 2001 and 2065."""
    for per_second in (1, 10**3, 10**6, 10**9):
        if 1e9 <= count / per_second < 3e9:
            start = dt.datetime.fromtimestamp(count / per_second, dt.UTC)
            return start.date(), start.time()
    return None, None


def complete_stamps(cells: NDArray, grid: SampleGrid) -> bool:
    """Spell the time of each lost sample as the next row does. False if that cannot be done."""
    gaps = grid.gaps()
    after = [cells[gap.stop] for gap in gaps]
    if not all(_ISO.fullmatch(c) or (c.isdecimal() and not PACKED.fullmatch(c)) for c in after):
        return False
    for gap in gaps:
        back_s = np.arange(gap.stop - gap.start, 0, -1) / grid.fs
        if not (form := _ISO.fullmatch(cells[gap.stop])):
            back = np.rint(back_s / grid.unit_s).astype(np.int64).tolist()
            cells[gap] = [str(int(cells[gap.stop]) - timestamps) for timestamps in back]
            continue
        zone, digits = form[3] or "", min(max(len(form[2] or ""), 3), 9)
        step = 10 ** (9 - digits)
        back = (np.rint(back_s * 1e9 / step) * step).astype("timedelta64[ns]")
        texts = np.datetime_as_string(np.datetime64(form[0].removesuffix(zone), "ns") - back)
        cells[gap] = [text[: 20 + digits].replace("T", form[1]) + zone for text in texts.tolist()]
    return True


def _iso_seconds(cells: PackedText, first: str) -> NDArray[np.float64]:
    origin = pd.to_datetime(first, format="ISO8601", utc=True)
    seconds = np.empty(len(cells))
    for chunk, block in cells.lists():
        times = pd.to_datetime(block, format="ISO8601", utc=True, errors="coerce", cache=False)
        seconds[chunk] = (times - origin) / pd.Timedelta(seconds=1)
    return seconds


def _times_of_day(cells: PackedText, first: str) -> Stamps:
    seconds, days = np.full(len(cells), np.nan), np.zeros(len(cells), dtype=np.int32)
    dates: dict[str, int] = {}
    dated = DATE.search(first) is not None
    for row, cell in enumerate(cells):
        if found := TIME_OF_DAY.search(cell):
            seconds[row] = _seconds(found, dated) * (-1 if cell[0] == "-" else 1)
            if dated:
                date = DATE.search(cell[: found.start()] + " " + cell[found.end() :])
                days[row] = dates.setdefault(date[0] if date else "", len(dates))
    opening_s = seconds[np.isfinite(seconds).argmax()]
    opening = TIME_OF_DAY.search(first)
    by_the_clock = bool(opening and (opening[3] or dated)) and 0 <= opening_s < 86400
    time = None
    if by_the_clock and (dated or opening_s > 0):
        time = (dt.datetime.min + dt.timedelta(seconds=opening_s)).time()
    readings = _read_dates(list(dates))
    if readings:
        seconds += np.array([(date - readings[0][0]).days for date in readings[0]])[days] * 86400.0
    else:  # midnight, or the hour where a spreadsheet shows only minutes and seconds
        seconds = _unwrapped(seconds, DAY_S if by_the_clock else 3600)
    if len({reading[0] for reading in readings}) == 1:
        return Stamps(seconds, 1.0, readings[0][0], time)
    return Stamps(seconds, 1.0, None, time, next(iter(dates), ""))


def _seconds(found: re.Match[str], dated: bool) -> float:
    first, second, third, mark, digits, half = found.groups()
    if third is None and not (dated or half):
        first, second, third = "0", first, second
    hours = int(first) % 12 + 12 * (half in "Pp") if half else int(first)
    fraction = int(digits) / 10 ** max(len(digits), 3 * (mark == ":")) if digits else 0
    return 3600 * hours + 60 * int(second) + int(third or 0) + fraction


def _read_dates(texts: list[str]) -> list[list[dt.date]]:
    """The readings, day first or month first, under which the dates lie closest together."""
    if not texts or len(texts) > 1000:
        return []
    year_first, dotted = re.match(r"\d{4}", texts[0]), "." in texts[0]
    readings = []
    for day_first in [False] if year_first else [True] if dotted else [True, False]:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # pandas says when only the other order is possible
            dates = pd.to_datetime(texts, format="mixed", dayfirst=day_first, errors="coerce")
        if not dates.hasnans and dates.year.min() > 1000:
            readings.append(list(dates.date))
    spans = [max(reading) - min(reading) for reading in readings]
    return [reading for reading, span in zip(readings, spans, strict=True) if span == min(spans)]
