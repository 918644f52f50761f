"""Filling each lead's gaps with the model's head, from that lead alone."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice, repeat

import numpy as np
import torch

from reservoir_ebm.core.arrays import Array, Spans
from reservoir_ebm.core.spans import chunks, lengths_of, samples_in
from reservoir_ebm.heads import Completion, Head, Strip
from reservoir_ebm.heads.strip import BRIDGED
from reservoir_ebm.imputation.beatwise.proposals import Proposals, proposals_in
from reservoir_ebm.imputation.lead import Lead, Scaled
from reservoir_ebm.imputation.pieces import on_threads, pieces
from reservoir_ebm.reservoirs import Reservoir
from reservoir_ebm.signals.ecg.plausibility import NEAR_S

WASHOUT_S = 10.0  # read beyond the head's reach, for the reservoir to forget its start
CROWD_S = 0.5
SAMPLES_AT_ONCE = 1 << 17

Job = tuple[int, int, list[tuple[int, Spans]]]  # the first and last sample, and some leads' gaps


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
    """`earlier` are each lead's fills from before, by first sample: context, never measurements.

    `advance` is told of each gap's worth of work that is done.
    """

    reservoir: Reservoir
    head: Head
    leads: Sequence[Lead]
    piece_s: float
    earlier: Sequence[dict[int, Array]]
    advance: Callable[[float], None] = lambda gaps: None

    def fill(self, gaps: Sequence[Spans]) -> list[dict[int, HeadFill]]:
        """Each lead's, by first sample. Crowded gaps are drafted first, as each other's context."""
        known = list(map(FillsByPlace, self.earlier))
        crowded = [
            own[_crowding(lead, own) > 0] for lead, own in zip(self.leads, gaps, strict=True)
        ]
        for _ in range(self.head.passes - 1):
            drafts = [dict(each) for each in self.earlier]
            for lead, start, values in on_threads(
                partial(self._drafts, known), self._jobs(crowded)
            ):
                drafts[lead][start] = values
            known = list(map(FillsByPlace, drafts))
        fills: list[dict[int, HeadFill]] = [{} for _ in gaps]
        for lead, fill in on_threads(partial(self._fills, known), self._jobs(gaps)):
            fills[lead][fill.start] = fill
            self.advance(1)
        return fills

    def _jobs(self, gaps: Sequence[Spans]) -> list[Job]:
        """Leads that need the same samples share a job, as far as `SAMPLES_AT_ONCE` allows."""
        alike = defaultdict(list)
        for index, (lead, own) in enumerate(zip(self.leads, gaps, strict=True)):
            margin = round(max(self.head.reach_s + WASHOUT_S, NEAR_S) * lead.model_fs)
            for run in pieces(own, round(self.piece_s * lead.fs), margin):
                first, last = int(run[0, 0]) - margin, int(run[-1, 1]) + margin
                alike[max(first, 0), min(last, len(lead.signal)), lead.model_fs].append(
                    (index, run)
                )
        return [
            (first, last, runs[batch])
            for (first, last, _), runs in alike.items()
            for batch in chunks(len(runs), size=max(SAMPLES_AT_ONCE // (last - first), 1))
        ]

    def _completed(
        self, known: Sequence["FillsByPlace"], job: Job, draft: bool
    ) -> Iterator[tuple[int, Scaled, Strip, list[Completion]]]:
        first, last, runs = job
        scales, strips = [self.leads[lead].scaled(first, last) for lead, _ in runs], []
        for (lead, gaps), scaled in zip(runs, scales, strict=True):
            own = self.leads[lead]
            strip = Strip.of(scaled.values, own.model_fs, gaps - first, own.origin + first)
            strip = replace(strip, memo=own.memo)
            fills = _on_scale(known[lead], scaled)
            strips.append(strip.with_fills(fills) if known[lead].fills else strip)
        with torch.inference_mode():
            completions = iter(self.head.fill(self.reservoir, strips, draft))
        for (lead, gaps), scaled, strip in zip(runs, scales, strips, strict=True):
            yield lead, scaled, strip, list(islice(completions, len(gaps)))

    def _drafts(self, known: Sequence["FillsByPlace"], job: Job) -> list[tuple[int, int, Array]]:
        return [
            (
                lead,
                start + scaled.offset,
                scaled.level[start:stop] + scaled.gain[start:stop] * each.values,
            )
            for lead, scaled, strip, completions in self._completed(known, job, True)
            for (start, stop), each in zip(strip.gaps.tolist(), completions, strict=True)
        ]

    def _fills(self, known: Sequence["FillsByPlace"], job: Job) -> list[tuple[int, HeadFill]]:
        return [
            (lead, fill)
            for lead, scaled, strip, completions in self._completed(known, job, False)
            for fill in _described(self.head, self.leads[lead], scaled, strip, completions)
        ]


def _described(
    head: Head, lead: Lead, scaled: Scaled, strip: Strip, completions: Sequence[Completion]
) -> Iterator[HeadFill]:
    kind, offset = lead.kind, scaled.offset
    plausible = kind.plausible(
        strip.values, strip.source != BRIDGED, lead.fs, strip.gaps, strip.offset
    )
    proposals = proposals_in(strip, completions, kind.beats, offset) if kind.beats else repeat(None)
    facts = _crowding(lead, strip.gaps + offset), strip.sides().sum(1), plausible
    for (start, stop), completion, beats, crowding, sides, is_plausible in zip(
        strip.gaps.tolist(),
        completions,
        proposals,
        *(each.tolist() for each in facts),
        strict=False,
    ):
        yield HeadFill(
            start + offset,
            stop + offset,
            lead.fs,
            replace(
                completion,
                members=None,
                weights=None,
                energy_of=head.energy_of(completion, strip.fs),
            ),
            scaled.level[start:stop].copy(),
            scaled.gain[start:stop].copy(),
            crowding,
            sides,
            is_plausible,
            has_members=completion.members is not None,
            proposals=beats,
        )


def _crowding(lead: Lead, gaps: Spans) -> Array:
    """The share of the signal beside each gap that is missing too."""
    crowd = round(CROWD_S * lead.model_fs)
    unusable = samples_in(lead.unusable, gaps[:, 0] - crowd, gaps[:, 1] + crowd)
    return (unusable - lengths_of(gaps)) / (2 * crowd)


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
