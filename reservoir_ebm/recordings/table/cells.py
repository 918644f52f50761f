"""Read a table's cells, a block of rows at a time, as numbers where they are numbers."""

import re
import warnings
from collections.abc import Iterator
from dataclasses import dataclass, field
from io import BytesIO
from itertools import islice
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from reservoir_ebm.core.arrays import Mask
from reservoir_ebm.core.spans import chunks
from reservoir_ebm.errors import InputError
from reservoir_ebm.recordings.limits import check_size
from reservoir_ebm.recordings.table.header import Header
from reservoir_ebm.recordings.table.headings import says_counter, split_heading
from reservoir_ebm.recordings.table.layout import (
    NO_VALUE,
    NUMBER,
    PACKED,
    SPACES,
    Layout,
    is_value,
    plain_digits,
)
from reservoir_ebm.recordings.table.packed import BLOCK_ROWS, TEXT, PackedText
from reservoir_ebm.recordings.table.text import STRAY_QUOTE, TableText
from reservoir_ebm.signals.kinds import kind_of, says_time
from reservoir_ebm.signals.words import has_word

BLOCK_CELLS = 1 << 19
FIRST_WORDS = 200
FEW_WORDS = 0.1  # of the rows
SPARE_COLUMNS = 2  # for a remark at the end of a row
LONG_COUNT = re.compile(r"\d{16,19}")  # nanoseconds, which a float64 would round

Lines = range | NDArray[np.int32]  # the number of each row's line


@dataclass(eq=False)
class Cells:
    """One column: `numbers` is NaN on the rows that are empty or in `word_rows`.

    A column of stamps that are written as text is `packed`, and its words are its other cells.
    """

    numbers: NDArray[np.float64]
    word_rows: NDArray[np.int64]
    words: NDArray
    position: int
    packed: PackedText | None = None
    alias: str = ""
    heading: str = ""
    name: str = ""
    unit: str = ""
    count: int = field(init=False)

    def __post_init__(self) -> None:
        self.count = len(self.numbers) - int(np.isnan(self.numbers).sum())

    def real_words(self) -> NDArray[np.bool_]:
        """Which of `words` are more than a way of saying that there is no value."""
        distinct = pd.unique(self.words[:10_000].astype(object))
        real = np.ones(len(self.words), dtype=bool)
        for word in distinct:
            if NO_VALUE.fullmatch(word):
                real &= self.words != word
        return real

    def text(self) -> PackedText:
        """Every row as text."""
        return self.packed or PackedText(
            map(self._text, chunks(len(self.numbers), size=BLOCK_ROWS))
        )

    def _text(self, rows: slice) -> NDArray:
        numbers, cells = self.numbers[rows], np.zeros(rows.stop - rows.start, TEXT)
        held = np.flatnonzero(~np.isnan(numbers))
        cells[held] = [repr(number).removesuffix(".0") for number in numbers[held].tolist()]
        words = slice(*np.searchsorted(self.word_rows, [rows.start, rows.stop]))
        cells[self.word_rows[words] - rows.start] = self.words[words]
        return cells

    def first_words(self) -> list[str]:
        """Of a column that is mostly text; none of another."""
        if self.packed:
            return list(islice(filter(None, self.packed), FIRST_WORDS))
        return self.words[:FIRST_WORDS].tolist() if len(self.words) > self.count else []

    def clear(self) -> None:
        """Let go of the cells, to free their memory."""
        self.numbers, self.word_rows = np.empty(0), np.empty(0, np.int64)
        self.words = np.empty(0, TEXT)

    def lift_words(self, rows: Mask) -> bool:
        """Move words up into the nearest of `rows`. False if some find no room there."""
        kept = np.flatnonzero(rows)
        above = kept[np.maximum(np.searchsorted(kept, self.word_rows, "right") - 1, 0)]
        real = self.real_words()
        self.word_rows, first = np.unique(above[real], return_index=True)
        self.words = self.words[real][first]
        return len(first) == np.count_nonzero(real)

    def keep(self, rows: Mask, index: Mask | slice) -> None:
        """Drop the other rows. `index` picks the same ones, and as a slice saves a copy."""
        if len(self.word_rows):
            kept, dropped = rows[self.word_rows], np.flatnonzero(~rows)
            word_rows, self.words = self.word_rows[kept], self.words[kept]
            self.word_rows = word_rows - np.searchsorted(dropped, word_rows)
        if self.packed:
            self.packed = PackedText(block[rows[some]] for some, block in self.packed.blocks())
        self.numbers = self.numbers[index] if self.count else np.broadcast_to(np.nan, rows.sum())
        self.__post_init__()


