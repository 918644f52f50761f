"""Lists of beats or of their intervals, as the columns of a table of beats."""

import math
import re
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from reservoir_ebm.core.arrays import Array, Mask
from reservoir_ebm.errors import InputError
from reservoir_ebm.recordings.clock.line import lasting_level
from reservoir_ebm.recordings.folders import namesakes
from reservoir_ebm.recordings.formats import TABLE, WFDB, locate, readable_format
from reservoir_ebm.recordings.leads import is_counter
from reservoir_ebm.recordings.table.cells import Cells, Table, mostly, read_cells
from reservoir_ebm.recordings.table.header import find_header
from reservoir_ebm.recordings.table.headings import says_counter
from reservoir_ebm.recordings.table.intervals import says_intervals
from reservoir_ebm.recordings.table.layout import find_layout
from reservoir_ebm.recordings.table.spelling import check_spelling
from reservoir_ebm.recordings.table.stamps import is_stamp, parse_stamps
from reservoir_ebm.recordings.table.text import TableText
from reservoir_ebm.signals.kind import USUAL_INTERVAL_S
from reservoir_ebm.signals.kinds import says_time, says_wave
from reservoir_ebm.signals.units import SECONDS
from reservoir_ebm.signals.words import has_word, words

NORMAL_SYMBOLS, LONGEST_LABELLED_S = "NLRB/", 3.0
NO_BEAT_SYMBOLS = "x!"  # a P wave that was not conducted, and ventricular flutter
FLAGS = {"true|wahr|vrai|verdadero|vero|waar|yes": 1.0, "false|falsch|faux|falso|onwaar|no": 0.0}
FEW = 0.05  # the share of a clock's steps that may go back
SAME_PACE = 3.0  # by so much a clock may seem slower than the intervals beside it
_EMPATICA = re.compile(r"\W*\d[^,;\n]+[,;\t]\W*IBI\W*\n")  # its start, where a heading would be
EPOCH_S = 1e8  # a later time is a date
_BEATS, _RATES = r"peaks?|beats?|r|qrs|samples?|onsets?", "hr|bpm|rate"
_PULSES = r"ppi?|pulse|ppg|bvp"


@dataclass(frozen=True)
class BeatList:
    columns: dict[str, Array]  # `time_s`, and whichever others of a table of beats the file gives
    files: list[Path]
    notes: list[str] = field(default_factory=list)


def read_beat_list(path: Path, fs: float | None = None) -> BeatList:
    """`fs` is the rate of sample numbers, where the file does not give it."""
    from reservoir_ebm.recordings.wfdb.annotations import holds_annotations

    path = locate(path)
    found = readable_format(path)
    if found is WFDB:
        named = [p for p in namesakes(path) if p.suffix not in (".fill", ".note")]
        named = [p for p in named if p.suffix == ".atr"] or [*filter(holds_annotations, named)]
        if len(named) != 1:
            raise InputError(f"{path} has {len(named)} files of annotations; name the beats' one.")
        return _from_annotations(named[0], fs)
    if holds_annotations(path):
        return _from_annotations(path, fs)
    if found is not TABLE:
        raise InputError(f"{path} is {found.name}; --intervals reads text and WFDB annotations.")
    return _from_table(path, fs)


def _from_annotations(path: Path, fs: float | None) -> BeatList:
    """Labels are taken as they stand, unless a detector gave every beat the same one."""
    from reservoir_ebm.recordings.wfdb.annotations import BEAT_SYMBOLS, read_annotations

    found, rate = read_annotations(path, fs or math.nan)
    if math.isnan(rate):
        raise InputError(f"{path} counts in samples, and has no header; give the rate with --fs.")
    symbols = np.array(found.symbol, dtype=str)
    is_beat = np.isin(symbols, list(BEAT_SYMBOLS))
    samples, first = np.unique(found.sample[is_beat], return_index=True)
    dropped = np.sort(found.sample[np.isin(symbols, list(NO_BEAT_SYMBOLS))])
    columns, symbols = {"time_s": samples / rate}, symbols[is_beat][first]
    if path.suffix == ".atr" or len(set(symbols)) > 1:
        intervals = np.diff(columns["time_s"], prepend=np.nan)
        whole = np.diff(dropped.searchsorted(samples), prepend=0) == 0
        columns |= {
            "rr_ms": np.where(intervals < USUAL_INTERVAL_S[1], 1000 * intervals, np.nan),
            "p_normal": np.isin(symbols, list(NORMAL_SYMBOLS)) * 1.0,
            "p_interval": (intervals <= LONGEST_LABELLED_S) * whole * 1.0,
        }
    return BeatList(columns, [path, *filter(Path.is_file, [path.with_suffix(".hea")])])


