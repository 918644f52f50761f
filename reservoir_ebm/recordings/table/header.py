"""What the lines above a table say of its columns: their names and units."""

import datetime as dt
import json
import re
from dataclasses import dataclass, replace
from pathlib import Path

from reservoir_ebm.errors import InputError
from reservoir_ebm.recordings.contents import FileContents
from reservoir_ebm.recordings.table.headings import split_heading
from reservoir_ebm.recordings.table.layout import Layout, is_empatica, is_value
from reservoir_ebm.recordings.table.settings import stated_rate
from reservoir_ebm.recordings.table.text import ONE_COLUMN, SPACES
from reservoir_ebm.signals.kinds import is_impersonal, says_ecg, says_time, says_wave
from reservoir_ebm.signals.units import VOLTS, is_unit, standard_unit
from reservoir_ebm.signals.words import words

NEAR = 8  # lines above the data, among which its headings are
GUARDED = r"^'([-=+@\t\r])"  # how `core.export.as_text` leaves what looks like a formula
_KEY = re.compile(
    r"(?i)\W*(?:(?:patient|subject|first|last)\W*)?"
    r"(?:name|patient|subject|lead|ableitung|units?|einheit|unit[eéà]|unidad|eenheid|device|dob|.*birth.*|geburt.*)\W*"
)
# The first cell of a row that has one cell more than the table has columns, or that ends in = or :
_NAMES_LABEL = re.compile(
    r"(?:channel|signal|column|lead|sensor|kanal)(?:s|e| (?:title|name|label)s?)|channel|kanal"
    r"|titles?|labels?|names|"
)
_UNITS_LABEL = re.compile(r"units?(?: names?)?|einheit(?:en)?")


@dataclass(frozen=True)
class Header:
    headings: list[str]
    units: list[str]  # from a row of their own, or from the text above
    rest: list[str]  # the other lines that hold anything
    aliases: tuple[str, ...] = ()  # the headings, where the lines above give better names
    fs: float | None = None  # by a sidecar


def find_header(layout: Layout, path: Path) -> Header:
    if len(layout.above) == 2 and is_empatica(top := [*map(layout.split, layout.above)]):
        (start, *_), (rate, *_) = top  # and only the file's name says what the signal is
        start = start if ":" in start else str(dt.datetime.fromtimestamp(float(start), dt.UTC))
        name = re.findall("BVP|ACC|EDA|TEMP|HR", path.stem.upper())[-1:]
        return Header(name * layout.width, [], [start, f"Sample rate: {float(rate)} Hz"])
    lines = [
        line for line in layout.above if re.search(r"\w", line) and not line.startswith("sep=")
    ]
    labelled = {n: found for n, line in enumerate(lines) if (found := _labelled(layout, line))}
    headings, units, used = _heading_rows(layout, lines, set(labelled))
    rest = [line for n, line in enumerate(lines) if n not in used]
    width = layout.filled_columns[-1] + 1
    cells = [cell.strip(" \"'") for line in rest for cell in re.split(r"[,;:=\t]", line)]
    if not _known(headings):
        named = [row for label, row in labelled.values() if _NAMES_LABEL.fullmatch(label)]
        named += [
            [cell] for cell in cells if width == 1 and says_wave(cell) and is_impersonal(cell)
        ]
        headings = named[-1] if named else headings or _listed_names(rest, width)
    if described := _described_channels(rest, len([*filter(None, headings)])):
        lead_in = len([*filter(None, headings)]) - len(described)
        names, units = (list(each) for each in zip(*described, strict=True))
        return Header(headings[:lead_in] + names, [""] * lead_in + units, rest, tuple(headings))
    units = units or _labelled_units(list(labelled.values()), width)
    if not any(units):
        volts = {standard_unit(cell) for cell in cells if cell != "v"} & set(VOLTS)
        units = [*volts] * width if len(volts) == 1 and width <= 2 else []
    if len(headings) == width - 1 > 1 and _numbers_its_rows(layout):  # as R does
        headings = ["", *headings]
    return Header([re.sub(GUARDED, r"\1", heading) for heading in headings], units, rest)


