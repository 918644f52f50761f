"""Long columns, kept compressed: a day's stamps would take a gigabyte as strings."""

import zlib
from bisect import bisect_right
from collections.abc import Iterable, Iterator

import numpy as np
from numpy.typing import NDArray

from reservoir_ebm.core.arrays import Array, Signal
from reservoir_ebm.core.spans import chunks

TEXT = np.dtypes.StringDType()
BLOCK_ROWS = 1 << 16


class PackedTimes:
    """Stamps as numbers. Their bits rise so evenly that the steps take next to no room."""

    def __init__(self, times: Signal) -> None:
        self._size, bits = len(times), np.asarray(times, np.float64).view(np.int64)
        steps = (np.diff(bits[rows], prepend=0) for rows in chunks(len(bits), size=BLOCK_ROWS))
        self._packed = [zlib.compress(each.data, 1) for each in steps]

    def __len__(self) -> int:
        return self._size

    def __iter__(self) -> Iterator[float]:
        return (time for block in self._packed for time in self._times(block).tolist())

    def __getitem__(self, rows: slice) -> Array:
        start, stop, _ = rows.indices(len(self))
        blocks = self._packed[start // BLOCK_ROWS : (stop - 1) // BLOCK_ROWS + 1]
        times = np.concatenate([np.empty(0), *map(self._times, blocks)])
        return times[start % BLOCK_ROWS :][: stop - start]

    @staticmethod
    def _times(block: bytes) -> Array:
        return np.frombuffer(zlib.decompress(block), np.int64).cumsum().view(np.float64)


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
