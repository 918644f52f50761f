"""Where each row of a file lies on an even grid of samples."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from reservoir_ebm.core.arrays import Signal
from reservoir_ebm.errors import InputError

Rows = NDArray[np.integer]

MAX_STEP_BACK_S = 0.25  # a packet's jitter
FS_TOLERANCE = 0.02  # how far two accounts of one rate may be apart
UNITS_S = (1.0, 1e-3, 1e-6, 1e-9, 86400.0)  # of a bare stamp; the last is a spreadsheet's date


class RateConflictError(InputError):
    """The user gives another rate than the file states."""

    @classmethod
    def of(cls, path: Path, stated_fs: float, fs: float) -> "RateConflictError":
        return cls(f"{path} says {stated_fs:g} Hz, but --fs says {fs:g}. Leave out --fs.")


@dataclass(frozen=True)
class SampleGrid:
    """`lost[k]` samples are missing just before row `before[k]`. A tick is `unit_s` seconds."""

    fs: float
    unit_s: float
    before: Rows
    lost: Rows
    as_stamped: bool = False  # the stamps by themselves give this grid
    overruled: bool = False  # they give another rate, which an ECG could have
    notes: tuple[str, ...] = ()

    def spread(self, cells: NDArray) -> NDArray:
        """(rows,) -> (samples,), with NaN or "" for each lost sample."""
        if not len(self.lost):
            return cells
        placed = np.empty(len(cells) + self.lost.sum(), cells.dtype)
        at = 0
        for part, lost in zip(np.split(cells, self.before), [*self.lost, 0], strict=True):
            placed[at : at + len(part)] = part
            at += len(part) + lost
            placed[at - lost : at] = np.nan if cells.dtype.kind == "f" else ""
        return placed

    def within(self, rows: slice) -> "SampleGrid":
        """For these rows alone."""
        first, end = np.searchsorted(self.before, [rows.start, rows.stop])
        return replace(self, before=self.before[first:end] - rows.start, lost=self.lost[first:end])

    def samples_of(self, rows: Rows) -> Rows:
        """Where these rows are on the grid."""
        return (
            rows + np.append(0, np.cumsum(self.lost))[np.searchsorted(self.before, rows, "right")]
        )

    def gaps(self) -> list[slice]:
        """Where the lost samples are on the grid."""
        stops = self.before + np.cumsum(self.lost)
        return [slice(int(b - n), int(b)) for b, n in zip(stops, self.lost, strict=True)]

    def complete(self, timestamps: Signal, decimals: int | None = None) -> None:
        """Give each lost sample of a spread column its time, counted back from the next row."""
        for gap in self.gaps():
            times = (
                timestamps[gap.stop]
                - np.arange(gap.stop - gap.start, 0, -1) / self.fs / self.unit_s
            )
            timestamps[gap] = times if decimals is None else times.round(decimals)