def _from_table(path: Path, fs: float | None) -> BeatList:
    text = TableText(path, lambda: path.open("rb"))
    if re.fullmatch(r"\W*time_s\D*", text.head):  # of a recording with no beats
        return BeatList({"time_s": np.empty(0)}, [path])
    layout = find_layout(text)
    table = read_cells(text, layout, find_header(layout, path))
    is_empatica, columns = bool(_EMPATICA.match(text.head)), table.columns
    table.keep(table.lines > is_empatica)
    headings = {"_".join(words(cells.heading or cells.name).split()): cells for cells in columns}
    if "time_s" in headings and headings.keys() & {"nn", "ectopic", "filled"}:
        times = _numbers(table, headings["time_s"])
        flags = {name: _flags(cells) for name, cells in headings.items()}
        for name in headings.keys() & {"nn", "ectopic", "filled"}:
            _refuse_words(table, headings[name], np.isnan(flags[name]), "True or False")
        return BeatList(flags | {"time_s": times}, [path])

    for cells in columns:
        if mostly(is_stamp, cells.first_words()):
            stamps = parse_stamps(cells.text())
            cells.recode(stamps.times * (stamps.unit_s or SECONDS["ns"]) + EPOCH_S)
            cells.name, cells.unit = "time", "s"
        if says_intervals(cells.name) or says_time(cells.name):
            _numbers(table, cells)
    clock, listed = _roles(path, [cells for cells in columns if cells.count])
    check_spelling(table, listed or clock[0])
    if not listed:
        times = _numbers(table, clock[0])
        times = times[~np.isnan(times)]
        times = times * _unit_s(path, clock[0], np.diff(times), fs, are_times=True)
        return BeatList({"time_s": times - times[0] * (times[0] >= EPOCH_S)}, [path])
    found, notes = _from_intervals(table, listed, clock, fs)
    is_pulse = is_empatica or has_word(_PULSES, listed.name)
    return BeatList(found | {"pulse": np.full(len(found["time_s"]), is_pulse)}, [path], notes)


def _roles(path: Path, columns: list[Cells]) -> tuple[list[Cells], Cells | None]:
    """The columns that may be time, and the one of intervals if there is any."""

    def rises(cells: Cells) -> bool:
        steps = np.diff(cells.values[~np.isnan(cells.values)])
        falls, grows = np.count_nonzero(steps < 0), np.count_nonzero(steps > 0)
        return bool(falls <= FEW * len(steps) < grows)

    named = [cells for cells in columns if says_intervals(cells.name)]
    if not named and (waves := [c.name for c in columns if says_wave(c.name) and not rises(c)]):
        raise InputError(f"{path} holds the waveform {waves[0]!r}; leave out --intervals.")
    rising = [cells for cells in columns if cells not in named and rises(cells)]
    timed = [c for c in rising if says_time(c.name) or has_word(_BEATS, c.name)]
    clocks = [
        cells
        for cells in timed or rising
        if says_time(cells.name) or not is_counter(cells.values) or len(columns) == 1
        if not (named and says_counter(cells.name))
    ]
    rest = named or [cells for cells in columns if cells not in rising]
    if (
        len(rest) > 1
        or not (rest or len(clocks) == 1)
        or (rest and not named and has_word(_RATES, rest[0].name))
    ):
        listing = ", ".join(repr(cells.name) for cells in (rest or columns)[:10])
        raise InputError(f"{path}: which of {listing} holds intervals? Name only that column RR.")
    return clocks, next(iter(rest), None)


