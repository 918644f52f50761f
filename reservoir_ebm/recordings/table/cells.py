"""Read a table's cells, a block of rows at a time, as numbers where they are numbers."""

from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from pathlib import Path

import numpy as np
import polars as pl

from reservoir_ebm.core.arrays import Array, Indices, Mask, Signal
from reservoir_ebm.errors import InputError
from reservoir_ebm.recordings.contents import Channel
from reservoir_ebm.recordings.limits import check_size
from reservoir_ebm.recordings.table.header import Header
from reservoir_ebm.recordings.table.headings import says_counter, split_heading
from reservoir_ebm.recordings.table.layout import NO_VALUE, Layout
from reservoir_ebm.recordings.table.stamps import is_stamp
from reservoir_ebm.recordings.table.text import SPACES, TableText
from reservoir_ebm.signals.kinds import kind_of, says_time
from reservoir_ebm.signals.words import has_word

FIRST_ROWS = 200  # that show what a column holds
SPARE_COLUMNS = 2  # for a remark at the end of a row
MEASURED_WORD = "measured"
_NO_WORDS = np.empty(0, np.int64), pl.Series(dtype=pl.String)


@dataclass(eq=False, kw_only=True)
class Cells(Channel):
    """One column: `values` is NaN on the rows that are empty or in `word_rows`."""

    word_rows: Indices
    words: pl.Series
    position: int
    given: pl.Series | None = None  # the cells as they stand, where `values` were worked out

    @cached_property
    def count(self) -> int:
        return len(self.values) - int(np.count_nonzero(np.isnan(self.values)))

    def real_words(self) -> Mask:
        """Which of `words` are more than a way of saying that there is no value."""
        if not len(self.words):
            return np.zeros(0, bool)
        return ~self.words.str.contains(f"(?i)^(?:{NO_VALUE.pattern})$").to_numpy()

    def text(self) -> pl.Series:
        """Every row as text, or null."""
        if len(self.words) == len(self.values):
            return self.words
        numbers = pl.Series(self.values, nan_to_null=True).cast(pl.String).str.strip_suffix(".0")
        return numbers.scatter(self.word_rows, self.words)

    def first_words(self) -> list[str]:
        """Of a column that is mostly text; none of another."""
        return self.words.head(FIRST_ROWS).to_list() if len(self.words) > self.count else []

    def recode(self, numbers: Signal) -> None:
        """Take these for what the cells mean."""
        if self.given is None:
            self.given = self.text() if len(self.words) > self.count else pl.Series(self.values)
        self._take(numbers, np.isnan(numbers[self.word_rows]))
        self._take(numbers, self.words.str.contains(r"^\p{L}").to_numpy())  # else a garbled stamp

    def lift_words(self, rows: Mask) -> bool:
        """Move words up into the nearest of `rows`. False if some find no room there."""
        self._take(self.values, self.real_words())
        kept, count = np.flatnonzero(rows), len(self.words)
        above = kept[np.maximum(np.searchsorted(kept, self.word_rows, "right") - 1, 0)]
        self.word_rows, first = np.unique(above, return_index=True)
        self.words = self.words.gather(first)
        return len(first) == count

    def keep(self, rows: Mask) -> None:
        self._take(self.values[rows], rows[self.word_rows])
        self.word_rows -= np.searchsorted(np.flatnonzero(~rows), self.word_rows)
        self.given = None if self.given is None else self.given.filter(rows)

    def _take(self, numbers: Signal, words: Mask) -> None:
        self.word_rows, self.words = self.word_rows[words], self.words.filter(words)
        self.values = numbers
        vars(self).pop("count", None)


@dataclass
class Table:
    """The columns that hold anything or have a heading. `lines` has each row's line number."""

    path: Path
    layout: Layout
    columns: list[Cells]
    lines: Indices

    def keep(self, rows: Mask) -> None:
        if not rows.all():
            self.lines = self.lines[rows]
            for cells in self.columns:
                cells.keep(rows)

    def refusal(self, row: int | np.integer, problem: str) -> InputError:
        return InputError(f"{self.path}, line {self.lines[row]}: {problem}")


def read_cells(
    text: TableText, layout: Layout, header: Header, ours: Collection[int] = ()
) -> Table:
    """Empty lines are rows too. Columns that are `ours` are words, with none for `measured`."""
    named = max((n + 1 for n, heading in enumerate(header.headings) if heading), default=0)
    width = max(named, len(layout.columns), 1)
    check_size(text.path, 0, count := text.lines() * width, count)
    firsts = [[*filter(None, cells[:FIRST_ROWS])] for cells in layout.columns]
    worded = {n for n, cells in enumerate(firsts) if mostly(is_stamp, cells)} | {*ours}
    numeric, rows = {*layout.filled_columns} - worded, 0
    parts: list[list[tuple[Array, Indices, pl.Series]]] = [[] for _ in range(width + SPARE_COLUMNS)]
    for frame in _frames(text, layout, len(parts), numeric):
        spare = [pl.Series().clear(len(frame))] * (len(parts) - frame.width)
        for n, (part, column) in enumerate(zip(parts, [*frame, *spare], strict=True)):
            column = column.replace(MEASURED_WORD, None) if n in ours else column
            part.append(_convert(column, rows, as_words=n in worded))
        rows += len(frame)
    columns = [_joined(parts.pop(0), n, header) for n in range(len(parts))]
    _refuse_shifts(text.path, layout, columns, len(header.headings) * bool(named))
    columns = [c for c in columns if c.heading or len(c.words) or c.count]
    return Table(text.path, layout, columns, len(layout.above) + 1 + np.arange(rows))


