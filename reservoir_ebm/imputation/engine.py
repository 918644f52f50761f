"""From leads with gaps to an ensemble for each gap, a piece at a time.

    detect ─▶ the head's neighbours ─▶ track ─▶ neighbours by beats ─▶ one ensemble

The head finds stretches that look like a gap's two ends. Their beats are known, so they hint at
the gap's, which are then settled once for all the leads of a heart. Given those, each beat is
copied from the lead's other beats. Channels with no beats are regressed on others of their kind.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import chain
from typing import Any, NamedTuple, TypeVar

import numpy as np

from reservoir_ebm.beats.finder import BeatFinder, Neighbours
from reservoir_ebm.beats.pooling import Evidence
from reservoir_ebm.beats.tracking import Track
from reservoir_ebm.core.arrays import Indices, Spans
from reservoir_ebm.core.gaps import LONGEST_BLIND_S, Gap, longest_gap
from reservoir_ebm.core.spans import lengths_of, overlapping, samples_in, spans_of, union, without
from reservoir_ebm.core.threads import on_threads
from reservoir_ebm.heads import Head
from reservoir_ebm.imputation.calibration.clipping import Clip
from reservoir_ebm.imputation.cycles.fill import Heart
from reservoir_ebm.imputation.cycles.signs import signs_of
from reservoir_ebm.imputation.ensembles import Ensembles, merged
from reservoir_ebm.imputation.excerpt import Excerpt
from reservoir_ebm.imputation.head_fills import Guesses, HeadFiller
from reservoir_ebm.imputation.lead import Lead
from reservoir_ebm.imputation.regression import regressed, with_sway
from reservoir_ebm.reservoirs import Reservoir

Result = TypeVar("Result")

PIECE_S = 900.0
MARGIN_S = 95.0  # around a gap, in which its rhythm and the beats to copy are looked for
HINTED_S = 50.0  # and in which other gaps' beats are settled as in their own piece
MEMBERS = 8
BEAT_SHOWS_S = 0.12  # a beat in a gap up to this long shows at its ends, by which the head goes
GIVEN_S = 0.7  # in a longer gap whose beats were seen, the head has nothing to add


class Piece(NamedTuple):
    ensembles: Ensembles
    neighbours: list[Neighbours]
    leads: Sequence[Lead]
    clips_in: Callable[[Gap], list[Clip]]


@dataclass(frozen=True)
class Engine:
    """With no `max_gap_s`, a gap of any length is filled as far as its beats were seen.

    `earlier` are, for each lead, the fills that a stream has sent. So many `members` are drawn for
    each gap that holds beats, with a `seed`.
    """

    reservoir: Reservoir
    head: Head[Any]
    given: Sequence[Lead]
    finder: BeatFinder
    max_gap_s: float | None = None
    clips_in: Callable[[Gap], list[Clip]] = lambda gap: []
    piece_s: float = PIECE_S
    earlier: Sequence[Guesses] = field(default_factory=list)
    members: int = MEMBERS
    seed: int = 0

    @cached_property
    def leads(self) -> list[Lead]:
        """Those that were `given`, with the speed of their heart."""
        speed = self.finder.readers[0].speed if self.finder.leads else 1.0
        return [
            replace(lead, speed=speed) if lead.kind.beats and speed != 1 else lead
            for lead in self.given
        ]

    def run(self, wanted: Sequence[Spans], then: Callable[[Piece], Result]) -> Iterator[Result]:
        """What `then` makes of each piece of those of each lead's gaps that can be filled."""
        if not any(map(len, wanted)):
            return iter(())
        gaps = [self._fillable(lead, own) for lead, own in zip(self.leads, wanted, strict=True)]
        rows = np.c_[np.concatenate(gaps), np.arange(len(gaps)).repeat(list(map(len, gaps)))]
        piece, margin = (round(seconds * self.leads[0].fs) for seconds in (self.piece_s, MARGIN_S))
        jobs = _pieces(rows[rows[:, 0].argsort(kind="stable")], piece, margin)
        done = on_threads(lambda own: list(map(then, self._piece(own, gaps, margin))), jobs)
        return chain.from_iterable(done)

    def _longest(self, lead: Lead) -> int:
        """The most samples to fill with nothing seen in them."""
        asked = lead.kind.longest_alone_s if self.max_gap_s is None else self.max_gap_s
        return longest_gap(min(asked, LONGEST_BLIND_S), lead.fs)

    def _fillable(self, lead: Lead, gaps: Spans) -> Spans:
        if not len(gaps):
            return gaps
        lengths, longest = lengths_of(gaps), self._longest(lead)
        possible = lengths <= longest
        if not possible.all():
            seen = sum(lengths - samples_in(unseen, *gaps.T) for unseen in self._unseen)
            allowed = self.max_gap_s is None or lengths <= longest_gap(self.max_gap_s, lead.fs)
            possible |= allowed & (seen >= np.minimum(lengths - longest, longest))
        return lead.with_strays(gaps[possible & lead.has_context(gaps)], longest)

    @cached_property
    def _unseen(self) -> list[Spans]:
        """What says nothing in each lead. Noise is no use to copy, though beats show through."""
        readers = self.finder.leads
        return [
            union(lead.missing, readers[number].unseen) if number in readers else lead.unusable
            for number, lead in enumerate(self.leads)
        ]

    def _piece(self, rows: Indices, everywhere: Sequence[Spans], margin: int) -> Iterator[Piece]:
        """`rows` are its gaps, as `start, stop, lead`; `everywhere` has those of all pieces."""
        leads, first, last = self.leads, rows[0, 0], rows[:, 1].max()
        context = slice(max(first - margin, 0), min(last + margin, len(leads[0].signal)))
        gaps = [rows[rows[:, 2] == number, :2] for number in range(len(leads))]
        hinting = np.array([first, last]) + round(HINTED_S * leads[0].fs) * np.array([-1, 1])
        near = [spans[overlapping(spans, *hinting)] for spans in everywhere]

        hearts = list(self.finder.hearts(context.start, context.stop)) if self.finder.leads else []

        filler = HeadFiller(self.reservoir, self.head, leads)
        guesses = filler.drafted(self._for_the_head(everywhere), hinting, self.earlier)
        by_head, neighbours = filler.fill(self._for_the_head(near, hearts), guesses)

        tracks = [self.finder.track(evidence, neighbours) for evidence in hearts]

        by_others = list(self._regressed(gaps, guesses, context))
        for track in tracks:
            by_others += self._copied(track, gaps, neighbours, guesses, context)
        left = _not_among(self._for_the_head(gaps), [*by_head, *by_others])
        by_head += filler.fill(left, guesses)[0]  # such as those with no other beat to copy

        if found := merged(by_head, by_others, leads[0].fs / max(lead.speed for lead in leads)):
            ensembles = Ensembles.joined(found)
            starts = ensembles.gaps[:, 0]
            ensembles = ensembles[np.flatnonzero((starts >= first) & (starts < last))]
            neighbours = [gap for gap in neighbours if first <= gap.start < last]
            signs = signs_of(ensembles.gaps, leads, self.finder, tracks)
            yield Piece(ensembles.with_features(signs), neighbours, leads, self.clips_in)

    def _regressed(
        self, gaps: Sequence[Spans], guesses: Sequence[Guesses], context: slice
    ) -> Iterator[Ensembles]:
        """The fills of channels that have no beats, from others of their kind."""
        for kind in dict.fromkeys(lead.kind for lead in self.leads if not lead.kind.beats):
            lags = {number: 0 for number, lead in enumerate(self.leads) if lead.kind is kind}
            if len(lags) > 1:
                excerpt = Excerpt.of(self.leads, guesses, lags, context)
                yield from regressed(excerpt, gaps, self.members, self.seed)

    def _for_the_head(self, gaps: Sequence[Spans], hearts: Sequence[Evidence] = ()) -> list[Spans]:
        """Those that are not too long for it, nor long ones whose beats were seen."""
        chosen = [
            own[lengths_of(own) <= self._longest(lead)]
            for lead, own in zip(self.leads, gaps, strict=True)
        ]
        for evidence in hearts:
            for number, lag in self.finder.lags(evidence).items():
                frames = self.finder.frames(evidence, chosen[number] - lag)
                blind = samples_in(spans_of(evidence.blind), *frames.T) > np.diff(frames)[:, 0] / 2
                short = lengths_of(chosen[number]) < GIVEN_S * self.leads[number].model_fs
                chosen[number] = chosen[number][blind | short]
        return chosen

    def _copied(
        self,
        track: Track,
        gaps: Sequence[Spans],
        neighbours: Sequence[Neighbours],
        guesses: Sequence[Guesses],
        context: slice,
    ) -> Iterator[Ensembles]:
        """The fills of a heart's gaps from its other beats. No rhythm is carried across a void."""
        lags, evidence = self.finder.lags(track.evidence), track.evidence
        latest = max(map(abs, lags.values()))  # in step with the first lead, a gap may lie outside
        part = slice(context.start - latest, context.stop + latest)
        voids = np.rint(track.samples(track.unsure.voids)).astype(np.int64)
        wanted = []
        for number, lag in lags.items():
            lead, own = self.leads[number], gaps[number]
            blind = samples_in(spans_of(evidence.blind), *self.finder.frames(evidence, own - lag).T)
            settled = np.isin(own[:, 0], [gap.start for gap in neighbours if gap.lead == number])
            settled &= (lengths_of(own) <= BEAT_SHOWS_S * lead.model_fs) & (blind > 0)
            wanted.append(
                _carried(own[~settled], voids + lag, self._longest(lead)) - lag - part.start
            )
        if len(track.frames) > 1 and any(map(len, wanted)):
            heart = Heart(
                Excerpt.of(self.leads, guesses, lags, part), track, self.members, self.seed
            )
            for copies in heart.fills(wanted):
                if self.leads[copies.gaps[0, 2]].kind.is_pulse and len(self.leads) > 1:
                    all_leads = Excerpt.of(
                        self.leads, guesses, dict.fromkeys(range(len(gaps)), 0), part
                    )
                    copies = with_sway(copies, all_leads, float(np.median(np.diff(heart.beats))))
                yield copies