def named_by(
    sidecars: dict[Path, str], header: Header, layout: Layout, contents: FileContents
) -> Header:
    """The header, with the sidecars' rate, and their names if the table has none."""
    contents.files += sidecars
    try:
        fields = {key: value for t in sidecars.values() for key, value in json.loads(t).items()}
        headings = [str(name) for name in fields.get("Columns", [])]
        units = [standard_unit(str(fields.get(name, {}).get("Units", ""))) for name in headings]
        fs = float(fields["SamplingFrequency"]) if "SamplingFrequency" in fields else None
        contents.task_start_s = start_s = float(fields.get("StartTime") or 0)
        if fs is not None and not 0 < fs < float("inf"):
            raise ValueError(f"a rate of {fs:g} Hz")
    except (ValueError, TypeError, AttributeError) as error:
        raise InputError(f"{[*sidecars][-1]} is no BIDS sidecar ({error}). Correct it.") from error
    contents.left_out += [f"the sidecar's StartTime, {start_s:g} s"] * bool(start_s)
    if header.headings or not headings:
        return replace(header, fs=fs)
    if (width := len(layout.columns)) != len(headings):
        raise InputError(
            f"{[*sidecars][-1]} names {len(headings)} columns, but its table has {width}. "
            "Correct it."
        )
    return Header(headings, units, header.rest, fs=fs)


def _heading_rows(
    layout: Layout, lines: list[str], labelled: set[int]
) -> tuple[list[str], list[str], set[int]]:
    """The names and units that stand right over the columns, and the lines that hold them."""
    near = set(range(max(0, len(lines) - NEAR), len(lines))) - labelled
    rows = {n: _cells(layout, lines[n]) for n in sorted(near)}
    rows = {n: row for n, row in rows.items() if _could_head(row, layout, lines[n])}
    if layout.separator != ONE_COLUMN and layout.filled_columns == [0]:
        # Pairs of a key and a value head nothing.
        last = rows.get(len(lines) - 1, [])
        rows = {len(lines) - 1: last} if last and not (last[1:] and any(map(is_unit, last))) else {}
    last_key = max(
        (n for n, line in enumerate(lines) if _KEY.fullmatch(_cells(layout, line)[0])), default=-1
    )
    rows = {n: row for n, row in rows.items() if n > last_key or _known(row)}
    if not rows:
        return [], [], set()
    best = max(
        rows, key=lambda n: (_known(rows[n]), not _are_numbers(rows[n]), not _are_units(rows[n]), n)
    )
    if best < len(lines) - 3 and not any(says_ecg(split_heading(cell)[0]) for cell in rows[best]):
        best = max(rows)
    below = [n for n, row in rows.items() if n > best and _are_units(row)]
    units = [standard_unit(cell.strip("[]()")) for n in below[-1:] for cell in rows[n]]
    return [] if _are_numbers(rows[best]) else rows[best], units, {best, *below}


def _labelled(layout: Layout, line: str) -> tuple[str, list[str]] | None:
    """The words of a row's label, such as `ChannelTitle=`, and its other cells by column.

    A label stands over the column of time if there is one, and else to the left of them all.
    """
    first, *cells = layout.split(line) or [""]
    while cells and not cells[-1]:
        cells.pop()
    label, spare = words(first), layout.width - len(cells)
    is_label = _NAMES_LABEL.fullmatch(label) or _UNITS_LABEL.fullmatch(label)
    if first.endswith("=") or (first.endswith(":") and is_label):
        return (label, [""] * spare + cells) if spare in (0, 1) else ("setting", [])
    if spare or len(cells) < 2:
        return None
    if first and is_label:
        return label, cells
    # Any word may label the names, if no row has room for it and they are known for names.
    no_room = len(cells) == len(layout.columns) and _known(cells)
    could_label = first[-1:] in ("", ":") or label in ("signal", "name")
    return ("names", cells) if no_room and could_label and not _known([first]) else None


