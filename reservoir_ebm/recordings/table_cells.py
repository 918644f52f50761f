"""Read a table's cells, a block of rows at a time, as numbers where they are numbers."""

import re
import warnings
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from reservoir_ebm.errors import InputError
from reservoir_ebm.recordings.pieces import check_size
from reservoir_ebm.recordings.table_layout import NO_VALUE, NUMBER, PACKED, Layout, plain_digits

TEXT = np.dtypes.StringDType()
BLOCK_CELLS = 1 << 20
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
        cells = np.zeros(len(self.numbers), TEXT)
        rows = np.flatnonzero(~np.isnan(self.numbers))
        cells[rows] = [repr(number).removesuffix(".0") for number in self.numbers[rows].tolist()]
        cells[self.word_rows] = self.words
        return cells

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
    blocks: list[list[tuple]] = [[] for _ in range(width + SPARE_COLUMNS)]
    rows = 0
    try:
        with path.open(encoding=layout.encoding) as file, warnings.catch_warnings():
            warnings.simplefilter("error", pd.errors.ParserWarning)
            for _ in layout.above:
                file.readline()
            for frame in pd.read_csv(
                file,
                sep=layout.separator,
                quotechar=layout.quote,
                decimal=layout.decimal,
                header=None,
                names=range(len(blocks)),
                index_col=False,
                dtype=dict.fromkeys(as_text, object),
                skip_blank_lines=False,
                skipinitialspace=True,
                keep_default_na=False,
                na_values={n: ["", sparse.get(n, "")] for n in range(len(blocks))},
                low_memory=False,
                chunksize=BLOCK_CELLS // len(blocks),
            ):
                for n, (_, column) in enumerate(frame.items()):
                    numbers, at, words = _convert(column, as_text=n in as_text)
                    empty = np.isnan(numbers).all()
                    blocks[n].append((len(numbers) if empty else numbers, at + rows, words))
                rows += len(frame)
                check_size(path, 0, rows * width, rows * width)
    except (pd.errors.ParserError, pd.errors.ParserWarning, UnicodeError) as error:
        reason = re.sub(
            r"(?:line|row) (\d+)",
            lambda found: f"line {int(found[1]) + len(layout.above) + found[0].startswith('r')}",
            str(error).rpartition("error: ")[2].strip(),
        )
        raise InputError(
            f"{path} is not one even table ({reason}). Check its separators and quotes."
        ) from error
    columns = []
    for n in range(len(blocks)):
        parts, blocks[n] = blocks[n], []
        if n < named or any(not isinstance(some, int) or len(at) for some, at, _ in parts):
            columns.append(_join(parts, rows, n))
    return columns


def _join(parts: list[tuple], rows: int, position: int) -> Cells:
    word_rows, words = (np.concatenate([part[n] for part in parts]) for n in (1, 2))
    if all(isinstance(some, int) for some, _, _ in parts):
        return Cells(np.broadcast_to(np.nan, rows), word_rows, words, position)
    numbers, at = np.empty(rows), 0
    for some, _, _ in parts:
        size = some if isinstance(some, int) else len(some)
        numbers[at : at + size] = np.nan if isinstance(some, int) else some
        at += size
    return Cells(numbers, word_rows, words, position)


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
