"""What the lines above a table say: names, units, the rate and the start."""

import re
from dataclasses import dataclass

from reservoir_ebm.core.export import FORMULA
from reservoir_ebm.recordings.table.headings import split_heading
from reservoir_ebm.recordings.table.layout import (
    DATE,
    ONE_COLUMN,
    SPACES,
    TIME_OF_DAY,
    Layout,
    is_value,
)
from reservoir_ebm.signals.kinds import is_impersonal, says_ecg, says_time
from reservoir_ebm.signals.units import SECONDS, VOLTS, is_unit, standard_unit

_KEY = re.compile(
    r"(?i)\W*(?:(?:patient|subject|first|last)\W*)?"
    r"(?:name|patient|subject|lead|ableitung|units?|einheit|unit[eéà]|unidad|eenheid|device|dob|.*birth.*|geburt.*)\W*"
)
_AMOUNT = r"(\d+(?:[.,]\d+)?(?:e[-+]?\d+)?)"
_BETWEEN = r"""(?:\W*(?:in )?(?:k?hz|sps|m?s)\b)?[\s"':=,;|\])]*"""
_RATE_KEY = (
    r"sampl\w*[\s_-]*(?:rate|freq\w*)|\bfs\b|\bs_?rate|\bsfreq|abtast(?:rate|frequenz)|messrate"
    r"|[eé]chantillonnage|muestreo|^\W*(?:rate|frequency)\b"
)
_INTERVAL_KEY = r"sampl\w*[\s_-]*(?:interval|period)|^\W*interval|^\W*delta[\s_]?[tx]\b"
_FILTER = re.compile(r"(?i)filt|notch|mains|pass|cut|band|\b[hl]pf?\b|power|heart|pulse")


@dataclass(frozen=True)
class Header:
    headings: list[str]
    units: list[str]  # from a row of their own, or from the text above
    rest: list[str]  # the other lines that hold anything


def from_text(cell: str) -> str:
    """The reverse of `core.export.as_text`."""
    return cell[1:] if cell.startswith("'") and FORMULA.match(cell[1:]) else cell


def find_header(layout: Layout) -> Header:
    lines = [
        line for line in layout.above if re.search(r"\w", line) and not line.startswith("sep=")
    ]
    width = layout.filled_columns[-1] + 1
    rows = {n: _cells(layout, lines[n]) for n in range(max(0, len(lines) - 8), len(lines))}
    rows = {n: row for n, row in rows.items() if _could_head(row, layout, lines[n])}
    if layout.separator != ONE_COLUMN and width == 1:  # pairs of a key and a value head nothing
        rows = {
            n: row
            for n, row in rows.items()
            if n == len(lines) - 1 and not any(row[1:2] and is_unit(cell) for cell in row)
        }
    last_key = max(
        (n for n, line in enumerate(lines) if _KEY.fullmatch(_cells(layout, line)[0])), default=-1
    )
    rows = {n: row for n, row in rows.items() if n > last_key or _known(row)}
    headings: list[str] = []
    units: list[str] = []
    used = set()
    if rows:
        best = max(rows, key=lambda n: (_known(rows[n]), not _are_units(rows[n]), n))
        names_a_lead = any(says_ecg(split_heading(cell)[0]) for cell in rows[best])
        if best < len(lines) - 3 and not names_a_lead:
            best = max(rows)
        numbered = all(cell.isdigit() for cell in rows[best] if cell)  # by pandas
        headings, used = [] if numbered else rows[best], {best}
        for n, row in rows.items():
            if n > best and _are_units(row):
                units, used = [standard_unit(cell.strip("[]()")) for cell in row], used | {n}
    rest = [line for n, line in enumerate(lines) if n not in used]
    headings = headings or _listed_names(rest, width)
    cells = [cell.strip(" \"'") for line in rest for cell in re.split(r"[,;:=\t]", line)]
    if not headings and width == 1:
        named = [cell for cell in cells if says_ecg(cell) and is_impersonal(cell)]
        headings = named[-1:]
    if not units:
        volts = {standard_unit(cell) for cell in cells if cell != "v"} & set(VOLTS)
        units = [*volts] * width if len(volts) == 1 and width <= 2 else []
    return Header([from_text(heading) for heading in headings], units, rest)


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
    if len(row) <= last or keyed or line.count('"') > 2 * len(row):
        return False
    if layout.separator == ONE_COLUMN:
        return re.search(r"[,;:=\t]", row[0]) is None and stated_rate([line]) is None
    if layout.separator == SPACES and len(row) > max(map(len, layout.sample)):
        return False
    if any(is_value(cell) and not cell.isdigit() for cell in row) or (
        stated_rate([line]) and row[-1][:1].isdigit()
    ):
        return False
    return bool(row[last]) or _are_units(row)


def _known(row: list[str]) -> int:
    if _are_units(row):
        return 0
    parts = [split_heading(cell) for cell in row]
    return sum(says_ecg(name) or says_time(name) for name, _ in parts)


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


def stated_rate(lines: list[str]) -> float | None:
    """The rate in Hz, if the lines give just one."""
    named, bare = set(), set()
    for line in lines:
        for amount, kilo in re.findall(rf"(?i)(?:{_RATE_KEY}){_BETWEEN}{_AMOUNT}\s*(khz)?", line):
            named.add(_hertz(amount, kilo))
        every = re.search(rf"(?i)(?:{_INTERVAL_KEY}){_BETWEEN}{_AMOUNT}\W*(\w+)", line)
        every = every or re.search(rf"(?i){_AMOUNT}\s*(\w+)/sample", line)
        if every and (unit := standard_unit(every[2])) in SECONDS:
            seconds = float(every[1].replace(",", ".")) * SECONDS[unit]
            named.add(round(1 / seconds, 6) if seconds else 0.0)
        if not _FILTER.search(line):
            hertz = rf"(?i)(?<![\d.-]){_AMOUNT}\s*(k?)(?:hz|hertz|гц|赫兹|sps|samples/s)"
            bare |= {_hertz(*found) for found in re.findall(hertz, line)}
    rates = {rate for rate in named if rate > 0} or {rate for rate in bare if rate >= 99}
    return rates.pop() if len(rates) == 1 else None


def _hertz(amount: str, kilo: str) -> float:
    if re.fullmatch(r"[12][.,]\d{3}", amount) and not kilo:  # no ECG is taken at 1.000 Hz
        return float(re.sub(r"\D", "", amount))
    return float(amount.replace(",", ".")) * (1000 if kilo else 1)


def stated_start(lines: list[str]) -> str | None:
    """The date and time of a line that gives the start of the recording."""
    for line in lines:
        if re.search(r"(?i)birth|geburt|naiss|nacim|export|print|\bend|stop", line):
            continue
        if (date := DATE.search(line)) and (time := TIME_OF_DAY.search(line, date.end())):
            return f"{date[0]} {time[0]}"
    return None