def _labelled_units(rows: list[tuple[str, list[str]]], width: int) -> list[str]:
    """From a row of units, and where that has none from a row of ranges, such as `10.000 mV`."""
    units = [""] * width
    for label, row in sorted(rows, key=lambda each: each[0] != "range"):
        if label == "range" or _UNITS_LABEL.fullmatch(label):
            given = [cell.rpartition(" ")[2] if label == "range" else cell for cell in row]
            units = [
                standard_unit(new.strip("*")) or old for new, old in zip(given, units, strict=False)
            ]
    return units


def _described_channels(lines: list[str], columns: int) -> list[tuple[str, str]]:
    """The names and units that follow a line such as `2 channels`, each on a line of its own."""
    lines = [line.strip(" \t,;") for line in lines]
    for n, line in enumerate(lines):
        count = int(found[1]) if (found := re.fullmatch(r"(\d+) channels?", line)) else 0
        below = lines[n + 1 : n + 1 + 2 * count]
        if (
            count
            and columns - count in (0, 1)
            and len(below) == 2 * count
            and any(map(is_unit, below[1::2]))
        ):
            return list(zip(below[::2], map(standard_unit, below[1::2]), strict=True))
    return []


def _numbers_its_rows(layout: Layout) -> bool:
    return [row[0] for row in layout.sample[:3] if row] == ["1", "2", "3"]


def _are_numbers(row: list[str]) -> bool:
    return all(cell.isdigit() for cell in row if cell)


def _cells(layout: Layout, line: str) -> list[str]:
    line = re.sub(r"^\s*(?:#+|%|//)\s*(?=[^\s,;])", "", line)
    if layout.separator == SPACES:
        for pattern in (r"\s{2,}|\t", r"\s+(?![\[(])", r"\s*,\s*"):
            cells = [cell.strip("\"'") for cell in re.split(pattern, line.strip())]
            if len(cells) == layout.filled_columns[-1] + 1:
                return cells
    return [
        cell.removeprefix("'").removesuffix("'") if re.fullmatch("'.*'", cell) else cell
        for cell in layout.split(line)
    ]


def _could_head(row: list[str], layout: Layout, line: str) -> bool:
    last = layout.filled_columns[-1]
    if line == layout.above[-1] and layout.separator != SPACES and _known(row) > 1:
        return True  # even if it is too short, which is refused as it would shift the columns
    keyed = _KEY.fullmatch(row[0]) and not (_known(row) and sum(map(bool, row)) > 2)
    if (
        len(row) <= last - (len(row) > 1 and _numbers_its_rows(layout))
        or keyed
        or line.count('"') > 2 * len(row)
    ):
        return False
    if layout.separator == ONE_COLUMN:
        return re.search(r"[,;:=\t]", row[0]) is None and stated_rate([line]) is None
    if layout.separator == SPACES and len(row) > len(layout.columns):
        return False
    if any(is_value(cell) and not cell.isdigit() for cell in row) or (
        stated_rate([line]) and row[-1][:1].isdigit()
    ):
        return False
    return bool(row[min(last, len(row) - 1)]) or _are_units(row)


def _known(row: list[str]) -> int:
    if _are_units(row):
        return 0
    parts = [split_heading(cell) for cell in row]
    return sum(says_wave(name) or says_time(name) for name, _ in parts)


def _are_units(row: list[str]) -> bool:
    forms = r"[\[(].*[\])]|(?:hh?:)?mm:ss.*"
    found = [is_unit(cell) or bool(re.fullmatch(forms, cell)) for cell in row if cell]
    lone_v = [cell for cell in row if is_unit(cell)] == ["V"] and len(found) > 2
    return (
        any(found)
        and 2 * sum(found) >= len(found)
        and not lone_v
        and not any(says_ecg(cell) and not is_unit(cell) for cell in row)
    )


def _listed_names(lines: list[str], width: int) -> list[str]:
    """The names in a list such as `"column": ["nSeq", "A2"]`, if it has one for each column."""
    for listing in re.findall(r'(?i)"col\w*": ?\[([^\[\]]*)\]', "\n".join(lines)):
        if len(found := re.findall(r'"([^"]*)"', listing)) == width:
            return found
    return []