def _from_intervals(
    table: Table, listed: Cells, clocks: list[Cells], fs: float | None
) -> tuple[dict[str, Array], list[str]]:
    """The intervals give the times. A clock beside them shows where beats were lost."""
    path, values = table.path, _numbers(table, listed)
    given, lost = values > 0, values <= 0
    lost[listed.word_rows[~listed.real_words()]] = True
    if (values < 0).sum() > given.sum() / 10:
        raise InputError(
            f"{path} holds negative values, as a waveform does; leave out --intervals."
        )
    intervals = values[given] * _unit_s(path, listed, values[given], fs, are_times=False)
    usual = float(np.median(intervals))
    if (tiny := intervals < usual / 100).any():
        raise table.refusal(np.flatnonzero(given)[tiny][0], "that interval is in another unit.")
    stamps = _stamps(path, clocks, given, intervals)
    holes = (
        usual * np.diff(lost.cumsum()[given], prepend=0)
        if stamps is None
        else _holes(stamps, intervals)
    )
    ends = np.cumsum(holes + intervals)
    opens = (holes > 0) | (np.arange(len(ends)) == 0)
    places = np.flatnonzero(opens)
    columns = {
        "time_s": np.insert(ends, places, (ends - intervals)[opens]),
        "rr_ms": np.insert(1000 * intervals, places, np.nan),
        "nn": np.insert(np.full(len(ends), np.nan), places, 0),
    }
    notes = [f"{lost.sum():,} rows with no interval, or one of 0, count as lost"] * bool(lost.any())
    return columns, notes


def _stamps(path: Path, clocks: list[Cells], given: Mask, intervals: Array) -> Array | None:
    """The end of each interval in seconds, by the first clock that keeps pace with them."""
    elapsed = intervals.cumsum()
    for cells in clocks:
        stamped = ~np.isnan(cells.values[given])
        if stamped.sum() < 2:
            continue
        ticks = np.interp(elapsed, elapsed[stamped], cells.values[given][stamped])
        span = min(len(ticks) - 1, 4)  # rows that come in packets share a time
        pace = np.quantile((ticks[span:] - ticks[:-span]) / span, 0.6) / np.median(intervals)
        units = [SECONDS[cells.unit]] if cells.unit in SECONDS else SECONDS.values()
        for unit in (unit for unit in units if 1 / SAME_PACE < pace * unit < SAME_PACE**2):
            times = ticks * unit
            before, after = (
                np.median(np.abs(np.diff(times) - part)) for part in (intervals[1:], intervals[:-1])
            )
            times = times + intervals * (after < before / 2)  # some give each interval's start
            ends: Array = elapsed + np.interp(elapsed, elapsed[stamped], (times - elapsed)[stamped])
            ends -= (ends[0] - intervals[0]) * (ends[0] >= EPOCH_S)
            return ends
    if clocks and len(intervals) > 1:
        raise InputError(f"{path}: {clocks[0].name!r} does not time the intervals beside it.")
    return None


def _holes(ends: Array, intervals: Array) -> Array:
    """The seconds lost before each interval. A stamp may come late, but never early."""
    lag = ends - intervals.cumsum()
    jitter = -min(np.quantile(np.diff(lag), 0.05), 0)
    holes = np.diff(lasting_level(lag), prepend=0)
    real = holes > np.median(intervals) / 3 + jitter
    real[0] = holes[0] > 0
    return np.where(real, holes, 0)


def _unit_s(path: Path, cells: Cells, steps: Array, fs: float | None, *, are_times: bool) -> float:
    """As the heading says. Else seconds, or for intervals ms, whichever a heart could have."""
    usual = float(np.median(steps)) if len(steps) else math.nan
    per_sample = [1 / fs] if fs else []
    if cells.unit in SECONDS:
        units = [SECONDS[cells.unit]]
    elif has_word("samples?", f"{cells.name} {cells.unit}"):
        units = per_sample
    else:
        units = [1.0, *(per_sample if are_times else [SECONDS["ms"]])]
    for unit in units:
        if USUAL_INTERVAL_S[0] < usual * unit < USUAL_INTERVAL_S[1]:
            return unit
    raise InputError(
        f"{path}: {cells.name!r} gives beats that are {usual:g} {cells.unit or 'units'} apart. End "
        "its heading in _s or _ms, or give --fs for samples. A waveform needs no --intervals."
    )


def _numbers(table: Table, cells: Cells) -> Array:
    _refuse_words(table, cells, np.isnan(cells.values), "a number")
    return np.asarray(cells.values, np.float64)


def _flags(cells: Cells) -> Array:
    values = np.array(cells.values, np.float64)
    for pattern, value in FLAGS.items() if len(cells.words) else ():
        values[cells.word_rows[cells.words.str.contains(f"(?i)^(?:{pattern})$").to_numpy()]] = value
    return values


def _refuse_words(table: Table, cells: Cells, odd: Mask, wanted: str) -> None:
    if len(at := np.flatnonzero(cells.real_words() & odd[cells.word_rows])):
        row, word = cells.word_rows[at[0]], cells.words[int(at[0])]
        raise table.refusal(row, f"{word[:40]!r} in {cells.name!r} is not {wanted}.")
