"""Strips as a store of neighbours, and the drive with which the reservoir reads them."""

from collections.abc import Iterable, Sequence
from math import ceil, floor

import numpy as np
import torch
from torch import Tensor

from reservoir_ebm.core.arrays import Array, Array32, Indices, Signal, Spans
from reservoir_ebm.core.compiled import kernel
from reservoir_ebm.core.running import average_at, running_total
from reservoir_ebm.heads.adjustment import Tape
from reservoir_ebm.heads.strip import Strip

FULL = 10  # the weight of a measured sample; whole numbers keep long running totals exact
SAMPLE_WEIGHT = np.array([FULL, 6, 0], np.int32)  # of a measured, a filled and a bridged one
POLE = 0.97  # of the high-pass filter that takes out baseline wander
GAINS = (5.0, 8.0)  # of the filtered signal and of its difference, for a QRS of height 1
MIDDLE, ROUNDING = 0.5, 1e-6  # of a sample, and of a step


class Context:
    """Strips of the same samples, one for each lead, with all their `gaps` and each one's lead.

    The reservoir reads at `fs`, on a `grid` of places that are `step` samples apart. They lie at
    whole steps from the start of the recording, however that was cut.
    """

    def __init__(self, strips: Sequence[Strip], fs: float) -> None:
        self.given, strips = strips, [strip.wider or strip for strip in strips]
        self.strips, self.fs, self.step = strips, strips[0].fs, strips[0].fs / fs
        self.gaps = np.concatenate([strip.gaps for strip in strips])
        self.leads = np.arange(len(strips)).repeat([len(strip.gaps) for strip in strips])
        values = np.array([strip.values for strip in strips])
        source, offset = np.array([strip.source for strip in strips]), strips[0].offset
        self.first_step = ceil(offset / self.step)
        last_step = max(floor((offset + values.shape[1] - 1) / self.step), self.first_step + 2)
        self.grid = np.arange(self.first_step, last_step) * self.step - offset
        self.values = Tape(values.astype(np.float32), source)
        self.totals = Tape(running_total(values), source)  # from which any bin's mean follows
        weights = SAMPLE_WEIGHT.take(source)
        nearest = (self.grid + MIDDLE).astype(np.int64)
        self.weight_by_sample = running_total(weights)
        self.weight_by_step = running_total(weights.take(nearest, 1, mode="clip"))

    def drive(self) -> Tensor:
        """(2, leads, time, 2): the filtered signal and its difference, forward and backward."""
        drive = np.zeros((2, len(self.strips), len(self.grid), 2), np.float32)
        for strip, forward, backward in zip(self.strips, *drive, strict=True):
            signal = average_at(strip.values, self.grid, self.step)
            _high_pass(signal, forward)
            _high_pass(signal[::-1].copy(), backward)
        return torch.from_numpy(drive)

    def hidden(self, truths: Iterable[Array]) -> list[Array]:
        """What each gap held. It takes one of `truths` for each strip."""
        pairs = zip(self.given, truths, strict=False)
        return [truth[start:stop] for strip, truth in pairs for start, stop in strip.gaps]

    def anchors(self, gaps: Spans) -> Indices:
        """(gaps, 2): the last step made wholly of samples before each gap, and the first after."""
        margin = max(self.step, 1) / 2 * np.array([-1, 1])
        before, after = ((gaps - MIDDLE + margin - self.grid[0]) / self.step).T
        steps: Array = np.c_[np.floor(before + ROUNDING), np.ceil(after - ROUNDING)]
        return np.clip(steps, 0, len(self.grid) - 1).astype(np.int64)

    def weights(self, edges: Signal | Indices, leads: Indices) -> Array:
        """The mean weight between `edges` (gaps, ..., n + 1), from 0 to 1; 0 outside the strip."""
        samples, size = edges.astype(np.int64), self.weight_by_sample.shape[1]
        origins = size * leads.reshape(-1, *[1] * (edges.ndim - 1))
        totals = self.weight_by_sample.take(samples.clip(0, size - 1) + origins)
        means: Array = np.diff(totals) / (FULL * np.maximum(np.diff(samples), 1))
        return means


@kernel
def _high_pass(signal: Array, drive: Array32) -> None:
    level = 0.0
    for step in range(1, len(signal)):
        rise = signal[step] - signal[step - 1]
        level = POLE * (level + rise)
        drive[step, 0], drive[step, 1] = GAINS[0] * level, GAINS[1] * rise
