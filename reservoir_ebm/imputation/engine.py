"""From leads with gaps to what the head and the beats say of each. `Imputer` and `Stream` share it.

The head fills each lead alone. Then the leads are taken together: their beats are tracked, those
that no lead saw are settled once for all, and each lead is filled again beat by beat. Channels
with no beats are regressed on the others of their kind.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from reservoir_ebm.core.arrays import Array, Indices, Mask, Spans
from reservoir_ebm.core.gaps import LONGEST_BLIND_S, Fill, longest_gap
from reservoir_ebm.core.resampling import interpolate_linear
from reservoir_ebm.core.spans import (
    as_spans,
    each_overlapping,
    lengths_of,
    mask_of,
    samples_in,
    spans_of,
    without,
)
from reservoir_ebm.heads import Completion
from reservoir_ebm.heads.strip import BRIDGED, FILLED
from reservoir_ebm.imputation.beatwise.excerpt import Excerpt
from reservoir_ebm.imputation.beatwise.fill import BeatFill, Heart
from reservoir_ebm.imputation.beatwise.rhythm import LeadProposals, lapses
from reservoir_ebm.imputation.beatwise.track import Track, in_step, tracks
from reservoir_ebm.imputation.calibration.evidence import Evidence
from reservoir_ebm.imputation.head_fills import FillsByPlace, HeadFill, HeadFiller
from reservoir_ebm.imputation.lead import Lead
from reservoir_ebm.imputation.model import Model
from reservoir_ebm.imputation.pieces import on_threads, pieces
from reservoir_ebm.imputation.regression import Sway, regress

SWAY_SHARE = 0.8  # in a gap too long for the head, and so for the blend
SCARCE = 2.0  # times a gap's length: a head needs more measured signal than this
MARGIN_S = 90.0  # around a gap, in which its donors and its rhythm are looked for


@dataclass(frozen=True)
class FillEngine:
    """With no `max_gap_s`, a gap of any length is filled as far as other leads carry its beats.

    `earlier` are, for each lead, the fills that a stream has sent. `progress` is told how many
    gaps are done, and how many there are. `draws` whole completions are made besides. Of evidence
    that was `made` for the same gaps before, the head's fills are taken as they are.
    """

    model: Model
    leads: Sequence[Lead]
    piece_s: float
    max_gap_s: float | None = None
    earlier: Sequence[dict[int, Array]] = field(default_factory=list)
    progress: Callable[[int, int], None] | None = None
    draws: int = 0
    seed: int = 0
    made: Sequence[Evidence] = ()

    def evidence(self, gaps: Sequence[Spans]) -> list[Evidence]:
        """For those of each lead's gaps that can be filled, by lead and then time."""
        gaps = list(map(self._fillable, self.leads, gaps))
        spared = list(map(self._left_to_others, self.leads, gaps))
        found = self._gathered(gaps, spared)
        guided = {(each.lead, each.head.start) for each in found if each.guided}
        carried = [
            own[np.array([(lead, start) in guided for start in own[:, 0].tolist()], bool)]
            for lead, own in enumerate(spared)
        ]
        if sum(map(len, carried)) < sum(map(len, spared)):
            return self._gathered(gaps, carried)
        return found

    def _gathered(self, gaps: Sequence[Spans], spared: Sequence[Spans]) -> list[Evidence]:
        """The head fills those that are neither `spared` nor too long for it."""
        heads = self._head_fills(
            [
                without(own[lengths_of(own) <= self._longest(lead)], less)
                for lead, own, less in zip(self.leads, gaps, spared, strict=True)
            ]
        )
        leads = np.arange(len(gaps)).repeat([len(own) for own in gaps])
        rows = np.column_stack([np.concatenate(gaps), leads])
        earlier = [FillsByPlace(each) for each in self.earlier]
        guesses = [
            FillsByPlace({start: each.values for start, each in own.items()}) for own in heads
        ]
        piece, margin = (round(seconds * self._fs) for seconds in (self.piece_s, MARGIN_S))
        jobs = pieces(rows[rows[:, 0].argsort(kind="stable")], piece, margin)
        found = on_threads(partial(self._piece, heads, guesses, earlier), jobs)
        return sorted(found, key=lambda each: (each.lead, each.head.start))

    def _left_to_others(self, lead: Lead, gaps: Spans) -> Spans:
        """Gaps that another lead saw whole, and that their own has too little signal to fill.

        There, as in a printout, what the head copies is mostly missing too, and misleads.
        """
        if len(self.leads) == 1:
            return gaps[:0]
        reach, lengths = round(MARGIN_S * lead.fs), lengths_of(gaps)
        own = lead.usable_between(gaps[:, 0] - reach, gaps[:, 1] + reach)
        gaps = gaps[(own < SCARCE * lengths) & (lengths <= self._longest(lead))]
        seen = np.zeros(len(gaps), bool)
        for other in self.leads:
            if not seen.all() and other.kind.informs(lead.kind):
                seen |= other.usable_between(*gaps.T) == lengths_of(gaps)
        return gaps[seen]

    @property
    def _fs(self) -> float:
        return self.leads[0].fs

    def _longest(self, lead: Lead) -> int:
        """The most samples to fill with no other lead to go by."""
        asked = lead.kind.longest_alone_s if self.max_gap_s is None else self.max_gap_s
        return longest_gap(min(asked, LONGEST_BLIND_S), lead.fs)

    def _fillable(self, lead: Lead, gaps: Spans) -> Spans:
        if not len(gaps):
            return gaps
        lengths, longest = lengths_of(gaps), self._longest(lead)
        possible = lengths <= longest
        if not possible.all():
            others = sum(other.usable_between(*gaps.T) for other in self.leads)
            allowed = self.max_gap_s is None or lengths <= longest_gap(self.max_gap_s, lead.fs)
            possible |= allowed & (others >= np.minimum(lengths - longest, longest))
        return lead.with_strays(gaps[possible & lead.has_context(gaps)], longest)

    def _head_fills(self, gaps: Sequence[Spans]) -> list[dict[int, HeadFill]]:
        if self.made:
            heads: list[dict[int, HeadFill]] = [{} for _ in gaps]
            for each in self.made:
                if each.has_head:
                    heads[each.lead][each.head.start] = each.head
            return heads
        total, done = sum(map(len, gaps)), 0.0

        def advance(share: float) -> None:
            nonlocal done
            done += share
            if self.progress:
                self.progress(round(done), total)

        model, earlier = self.model, self.earlier or [{} for _ in gaps]
        filler = HeadFiller(model.reservoir, model.head, self.leads, self.piece_s, earlier, advance)
        return filler.fill(gaps)

    def _piece(
        self,
        heads: Sequence[dict[int, HeadFill]],
        guesses: Sequence[FillsByPlace],
        earlier: Sequence[FillsByPlace],
        rows: Indices,
    ) -> list[Evidence]:
        """`rows` are `start, stop, lead`."""
        margin = round(MARGIN_S * self._fs)
        first = max(int(rows[0, 0]) - margin, 0)
        last = min(int(rows[:, 1].max()) + margin, len(self.leads[0].signal))
        excerpt = self._excerpt(guesses, earlier, first, last)
        gaps = [rows[rows[:, 2] == lead, :2] for lead in range(len(self.leads))]
        found: list[Evidence] = []
        if beating := [index for index, lead in enumerate(self.leads) if lead.kind.beats]:
            together = in_step(excerpt.of(beating))
            for track in tracks(together):
                leads = [beating[row] for row in track.leads]
                if any(len(gaps[lead]) for lead in leads):
                    found += self._heart(
                        together.of(track.leads), track, leads, gaps, heads, excerpt
                    )
        for kind in dict.fromkeys(lead.kind for lead in self.leads if not lead.kind.beats):
            leads = [index for index, lead in enumerate(self.leads) if lead.kind is kind]
            found += self._regressed(excerpt.of(leads), leads, gaps, heads)
        return found

    def _excerpt(
        self,
        guesses: Sequence[FillsByPlace],
        earlier: Sequence[FillsByPlace],
        first: int,
        last: int,
    ) -> Excerpt:
        shape = len(self.leads), last - first
        values, source, known = (np.empty(shape, kind) for kind in (np.float32, np.uint8, bool))
        for index, lead in enumerate(self.leads):
            own = np.array(lead.usable(slice(first, last)), np.float64)
            known[index] = ~np.isnan(own)
            source[index] = ~known[index] * BRIDGED
            for fills, is_final in ((guesses, False), (earlier, True)):
                for part, fill in fills[index].within(first, last) if fills else ():
                    own[part], source[index, part], known[index, part] = fill, FILLED, is_final
            level, gain = lead.usual
            values[index] = interpolate_linear((own - level) / gain)
        kinds = [lead.kind for lead in self.leads]
        return Excerpt(values, source, known, kinds, np.full(len(kinds), first), self._fs)

    def _heart(
        self,
        excerpt: Excerpt,
        track: Track,
        leads: Sequence[int],
        gaps: Sequence[Spans],
        heads: Sequence[dict[int, HeadFill]],
        all_leads: Excerpt,
    ) -> Iterator[Evidence]:
        size, blind = len(track.blind), spans_of(track.blind)
        longest = self._longest(self.leads[leads[0]])
        placed = [gaps[lead] - offset for lead, offset in zip(leads, excerpt.offsets, strict=True)]
        short = [spans[lengths_of(spans) <= longest] for spans in placed]
        voids = spans_of(track.blind & ~mask_of(np.vstack(short), size))
        voids = voids[lengths_of(voids) > longest]
        own = [_carried(spans, voids, longest) for spans in placed]
        proposals = [
            _proposals([heads[lead].get(start + offset) for start in spans[:, 0]], -offset - delay)
            for lead, spans, offset, delay in zip(
                leads, short, excerpt.offsets, track.delays, strict=True
            )
        ]
        found = list(lapses(track, proposals, mask_of(np.vstack(own), size), voids, self._fs))
        heart, sway = Heart(excerpt, track, found, self.draws, self.seed), None
        offsets = excerpt.offsets.tolist()
        head_fills = [
            [heads[lead].get(start + offset) for start in spans[:, 0].tolist()]
            for lead, spans, offset in zip(leads, own, offsets, strict=True)
        ]
        beat_fills = heart.fills(
            [
                spans[_needs_beats(fills, spans, heart.witnessed, blind)]
                for fills, spans in zip(head_fills, own, strict=True)
            ]
        )
        for row, (lead, spans, offset, fills, beats) in enumerate(
            zip(leads, own, offsets, head_fills, beat_fills, strict=True)
        ):
            if beats and excerpt.beats(row).sways:
                sway = sway or Sway.of(all_leads, float(np.median(np.diff(heart.beats))))
                first = all_leads.offsets[lead] - offset
                beats = {
                    at: sway.added_to(each, lead, at - first)
                    if len(each.whole) > sway.half
                    else each
                    for at, each in beats.items()
                }
            for fill, start in zip(fills, spans[:, 0].tolist(), strict=True):
                if fill or start in beats:
                    yield self._evidence(lead, start + offset, fill, beats.get(start))

    def _regressed(
        self,
        excerpt: Excerpt,
        leads: Sequence[int],
        gaps: Sequence[Spans],
        heads: Sequence[dict[int, HeadFill]],
    ) -> Iterator[Evidence]:
        offset = int(excerpt.offsets[0])
        for row, lead in enumerate(leads):
            for start, stop in gaps[lead].tolist():
                joint = regress(excerpt, row, start - offset, stop - offset) if leads[1:] else None
                if (fill := heads[lead].get(start)) or joint:
                    yield self._evidence(lead, start, fill, joint)

    def _evidence(
        self, index: int, start: int, head: HeadFill | None, beats: BeatFill | None
    ) -> Evidence:
        """Both on the head's scale. In a gap too long for the head, the beats stand in for it."""
        (level, gain), kind = self.leads[index].usual, self.leads[index].kind
        if head:
            own = beats and beats.rescaled((level - head.level) / head.gain, gain / head.gain)
            return Evidence(index, head, own, kind=kind)
        assert beats
        size, sway = len(beats.whole), SWAY_SHARE * beats.sway
        beats = replace(
            beats, whole=beats.whole + sway, blurred=beats.blurred + sway, draws=beats.draws + sway
        )
        completion = Completion(beats.blurred, beats.below, beats.above, beats.signs.cost)
        scale = np.broadcast_to(level, size), np.broadcast_to(gain, size)
        stand_in = HeadFill(start, start + size, self._fs, completion, *scale, 0.0, 2, False)
        return Evidence(index, stand_in, beats, has_head=False, kind=kind)


