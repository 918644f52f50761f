"""Read a table's cells, a block of rows at a time, as numbers where they are numbers."""

import re
import warnings
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from reservoir_ebm.core.spans import CHUNK
from reservoir_ebm.errors import InputError
from reservoir_ebm.recordings.limits import check_size
from reservoir_ebm.recordings.table.layout import NO_VALUE, NUMBER, PACKED, Layout, plain_digits
from reservoir_ebm.recordings.text import open_text

TEXT = np.dtypes.StringDType()
BLOCK_CELLS = 1 << 19
SPARE_COLUMNS = 2  # for a remark at the end of a row
LONG_COUNT = re.compile(r"\d{16,19}")  # nanoseconds, which a float64 would round


@dataclass
class Cells:
    """One column: `numbers` is NaN on the rows that are empty or in `word_rows`."""

    numbers: NDArray[np.float64]
    word_rows: NDArray[np.int64]
    words: NDArray
    position: int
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

    def text(self) -> NDArray:
        """Every row as text. If all are words, this is `words` itself and no copy."""
        if len(self.words) == len(self.numbers):
            return self.words
        cells = np.zeros(len(self.numbers), TEXT)
        rows = np.flatnonzero(~np.isnan(self.numbers))
        cells[rows] = [repr(number).removesuffix(".0") for number in self.numbers[rows].tolist()]
        cells[self.word_rows] = self.words
        return cells

    def clear(self) -> None:
        """Let go of the cells, to free their memory."""
        self.numbers, self.word_rows = np.empty(0), np.empty(0, np.int64)
        self.words = np.empty(0, TEXT)

    def keep(self, rows: NDArray[np.bool_]) -> None:
        """Drop the other rows."""
        kept = rows[self.word_rows]
        if len(self.word_rows):
            self.word_rows, self.words = (
                (np.cumsum(rows) - 1)[self.word_rows[kept]],
                self.words[kept],
            )
        self.numbers = self.numbers[rows] if self.count else np.broadcast_to(np.nan, rows.sum())
        self.__post_init__()


def read_cells(path: Path, layout: Layout, named: int, sparse: dict[int, str]) -> list[Cells]:
    """The columns that hold anything or are among the `named` first. Empty lines are rows too.

    The `sparse` columns are read as words, and the word given for each as nothing.
    """
    width = max(named, *map(len, layout.sample), 1)
    long = {
        n
        for row in layout.sample[:200]
        for n, cell in enumerate(row)
        if LONG_COUNT.fullmatch(cell) or PACKED.fullmatch(cell)
    }
    as_text = long | set(sparse)
    try:
        with open_text(path) as file, warnings.catch_warnings():
            warnings.simplefilter("error", pd.errors.ParserWarning)
            lines = 1 + sum(text.count("\n") for text in iter(partial(file.read, CHUNK), ""))
            check_size(path, 0, lines * width, lines * width)
            columns = [_Growing(lines) for _ in range(width + SPARE_COLUMNS)]
            file.seek(0)
            for _ in layout.above:
                file.readline()
            for frame in pd.read_csv(
                file,
                sep=layout.separator,
                quotechar=layout.quote,
                decimal=layout.decimal,
                header=None,
                names=range(len(columns)),
                index_col=False,
                dtype=dict.fromkeys(as_text, object),
                skip_blank_lines=False,
                skipinitialspace=True,
                keep_default_na=False,
                na_values={n: ["", sparse.get(n, "")] for n in range(len(columns))},
                low_memory=False,
                chunksize=BLOCK_CELLS // len(columns),
            ):
                for n, (_, column) in enumerate(frame.items()):
                    columns[n].add(*_convert(column, as_text=n in as_text))
    except (pd.errors.ParserError, pd.errors.ParserWarning, UnicodeError) as error:
        reason = re.sub(
            r"(?:line|row) (\d+)",
            lambda found: f"line {int(found[1]) + len(layout.above) + found[0].startswith('r')}",
            str(error).rpartition("error: ")[2].strip(),
        )
        raise InputError(
            f"{path} is not one even table ({reason}). Check its separators and quotes."
        ) from error
    joined = (column.cells(n) for n, column in enumerate(columns))
    return [cells for cells in joined if cells.position < named or cells.count or len(cells.words)]


class _Growing:
    """A column with room for `room` rows, of which only those written take memory."""

    def __init__(self, room: int) -> None:
        self.room, self.rows, self.word_count = room, 0, 0
        self.numbers: NDArray[np.float64] | None = None
        self.word_rows, self.words = np.empty(0, np.int64), np.empty(0, TEXT)

    def add(self, numbers: NDArray, at: NDArray, words: NDArray) -> None:
        if self.numbers is None and not np.isnan(numbers).all():
            self.numbers = np.empty(self.room)
            self.numbers[: self.rows] = np.nan
        if self.numbers is not None:
            self.numbers[self.rows : self.rows + len(numbers)] = numbers
        if len(words) and not self.word_count:
            self.word_rows, self.words = np.empty(self.room, np.int64), np.empty(self.room, TEXT)
        new = slice(self.word_count, self.word_count + len(words))
        self.word_rows[new], self.words[new] = at + self.rows, words
        self.rows, self.word_count = self.rows + len(numbers), new.stop

    def cells(self, position: int) -> Cells:
        numbers = np.broadcast_to(np.nan, self.rows) if self.numbers is None else self.numbers
        words = slice(self.word_count)
        return Cells(numbers[: self.rows], self.word_rows[words], self.words[words], position)


def _convert(column: pd.Series, *, as_text: bool) -> tuple[NDArray, NDArray, NDArray]:
    """A block's numbers, and the rows and text of its other cells."""
    if column.dtype.kind in "fiu":
        numbers = column.to_numpy(np.float64, copy=True)
        at = np.flatnonzero(np.isinf(numbers))
        numbers[at] = np.nan
        return numbers, at, np.full(len(at), "inf", TEXT)
    codes, distinct = pd.factorize(column)
    texts = [str(cell).strip() for cell in distinct.tolist()] + [""]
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
