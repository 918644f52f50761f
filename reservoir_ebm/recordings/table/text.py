"""A table's text, a block of lines at a time, with damage kept to the lines that it is in."""

import csv
import os
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import BinaryIO

import polars as pl

from reservoir_ebm.errors import InputError
from reservoir_ebm.recordings.text import open_text

BLOCK = 1 << 21  # letters
MAX_LINE, MAX_CELL_LINES = 100_000, 5
ONE_COLUMN, SPACES = "\x1f", " "  # as separators
IN_ONE_ROW = "holds many samples in one row or one cell. Put each sample on its own row."
_STRAY = "\ue000"  # stands for a quote that opens no cell, while a line is split
_PADDING = re.compile(r"""(?:(?<=[^\W\d])\0{1,64}|(?<!\0)\0)(?=[,;\t"\n])""")  # that ends a cell
_NUMBER_CELL = re.compile(r"[,;\t][-+]?\d[\d.]*(?:[,;\t]|$)")
_ROW = re.compile(r"""\W*[-+]?\d[^,;\t| ]*(?:[,;\t| ]|$)""")


@dataclass
class TableText:
    path: Path
    open_bytes: Callable[[], BinaryIO]
    settings: list[str] = field(default_factory=list)  # lines about the table from elsewhere
    zeroed_lines: list[int] = field(default_factory=list)  # NUL bytes stood on them

    @cached_property
    def blocks(self) -> Iterator[str]:
        """They are read once, and the `head` is taken from them first."""
        with open_text(self.open_bytes()) as file:
            while block := file.read(BLOCK):
                rest = "" if block.endswith("\n") else file.readline(MAX_LINE)
                if len(rest) == MAX_LINE and "\0" not in rest:
                    raise InputError(f"{self.path} {IN_ONE_ROW}")
                block = (block + rest).lstrip("\ufeff")
                yield _PADDING.sub("", block) if "\0" in block else block

    @cached_property
    def head(self) -> str:
        return next(self.blocks, "")

    def lines(self) -> float:
        """About how many there are, by the length of the first."""
        with self.open_bytes() as file:
            return file.seek(0, os.SEEK_END) * self.head.count("\n", 0, MAX_LINE) / MAX_LINE

    def mended(self, block: str, above: int, separator: str, quote: str) -> str:
        """As strict CSV. There are `above` lines before it."""
        if "\0" in block:  # the rows on its two sides are cut, and must not be joined
            lines = block.split("\n")
            self.zeroed_lines += [above + n + 1 for n, line in enumerate(lines) if "\0" in line]
            block = "\n".join("" if "\0" in line else line for line in lines)
        if separator == SPACES:
            single = pl.Series([block]).str.replace_all(r"[^\S\n]{2,}|[^\S\n ]", " ").item()
            block = single.replace("\n ", "\n").replace(" \n", "\n").strip(" ")
        return _with_strict_quotes(block, separator, quote) if quote in block else block


def split(line: str, separator: str, quote: str = '"') -> list[str]:
    line = " ".join(line.split()) if separator == SPACES else line
    if quote not in line:
        return [*map(str.strip, line.split(separator))] if line else []
    cells = next(csv.reader([line], delimiter=separator, quotechar=quote, skipinitialspace=True))
    return [cell.strip() for cell in cells]


def _with_strict_quotes(block: str, separator: str, quote: str) -> str:
    """A quote that is not closed stays in its cell. A remark of several lines becomes one."""
    lines, joined = block.split("\n"), set[int]()
    cell = f"(?:{quote}(?:[^{quote}]|{quote * 2})*{quote}|[^{quote}{separator}]*)"
    strict = pl.Series(lines).str.contains(f"^{cell}(?:[{separator}]{cell})*$")
    for n in (n for n in (~strict).arg_true() if n not in joined):
        line, below = lines[n], lines[n + 1 : n + MAX_CELL_LINES]
        if line.count(quote) % 2:
            end = next((at + 1 for at, other in enumerate(below) if other.count(quote) % 2), 0)
            whole_row = _NUMBER_CELL.search(line.rpartition(quote)[2])
            if end and not (whole_row or any(map(_ROW.match, below[:end]))):
                line = " ".join([line, *below[:end]])
                joined.update(range(n + 1, n + end + 1))
            else:
                line = _STRAY.join(line.rsplit(quote, 1))
        cells = (c.replace(_STRAY, quote) for c in split(line, separator, quote))
        lines[n] = separator.join(quote + c.replace(quote, quote * 2) + quote for c in cells)
    return "\n".join(line for n, line in enumerate(lines) if n not in joined)
