"""Times written as text: ISO 8601, a time of day with or without a date, or a very long count."""

import datetime as dt
import re
import warnings
from typing import NamedTuple

import numpy as np
import polars as pl

from reservoir_ebm.core.arrays import Array, Signal
from reservoir_ebm.core.spans import CHUNK, chunks
from reservoir_ebm.recordings.clock.grid import SampleGrid
from reservoir_ebm.recordings.limits import extremes
from reservoir_ebm.recordings.table.layout import DATE, PACKED, TIME_OF_DAY, is_value

LONG_COUNT = re.compile(r"\d{16,19}")  # nanoseconds, which a float64 would round
_ZONE = r" ?(?:Z|[-+]\d\d(?::?\d\d)?)$"
_ISO = re.compile(rf"\d{{4}}-\d\d-\d\d([T ])\d\d:\d\d:\d\d(?:\.(\d+))?({_ZONE})?")
DAY_S = 86400
SPARSE = 101  # rows
TURN_S = 5  # the longest step over the turn of a minute that still shows it
TURNS = (2.0**16, 2.0**24, 2.0**31, 2.0**32)  # of a device's timer


class Start(NamedTuple):
    date: dt.date | None = None
    time: dt.time | None = None
    doubtful_date: str = ""  # could be day first or month first


class Stamps(NamedTuple):
    """A time column as numbers, NaN on a row that has none. A tick is `unit_s`, if it is known."""

    times: Signal
    unit_s: float | None
    start: Start = Start()


def is_stamp(cell: str) -> bool:
    whole = LONG_COUNT.fullmatch(cell) or PACKED.fullmatch(cell)
    return bool(whole or (is_value(cell) and TIME_OF_DAY.search(cell)))


def parse_stamps(cells: pl.Series) -> Stamps:
    """Parse a column of text, some of which `is_stamp`."""
    first = next(cell for cell in cells.drop_nulls() if is_stamp(cell))
    if PACKED.fullmatch(first) and not (DATE.match(first) and ":" in first):
        cells = cells.str.replace(f"^{PACKED.pattern}$", "${1}-${2}-${3}T${4}:${5}:${6}.${7}000")
        cells, first = cells.str.head(29), PACKED.sub(r"\1-\2-\3T\4:\5:\6.\g<7>0", first)
    if LONG_COUNT.fullmatch(first):
        ticks = cells.cast(pl.Int64, strict=False) - min(int(first), 2**63 - 1)
        return Stamps(ticks.cast(pl.Float64).to_numpy(writable=True), None, epoch_start(int(first)))
    if (form := _ISO.fullmatch(first)) and (times := _iso_times(cells, form)).count():
        start = dt.datetime.fromisoformat(first.removesuffix(form[3] or ""))
        ticks = times.cast(pl.Int64) - times.cast(pl.Int64).drop_nulls()[0]
        return Stamps((ticks.to_numpy() / 1e9), 1.0, Start(start.date(), start.time()))
    return _times_of_day(cells, first)


def _iso_times(cells: pl.Series, form: re.Match[str]) -> pl.Series:
    """Polars is several times as fast with a fixed count of digits, so that is tried first."""
    digits = len(form[2] or "")
    for fraction in [f".%{digits}f"] * (digits in (3, 6, 9)) + ["%.f"]:
        spelling = f"%Y-%m-%d{form[1]}%H:%M:%S{fraction}" + "%#z" * bool(form[3])
        times = cells.str.to_datetime(spelling, time_unit="ns", strict=False, cache=False)
        if times.count() == cells.count():
            break
    return times


def recoded(numbers: Signal) -> Stamps | None:
    """Numbers that are time, but not as they stand: `hhmmss`, or a count that wraps round."""
    low, high = extremes(numbers)
    head = numbers[:CHUNK][np.isfinite(numbers[:CHUNK])]
    for per_second in (1, 1000, 10**6):
        turns = low >= 0 and low / per_second // 100 < high / per_second // 100  # a minute does
        if turns and _is_sexagesimal(head, per_second):
            seconds = _from_sexagesimal(numbers / per_second % 10**6)
            start = dt.datetime.min + dt.timedelta(seconds=seconds[np.isfinite(seconds).argmax()])
            return Stamps(_unwrapped(seconds, DAY_S), 1.0, Start(None, start.time()))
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


def epoch_start(count: float) -> Start:
    """The UTC date and time of a count, if it could be Unix time between 2001 and 2065."""
    for per_second in (1, 10**3, 10**6, 10**9):
        if 1e9 <= count / per_second < 3e9:
            start = dt.datetime.fromtimestamp(count / per_second, dt.UTC)
            return Start(start.date(), start.time())
    return Start()


