"""Labelled stretches of time, from a table or from WFDB or EDF annotations."""

import csv
import math
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from functools import lru_cache
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

from reservoir_ebm.errors import InputError
from reservoir_ebm.recordings.contents import FileContents
from reservoir_ebm.recordings.formats import EDF, recognise
from reservoir_ebm.recordings.text import decode
from reservoir_ebm.signals.units import SECONDS, standard_unit
from reservoir_ebm.signals.words import words

_TIME = r"(?:\d+:){0,2}(?:\d+[.,]?\d*|[.,]\d+)(?:[eE][-+]?\d+)?"
SPAN = re.compile(rf"\s*({_TIME})\s*s?\s*[-–]\s*({_TIME})\s*s?\s*")
_EDGES = {
    "start": r"start|onset|begin\w*|from|von",
    "stop": r"stop|ende?|offset|to|until|bis",
    "duration": r"duration|length|dauer",
}
# Of several columns that could have a role, the one whose name comes first here has it.
_NAMES = {
    "recording": "recording record file filename path datei subject subj sub participant patient "
    "subjectid pid proband vp teilnehmer sujet sujeto person case animal id",
    "label": "trial condition bedingung description annotation label event phase stage task type "
    "name",
}
_FILLERS = r"\b(?:t|time|zeit|in|at|hh mm ss|h m s|mm ss|art[ei]fact|noise|bad|event|segment)\b"


class Event(NamedTuple):
    """Seconds from the first sample. `label` is None in a table that has no column for it."""

    start_s: float
    stop_s: float
    label: str | None = None


def events_of(path: Path, recording: Path, source: FileContents | None) -> list[Event]:
    """Those in the file `path` that name no recording, or this one, which was read as `source`."""
    by_name = read_events(path, source.frame_rate if source else math.nan)
    # BIDS counts events from the start of the task, and says when the recording began.
    shift = source.task_start_s if source and path.name.endswith("events.tsv") else 0.0
    found = (event for name in ("", *_names(recording)) for event in by_name.get(name, ()))
    return [Event(start - shift, stop - shift, label) for start, stop, label in found]


def events_file(given: Path, recording: Path, *, alone: bool) -> Path | None:
    """The file with a recording's events: the one `given`, or its own in that folder.

    Among several recordings, a BIDS events file or an EDF file speaks only of its own.
    """
    parts = set(recording.name.partition(".")[0].split("_"))

    def fits(path: Path) -> bool:
        return {part for part in path.stem.split("_") if "-" in part} <= parts

    if not given.is_dir():
        if alone or not given.is_file():
            return given
        if recognise(given) is EDF:
            return given if given.resolve() == recording.resolve() else None
        is_bids = given.name.endswith("_events.tsv") and recording.name.startswith("sub-")
        return given if fits(given) or not is_bids else None
    root, home = given.resolve(), recording.resolve().parent
    subject = [
        folder for part in parts if part.startswith("sub-") for folder in root.glob(f"{part}/**")
    ]
    for folder in [f for f in (home, *home.parents) if f.is_relative_to(root)] or [*subject, root]:
        named = sorted(filter(fits, folder.glob("*_events.tsv")), key=lambda path: len(path.name))
        own = folder / f"{recording.name.partition('.')[0]}_events.tsv"
        if found := [path for path in named if path == own or "-" in path.name]:
            return own if own in found else found[-1]
    return recording if recognise(recording) is EDF else None


def check_names(path: Path, recordings: Iterable[Path]) -> None:
    """Refuse a file that names a recording which is not among these, or is there twice."""
    counts = Counter(name for recording in recordings for name in _names(recording))
    for name in filter(None, read_events(path, 1.0)):
        if counts[name] != 1:
            raise InputError(f"{path} names {name!r}, which fits {counts[name]} recordings.")


def read_events(path: Path, fs: float) -> dict[str, list[Event]]:
    """By the recording that a table's row names, or else under "".

    `fs` is the rate of sample numbers, where the file does not give it.
    """
    if not path.is_file():
        raise InputError(f"{path} does not exist.")
    return _read(path.absolute(), fs, path.stat().st_ctime_ns, path.stat().st_size)


def seconds(text: str) -> float:
    """Of `12.5`, `12,5` or `1:02:03`."""
    parts = reversed(text.lstrip("-").replace(",", ".").split(":"))
    total = math.fsum(float(part) * 60**n for n, part in enumerate(parts))
    return -total if text[0] == "-" else total


@lru_cache(maxsize=16)
def _read(path: Path, fs: float, *_version: int) -> dict[str, list[Event]]:
    from reservoir_ebm.recordings.edf.read import read_annotations
    from reservoir_ebm.recordings.wfdb.annotations import holds_annotations

    if recognise(path) is EDF:
        notes = read_annotations(path)
        return {"": [Event(onset, onset + (lasting or 0), text) for onset, lasting, text in notes]}
    return {"": _from_wfdb(path, fs)} if holds_annotations(path) else _from_table(path, fs)


def _names(recording: Path) -> set[str]:
    """The ends of its path, with and without the suffix."""
    path = Path(_folded(str(recording.absolute())))
    paths = (path.parts, Path(str(path).removesuffix(".gz")).with_suffix("").parts)
    return {Path(*parts[at:]).as_posix() for parts in paths for at in range(len(parts))}


def _folded(path: str) -> str:
    return Path(unicodedata.normalize("NFKC", path).casefold().replace("\\", "/")).as_posix()


