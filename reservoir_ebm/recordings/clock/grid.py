"""Where each row of a file lies on an even grid of samples."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from reservoir_ebm.core.arrays import Signal
from reservoir_ebm.errors import InputError

Rows = NDArray[np.integer]

NO_ROWS = np.empty(0, dtype=np.int64)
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

    def spread(self, values: Signal) -> Signal:
        """(rows,) -> (samples,), with NaN for each lost sample."""
        return (
            np.insert(values, self.before.repeat(self.lost), np.nan) if len(self.lost) else values
        )

    def samples_of(self, rows: Rows) -> Rows:
        """Where these rows are on the grid."""
        return (
            rows + np.append(0, np.cumsum(self.lost))[np.searchsorted(self.before, rows, "right")]
        )

    def lost_samples(self) -> tuple[Rows, Rows]:
        """Where each is on the grid, and where the next row is."""
        lost = self.before.repeat(self.lost) + np.arange(self.lost.sum())
        return lost, self.samples_of(self.before).repeat(self.lost)

    def complete(self, timestamps: Signal, decimals: int | None = None) -> None:
        """Give each lost sample of a spread column its time, counted back from the next row."""
        lost, stops = self.lost_samples()
        times = timestamps[stops] - (stops - lost) / self.fs / self.unit_s
        timestamps[lost] = times if decimals is None else times.round(decimals)
