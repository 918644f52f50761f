"""Drafting a lead's fills piece by piece, so that time and memory follow the gaps."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import chain

import numpy as np
import torch

from reservoir_ebm.core.arrays import Array, Spans
from reservoir_ebm.heads import Strip
from reservoir_ebm.heads.strip import BRIDGED
from reservoir_ebm.imputation import cross_channel
from reservoir_ebm.imputation.lead import Lead, Scaled
from reservoir_ebm.imputation.model import Model
from reservoir_ebm.imputation.raw_fill import RawFill
from reservoir_ebm.signals.ecg.plausibility import NEAR_S, looks_like_ecg

WASHOUT_S = 10.0  # read beyond the head's reach, for the reservoir to forget its start
CROWD_S = 0.5
IMPUTED_FRACTION = 0.15  # a fill that rests this much on unmeasured samples gains from another pass


@dataclass(frozen=True)
class FillEngine:
    """`earlier` are fills made before, by their first sample: context, but never measurements.

    `advance` is told of each gap's worth of work that is done.
    """

    model: Model
    lead: Lead
    others: Sequence[Lead]
    piece_s: float
    members: bool = False
    earlier: dict[int, Array] = field(default_factory=dict)
    advance: Callable[[float], None] = lambda gaps: None

    def fill(self, gaps: Spans) -> list[RawFill]:
        """One raw per gap. Crowded gaps are filled again, each time among the last fills."""
        raw_fills: dict[int, RawFill] = {}
        todo, passes = gaps, self.model.head.passes
        for done in range(passes):
            known = self.earlier | {start: raw.values for start, raw in raw_fills.items()}
            again = []
            for raw in self._in_pieces(partial(self._alone, _Earlier(known)), todo):
                raw_fills[raw.start] = raw
                if raw.missing_fraction > 0 or raw.completion.imputed_fraction > IMPUTED_FRACTION:
                    again.append((raw.start, raw.stop))
                    self.advance(1 / passes)
                else:
                    self.advance(1 - done / passes)
            if not again:
                break
            todo = np.array(again)
        helped = cross_channel.guides_of(gaps, self.others).any(1)
        if helped.any():
            known = self.earlier | {start: raw.values for start, raw in raw_fills.items()}
            guided = self._in_pieces(
                partial(self._guided, _Earlier(known), raw_fills), gaps[helped]
            )
            raw_fills |= {raw.start: raw for raw in guided}
        return list(raw_fills.values())

    @property
    def _margin(self) -> int:
        reach_s = max(self.model.head.reach_s + WASHOUT_S, NEAR_S)
        return round(reach_s * self.lead.fs)

    def _in_pieces(self, work: Callable[[Spans], list[RawFill]], gaps: Spans) -> Iterator[RawFill]:
        """Pieces lie on a fixed grid, and skip what is out of every gap's reach."""
        cell = gaps[:, 0] // round(self.piece_s * self.lead.fs)
        apart = gaps[1:, 0] - gaps[:-1, 1] > 2 * self._margin
        pieces = np.split(gaps, np.flatnonzero((np.diff(cell) > 0) | apart) + 1)
        threads = torch.get_num_threads()
        if threads == 1 or len(pieces) == 1:
            yield from chain.from_iterable(map(work, pieces))
            return
        pool = ThreadPoolExecutor(threads, initializer=torch.set_num_threads, initargs=(1,))
        try:
            yield from chain.from_iterable(pool.map(work, pieces))
        finally:
            pool.shutdown(cancel_futures=True)
            torch.set_num_threads(threads)

    def _strip(self, earlier: "_Earlier", gaps: Spans, margin: int) -> tuple[Scaled, Strip]:
        scaled = self.lead.scaled(int(gaps[0, 0]) - margin, int(gaps[-1, 1]) + margin)
        strip = Strip.of(scaled.values, self.lead.fs, gaps - scaled.offset, scaled.offset)
        return scaled, strip.with_fills(earlier.within(scaled)) if earlier.fills else strip

    def _alone(self, earlier: "_Earlier", gaps: Spans) -> list[RawFill]:
        scaled, strip = self._strip(earlier, gaps, self._margin)
        with torch.inference_mode():
            completions = self.model.head.fill(self.model.reservoir, strip, self.members)
        crowd = round(CROWD_S * strip.fs)
        near = np.clip(gaps + np.array([-crowd, crowd]), 0, len(self.lead.signal))
        missing_fraction = (np.diff(near) - np.diff(gaps))[:, 0] - self.lead.usable_between(*near.T)
        facts = (
            missing_fraction / (2 * crowd),
            strip.sides().sum(1),
            looks_like_ecg(
                strip.values, strip.source != BRIDGED, strip.fs, strip.gaps, strip.offset
            ),
        )
        raw_fills = []
        for (start, stop), completion, *fact in zip(
            gaps.tolist(), completions, *(each.tolist() for each in facts), strict=True
        ):
            part = slice(start - scaled.offset, stop - scaled.offset)
            level, gain = scaled.level[part].copy(), scaled.gain[part].copy()
            raw_fills.append(RawFill(start, stop, strip.fs, completion, level, gain, *fact))
        return raw_fills

    def _guided(
        self, earlier: "_Earlier", raw_fills: dict[int, RawFill], gaps: Spans
    ) -> list[RawFill]:
        margin = round((cross_channel.REACH_S + WASHOUT_S) * self.lead.fs)
        scaled, strip = self._strip(earlier, gaps, margin)
        span = scaled.offset, scaled.offset + len(scaled.values)
        guides = cross_channel.guides_of(gaps, self.others)
        used = np.flatnonzero(guides.any(0)).tolist()
        strips = [Strip.of(self.others[lead].scaled(*span).values, strip.fs) for lead in used]
        alone = [raw_fills[start] for start in gaps[:, 0].tolist()]
        with torch.inference_mode():
            better = cross_channel.cross_channel_fill(
                strip, strips, guides[:, used], [d.completion for d in alone]
            )
        return [
            replace(raw, completion=completion, guided=True)
            for raw, completion in zip(alone, better, strict=True)
            if completion is not None
        ]


class _Earlier:
    """Fills in the lead's unit, found by position."""

    def __init__(self, fills: dict[int, Array]) -> None:
        self.fills, self.starts = fills, np.array(sorted(fills), dtype=np.int64)

    def within(self, scaled: Scaled) -> Iterator[tuple[int, Array]]:
        """Those that lie wholly in a scaled stretch, at its positions and on its scale."""
        first, last = np.searchsorted(self.starts - scaled.offset, [0, len(scaled.values)])
        for start in self.starts[first:last].tolist():
            fill = self.fills[start]
            part = slice(start - scaled.offset, start - scaled.offset + len(fill))
            if part.stop <= len(scaled.values):
                yield part.start, (fill - scaled.level[part]) / scaled.gain[part]
