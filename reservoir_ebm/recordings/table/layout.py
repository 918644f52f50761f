"""How a table of text is laid out: its separator, and where its data start."""

import re
import unicodedata
from collections import Counter
from dataclasses import dataclass
from functools import cache, cached_property
from itertools import islice, zip_longest

import numpy as np

from reservoir_ebm.errors import InputError
from reservoir_ebm.recordings.table.headings import split_heading
from reservoir_ebm.recordings.table.text import (
    IN_ONE_ROW,
    MAX_LINE,
    ONE_COLUMN,
    SPACES,
    TableText,
    split,
)
from reservoir_ebm.signals.kinds import says_time, says_wave

HEAD_LINES, JUDGED_LINES = 1500, 150  # with digits; and the last of them, which are surely data
TITLE_LINES = 20  # within which a header shows that the numbers above it were no data
UNLIKE = 5  # times the range of the next few samples
MAX_COLUMNS = 1024
MAX_DAMAGED = 0.1  # share of lines with control codes, in a file that is text all the same

NUMBER = re.compile(r"[-+]?(?:\d+(?:[.,]\d*)?|[.,]\d+)(?:[eE][-+]?\d+)?")
NO_VALUE = re.compile(
    r"|[-+]?(?:nan|inf\w*)|na|n/a|null|none|missing|[-?.!*]+|#[A-Z/0]+[!?]?", re.I
)
RULE = re.compile(r"[-=_*]+")  # drawn under a header
_CONTROL = re.compile(r"[\0-\x08\x0e-\x19]")
_MANY_IN_A_CELL = re.compile(r"""["\[](?: ?[-+]?[\d.]+[,; ]){20}""")
TIME_OF_DAY = re.compile(r"(\d+):(\d\d)(?::(\d\d))?(?:([.,:])(\d+))?(?:\s*([AaPp])\.?[Mm]\b\.?)?")
DATE = re.compile(
    r"(?<!\d)\d{1,4}([-/. ])(?:\d\d?|[^\W\d]{3,9})\1\d{1,4}|[^\W\d]{3,9}\.? \d\d?, \d{4}"
)
# Year first, with any marks or none between the parts: 20240309T100000.004, 20240309100000004.
PACKED = re.compile(
    r"(199\d|20[0-4]\d)[-/年]?(0[1-9]|1[0-2])[-/月]?([0-2]\d|3[01])日?[-T_ ]*"
    r"([01]\d|2[0-3])[-:.]?([0-5]\d)[-:.]?([0-5]\d)[-.,:_]?(\d{0,9})Z?"
)
_STAMP = re.compile(
    rf"['\[]?(?:(?:[^\W\d]+,? )?(?:{DATE.pattern})[,T _]*)?-?{TIME_OF_DAY.pattern}"
    r"(?: ?(?:[-+]\d\d:?(?:\d\d)?|[A-Z]{1,4}))?(?: [\d/.-]{8,10})?[\]']?"
)


@dataclass(frozen=True)
class Layout:
    separator: str
    quote: str
    decimal: str
    above: list[str]  # the lines before the data
    sample: list[list[str]]  # the first rows of data, in cells
    filled_columns: list[int]  # those that hold numbers or times

    @cached_property
    def columns(self) -> list[tuple[str, ...]]:
        """The `sample`, by column."""
        return list(zip_longest(*self.sample, fillvalue=""))

    @cached_property
    def width(self) -> int:
        """Up to the last column in which the first rows hold anything."""
        return 1 + max((n for n, cells in enumerate(self.columns) if any(cells)), default=0)

    def split(self, line: str) -> list[str]:
        return split(line, self.separator, self.quote)


def plain_digits(cell: str) -> str:
    """With a typographic minus or full-width digits as their ASCII twins."""
    return unicodedata.normalize("NFKC", cell).replace("−", "-").replace("–", "-")


def is_value(cell: str) -> bool:
    """True for a number, a time or a date."""
    cell = plain_digits(cell)
    return len(cell) < 64 and any(form.fullmatch(cell) for form in (NUMBER, _STAMP, DATE, PACKED))


