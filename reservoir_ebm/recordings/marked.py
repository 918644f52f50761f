"""The spans that a user marks for replacing: typed, in a table, or as WFDB or EDF annotations."""

import csv
import math
import re
import unicodedata
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path

from reservoir_ebm.errors import InputError
from reservoir_ebm.recordings.formats import BY_SUFFIX, recognise
from reservoir_ebm.recordings.table.headings import split_heading
from reservoir_ebm.recordings.text import decode
from reservoir_ebm.signals.units import SECONDS, standard_unit
from reservoir_ebm.signals.words import has_word

Span = tuple[float, float]  # seconds from the recording's first sample

_TIME = r"(?:\d+:){0,2}(?:\d+[.,]?\d*|[.,]\d+)(?:e[-+]?\d+)?"
_SPAN = re.compile(rf"\s*({_TIME})\s*s?\s*[-–]\s*({_TIME})\s*s?\s*", re.I)
_HEADINGS = {
    "start": r"start|onset|begin\w*|from|von",
    "stop": r"stop|ende?|offset|to|until|bis",
    "duration": r"duration|length|dauer",
    "recording": r"record(?:ing)?|file(?:name)?|path",
}
_DAMAGE = r"bad|art[ei]fa[ck]ts?|nois[ey]|motion|movement|off|unreadable|marked|exclude\w*"
_OURS = ("reservoir-ebm:", "BAD_no_signal")


def parse_span(text: str) -> Span:
    """`12.5-15`, or `1:02:03-1:02:07.5`."""
    found = _SPAN.fullmatch(text)
    if not found or _seconds(found[1]) >= _seconds(found[2]):
        raise InputError(
            f"a mark is a start and a later stop in seconds, as 12.5-15; not {text!r}."
        )
    return _seconds(found[1]), _seconds(found[2])


def read_marked(path: Path, fs: float) -> dict[str, list[Span]]:
    """The spans in a file, by the recording that a table's row names, or else under "".

    `fs` is the rate of sample numbers, where the file does not give it.
    """
    from reservoir_ebm.recordings.wfdb.annotations import annotation_files

    if not path.is_file():
        raise InputError(f"the file of marks {path} does not exist.")
    if recognise(path) is BY_SUFFIX[".edf"]:
        return {"": _damaged(path, _from_edf(path))}
    if annotation_files([path]) and not path.read_bytes().startswith(b"\xff\xfe"):
        return {"": _damaged(path, _from_wfdb(path, fs))}
    return _from_table(path, fs)


class Marked:
    """What `read_marked` gives, to be looked up by recording."""

    def __init__(self, by_name: dict[str, list[Span]]) -> None:
        self.by_name = by_name
        self._spellings: dict[tuple[str, ...], list[str]] = {}
        for name in by_name:
            self._spellings.setdefault(_folded(name).parts, []).append(name)

    def names_of(self, recording: Path) -> list[str]:
        """A name is the end of its path, with or without the suffix, in any letter case."""
        path = _folded(str(recording.absolute()))
        paths = (path.parts, path.with_suffix("").parts)
        ends = {parts[at:] for parts in paths for at in range(len(parts))}
        return sorted(name for end in ends for name in self._spellings.get(end, ()))

    def spans_for(self, recording: Path) -> list[Span]:
        names = ("", *self.names_of(recording))
        return [span for name in names for span in self.by_name.get(name, ())]


def _folded(path: str) -> Path:
    return Path(unicodedata.normalize("NFKC", path).casefold().replace("\\", "/"))


def _seconds(text: str) -> float:
    parts = reversed(text.replace(",", ".").split(":"))
    return sum(float(part) * 60**place for place, part in enumerate(parts))


def _damaged(path: Path, notes: list[tuple[float, float, str]]) -> list[Span]:
    """Annotations also name sleep stages and arrhythmias, which must not be painted over."""
    notes = [note for note in notes if note[0] < note[1] and not note[2].startswith(_OURS)]
    spans = [(max(a, 0), b) for a, b, text in notes if not text or has_word(_DAMAGE, text)]
    if not spans:
        others = ", ".join(map(repr, list(dict.fromkeys(text for *_, text in notes))[:5]))
        raise InputError(
            f"{path} has no lasting annotation that says bad, artefact, noise, motion or off"
            f"{', only ' * bool(others)}{others}. List the spans to replace in a table."
        )
    return spans