def read_columns(
    text: TableText, layout: Layout, header: Header, sparse: dict[int, str]
) -> list[Cells]:
    """The columns that hold anything or have a heading. Empty lines are rows too.

    The `sparse` columns are read as words, and the word given for each as nothing.
    """
    named = max((n + 1 for n, heading in enumerate(header.headings) if heading), default=0)
    columns = _parse(text, layout, named, sparse)
    for n, cells in enumerate(columns):
        cells.heading = header.headings[n] if n < named else ""
        cells.alias = header.aliases[n] if n < len(header.aliases) else ""
        cells.name, cells.unit = split_heading(cells.heading)
        cells.name = cells.name or f"column {n + 1}"
        if not cells.unit and n < len(header.units) and header.units[n] not in ("", "-", "unit"):
            cells.unit, cells.heading = header.units[n], ""
    _refuse_shifts(text.path, layout, columns, len(header.headings) * bool(named))
    return [c for c in columns if c.count or len(c.words) or c.packed or c.heading]


def _refuse_shifts(path: Path, layout: Layout, columns: list[Cells], names: int) -> None:
    """Refuse rows, or a header, whose cells may stand over or under the wrong columns."""

    def refuse(odd: Mask, problem: str) -> None:
        if odd.any():
            raise InputError(
                f"{path}, line {odd.argmax() + len(layout.above) + 1} has {problem}. "
                "Check its separators and decimal marks."
            )

    for cells in columns[names:] if names else []:
        if cells.count:
            refuse(~np.isnan(cells.numbers), "more numbers than the header has names")
    usual = int(np.median([len(row) for row in layout.sample if row] or [1]))
    last = columns[max(usual, names) - 1]
    if layout.separator == SPACES and last.position >= 2 and last.count > len(last.numbers) / 2:
        lacking = np.isnan(last.numbers) & ~np.isnan(columns[1].numbers)
        lacking[last.word_rows] = False
        refuse(lacking, "too few values, and spaces do not say which is missing")
    first = columns[0].name
    may_be_label = kind_of(first) is None and not (says_time(first) or says_counter(first))
    is_remark = kind_of(last.name) == "other" or has_word(
        r"notes?|comments?|remarks?|text", last.name
    )
    unfilled = not (last.count or len(last.words) or is_remark) and names > 2
    if names == max(map(len, layout.sample)) + 1 and may_be_label and unfilled:
        raise InputError(
            f"{path}: its header has {names} names over {names - 1} columns. Remove {first!r} if "
            f"that is the row's label, or else {last.name!r}."
        )


def _parse(text: TableText, layout: Layout, named: int, sparse: dict[int, str]) -> list[Cells]:
    width = max(named, *map(len, layout.sample), 1)
    check_size(text.path, 0, text.lines * width, text.lines * width)
    stamped = {n for n in layout.filled_columns if _holds_text_stamps(layout, n)}
    columns = [_Growing(text.lines) for _ in range(width + SPARE_COLUMNS)]
    for above, block in text.blocks(len(layout.above), layout.quote):
        for frame in _frames(text.path, layout, above, block, len(columns), stamped, sparse):
            for n, (_, column) in enumerate(frame.items()):
                if n in stamped:
                    columns[n].add_stamps(list(map(str.strip, column.fillna("").tolist())))
                else:
                    columns[n].add(*_convert(column, layout.quote, as_text=n in sparse))
    return [column.cells(n) for n, column in enumerate(columns)]


def _holds_text_stamps(layout: Layout, n: int) -> bool:
    def is_one(cell: str) -> bool:
        too_long = LONG_COUNT.fullmatch(cell) or PACKED.fullmatch(cell)
        return is_value(cell) and bool(too_long or not NUMBER.fullmatch(plain_digits(cell)))

    cells = [row[n] for row in layout.sample[:FIRST_WORDS] if n < len(row) and row[n]]
    return 2 * sum(map(is_one, cells)) > len(cells)


