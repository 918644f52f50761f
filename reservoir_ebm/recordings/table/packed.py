"""A long column of text, kept compressed: a day's stamps would take a gigabyte as strings."""

import zlib
from bisect import bisect_right
from collections.abc import Iterable, Iterator

import numpy as np
from numpy.typing import NDArray

TEXT = np.dtypes.StringDType()


class PackedText:
    """Cells that hold no line break. A slice or a block of them is an array of strings."""

    def __init__(self, blocks: Iterable[NDArray] = ()) -> None:
        self._packed: list[bytes] = []
        self._starts = [0]
        for block in blocks:
            self.append(block.tolist())

    def append(self, cells: list[str]) -> None:
        if cells:
            self._packed.append(zlib.compress("\n".join(cells).encode(), 1))
            self._starts.append(len(self) + len(cells))

    def lists(self) -> Iterator[tuple[slice, list[str]]]:
        """Each block, and its rows."""
        return ((slice(*self._starts[n : n + 2]), self._cells(n)) for n in range(len(self._packed)))

    def blocks(self) -> Iterator[tuple[slice, NDArray]]:
        return ((rows, np.array(cells, TEXT)) for rows, cells in self.lists())

    def __len__(self) -> int:
        return self._starts[-1]

    def __iter__(self) -> Iterator[str]:
        return (cell for n in range(len(self._packed)) for cell in self._cells(n))

    def __getitem__(self, rows: slice) -> NDArray:
        return np.array(self.cells(rows), TEXT)

    def cells(self, rows: slice) -> list[str]:
        start, stop, _ = rows.indices(len(self))
        first, last = (bisect_right(self._starts, row) - 1 for row in (start, stop - 1))
        cells = [cell for n in range(first, last + 1) for cell in self._cells(n)]
        return cells[start - self._starts[first] : stop - self._starts[first]]

    def _cells(self, block: int) -> list[str]:
        return zlib.decompress(self._packed[block]).decode().split("\n")