def find_layout(text: TableText) -> Layout:
    path, lines = text.path, _head(text)
    body = [line for line in lines if re.search(r"\d", line)]
    body = body[len(body) // 2 :][-JUDGED_LINES:]
    if body and _MANY_IN_A_CELL.search(body[-1]):
        raise InputError(f"{path} {IN_ONE_ROW}")
    quote = (
        "'"
        if sum(line.count("'") > 1 and '"' not in line for line in body) > len(body) / 2
        else '"'
    )
    separator = _separator(body, quote)
    rows = [split(line, separator, quote) for line in body]
    if max(map(len, rows), default=0) > MAX_COLUMNS:
        raise InputError(f"{path} has over {MAX_COLUMNS} columns, or {IN_ONE_ROW}")
    tally = Counter(n for row in rows for n, cell in enumerate(row) if is_value(cell))
    columns = sorted(n for n, count in tally.items() if count >= max(tally.values()) / 2)
    if not columns or max(tally.values()) < len(rows) / 2:
        if body and all(len(row) == 1 and re.search(r"\d[,;\t]-?\d", row[0]) for row in rows):
            raise InputError(
                f"{path}: each line is quoted as one cell, such as {body[-1][:40]!r}. "
                "Remove the quotes, or split the text into columns and save it again."
            )
        example = f", such as {body[-1][:40]!r}," if body else ""
        raise InputError(
            f"{path} has no column of numbers: its lines{example} hold none that are plain."
        )
    cells = [split(line, separator, quote) for line in lines]
    first = 2 if is_empatica(cells) else _first_row(cells, columns)
    numbers = [cell for row in rows for cell in row if NUMBER.fullmatch(cell)]
    commas = sum("," in cell for cell in numbers) > sum("." in cell for cell in numbers)
    decimal = "," if commas and separator != "," else "."
    return Layout(separator, quote, decimal, lines[:first], cells[first:], columns)


def is_empatica(rows: list[list[str]]) -> bool:
    """True if each column opens with one start, in Unix time or as a date, and one rate."""
    start, rate, sample = ({*row} for row in [*rows, [], []][:3])
    is_start = [bool(re.fullmatch(r"[12]\d{9}(\.\d*)?|\d{4}-.*:.*", cell)) for cell in start]
    are_others = all(re.fullmatch(r"-?\d{1,6}(\.\d*)?", cell) for cell in rate | sample)
    return is_start == [True] and len(rate) == 1 and are_others


def _head(text: TableText) -> list[str]:
    """The first lines: enough of them to hold some data, however many are empty."""
    block = text.head
    last = next(islice(re.finditer(r"\d.*", block), HEAD_LINES, None), None)
    lines = block[: last and last.end()].removesuffix("\n").split("\n")[: 100 * HEAD_LINES]
    damaged = [_CONTROL.search(line) is not None for line in lines]
    if np.mean(damaged) > MAX_DAMAGED:
        raise InputError(
            f"{text.path} is binary, not a table of text. Export it as CSV, EDF or WFDB; "
            "a WFDB .dat needs its .hea beside it."
        )
    lines = ["" if "\0" in line else line for line in lines]
    if max(map(len, lines)) > MAX_LINE:
        raise InputError(f"{text.path} {IN_ONE_ROW}")
    return lines


def _separator(body: list[str], quote: str) -> str:
    """The separator that leaves the most text in cells that are values."""

    @cache
    def score(separator: str) -> float:
        cells = [cell for line in body for cell in split(line, separator, quote)]
        return round(sum(len(c) for c in cells if is_value(c)) / (sum(map(len, cells)) or 1), 2)

    present = [s for s in "\t;|," if sum(s in line for line in body) > len(body) / 2]
    if "," in present and all(NUMBER.fullmatch(plain_digits(line.strip())) for line in body):
        return ONE_COLUMN if _is_decimal_comma(body) else ","
    if present and present[0] != "," and score(present[0]):
        return present[0]
    best = (
        ","
        if present == [","] and score(",") == 1
        else max([*present, ONE_COLUMN, SPACES], key=score)
    )
    if best == ONE_COLUMN:  # a second column may be empty on most rows
        return next((s for s in "\t;" if any(s in line.strip() for line in body)), best)
    return best


def _is_decimal_comma(body: list[str]) -> bool:
    """Whether lines such as `512,75` are one number or two."""
    parts = [plain_digits(line.strip()).partition(",") for line in body]
    wholes, fractions = [part[0] for part in parts], [part[2] for part in parts]
    if not any(fractions) or any("." in whole for whole in wholes):
        return False
    numbers = [float(whole) for whole in wholes if whole.strip("+-")]
    if numbers == sorted(set(numbers)):
        return False  # the first is time
    return (
        any(re.match(r"0\d", fraction) or "e" in fraction.lower() for fraction in fractions)
        or "-0" in wholes
        or not all(part[1] for part in parts)
        or (max(map(len, fractions)) == 1 and len(set(fractions)) > 4)
    )


def _first_row(rows: list[list[str]], columns: list[int]) -> int:
    """Where the data start. `columns` are those that hold values further down."""

    def data_from(start: int) -> int | None:
        return next((n for n in range(start, len(rows)) if _is_data(rows[n], columns)), None)

    first = data_from(0) or 0
    reach = enumerate(rows[: min(first + TITLE_LINES, len(rows) - 1)])
    heads = [n for n, row in reach if not _is_data(row, columns) and _is_header(row, columns)]
    if heads and heads[0] > first:  # those numbers were in the title
        first = data_from(heads[0]) or first
    if first - 2 in heads and first - 1 not in heads and _is_misspelt(rows[first - 1], columns):
        return first - 1
    if first == 0 and len(rows[0]) == 1 < len(columns):
        return 1  # a log that begins part of the way through a line
    if _numbers_the_columns(rows[first], rows[first + 1 : first + 9]):
        return data_from(first + 1) or first
    return first


def _in_columns(row: list[str], columns: list[int]) -> list[str]:
    return [row[n] if n < len(row) else "" for n in columns]


def _is_data(row: list[str], columns: list[int]) -> bool:
    cells = _in_columns(row, columns)
    values = sum(map(is_value, cells))
    if not values:
        is_setting = len(columns) == 1 and any(row[: columns[0]])
        return not (is_setting or RULE.fullmatch(cells[0])) and all(
            cell and NO_VALUE.fullmatch(cell) for cell in cells
        )
    if len(row) <= columns[-1] and not NUMBER.fullmatch(cells[0]):
        return False  # a date as the title
    no_words = all(is_value(c) or NO_VALUE.fullmatch(c) or re.search(r"\d[.,]\d", c) for c in cells)
    return is_value(cells[0]) or values > max(2, len(cells) - 2) or no_words


def _is_header(row: list[str], columns: list[int]) -> bool:
    cells = _in_columns(row, columns)
    known = any(says_wave(split_heading(cell)[0]) or says_time(cell) for cell in cells)
    return known and not any(map(is_value, cells))


def _is_misspelt(row: list[str], columns: list[int]) -> bool:
    """True for a sample with a cell such as `about 0.3`, and false for a setting."""
    end_in_digits = all(re.fullmatch(r"[^:=]*\d", cell) for cell in _in_columns(row, columns))
    return end_in_digits and not re.search(r"(?i)rate|fs|gain", row[0])


def _numbers_the_columns(row: list[str], below: list[list[str]]) -> bool:
    """True for `0,1,2` or `Time,1,2`, if the rows below show that these are no samples."""
    numbers = [cell for cell in row if NUMBER.fullmatch(cell)]
    counts_up = any(numbers == [str(n + first) for n in range(len(numbers))] for first in (0, 1))
    if not (numbers and counts_up and len(row) > 1):
        return False
    if not is_value(row[0]):
        return len(numbers) > 1 or not row[0] or says_time(row[0])
    at = row.index(numbers[-1])
    under = [some[at] for some in below if some[at:] and NUMBER.fullmatch(some[at])]
    if len(numbers) < 2 or not under or not all(cell.lstrip("+-").isdigit() for cell in under):
        return len(numbers) > 1 and bool(under)
    values = [int(cell) for cell in under]
    return abs(values[0] - int(numbers[-1])) > UNLIKE * (max(values) - min(values) + 1)