def _frames(
    path: Path,
    layout: Layout,
    above: int,
    block: str,
    width: int,
    stamped: set[int],
    sparse: dict[int, str],
) -> Iterator[pd.DataFrame]:
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("error", pd.errors.ParserWarning)
            yield from pd.read_csv(
                BytesIO(block.encode()),
                sep=layout.separator,
                quotechar=layout.quote,
                decimal=layout.decimal,
                header=None,
                names=range(width),
                index_col=False,
                dtype=dict.fromkeys(sparse, "category") | dict.fromkeys(stamped, object),
                skip_blank_lines=False,
                skipinitialspace=True,
                keep_default_na=False,
                na_values={n: ["", sparse.get(n, "")] for n in range(width)},
                low_memory=False,
                chunksize=BLOCK_CELLS // width,
            )
    except (pd.errors.ParserError, pd.errors.ParserWarning) as error:
        reason = re.sub(
            r"(?:line|row) (\d+)",
            lambda found: f"line {int(found[1]) + above + found[0].startswith('r')}",
            str(error).rpartition("error: ")[2].strip(),
        )
        raise InputError(
            f"{path} is not one even table ({reason}). Check its separators and quotes."
        ) from error


class _Growing:
    """A column with room for `room` rows, of which only those written take memory."""

    def __init__(self, room: int) -> None:
        self.room, self.rows, self.word_count = room, 0, 0
        self.numbers: NDArray[np.float64] | None = None
        self.word_rows, self.words = np.empty(0, np.int64), np.empty(0, TEXT)
        self.packed = PackedText()

    def add_stamps(self, cells: list[str]) -> None:
        self.packed.append(cells)
        lettered = np.flatnonzero(np.strings.isalpha(np.array(cells, "U1"))).tolist()
        at = [n for n in lettered if not is_value(cells[n])]
        self.add(
            np.full(len(cells), np.nan), np.array(at, int), np.array([cells[n] for n in at], TEXT)
        )

    def add(self, numbers: NDArray, at: NDArray, words: NDArray) -> None:
        if self.numbers is None and not np.isnan(numbers).all():
            self.numbers = np.empty(self.room)
            self.numbers[: self.rows] = np.nan
        if self.numbers is not None:
            self.numbers[self.rows : self.rows + len(numbers)] = numbers
        new = slice(self.word_count, self.word_count + len(words))
        if new.stop > len(self.words):
            self._make_room(self.room if new.stop > self.room * FEW_WORDS else 2 * new.stop)
        self.word_rows[new], self.words[new] = at + self.rows, words
        self.rows, self.word_count = self.rows + len(numbers), new.stop

    def _make_room(self, size: int) -> None:
        """An array of strings touches all its room as it is freed, so a few words get little."""
        word_rows, words = self.word_rows[: self.word_count], self.words[: self.word_count]
        self.word_rows, self.words = np.empty(size, np.int64), np.empty(size, TEXT)
        self.word_rows[: self.word_count], self.words[: self.word_count] = word_rows, words

    def cells(self, position: int) -> Cells:
        numbers = np.broadcast_to(np.nan, self.rows) if self.numbers is None else self.numbers
        words = slice(self.word_count)
        return Cells(
            numbers[: self.rows],
            self.word_rows[words],
            self.words[words],
            position,
            self.packed or None,
        )


def _convert(column: pd.Series, quote: str, *, as_text: bool) -> tuple[NDArray, NDArray, NDArray]:
    """A block's numbers, and the rows and text of its other cells."""
    if column.dtype.kind in "fiu":
        numbers = column.to_numpy(np.float64, copy=True)
        at = np.flatnonzero(np.isinf(numbers))
        numbers[at] = np.nan
        return numbers, at, np.full(len(at), "inf", TEXT)
    words = pd.Categorical(column) if as_text else None
    codes, distinct = pd.factorize(column) if words is None else (words.codes, words.categories)
    texts = [str(cell).strip().replace(STRAY_QUOTE, quote) for cell in distinct.tolist()] + [""]
    values = np.array([np.nan if as_text else to_number(text) for text in texts])
    cells = np.array(texts, TEXT)
    at = np.flatnonzero((np.isnan(values) & (cells != ""))[codes])
    return values[codes], at, cells[codes[at]]


def to_number(text: str) -> float:
    text = plain_digits(text)
    if not NUMBER.fullmatch(text):
        return np.nan
    number = float(text.replace(",", "."))
    return number if abs(number) < np.inf else np.nan