def spread(cells: pl.Series, grid: SampleGrid) -> pl.Series:
    """As `grid.spread`, with null for each lost sample."""
    if not len(grid.lost):
        return cells
    rows = pl.Series(grid.spread(np.arange(len(cells), dtype=float)), nan_to_null=True)
    return cells.gather(rows.cast(pl.UInt32))


def complete_stamps(cells: pl.Series, grid: SampleGrid) -> bool:
    """Spell the time of each lost sample as the next row does. False if that cannot be done."""
    lost, stops = grid.lost_samples()
    after, back_s = cells.gather(stops), (stops - lost) / grid.fs
    if after.has_nulls():
        return False
    if form := _ISO.fullmatch(after[0]):
        digits = min(max(-(-len(form[2] or "") // 3) * 3, 3), 9)
        back = pl.Series(np.round(back_s * 1e9, digits - 9).astype("timedelta64[ns]"))
        local = after.str.replace(_ZONE, "").str.to_datetime(time_unit="ns", strict=False)
        texts = (local - back).dt.strftime(f"%Y-%m-%d{form[1]}%H:%M:%S%.{digits}f")
        texts += after.str.extract(_ZONE, 0).fill_null("")
    elif not PACKED.fullmatch(after[0]):
        back = pl.Series(np.rint(back_s / grid.unit_s).astype(np.int64))
        texts = (after.cast(pl.Int64, strict=False) - back).cast(pl.String)
    else:
        return False
    cells.scatter(lost, texts)
    return not texts.has_nulls()


def _times_of_day(cells: pl.Series, first: str) -> Stamps:
    dated, opening = DATE.search(first) is not None, TIME_OF_DAY.search(first)
    seconds = np.concatenate([_seconds(cells[rows], dated) for rows in chunks(len(cells))])
    opening_s = seconds[np.isfinite(seconds).argmax()]
    by_the_clock = bool(opening and (opening[3] or dated)) and 0 <= opening_s < DAY_S
    time = None
    if by_the_clock and (dated or opening_s > 0):
        time = (dt.datetime.min + dt.timedelta(seconds=opening_s)).time()
    rests = cells.str.replace(TIME_OF_DAY.pattern, " ") if dated else cells.clear()
    found = {rest: DATE.search(rest) for rest in rests.drop_nulls().unique(maintain_order=True)}
    dates = {rest: date[0] for rest, date in found.items() if date}
    if readings := _read_dates(list(dates.values())):
        days = [float((date - readings[0][0]).days) for date in readings[0]]
        seconds += DAY_S * rests.replace_strict(list(dates), days, default=None).to_numpy()
    else:  # midnight, or the hour where a spreadsheet shows only minutes and seconds
        seconds = _unwrapped(seconds, DAY_S if by_the_clock else 3600)
    if len({reading[0] for reading in readings}) == 1:
        return Stamps(seconds, 1.0, Start(readings[0][0], time))
    return Stamps(seconds, 1.0, Start(None, time, next(iter(dates.values()), "")))


def _seconds(cells: pl.Series, dated: bool) -> Array:
    """With two parts it is minutes and seconds, unless a date, AM or PM makes it a time of day."""
    *parts, mark, digits, half = cells.str.extract_groups(TIME_OF_DAY.pattern).struct.unnest()
    first, second, third = (part.cast(pl.Float64, strict=False).to_numpy() for part in parts)
    afternoon = half.is_in(["P", "p"]).cast(pl.Float64).to_numpy()  # NaN in 24-hour time
    hours = np.where(np.isnan(afternoon), first, first % 12 + 12 * afternoon)
    whole = 3600 * hours + 60 * second + np.nan_to_num(third)
    whole[np.isnan(third) & np.isnan(afternoon) & (not dated)] /= 60
    digits = digits.str.zfill(3).zip_with(mark == ":", digits)  # after a colon, milliseconds
    fraction = ("0." + digits).cast(pl.Float64, strict=False).fill_null(0).to_numpy()
    sign = np.where(cells.str.starts_with("-").fill_null(False), -1, 1)
    seconds: Array = sign * (whole + fraction)
    return seconds


def _read_dates(texts: list[str]) -> list[list[dt.date]]:
    """The readings, day first or month first, under which the dates lie closest together."""
    if not texts or len(texts) > 1000:
        return []
    import pandas as pd

    year_first, dotted = re.match(r"\d{4}", texts[0]), "." in texts[0]
    readings = []
    for day_first in [False] if year_first else [True] if dotted else [True, False]:
        with warnings.catch_warnings(action="ignore"):  # that only the other order is possible
            dates = pd.to_datetime(texts, format="mixed", dayfirst=day_first, errors="coerce")
        if not dates.hasnans and dates.year.min() > 1000:
            readings.append(list(dates.date))
    spans = [max(reading) - min(reading) for reading in readings]
    return [reading for reading, span in zip(readings, spans, strict=True) if span == min(spans)]
