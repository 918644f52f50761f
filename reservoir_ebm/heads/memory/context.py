"""Strips as a store of analogs: driven through the reservoir, both ways in time."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from math import ceil, floor

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from reservoir_ebm.core.arrays import Array, Array32, Indices
from reservoir_ebm.core.compiled import kernel
from reservoir_ebm.core.running import average_at, running_total
from reservoir_ebm.heads.adjustment import Tape
from reservoir_ebm.heads.strip import Strip

FULL = 10  # the weight of a measured step; whole numbers keep long running totals exact
POLE = 0.97  # of the high-pass filter that takes out baseline wander
GAINS = (5.0, 8.0)  # of the filtered signal and of its difference, for a QRS of height 1
SAMPLE_WEIGHT = np.array([FULL, 6, 0], np.int32)  # of a measured, a filled and a bridged sample


@dataclass(frozen=True)
class Context:
    """Strips of the same samples, one for each lead, and the grid on which the reservoir reads.

    Its steps are `step` samples apart, and lie at whole steps from the start of the recording.
    """

    strips: Sequence[Strip]
    step: float

    @property
    def strip(self) -> Strip:
        """The first, which speaks for all on their rate and place."""
        return self.strips[0]

    @property
    def first_step(self) -> int:
        return ceil(self.strip.offset / self.step)

    @cached_property
    def grid(self) -> Array:
        """(time,): positions in the strips."""
        first, last = (
            self.first_step,
            floor((self.strip.offset + len(self.strip.values) - 1) / self.step),
        )
        return np.arange(first, max(last, first + 2)) * self.step - self.strip.offset

    @cached_property
    def values(self) -> Tape:
        return Tape(np.array([each.values for each in self.strips], np.float32), self._source)

    @cached_property
    def total(self) -> Tape:
        """The running sums of the strips, from which any bin's mean follows."""
        return Tape(running_total(np.array([each.values for each in self.strips])), self._source)

    @cached_property
    def grid_weight(self) -> NDArray[np.int32]:
        """(leads, time + 1): the running sum of the weight of each step."""
        source = self._source.take((self.grid + 0.5).astype(np.int64), 1, mode="clip")
        return running_total(SAMPLE_WEIGHT.take(source))

    @cached_property
    def _source(self) -> NDArray[np.uint8]:
        return np.array([each.source for each in self.strips])

    @cached_property
    def _sample_weight(self) -> NDArray[np.int32]:
        return running_total(SAMPLE_WEIGHT.take(self._source))

    def drive(self) -> Tensor:
        """(2 leads, time, 2): the filtered signal and its difference; forward, then backward."""
        drive = np.zeros((2 * len(self.strips), len(self.grid), 2), np.float32)
        for strip, ahead, behind in zip(
            self.strips, drive, drive[len(self.strips) :], strict=False
        ):
            _filter(average_at(strip.values, self.grid, self.step), ahead, behind)
        return torch.from_numpy(drive)

    def anchors(self, gaps: NDArray[np.int64]) -> NDArray[np.int64]:
        """(gaps, 2): the last step made wholly of samples before each gap, and the first after."""
        half = max(self.step, 1) / 2
        left = np.floor((gaps[:, 0] - 0.5 - half - self.grid[0]) / self.step + 1e-6)
        right = np.ceil((gaps[:, 1] - 0.5 + half - self.grid[0]) / self.step - 1e-6)
        return np.clip(np.stack([left, right], 1), 0, len(self.grid) - 1).astype(np.int64)

    def weight_between(self, starts: Array, stops: Array, leads: Indices | int = 0) -> Array:
        """The mean weight of spans of samples, (gaps, ...) each; none in what lies outside."""
        ends, size = np.array([starts, stops], np.int64), self._sample_weight.shape[1]
        origins = size * np.reshape(leads, (-1,) + (1,) * (starts.ndim - 1))
        first, last = self._sample_weight.take(ends.clip(0, size - 1) + origins)
        return (last - first) / (FULL * np.maximum(ends[1] - ends[0], 1))


@kernel
def _filter(signal: Array, ahead: Array32, behind: Array32) -> None:
    last, forward, backward = len(signal) - 1, 0.0, 0.0
    for at in range(1, last + 1):
        rise, fall = signal[at] - signal[at - 1], signal[last - at] - signal[last - at + 1]
        forward, backward = POLE * (forward + rise), POLE * (backward + fall)
        ahead[at, 0], ahead[at, 1] = GAINS[0] * forward, GAINS[1] * rise
        behind[at, 0], behind[at, 1] = GAINS[0] * backward, GAINS[1] * fall
