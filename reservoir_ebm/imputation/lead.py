"""One lead of a user's recording, and the scaled strips that are cut from it."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from reservoir_ebm.core.arrays import Array, Indices, Mask, Signal, Spans
from reservoir_ebm.core.gaps import Fill
from reservoir_ebm.core.running import median
from reservoir_ebm.core.spans import (
    NO_SPANS,
    as_spans,
    chunks,
    find_spans,
    mask_of,
    overlapping,
    samples_in,
    union,
    without,
)
from reservoir_ebm.imputation.strays import find_strays
from reservoir_ebm.signals.ecg.kind import ECG
from reservoir_ebm.signals.kind import Kind
from reservoir_ebm.signals.scaling import BLOCK_S, BLOCKS_AROUND, blocks_of, ranges_of, usual_at

SURVEYED_BLOCKS = 256
FURTHEST = 1e3  # QRS heights: a head sees no larger value, so that its powers stay finite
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
    """A view of one column of a recording. A fill copies only the parts that it needs.

    `withheld` samples are there, but may not inform a fill. Nor may strays. The recent part of a
    stream begins at sample `origin`, and has a `memo` for the head. Its heart, if it shows one, is
    `speed` times as fast as a human's.
    """

    signal: Signal
    fs: float
    withheld: Spans = field(default_factory=NO_SPANS.copy)
    kind: Kind = ECG
    origin: int = 0
    memo: dict[str, Any] | None = None
    speed: float = 1.0

    @property
    def model_fs(self) -> float:
        """The rate at which a head is told that it runs."""
        return self.fs * self.kind.slowness / self.speed

    @cached_property
    def missing(self) -> Spans:
        """The runs of NaN."""
        return find_spans(lambda part: np.isnan(self.signal[part]), len(self.signal))

    @cached_property
    def strays(self) -> Spans:
        parts = chunks(len(self.signal))
        return union(
            *(
                find_strays(self._less(self.withheld, part), self.model_fs) + part.start
                for part in parts
            )
        )

    @cached_property
    def unusable(self) -> Spans:
        return union(self.missing, self._present_but_unusable)

    def usable(self, part: slice) -> Signal:
        """Those samples, with NaN for all that a model may not look at."""
        return self._less(self._present_but_unusable, part)

    @cached_property
    def range(self) -> float:
        """From the lowest usable sample to the highest; NaN if there is none."""
        parts = (self.usable(part) for part in chunks(len(self.signal)))
        ends = np.array([(np.fmin.reduce(part), np.fmax.reduce(part)) for part in parts])
        return float(np.fmax.reduce(ends, None) - np.fmin.reduce(ends, None))

    def usable_between(self, starts: Indices, stops: Indices) -> Array:
        """How many usable samples each span holds."""
        size = len(self.signal)
        inside = np.minimum(np.maximum([starts, stops], 0), size)
        counts: Array = inside[1] - inside[0] - samples_in(self.unusable, starts, stops)
        return counts

    def has_context(self, gaps: Spans) -> Mask:
        """Which gaps have enough signal near them, in a lead that varies."""
        if not len(gaps) or not self.range > 0:
            return np.zeros(len(gaps), dtype=bool)
        near = round(CONTEXT_WITHIN_S * self.fs)
        context = self.usable_between(gaps[:, 0] - near, gaps[:, 1] + near)
        enough: Mask = context >= np.floor(MIN_CONTEXT_S * self.fs)
        return enough

    def with_strays(self, gaps: Spans, longest: int) -> Spans:
        """The gaps, grown over the strays that they touch, unless that makes one too long."""
        if not len(self.strays):
            return gaps
        grown = union(gaps, self.strays)
        grown = grown[grown[:, 1].searchsorted(gaps[:, 1])]
        return union(np.where(np.diff(grown) <= longest, grown, gaps))

    def with_values(self, fills: Sequence[Fill]) -> "Lead":
        """A copy in which these fills count as measured."""
        signal = self.signal.copy()
        for fill in fills:
            signal[fill.gap.start : fill.gap.stop] = fill.values
        done = as_spans((fill.gap.start, fill.gap.stop) for fill in fills)
        return replace(self, signal=signal, withheld=without(self.withheld, done))

    @property
    def usual(self) -> tuple[float, float]:
        """The level and the gain that bring all of the lead upright, with a QRS about 1 high."""
        level, height, sign = self._survey
        return level, sign * height

    def scale(self, places: Indices) -> tuple[Array, Array]:
        """The level and the gain at some samples, from the blocks around each.

        Blocks lie at fixed places, so the scale does not depend on how a recording is cut.
        """
        low = max(int(places.min()) // self._block - BLOCKS_AROUND - 1, 0)
        high = min(int(places.max()) // self._block + BLOCKS_AROUND + 2, self._blocks)
        whole = high - low == self._blocks
        levels, heights, _ = self._all_statistics if whole else self._statistics(low, high)
        (level, height, sign), places = self._survey, places - low * self._block
        gain = sign * usual_at(heights, self._block, places, height)
        return usual_at(levels, self._block, places, level), gain

    def scaled(self, first: int, last: int) -> Scaled:
        """Samples `first` to `last`, upright and over the QRS height around each of them."""
        first, last = max(first, 0), min(last, len(self.signal))
        level, gain = self.scale(np.arange(first, last))
        values = (self.usable(slice(first, last)) - level) / gain
        return Scaled(values.clip(-FURTHEST, FURTHEST, values), level, gain, first)

    @property
    def _block(self) -> int:
        return round(BLOCK_S * self.model_fs)

    @property
    def _blocks(self) -> int:
        return -(-len(self.signal) // self._block)

    @cached_property
    def _all_statistics(self) -> Array:
        return self._statistics(0, self._blocks)

    @cached_property
    def _survey(self) -> tuple[float, float, float]:
        """The lead's level, QRS height and polarity, from blocks spread over all of it."""
        if self._blocks <= 2 * SURVEYED_BLOCKS:
            survey = self._all_statistics
        else:
            chosen = np.linspace(0, self._blocks - 1, SURVEYED_BLOCKS).astype(int)
            survey = np.hstack([self._statistics(block, block + 1) for block in chosen])
        if (surveyed := np.isfinite(survey[1])).any():
            middle, height, lean = median(survey[:, surveyed]).tolist()
            return middle, height, -1.0 if lean < 0 else 1.0
        start = self.unusable[0, 1] if len(self.unusable) and self.unusable[0, 0] == 0 else 0
        any_sample = self.signal[start] if start < len(self.signal) else 0.0
        return float(any_sample), self.range if self.range > 0 else 1.0, 1.0

    def _statistics(self, low: int, high: int) -> Array:
        """(3, blocks): mean, range and lopsidedness; NaN where a block has too little to tell."""
        samples = self.usable(slice(low * self._block, high * self._block))
        blocks = blocks_of(samples.astype(np.float64), self._block)
        usable, ranges = ~np.isnan(blocks), ranges_of(blocks)
        means = blocks.sum(1, where=usable) / np.where(usable.any(1), usable.sum(1), np.nan)
        if self.kind.is_pulse:  # which rises faster than it falls
            rises = np.diff(blocks)
            return np.array([means, ranges, np.nansum(rises**2 * rises, 1)])
        return np.array([means, ranges, 2 * (np.fmax.reduce(blocks, 1) - means) - ranges])

    @cached_property
    def _present_but_unusable(self) -> Spans:
        return union(self.withheld, self.strays)

    def _less(self, spans: Spans, part: slice) -> Signal:
        values, own = self.signal[part], spans[overlapping(spans, part.start, part.stop)]
        return (
            np.where(mask_of(own - part.start, len(values)), np.nan, values) if len(own) else values
        )