def mostly(test: Callable[[str], object], cells: list[str]) -> bool:
    some = cells[:: len(cells) // 20 + 1]
    return 2 * sum(map(bool, map(test, some))) > len(some)


def _frames(
    text: TableText, layout: Layout, width: int, numeric: set[int]
) -> Iterator[pl.DataFrame]:
    above = len(layout.above)
    # One cell that is no plain number, or is in a spare column, makes its block all text.
    plain = {
        str(n): pl.Float64 if n in numeric else pl.String for n in range(width - SPARE_COLUMNS)
    }
    schemas = (plain, {str(n): pl.String for n in range(width)})
    for block in chain([text.head.split("\n", above)[-1]], text.blocks):
        block = text.mended(block, above, layout.separator, layout.quote)
        for schema in schemas:
            with suppress(pl.exceptions.PolarsError):
                frame = pl.read_csv(
                    block.encode(),
                    has_header=False,
                    separator=layout.separator,
                    quote_char=layout.quote,
                    decimal_comma=layout.decimal == ",",
                    schema=schema,
                    missing_columns="insert",
                    raise_if_empty=False,
                )
                break
        else:
            lengths = (len(layout.split(line)) for line in block.split("\n"))
            line = above + 1 + next((n for n, length in enumerate(lengths) if length > width), 0)
            raise InputError(
                f"{text.path} is not one even table, from line {line}. Check its separators and "
                "quotes."
            )
        above += len(frame)
        yield frame


def _convert(column: pl.Series, above: int, *, as_words: bool) -> tuple[Array, Indices, pl.Series]:
    """A block's numbers, and the rows and text of its other cells."""
    numbers = np.broadcast_to(np.nan, len(column))
    if column.null_count() == len(column):
        return numbers, *_NO_WORDS
    if is_text := column.dtype == pl.String:
        column = column.str.strip_chars()
    if not as_words:
        numbers = (column.cast(pl.Float64, strict=False) if is_text else column).to_numpy()
    if not len(at := np.flatnonzero(~np.isfinite(numbers))):
        return numbers, *_NO_WORDS
    words = (column if as_words else column.gather(at)).cast(pl.String)
    held = words.ne("").fill_null(False)
    at, words = at[held.to_numpy()], words.filter(held)
    if len(at) and not as_words:
        numbers = numbers.copy()
        numbers[at] = to_numbers(words)
        at, words = at[(left := np.isnan(numbers[at]))], words.filter(left)
    return numbers, above + at, words


def to_numbers(words: pl.Series) -> Array:
    """With either decimal mark, a typographic minus or full-width digits; else NaN."""
    plain = words.str.normalize("NFKC").str.replace_many([",", "−", "–"], [".", "-", "-"])
    numbers = plain.cast(pl.Float64, strict=False).to_numpy()
    return np.where(np.isinf(numbers), np.nan, numbers)


def _joined(parts: list[tuple[Array, Indices, pl.Series]], n: int, header: Header) -> Cells:
    numbers, rows, words = zip(*parts, strict=True)
    empty = not any(part.strides[0] for part in numbers)  # and so needs no room
    whole = np.broadcast_to(np.nan, sum(map(len, numbers))) if empty else np.concatenate(numbers)
    cells = Cells("", "", whole, word_rows=np.concatenate(rows), words=pl.concat(words), position=n)
    cells.heading, cells.alias, unit = (
        texts[n] if n < len(texts) else ""
        for texts in (header.headings, header.aliases, header.units)
    )
    cells.name, cells.unit = split_heading(cells.heading)
    cells.name = cells.name or f"column {n + 1}"
    if not cells.unit and unit not in ("", "-", "unit"):
        cells.unit, cells.heading = unit, ""
    return cells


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
            refuse(~np.isnan(cells.values), "more numbers than the header has names")
    usual = int(np.median([len(row) for row in layout.sample if row] or [1]))
    last = columns[max(usual, names) - 1]
    if layout.separator == SPACES and last.position >= 2 and last.count > len(last.values) / 2:
        lacking = np.isnan(last.values) & ~np.isnan(columns[1].values)
        lacking[last.word_rows] = False
        refuse(lacking, "too few values, and spaces do not say which is missing")
    first = columns[0].name
    may_be_label = kind_of(first) is None and not (says_time(first) or says_counter(first))
    is_remark = kind_of(last.name) == "other" or has_word(
        r"notes?|comments?|remarks?|text", last.name
    )
    unfilled = not (last.count or len(last.words) or is_remark) and names > 2
    if names == len(layout.columns) + 1 and may_be_label and unfilled:
        raise InputError(
            f"{path}: its header has {names} names over {names - 1} columns. Remove {first!r} if "
            f"that is the row's label, or else {last.name!r}."
        )
