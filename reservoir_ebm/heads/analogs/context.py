"""A strip as a store of analogs: driven through the reservoir, both ways in time."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from reservoir_ebm.core.arrays import Array
from reservoir_ebm.core.compiled import kernel
from reservoir_ebm.core.running import average_at, running_total
from reservoir_ebm.heads.strip import Strip

FULL = 10  # the weight of a measured step; whole numbers keep long running totals exact
POLE = 0.97  # of the high-pass filter that takes out baseline wander
GAINS = (5.0, 8.0)  # of the filtered signal and of its difference, for a QRS of height 1
SAMPLE_WEIGHT = np.array([FULL, 6, 0], np.int32)  # of a measured, a filled and a bridged sample


@dataclass(frozen=True)
class Context:
    """The strip, and the grid on which the reservoir reads it: `step` samples apart."""

    strip: Strip
    step: float

    @cached_property
    def grid(self) -> Array:
        """(time,): positions in the strip, at whole steps from the start of the recording."""
        first = np.ceil(self.strip.offset / self.step)
        last = np.floor((self.strip.offset + len(self.strip.values) - 1) / self.step)
        return np.arange(first, max(last, first + 2)) * self.step - self.strip.offset

    @cached_property
    def values(self) -> NDArray[np.float32]:
        return self.strip.values.astype(np.float32)

    @cached_property
    def total(self) -> Array:
        """(samples + 1,): the running sum of the strip, from which any bin's mean follows."""
        return running_total(self.strip.values)

    @cached_property
    def sample_weight(self) -> NDArray[np.int32]:
        """(samples + 1,): the running sum of the weight of each sample."""
        return running_total(SAMPLE_WEIGHT.take(self.strip.source))

    @cached_property
    def grid_weight(self) -> NDArray[np.int32]:
        """(time + 1,): the same on the grid."""
        source = self.strip.source.take((self.grid + 0.5).astype(np.int64), mode="clip")
        return running_total(SAMPLE_WEIGHT.take(source))

    def drive(self) -> Tensor:
        """(2, time, 2): forward and backward in time, the filtered signal and its difference."""
        signal = average_at(self.strip.values, self.grid, self.step)
        drive = np.zeros((2, len(signal), 2), np.float32)
        _filter(signal, drive)
        return torch.from_numpy(drive)

    def anchors(self, gaps: NDArray[np.int64]) -> NDArray[np.int64]:
        """(gaps, 2): the last step made wholly of samples before each gap, and the first after."""
        half = max(self.step, 1) / 2
        left = np.floor((gaps[:, 0] - 0.5 - half - self.grid[0]) / self.step + 1e-6)
        right = np.ceil((gaps[:, 1] - 0.5 + half - self.grid[0]) / self.step - 1e-6)
        return np.clip(np.stack([left, right], 1), 0, len(self.grid) - 1).astype(np.int64)

    def weight_between(self, starts: Array, stops: Array) -> Array:
        """The mean weight of each span of samples; none in what lies outside the strip."""
        starts, stops = starts.astype(np.int64), stops.astype(np.int64)
        first, last = (self.sample_weight.take(at, mode="clip") for at in (starts, stops))
        return (last - first) / (FULL * np.maximum(stops - starts, 1))


@kernel
def _filter(signal: Array, drive: NDArray[np.float32]) -> None:
    last = len(signal) - 1
    for way in range(2):
        high = 0.0
        for at in range(1, last + 1):
            change = (
                signal[last - at] - signal[last - at + 1] if way else signal[at] - signal[at - 1]
            )
            high = POLE * (high + change)
            drive[way, at, 0], drive[way, at, 1] = GAINS[0] * high, GAINS[1] * change
