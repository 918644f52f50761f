"""Filling one lead's gaps with the model's head, from that lead alone."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np
import torch

from reservoir_ebm.core.arrays import Array, Spans
from reservoir_ebm.heads import Completion, Head, Strip
from reservoir_ebm.heads.strip import BRIDGED
from reservoir_ebm.imputation.beatwise.proposals import Proposals, from_members
from reservoir_ebm.imputation.beatwise.witness import EDGE_S
from reservoir_ebm.imputation.lead import Lead, Scaled
from reservoir_ebm.imputation.pieces import in_pieces
from reservoir_ebm.reservoirs import Reservoir
from reservoir_ebm.signals import envelopes
from reservoir_ebm.signals.ecg.plausibility import NEAR_S

WASHOUT_S = 10.0  # read beyond the head's reach, for the reservoir to forget its start
CROWD_S = 0.5
IMPUTED_FRACTION = 0.15  # a fill that rests this much on unmeasured samples gains from another pass


@dataclass(frozen=True)
class HeadFill:
    """`completion` is in QRS heights; the lead is `level + gain * values`, sample by sample.

    `missing_fraction` is the share of the second around the gap that is missing too, `sides` how
    many of its two ends touch a measured sample, and `plausible` whether its surroundings look
    like its kind. `has_members` says that the head gave whole alternatives, and `proposals` are
    their beats, unless the gap is too short to hide one.
    """

    start: int
    stop: int
    fs: float
    completion: Completion
    level: Array
    gain: Array
    missing_fraction: float
    sides: int
    plausible: bool
    has_members: bool = False
    proposals: Proposals | None = None

    @property
    def values(self) -> Array:
        """In the lead's unit."""
        return self.level + self.gain * self.completion.values


@dataclass(frozen=True)
class HeadFiller:
    """`earlier` are fills made before, by their first sample: context, but never measurements.

    `advance` is told of each gap's worth of work that is done.
    """

    reservoir: Reservoir
    head: Head
    lead: Lead
    piece_s: float
    earlier: dict[int, Array] = field(default_factory=dict)
    advance: Callable[[float], None] = lambda gaps: None

    def fill(self, gaps: Spans) -> dict[int, HeadFill]:
        """By first sample. Crowded gaps are filled again, each time among the last fills."""
        fills: dict[int, HeadFill] = {}
        todo, passes, piece = gaps, self.head.passes, round(self.piece_s * self.lead.fs)
        for done in range(passes):
            known = FillsByPlace(
                self.earlier | {start: each.values for start, each in fills.items()}
            )
            again = []
            for fill in in_pieces(partial(self._fill, known), todo, piece, self._margin):
                fills[fill.start] = fill
                if fill.missing_fraction > 0 or fill.completion.imputed_fraction > IMPUTED_FRACTION:
                    again.append((fill.start, fill.stop))
                    self.advance(1 / passes)
                else:
                    self.advance(1 - done / passes)
            todo = np.array(again)
        return fills

    @property
    def _margin(self) -> int:
        return round(max(self.head.reach_s + WASHOUT_S, NEAR_S) * self.lead.model_fs)

    def _fill(self, known: "FillsByPlace", gaps: Spans) -> list[HeadFill]:
        fs, margin, kind = self.lead.model_fs, self._margin, self.lead.kind
        scaled = self.lead.scaled(int(gaps[0, 0]) - margin, int(gaps[-1, 1]) + margin)
        strip = Strip.of(scaled.values, fs, gaps - scaled.offset, scaled.offset)
        if known.fills:
            strip = strip.with_fills(_on_scale(known, scaled))
        with torch.inference_mode():
            completions = self.head.fill(self.reservoir, strip, True)
        crowd = round(CROWD_S * fs)
        near = np.clip(gaps + np.array([-crowd, crowd]), 0, len(self.lead.signal))
        missing = (np.diff(near) - np.diff(gaps))[:, 0] - self.lead.usable_between(*near.T)
        present, values = strip.source != BRIDGED, strip.values.astype(np.float32)
        plausible = kind.plausible(strip.values, present, self.lead.fs, strip.gaps, strip.offset)
        if kind.beats:
            peaks = envelopes.usual_peak(kind.beats.envelope(values, fs), present, fs, strip.offset)
        facts = missing / (2 * crowd), strip.sides().sum(1), plausible
        fills = []
        for (start, stop), completion, crowding, sides, is_plausible in zip(
            strip.gaps.tolist(), completions, *(each.tolist() for each in facts), strict=True
        ):
            beats = None
            if kind.beats and stop - start > 2 * EDGE_S * fs:
                beats = from_members(completion, values, start, peaks[start], kind.beats, fs)
            fills.append(
                HeadFill(
                    start + scaled.offset,
                    stop + scaled.offset,
                    self.lead.fs,
                    replace(completion, members=None, weights=None),
                    scaled.level[start:stop].copy(),
                    scaled.gain[start:stop].copy(),
                    crowding,
                    sides,
                    is_plausible,
                    has_members=completion.members is not None,
                    proposals=beats and beats.moved(scaled.offset),
                )
            )
        return fills


class FillsByPlace:
    """Fills in the lead's unit, by their first sample."""

    def __init__(self, fills: dict[int, Array]) -> None:
        self.fills, self.starts = fills, np.array(sorted(fills), dtype=np.int64)

    def within(self, first: int, last: int) -> Iterator[tuple[slice, Array]]:
        """Those that lie wholly in a stretch, each with its place in it."""
        low, high = np.searchsorted(self.starts, [first, last])
        for start in self.starts[low:high].tolist():
            if start + len(fill := self.fills[start]) <= last:
                yield slice(start - first, start - first + len(fill)), fill


def _on_scale(known: FillsByPlace, scaled: Scaled) -> Iterator[tuple[int, Array]]:
    for part, fill in known.within(scaled.offset, scaled.offset + len(scaled.values)):
        yield part.start, (fill - scaled.level[part]) / scaled.gain[part]