def _pieces(gaps: Indices, piece: int, margin: int) -> list[Indices]:
    """Runs of `gaps`, whose rows begin with `start, stop` and are sorted by the first.

    Pieces lie on a fixed grid, and skip what is over `margin` from every gap, so that time and
    memory follow the gaps. Gaps that overlap, in different leads, stay together.
    """
    if len(gaps) < 2:
        return [gaps] * len(gaps)
    apart = gaps[1:, 0] - np.maximum.accumulate(gaps[:-1, 1])
    free = np.flatnonzero(apart > 0)
    cells = gaps[np.r_[0, free + 1], 0] // piece
    return np.split(gaps, free[(np.diff(cells) > 0) | (apart[free] > 2 * margin)] + 1)


def _not_among(gaps: Sequence[Spans], filled: Sequence[Ensembles]) -> list[Spans]:
    """Those of each lead's gaps that have no ensemble yet."""
    starts, _, leads = np.vstack([np.empty((0, 3)), *(done.gaps for done in filled)]).T
    return [spans[~np.isin(spans[:, 0], starts[leads == lead])] for lead, spans in enumerate(gaps)]


def _carried(gaps: Spans, voids: Spans, longest: int) -> Spans:
    """The gaps less the voids. What a void leaves of a gap is kept only if it is long itself."""
    if not len(voids):
        return gaps
    parts = without(gaps, voids)
    whole = np.isin(parts[:, 0], gaps[:, 0]) & np.isin(parts[:, 1], gaps[:, 1])
    return parts[whole | (lengths_of(parts) > longest)]