def _from_wfdb(path: Path, fs: float) -> list[Event]:
    """From each `~` that says noise to the next, and from a `(` to its channel's next, if a `)`."""
    from reservoir_ebm.recordings.wfdb.annotations import read_annotations

    found, fs = read_annotations(path, fs)
    changes, by_channel = [], defaultdict(list)
    for n, time in enumerate((found.sample / fs).tolist()):
        by_channel[found.chan[n]].append((time, found.symbol[n], found.aux_note[n].rstrip("\0")))
        changes += [(time, found.subtype[n])] * (found.symbol[n] == "~")
    noise = [
        Event(a, b, "noise") for (a, bad), (b, _) in pairwise([*changes, (math.inf, 0)]) if bad
    ]
    return noise + [
        Event(start, stop + 1 / fs, label or None)
        for notes in by_channel.values()
        for (start, opens, label), (stop, closes, _) in pairwise(notes)
        if opens + closes == "()"
    ]


def _from_table(path: Path, fs: float) -> dict[str, list[Event]]:
    """With no header, a row's first two cells are its start and stop."""
    header: dict[str, int] = {}
    units, titled = [1.0, 1.0], False
    events: dict[str, list[Event]] = {}
    for number, line, cells in _rows(path):
        if not events and (found := _header(cells)):
            header, units = found, _units(path, [cells[at] for at in found.values()][:2], fs)
        elif any(cells) and not line.startswith("#"):
            cells += [""] * max([2, *header.values()])
            row = {role: cells[at] for role, at in (header or {"start": 0, "stop": 1}).items()}
            event = _event(row, units)
            if event and not header and (titled or re.fullmatch(_TIME, cells[2])):
                raise InputError(f"{path} has no header that names the columns start and stop.")
            titled = not event and bool(cells[1])  # perhaps with a unit, in words that we lack
            if event and row.get("recording") != "":
                name = _folded(row["recording"]) if "recording" in row else ""
                events.setdefault(name, []).append(event)
            elif events or header or re.match(_TIME, line):  # else it is a title
                lacks = "names no recording" if event else "is no plain start and later stop"
                raise InputError(f"{path}, line {number}: {line[:40]!r} {lacks}.")
    if not events and not header:
        raise InputError(f"{path} holds no spans. Give it the columns start and stop, in seconds.")
    return events


def _rows(path: Path) -> Iterator[tuple[int, str, list[str]]]:
    """Each row's number, line and cells. The header, or the first span, shows the separator."""
    lines = decode(path.read_bytes()).splitlines()
    telling = (
        separator
        for line in lines
        for separator in [next((mark for mark in "\t;|," if mark in line), " ")]
        if _header(line.split(separator)) or re.match(_TIME, line.lstrip('" '))
    )
    bare = (line.lstrip("# ").rstrip(" ") for line in lines)
    reader = csv.reader(bare, delimiter=next(telling, ","), skipinitialspace=True, strict=True)
    try:
        for cells in reader:
            line = lines[reader.line_num - 1]
            span = SPAN.fullmatch(line)
            yield reader.line_num, line, [span[1], span[2]] if span else [c.strip() for c in cells]
    except csv.Error as error:
        raise InputError(f"{path} is no table of spans ({error}).") from error


def _words(heading: str) -> str:
    return words(re.sub(r"(?<=[a-z])(?=[A-Z])", " ", heading))


def _header(cells: list[str]) -> dict[str, int]:
    """The place of each role: first the start, and then the stop or the duration."""
    headings = [_words(cell) for cell in cells]
    places: dict[str, int] = {}
    for role, names in _EDGES.items():
        fitting = [n for n, text in enumerate(headings) if re.search(rf"\b(?:{names})\b", text)]
        if fitting and len(places) < 2:
            places[role] = min(fitting, key=lambda n: len(headings[n]))
    if "start" not in places or len(set(places.values())) < 2:
        return {}
    bare = [re.sub(r" (?:id|name|path|no|nr|number|code|type)$", "", text) for text in headings]
    for role, names in _NAMES.items():
        for name in reversed(names.split()):
            places |= {role: bare.index(name)} if name in bare else {}
    return places


def _units(path: Path, headings: list[str], fs: float) -> list[float]:
    """The seconds in one unit of each column. A word that may be a unit is never passed over."""
    rests = [re.sub(rf"\b(?:{'|'.join(_EDGES.values())})\b", "", _words(h)) for h in headings]
    rests = [re.sub(_FILLERS, "", rest).strip() for rest in rests]
    known = SECONDS | dict.fromkeys(["sample", "samples", "index", "idx"], 1 / fs)
    units = [known.get(standard_unit(rest or "s"), math.nan) for rest in rests]
    for heading, rest, unit in zip(headings, rests, units, strict=True):
        if math.isnan(unit) or (not rest and units != [1, 1]):
            raise InputError(
                f"{path}: the unit of the column {heading!r} is not clear. End its name in _s, "
                "_ms, _min, _h or _sample, and count from the recording's first sample."
            )
    return units


def _event(row: dict[str, str], units: list[float]) -> Event | None:
    """Only an event with a label may last no time."""
    first, second, *_ = row.values()
    second = "0" if "duration" in row and second.lower() in ("", "n/a") else second
    if not all(re.fullmatch(f"-?{_TIME}", text) for text in (first, second)):
        return None
    if ":" in first + second and units != [1, 1]:
        return None
    grouped = (re.fullmatch(r"[1-9]\d{0,2}[.,]\d{3}", text) for text in (first, second))
    if any(g and unit < 1 for g, unit in zip(grouped, units, strict=True)):
        return None  # 12,500 ms
    start = seconds(first) * units[0]
    stop = seconds(second) * units[1] + start * ("duration" in row)
    lasts = start < stop or (start == stop and "label" in row)
    return Event(start, stop, row.get("label")) if lasts else None
