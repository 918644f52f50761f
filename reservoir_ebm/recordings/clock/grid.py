"""Where each row of a file lies on an even grid of samples."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from reservoir_ebm.core.arrays import Signal

Rows = NDArray[np.integer]

NO_ROWS: Rows = np.empty(0, dtype=np.int64)


@dataclass(frozen=True)
class SampleGrid:
    """`lost[k]` samples are missing just before row `before[k]`. A tick is `unit_s` seconds."""

    fs: float
    unit_s: float
    before: Rows
    lost: Rows
    as_stamped: bool = False  # the stamps by themselves give this grid
    overruled: bool = False  # they give another rate, which an ECG could have
    starts_right: bool = True  # the first stamp is not garbled

    def spread(self, values: Signal) -> Signal:
        """(rows,) -> (samples,), with NaN for each lost sample."""
        before = self.before.repeat(self.lost)
        return np.insert(values, before, np.nan) if len(before) else values

    def samples_of(self, rows: Rows) -> Rows:
        return places_of(rows, self.before, self.lost)

    def lost_samples(self) -> tuple[Rows, Rows]:
        """Where each is on the grid, and where the next row is."""
        lost = self.before.repeat(self.lost) + np.arange(self.lost.sum())
        return lost, self.samples_of(self.before).repeat(self.lost)

    def complete(self, timestamps: Signal, decimals: int | None = None) -> None:
        """Give each lost sample of a spread column its time, counted back from the next row."""
        lost, stops = self.lost_samples()
        times = timestamps[stops] - (stops - lost) / self.fs / self.unit_s
        timestamps[lost] = times if decimals is None else times.round(decimals)


def places_of(rows: Rows, before: Rows, lost: Rows) -> Rows:
    """Where these rows are on the grid."""
    so_far = np.append(0, lost.cumsum())
    return rows + so_far[before.searchsorted(rows, "right")] if len(lost) else rows