def _needs_beats(fills: Sequence[HeadFill | None], gaps: Spans, seen: Spans, blind: Spans) -> Mask:
    """All but those that the head filled whole, that no lead saw, and that hide no beat."""
    guided, unseen = (samples_in(each, *gaps.T) > 0 for each in (seen, blind))
    has_members = np.array([bool(fill and fill.has_members) for fill in fills], bool)
    has_beats = np.array([bool(fill and fill.proposals) for fill in fills], bool)
    return ~has_members | guided | (has_beats & unseen)


def _carried(gaps: Spans, voids: Spans, longest: int) -> Spans:
    """The gaps less the voids. What a void leaves of a gap is kept only if it is long itself."""
    if not len(voids):
        return gaps
    parts = without(gaps, voids)
    whole = np.isin(parts[:, 0], gaps[:, 0]) & np.isin(parts[:, 1], gaps[:, 1])
    return parts[whole | (lengths_of(parts) > longest)]


def fills_in(lead: int, wanted: Spans, fills: Sequence[Fill], missing: Spans) -> list[Fill]:
    """A lead's fills, cut to the `wanted` spans; and what they leave of the `missing`, as open."""
    done = as_spans((fill.gap.start, fill.gap.stop) for fill in fills)
    parts = [
        fill.within(*span)
        for fill, part in zip(fills, each_overlapping(wanted, done), strict=True)
        for span in wanted[part].tolist()
    ]
    parts += [Fill.left_open(lead, *span) for span in without(missing, done).tolist()]
    return sorted(parts, key=lambda fill: fill.gap.start)


def _proposals(fills: Sequence[HeadFill | None], shift: float) -> LeadProposals:
    found = [(fill, fill.proposals) for fill in fills if fill and fill.proposals]
    gaps = as_spans((fill.start, fill.stop) for fill, _ in found)
    return gaps + round(shift), [proposals.moved(shift) for _, proposals in found]
