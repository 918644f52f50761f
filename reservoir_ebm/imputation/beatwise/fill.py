"""The beat-by-beat fill of the gaps in one heart's leads."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from math import prod
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from reservoir_ebm.core.arrays import Array, Array32, Indices, Mask, Spans
from reservoir_ebm.core.ragged import Ragged
from reservoir_ebm.core.running import running_total
from reservoir_ebm.core.spans import (
    chunks,
    each_overlapping,
    lengths_of,
    samples_in,
    spans_of,
    union,
)
from reservoir_ebm.heads.adjustment import BANDS, band_means
from reservoir_ebm.heads.strip import BRIDGED, MEASURED
from reservoir_ebm.imputation.beatwise.baseline import across, wander
from reservoir_ebm.imputation.beatwise.copying import SOURCE_WEIGHTS, Canvas
from reservoir_ebm.imputation.beatwise.cycles import Cycles
from reservoir_ebm.imputation.beatwise.donors import LIBRARY, Donors, find_donors
from reservoir_ebm.imputation.beatwise.excerpt import Excerpt
from reservoir_ebm.imputation.beatwise.retiming import retime
from reservoir_ebm.imputation.beatwise.rhythm import Lapse
from reservoir_ebm.imputation.beatwise.signs import Signs, rhythm_signs
from reservoir_ebm.imputation.beatwise.track import Track

FLANK_S = 0.3  # copied beside a gap too, to learn how the copy differs from the lead
BLURRED = (np.arange(16) + 0.5) / 16  # the proposals whose median is the blurred fill
BEATS_AT_ONCE, SAMPLES_AT_ONCE = 256, 1 << 17
MOST_TASKS, FEW_OTHERS = 8, 3
Z_95 = 1.645


@dataclass(frozen=True)
class BeatFill:
    """`whole` has its beats at the likeliest times; `blurred` is the median over their doubt.

    `below` and `above` reach from `blurred` to the ends of a raw 90% interval, of which
    `wander` is the baseline's part. `draws` is (draws, samples). `sway` is what a regression
    would add to the baseline.
    """

    whole: Array
    blurred: Array
    below: Array
    above: Array
    wander: Array
    draws: Array
    signs: Signs
    sway: Array | float = 0.0

    def rescaled(self, shift: Array, factor: Array) -> "BeatFill":
        """In units in which each value is `shift + factor * value`; `factor` is positive."""
        whole, blurred, draws = (
            shift + factor * each for each in (self.whole, self.blurred, self.draws)
        )
        below, above, wander = (factor * each for each in (self.below, self.above, self.wander))
        return BeatFill(whole, blurred, below, above, wander, draws, self.signs, factor * self.sway)


class _Task(NamedTuple):
    """Gaps of one lead, and the `others` of its kind that saw them all."""

    lead: int
    gaps: Spans
    others: Indices


@dataclass(frozen=True)
class Heart:
    """An excerpt of the leads of one heart, with every beat settled.

    `draws` whole completions are made besides, each with the same beats in every lead.
    """

    excerpt: Excerpt
    track: Track
    lapses: Sequence[Lapse]
    draws: int = 0
    seed: int = 0

    @cached_property
    def beats(self) -> Array:
        return np.sort(np.concatenate([self.track.known, *(each.beats for each in self.lapses)]))

    def fills(self, gaps: Sequence[Spans]) -> list[dict[int, BeatFill]]:
        """For each lead's gaps, by their first sample; none if there are no beats to copy."""
        fills: list[dict[int, BeatFill]] = [{} for _ in gaps]
        by_kind: dict[str, list[_Task]] = defaultdict(list)
        for lead, own in enumerate(gaps if len(self.beats) > 1 else ()):
            by_kind[self.excerpt.kinds[lead].name] += self._tasks(lead, own)
        at_once = max(SAMPLES_AT_ONCE // (self.seen.shape[1] * (1 + self.draws)), 1)
        for tasks in by_kind.values():
            for batch in chunks(len(tasks), size=at_once):
                for lead, start, fill in self._fills(tasks[batch]):
                    fills[lead][start] = fill
        return fills

    @cached_property
    def seen(self) -> Mask:
        """(leads, samples): what may inform a fill. With no witness, all that was measured may."""
        trusted = np.stack([each.trusted for each in self.track.witnesses])
        return (self.excerpt.source == MEASURED) & (trusted | ~trusted.any(0) & ~self.track.blind)

    @cached_property
    def witnessed(self) -> Spans:
        """What any lead saw."""
        return spans_of(_in_any(self.seen))

    @cached_property
    def _seen_before(self) -> Indices:
        return running_total(self.seen)

    @cached_property
    def _akin(self) -> Mask:
        """(leads, leads): whether two are of one kind."""
        names = np.array([kind.name for kind in self.excerpt.kinds])
        return names == names[:, None]

    @cached_property
    def _sights(self) -> dict[str, list[Spans]]:
        """By kind, the stretches that the first four `Signs` are shares of."""
        blind, names = self.track.blind, [kind.name for kind in self.excerpt.kinds]
        disputed = spans_of(blind & _in_any(self.excerpt.source == MEASURED))
        return {
            name: [spans_of(blind), self.witnessed, spans_of(_in_any(self.seen[akin])), disputed]
            for name, akin in dict(zip(names, self._akin, strict=True)).items()
        }

    @cached_property
    def _waves(self) -> Array32:
        values = self.excerpt.values
        return values - wander(values, self.excerpt.source == MEASURED, self.beats)

    @cached_property
    def _cycles(self) -> Cycles:
        return Cycles.of(self.beats, self._waves, self.seen, self.excerpt.fs)

    @cached_property
    def _lapse_spans(self) -> Array:
        return np.array([(each.start, each.stop) for each in self.lapses]).reshape(-1, 2)

    def _tasks(self, lead: int, gaps: Spans) -> list[_Task]:
        """A task costs as much as the excerpt is long, so rare sets of survivors are cut short."""
        reached = self._seen_before[:, gaps]
        surviving = (reached[..., 1] - reached[..., 0] == lengths_of(gaps)).T & self._akin[lead]
        if len(alike := _equal_rows(surviving)) > MOST_TASKS:
            rare, order = np.concatenate(alike[1:])[:, None], self._cycles.most_alike[lead]
            surviving[rare, order] &= surviving[rare, order].cumsum(1) <= FEW_OTHERS
            alike = _equal_rows(surviving)
        return [_Task(lead, gaps[rows], surviving[rows[0]].nonzero()[0]) for rows in alike]

    def _unexplained(self, tasks: Sequence[_Task]) -> tuple[Array32, Array32, NDArray[np.uint8]]:
        """Each task's values, wave and source, less what its other leads explain linearly."""
        excerpt, leads = self.excerpt, [task.lead for task in tasks]
        values, waves, source = excerpt.values[leads], self._waves[leads], excerpt.source[leads]
        for row, (lead, _, others) in enumerate(tasks):
            if len(others) and (gains := self._cycles.gains(lead, others)).any():
                others, gains = others[gains != 0], gains[gains != 0]
                source[row, _in_any(excerpt.source[others] != MEASURED)] = BRIDGED
                values[row] -= gains @ excerpt.values[others]
                waves[row] -= gains @ self._waves[others]
        return values, waves, source

    def _copied(
        self, leads: Indices, waves: Array32, source: NDArray[np.uint8], gaps: Spans, tasks: Indices
    ) -> tuple[Array32, Array]:
        """`Canvas.rows` in and beside the gaps; and their worst cost, variety and lumpiness."""
        cycles, size, flank = self._cycles, waves.shape[1], round(FLANK_S * self.excerpt.fs)
        origins = size * np.arange(len(waves))[:, None]
        wanted = union((gaps + np.array([-flank, flank])).clip(0, size) + origins[tasks])
        spans = cycles.spans + origins[..., None]
        owners, targets = samples_in(wanted, spans[..., 0], spans[..., 1]).nonzero()
        intact, akin = cycles.intact(SOURCE_WEIGHTS.take(source)), self._akin[leads[0]]
        canvas, facts = Canvas(waves, source, wanted, cycles, self.draws), []
        for batch in chunks(len(targets), size=BEATS_AT_ONCE):
            donors = find_donors(
                cycles, leads, owners[batch], targets[batch], intact, self.track.qualities, akin
            )
            canvas.add(donors, self._drawn(donors))
            facts.append([donors.cost, donors.variety, (donors.weights**2).sum(1)])
        by_target = np.concatenate(facts, 1).T
        touched = each_overlapping(spans[owners, targets], gaps + origins[tasks])
        return canvas.rows(), np.array([by_target[part].max(0) for part in touched])

    def _fills(self, jobs: Sequence[_Task]) -> Iterator[tuple[int, int, BeatFill]]:
        """What the surviving leads explain is taken from them; the rest is copied."""
        own_leads, gaps = (
            np.array([job.lead for job in jobs]),
            np.concatenate([job.gaps for job in jobs]),
        )
        tasks = np.arange(len(jobs)).repeat([len(job.gaps) for job in jobs])
        leads, rows = own_leads[tasks], Ragged(lengths_of(gaps))
        values, waves, source = self._unexplained(jobs)
        copied, matches = self._copied(own_leads, waves, source, gaps, tasks)
        level, deviation, sizes = across(
            values - copied[0], source == MEASURED, gaps, tasks, self.excerpt.fs
        )

        task, at = rows.spread(tasks), rows.spread(gaps[:, 0]) + rows.places
        level += self.excerpt.values[own_leads[task], at] - values[task, at]
        inside = copied.reshape(len(copied), -1).take(task * values.shape[1] + at, 1)
        near = [self.lapses[part] for part in each_overlapping(self._lapse_spans, gaps)]
        middle, low, high = self._blurred(copied[0], near, gaps, tasks)
        width = np.square(inside[1]) + np.square(Z_95 * deviation)
        below, above = np.sqrt(width + np.square([middle - low, high - middle]))
        curves = np.array([level + inside[0], level + middle, below, above, deviation])
        drawn = level + self._retimed(copied[2:], near, gaps, tasks) if self.draws else inside[2:]
        signs = self._signs(gaps, leads, near, matches, sizes)
        fills = map(BeatFill, *map(rows.split, curves), rows.split(drawn), signs)
        return zip(leads.tolist(), gaps[:, 0].tolist(), fills, strict=True)

    def _signs(
        self,
        gaps: Spans,
        leads: Indices,
        near: Sequence[Sequence[Lapse]],
        matches: Array,
        sizes: Array,
    ) -> Iterator[Signs]:
        sights = self._sights[self.excerpt.kinds[leads[0]].name]
        blind, guided, akin, disputed = (
            samples_in(each, *gaps.T) / lengths_of(gaps) for each in sights
        )
        confidence = np.array([prod(each.confidence for each in own) for own in near], float)
        cost, variety, lumpiness = matches.T
        columns = [
            blind,
            guided,
            akin,
            disputed > 0,
            confidence,
            cost,
            variety,
            1 / lumpiness,
            sizes,
        ]
        columns += rhythm_signs(self.beats, self.track.witnesses, self._seen_before, gaps, leads)
        return map(Signs, *(column.tolist() for column in columns))

    def _retimed(
        self, waves: Array32, near: Sequence[Sequence[Lapse]], gaps: Spans, tasks: Indices
    ) -> Array32:
        """(draws, samples): gap after gap, each draw with the beats of a proposal of its own."""
        draws = []
        by_task = waves.swapaxes(0, 1).copy()
        for lapses, (start, stop), task in zip(near, gaps.tolist(), tasks.tolist(), strict=True):
            draws.append(by_task[task, :, start:stop].copy())
            for lapse in lapses:
                picks = self._random(lapse.start).random(self.draws)
                retime(by_task[task], self.beats, lapse, picks, start, draws[-1])
        return np.concatenate(draws, 1)

    def _blurred(
        self, waves: Array32, near: Sequence[Sequence[Lapse]], gaps: Spans, tasks: Indices
    ) -> Array32:
        """The middle and the ends of the waves' interval over the proposed times, gap after gap."""
        bands = []
        for lapses, (start, stop), task in zip(near, gaps.tolist(), tasks.tolist(), strict=True):
            members = waves[task, None, start:stop].repeat(len(BLURRED if lapses else BANDS), 0)
            for lapse in lapses:
                retime(waves[task, None], self.beats, lapse, BLURRED, start, members)
            evenly = np.full((1, *members.shape), 1 / len(members), np.float32)
            bands.append(band_means(members[None], evenly)[0] if lapses else members)
        return np.concatenate(bands, 1)

    def _drawn(self, donors: Donors) -> Indices:
        """(targets, draws). Leads share their luck, so that they tend to take the same donor."""
        drawn = np.empty((len(donors.targets), self.draws), np.int64)
        for row, target in enumerate(donors.targets if self.draws else ()):
            luck = self._random(self.beats[target], 1).gumbel(size=(self.draws, LIBRARY))
            drawn[row] = (
                luck[:, donors.index[row] % LIBRARY] + np.log(donors.weights[row] + 1e-30)
            ).argmax(1)
        return drawn

    def _random(self, time: float, purpose: int = 0) -> np.random.Generator:
        return np.random.default_rng(
            [self.seed, purpose, abs(self.excerpt.offsets[0] + round(time))]
        )


def _in_any(leads: Mask) -> Mask:
    return np.logical_or.reduce(leads)


def _equal_rows(rows: Mask) -> list[list[int]]:
    """Which rows are the same, the commonest first."""
    alike = defaultdict(list)
    for index, row in enumerate(rows):
        alike[row.tobytes()].append(index)
    return sorted(alike.values(), key=len, reverse=True)
