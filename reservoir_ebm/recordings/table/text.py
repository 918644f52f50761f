"""A table's text, a block of lines at a time, with damage kept to the lines that it is in."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import BinaryIO

from reservoir_ebm.errors import InputError
from reservoir_ebm.recordings.text import open_text

BLOCK = 1 << 22  # letters
MAX_LINE = 100_000
STRAY_QUOTE = "\ue000"  # stands for a quote that opens no cell, while the text is parsed
MAX_CELL_LINES = 5
_PADDING = re.compile(r"""(?:(?<=[^\W\d])\0{1,64}|(?<!\0)\0)(?=[,;\t"\n])""")  # that ends a cell
IN_ONE_ROW = "holds many samples in one row or one cell. Put each sample on its own row."
_NUMBER_CELL = re.compile(r"[,;\t][-+]?\d[\d.]*(?:[,;\t]|$)")
_ROW = re.compile(r"""\W*[-+]?\d[^,;\t| ]*(?:[,;\t| ]|$)""")


@dataclass
class TableText:
    path: Path
    open_bytes: Callable[[], BinaryIO]
    settings: list[str] = field(default_factory=list)  # lines about the table from elsewhere
    zeroed_lines: list[int] = field(default_factory=list)  # NUL bytes stood on them, amid the data

    @classmethod
    def of(cls, path: Path) -> "TableText":
        return cls(path, lambda: path.open("rb"))

    def raw_blocks(self) -> Iterator[str]:
        with open_text(self.open_bytes()) as file:
            while block := file.read(BLOCK):
                rest = "" if block.endswith("\n") else file.readline(MAX_LINE)
                if len(rest) == MAX_LINE and "\0" not in rest:
                    raise InputError(f"{self.path} {IN_ONE_ROW}")
                block += rest
                yield _PADDING.sub("", block) if "\0" in block else block

    @cached_property
    def lines(self) -> int:
        return 1 + sum(block.count("\n") for block in self.raw_blocks())

    def blocks(self, skip: int, quote: str) -> Iterator[tuple[int, str]]:
        """Each block below the first `skip` lines, and the number of lines above it."""
        above, zeroed = 0, []
        for block in self.raw_blocks():
            count = block.count("\n")
            if (skipped := min(max(skip - above, 0), count)) or not above:
                block, above = block.split("\n", skipped)[-1].lstrip("\ufeff"), above + skipped
            first, above = above, above + count - skipped
            if "\0" in block:  # the rows on its two sides are cut, and must not be joined
                lines = block.split("\n")
                zeroed += [first + n for n, line in enumerate(lines) if "\0" in line]
                block = "\n".join("" if "\0" in line else line for line in lines)
            if zeroed and (
                last := block.rstrip()
            ):  # what follows the last row is a card's unused space
                self.zeroed_lines = [n + 1 for n in zeroed if n < first + last.count("\n")]
            yield first, _quotes_within_lines(block, quote) if quote in block else block


def _quotes_within_lines(block: str, quote: str) -> str:
    """Keep a quote that is not closed from swallowing the rows below it.

    A remark that truly runs over several lines is joined into one.
    """
    lines, joined = block.split("\n"), False
    for n in [n for n, line in enumerate(lines) if line.count(quote) % 2]:
        if not lines[n].count(quote) % 2:
            continue
        below = lines[n + 1 : n + MAX_CELL_LINES]
        end = next((at + 1 for at, line in enumerate(below) if line.count(quote) % 2), 0)
        whole_row = _NUMBER_CELL.search(lines[n].rpartition(quote)[2])
        if end and not (whole_row or any(map(_ROW.match, below[:end]))):
            lines[n : n + end + 1] = [" ".join(lines[n : n + end + 1]), *["\0"] * end]
            joined = True
        else:
            lines[n] = STRAY_QUOTE.join(lines[n].rsplit(quote, 1))
    return "\n".join((line for line in lines if line != "\0") if joined else lines)