def _from_edf(path: Path) -> list[tuple[float, float, str]]:
    import edfio

    try:
        reader = edfio.read_bdf if path.suffix.lower() == ".bdf" else edfio.read_edf
        notes = reader(path, header_encoding="latin-1").annotations
    except (ValueError, ArithmeticError, LookupError) as error:
        raise InputError(f"the annotations of {path} cannot be read ({error}).") from error
    return [(note.onset, note.onset + (note.duration or 0), note.text) for note in notes]


def _from_wfdb(path: Path, fs: float) -> list[tuple[float, float, str]]:
    """From each `~` that says noise to the next, and from a `(` to a `)` right after it."""
    from reservoir_ebm.recordings.wfdb.annotations import decode_annotations

    if (found := decode_annotations(path.read_bytes())) is None:
        raise InputError(f"{path} is damaged, or holds no annotations.")
    tick_s = 1 / (found.fs or fs)
    times = (found.sample * tick_s).tolist()
    notes = list(zip(times, found.symbol, found.subtype, found.aux_note, strict=True))
    changes = [(time, subtype) for time, symbol, subtype, _ in notes if symbol == "~"]
    noise = [(a, b, "") for (a, noisy), (b, _) in pairwise([*changes, (math.inf, 0)]) if noisy]
    return noise + [
        (first[0], last[0] + tick_s, first[3].rstrip("\0"))
        for first, last in pairwise(notes)
        if (first[1], last[1]) == ("(", ")")
    ]


def _from_table(path: Path, fs: float) -> dict[str, list[Span]]:
    """With no header, a row's first two cells are its start and stop."""
    places, scales = {"start": 0, "stop": 1}, {"start": 1.0, "stop": 1.0}
    spans: dict[str, list[Span]] = {}
    has_header = False
    for number, line, cells in _rows(path):
        if not spans and (header := _header(cells)):
            places, has_header = header, True
            scales = {role: _unit_s(cells[at], fs) for role, at in places.items()}
        elif any(cells) and not line.startswith("#"):
            if span := _row(cells, places, scales):
                name = cells[places["recording"]] if "recording" in places else ""
                spans.setdefault(name, []).append(span)
            elif spans or has_header or re.match(_TIME, line):  # else it is a title
                raise InputError(
                    f"{path}, line {number}: {line[:40]!r} is no start and later stop."
                )
    if not spans and not has_header:
        raise InputError(f"{path} holds no marks. Give it the columns start and stop, in seconds.")
    return spans or {"": []}


def _rows(path: Path) -> Iterator[tuple[int, str, list[str]]]:
    """Each row's number, line and cells. The header, or the first span, shows the separator."""
    lines = decode(path.read_bytes()).splitlines()
    telling = (
        separator
        for line in lines
        for separator in [next((each for each in "\t;," if each in line), " ")]
        if _header(line.split(separator)) or re.match(_TIME, line.lstrip('" '))
    )
    bare = (line.lstrip("# ").rstrip(" ") for line in lines)
    reader = csv.reader(bare, delimiter=next(telling, ","), skipinitialspace=True, strict=True)
    try:
        for cells in reader:
            line = lines[reader.line_num - 1]
            span = _SPAN.fullmatch(line)
            yield reader.line_num, line, [span[1], span[2]] if span else [c.strip() for c in cells]
    except csv.Error as error:
        raise InputError(f"{path} is no table of marks ({error}).") from error


def _header(cells: list[str]) -> dict[str, int] | None:
    places: dict[str, int] = {}
    for at, cell in enumerate(cells):
        if role := next((role for role, names in _HEADINGS.items() if has_word(names, cell)), None):
            places.setdefault(role, at)
    return places if "start" in places and places.keys() & {"stop", "duration"} else None


def _unit_s(heading: str, fs: float) -> float:
    if has_word(r"samples?|index|idx", heading):
        return 1 / fs
    return SECONDS.get(standard_unit(split_heading(heading)[1]), 1.0)


def _row(cells: list[str], places: dict[str, int], scales: dict[str, float]) -> Span | None:
    end = "stop" if "stop" in places else "duration"
    if max(places.values()) >= len(cells):
        return None
    texts = {role: cells[places[role]] for role in ("start", end)}
    if not all(re.fullmatch(_TIME, text, re.I) for text in texts.values()):
        return None
    start, stop = (_seconds(text) * scales[role] for role, text in texts.items())
    stop += start * (end == "duration")
    return (start, stop) if start < stop else None
