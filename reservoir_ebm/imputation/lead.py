"""One lead of a user's recording, and the scaled strips that are cut from it."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from reservoir_ebm.core.arrays import Array, Mask, Spans
from reservoir_ebm.core.gaps import longest_gap
from reservoir_ebm.core.running import running_median
from reservoir_ebm.core.spans import chunks, find_spans

BLOCK_S = 2.0  # holds a beat at any usual heart rate, so a block's range is a QRS height
BLOCKS_AROUND = 15  # on each side, for the running medians
SURVEYED_BLOCKS = 256
MIN_CONTEXT_S, CONTEXT_WITHIN_S = 2.0, 30.0


@dataclass(frozen=True)
class Scaled:
    """A stretch of a lead from `offset` on: the lead is `level + gain * values`."""

    values: Array
    level: Array
    gain: Array
    offset: int


@dataclass(frozen=True)
class Lead:
    """A view of one column of a recording. Nothing here copies the whole of it."""

    signal: NDArray[np.floating[Any]]
    fs: float
    untrusted: Mask | None = None

    @cached_property
    def gaps(self) -> Spans:
        """The runs of NaN."""
        return find_spans(lambda part: np.isnan(self.signal[part]), len(self.signal))

    @cached_property
    def unusable(self) -> Spans:
        """The runs that a model may not look at: NaN or untrusted."""
        if self.untrusted is None:
            return self.gaps
        return find_spans(lambda part: np.isnan(self._usable(part)), len(self.signal))

    @cached_property
    def range(self) -> float:
        """From the lowest usable sample to the highest; NaN if there is none."""
        parts = (self._usable(part) for part in chunks(len(self.signal)))
        ends = np.array([(np.fmin.reduce(part), np.fmax.reduce(part)) for part in parts])
        return float(np.fmax.reduce(ends, None) - np.fmin.reduce(ends, None))

    def usable_between(self, starts: NDArray[np.int64], stops: NDArray[np.int64]) -> Array:
        """How many usable samples each span holds."""
        edges = np.concatenate([[0], self.unusable.ravel(), [len(self.signal)]])
        steps = np.diff(edges) * (np.arange(len(edges) - 1) % 2 == 0)
        total = np.concatenate([[0], np.cumsum(steps)])
        return np.interp(stops, edges, total) - np.interp(starts, edges, total)

    def fillable(self, gaps: Spans, max_gap_s: float) -> Mask:
        """Which gaps are short enough, and have enough signal near them, in a lead that varies."""
        if not len(gaps) or not self.range > 0:
            return np.zeros(len(gaps), dtype=bool)
        near = round(CONTEXT_WITHIN_S * self.fs)
        context = self.usable_between(gaps[:, 0] - near, gaps[:, 1] + near)
        short = np.diff(gaps)[:, 0] <= longest_gap(max_gap_s, self.fs)
        return short & (context >= np.floor(MIN_CONTEXT_S * self.fs))

    def scaled(self, first: int, last: int) -> Scaled:
        """Samples `first` to `last`, upright and scaled by the QRS height around each of them.

        The statistics come from blocks at fixed places, so they do not depend on the cut.
        """
        first, last, size = max(first, 0), min(last, len(self.signal)), self._block
        low = max(first // size - BLOCKS_AROUND - 1, 0)
        high = min(last // size + BLOCKS_AROUND + 2, -(-len(self.signal) // size))
        middle, height, _ = self._statistics(low, high)
        usual_level, usual_height, sign = self._usual
        knots, places = (np.arange(low, high) + 0.5) * size, np.arange(first, last)
        level = np.interp(places, knots, _running_median(middle, usual_level))
        gain = np.interp(places, knots, sign * _running_median(height, usual_height))
        return Scaled((self._usable(slice(first, last)) - level) / gain, level, gain, first)

    @property
    def _block(self) -> int:
        return round(BLOCK_S * self.fs)

    @cached_property
    def _usual(self) -> tuple[float, float, float]:
        """The lead's level, QRS height and polarity, from blocks spread over all of it."""
        count = -(-len(self.signal) // self._block)
        if count <= 2 * SURVEYED_BLOCKS:
            survey = self._statistics(0, count)
        else:
            chosen = np.linspace(0, count - 1, SURVEYED_BLOCKS).astype(int)
            survey = np.hstack([self._statistics(block, block + 1) for block in chosen])
        middle, height, lean = survey[:, np.isfinite(survey[1])]
        if len(height):
            sign = -1.0 if np.median(lean) < 0 else 1.0
            return float(np.median(middle)), float(np.median(height)), sign
        start = self.unusable[0, 1] if len(self.unusable) and self.unusable[0, 0] == 0 else 0
        any_sample = self.signal[start] if start < len(self.signal) else 0.0
        return float(any_sample), self.range if self.range > 0 else 1.0, 1.0

    def _statistics(self, low: int, high: int) -> Array:
        """(3, blocks): mean, range and lopsidedness; NaN where a block has too little to tell."""
        blocks = np.full((high - low, self._block), np.nan)
        samples = self._usable(slice(low * self._block, high * self._block))
        blocks.ravel()[: len(samples)] = samples
        usable = ~np.isnan(blocks)
        count = usable.sum(1)
        top, bottom = np.fmax.reduce(blocks, 1), np.fmin.reduce(blocks, 1)
        middle = blocks.sum(1, where=usable) / np.maximum(count, 1)
        statistics = np.stack([middle, top - bottom, top + bottom - 2 * middle])
        statistics[:, count < self._block / 4] = np.nan
        statistics[1, top == bottom] = np.nan
        return statistics

    def _usable(self, part: slice) -> NDArray[np.floating[Any]]:
        values = self.signal[part]
        return values if self.untrusted is None else np.where(self.untrusted[part], np.nan, values)


def _running_median(values: Array, fallback: float) -> Array:
    return np.nan_to_num(running_median(values, BLOCKS_AROUND), nan=fallback)
