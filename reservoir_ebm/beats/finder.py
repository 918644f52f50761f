"""The beats and the damage of a recording's leads. The detector reads each stretch only once."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from math import ceil
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from reservoir_ebm.beats.damage import Found, find_damage
from reservoir_ebm.beats.detection import Reader, read, readers_of
from reservoir_ebm.beats.detector import STEP
from reservoir_ebm.beats.pooling import Evidence, hearts, trust_in
from reservoir_ebm.beats.rhythm import Rhythm
from reservoir_ebm.beats.spans import LIKELY, UnsureSpans
from reservoir_ebm.beats.table import Rows, table_of
from reservoir_ebm.beats.tracking import Track
from reservoir_ebm.beats.trained import shipped
from reservoir_ebm.core.arrays import Array, Array32, Indices
from reservoir_ebm.core.gaps import LONGEST_BLIND_S, MAX_GAP_S
from reservoir_ebm.core.ragged import Ragged
from reservoir_ebm.core.spans import chunks, nearest
from reservoir_ebm.core.threads import on_threads
from reservoir_ebm.core.validation import check_int
from reservoir_ebm.errors import InputError

if TYPE_CHECKING:
    import pandas as pd

PIECE, MARGIN = 120_000, 6_000  # frames that are tracked at once, and on each side of those
GAPS_AT_ONCE = 256  # whose hints are summed
SLACK = 3  # frames by which a gap may seem longer than it is
AS_GOOD = 0.9  # the first lead is taken that says this much of what the best one does
HINT_WEIGHT, HINT_WIDTH = 1.5, 1.0  # against the rhythm; and in frames, of a neighbour's beat
HINT_FLOOR, USUAL_CHANCE = 0.001, 0.035  # of a beat in a frame: the least, and with no hint


class Neighbours(NamedTuple):
    """Stretches that look like a gap, and so hint at its beats: see `Completion.shifts`."""

    lead: int
    start: int
    stop: int
    shifts: Array
    weights: Array
    lacking: float  # the share of them that was not measured


@dataclass(frozen=True)
class BeatFinder:
    """`leads` are those that can show a heart, by their number in the recording.

    No beat is inferred across more than `max_gap_s` in which no lead could show one.
    """

    leads: Mapping[int, Reader]
    max_gap_s: float | None = None

    @cached_property
    def readers(self) -> list[Reader]:
        return readers_of(list(self.leads.values())) if self.leads else []

    @property
    def frame(self) -> float:
        """In samples."""
        return self.readers[0].frame

    def damage(self, suspects: Sequence[Sequence[Found]]) -> list[list[Found]]:
        """Each lead's `suspects`, with what the detector adds to them."""
        found = [list(known) for known in suspects]
        if self.leads:
            added = find_damage(self.readers, [suspects[lead] for lead in self.leads])
            for lead, own in zip(self.leads, added, strict=True):
                found[lead] = own
        return found

    def hearts(self, start: int, stop: int, row: int | None = None) -> Iterator[Evidence]:
        """Of each heart, between two samples. That of one of the `readers` may come first."""
        reader, (low, high) = self.readers[0], self.readers[0].extent
        first = max(int((reader.origin + start) / reader.frame) // STEP * STEP, low)
        last = min(ceil((reader.origin + stop) / reader.frame / STEP) * STEP, high)
        kinds = [reader.kind for reader in self.readers]
        return hearts(read(self.readers, first, last), kinds, first, row)

    def lags(self, evidence: Evidence) -> dict[int, int]:
        """By the number of each of a heart's leads, the samples by which it shows a beat late."""
        numbers, lags = np.array(list(self.leads))[evidence.leads], evidence.lags * self.frame
        return dict(zip(numbers.tolist(), np.rint(lags).astype(int).tolist(), strict=True))

    def frames(self, evidence: Evidence, samples: np.ndarray) -> Array:
        """From samples of a heart's first lead to frames of its evidence."""
        frames: Array = (samples + self.readers[0].origin) / self.frame - evidence.first
        return frames

    def track(self, evidence: Evidence, neighbours: Sequence[Neighbours] = ()) -> Track:
        longest_s = min(MAX_GAP_S if self.max_gap_s is None else self.max_gap_s, LONGEST_BLIND_S)
        unsure = UnsureSpans.of(evidence, ceil(longest_s * self.readers[0].fs / self.frame) + SLACK)
        return Track.of(shipped(Rhythm), self.readers, unsure, self._hints(evidence, neighbours))

    def table(
        self, lead: int | None = None, neighbours: Sequence[Neighbours] = ()
    ) -> "pd.DataFrame":
        """As they show in that lead: by default the first ECG, or else pulse, of the best."""
        numbers = list(self.leads)
        if not numbers:
            raise InputError("beats show only in an ECG, a PPG or a pressure, and there is none")
        if lead is not None and check_int("lead", lead, 0) not in numbers:
            raise InputError(f"lead {lead} shows no beats; those that do are {numbers}")
        row, reader = self._best() if lead is None else numbers.index(lead), self.readers[0]
        starts, margin = np.array([gap.start for gap in neighbours]), round(MARGIN * reader.frame)

        def piece(part: slice) -> Rows:
            start, stop = part.start - margin, part.stop + margin
            near = np.flatnonzero((starts >= start) & (starts < stop)).tolist()
            track = self.track(next(self.hearts(start, stop, row)), [neighbours[at] for at in near])
            return Rows.of(track, part)

        parts = list(chunks(len(reader.signal), size=round(PIECE * reader.frame)))
        return table_of(
            list(on_threads(piece, parts)), numbers[row], len(reader.signal) / reader.fs
        )

    def _best(self) -> int:
        worth = np.array([reader.kind.precision for reader in self.readers])
        if len(worth) > 1:
            parts = chunks(self.readers[0].extent[1], size=PIECE)
            readings = (read(self.readers, part.start, part.stop) for part in parts)
            worth *= np.sum([[trust_in(lead).sum() for lead in part] for part in readings], 0)
        return int((worth >= AS_GOOD * worth.max()).argmax())

    def _hints(self, evidence: Evidence, neighbours: Sequence[Neighbours]) -> Array32 | None:
        """Log odds for each blind frame, from how near its neighbours have a beat."""
        lags, size, (beats, masses) = self.lags(evidence), len(evidence.chance), evidence.peaks
        gaps, beats = [gap for gap in neighbours if gap.lead in lags], beats[masses > LIKELY]
        if not gaps or not len(beats):
            return None
        total, count = np.zeros((2, size))
        for some in chunks(len(gaps), size=GAPS_AT_ONCE):
            frames, places, says = self._counterparts(evidence, gaps[some])
            apart = (places - nearest(beats, places)) / HINT_WIDTH
            total += np.bincount(frames, says / (1 + apart**2 / 3) ** 2, size)
            count += np.bincount(frames, says, size)
        log_odds = np.log((total / (count + 1e-9) + HINT_FLOOR) / (USUAL_CHANCE * HINT_WIDTH))
        hints: Array = HINT_WEIGHT * log_odds * count.clip(max=1) * evidence.blind
        return hints.astype(np.float32)

    def _counterparts(
        self, evidence: Evidence, gaps: Sequence[Neighbours]
    ) -> tuple[Indices, Array, Array]:
        """Each frame of each gap, once for each neighbour; its place in that; and its weight."""
        lags, size = self.lags(evidence), len(evidence.chance)
        ends = np.array([(gap.start - lags[gap.lead], gap.stop - lags[gap.lead]) for gap in gaps])
        ends = self.frames(evidence, ends - 0.5).repeat([len(gap.weights) for gap in gaps], 0)
        says = np.concatenate([(1 - gap.lacking) ** 2 * gap.weights for gap in gaps])
        shifts = np.concatenate([gap.shifts for gap in gaps]) / self.frame
        first, last = np.ceil(ends).clip(0, size).astype(np.int64).T
        rows = Ragged(last - first)
        frames = rows.spread(first) + rows.places
        (start, stop), (early, late) = rows.spread(ends.T), rows.spread(shifts.T)
        places = frames + early + (late - early) * (frames - start) / (stop - start)
        return frames, places, rows.spread(says)
