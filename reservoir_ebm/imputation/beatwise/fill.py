"""The beat-by-beat fill of the gaps in one heart's leads."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from math import prod

import numpy as np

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
from reservoir_ebm.heads.analogs.quantiles import BANDS, band_means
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
BEATS_AT_ONCE = 256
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

    def fills(self, lead: int, gaps: Spans) -> dict[int, BeatFill]:
        """By their first sample; none if there are no beats to copy."""
        if len(self.beats) < 2 or not len(gaps):
            return {}
        reached = self._seen_before[:, gaps]
        alike = defaultdict(list)
        for row, others in enumerate((reached[..., 1] - reached[..., 0] == lengths_of(gaps)).T):
            alike[tuple((others & self._akin[lead]).nonzero()[0].tolist())].append(row)
        fills: dict[int, BeatFill] = {}
        for others, rows in alike.items():
            done = self._fills(lead, gaps[rows], np.array(others, np.int64))
            fills.update(zip(gaps[rows, 0].tolist(), done, strict=True))
        return fills

    @cached_property
    def seen(self) -> Mask:
        """(leads, samples): what may inform a fill. With no witness, all that was measured may."""
        trusted = np.stack([each.trusted for each in self.track.witnesses])
        return (self.excerpt.source == MEASURED) & (trusted | ~trusted.any(0) & ~self.track.blind)

    @cached_property
    def witnessed(self) -> Spans:
        """What any lead saw."""
        return spans_of(self.seen.any(0))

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
        disputed = spans_of(blind & (self.excerpt.source == MEASURED).any(0))
        return {
            name: [spans_of(blind), self.witnessed, spans_of(self.seen[akin].any(0)), disputed]
            for name, akin in dict(zip(names, self._akin, strict=True)).items()
        }

    @cached_property
    def _waves(self) -> Array32:
        pairs = zip(self.excerpt.values, self.excerpt.source == MEASURED, strict=True)
        return np.stack([values - wander(values, known, self.beats) for values, known in pairs])

    @cached_property
    def _cycles(self) -> Cycles:
        return Cycles.of(self.beats, self._waves, self.seen, self.excerpt.fs)

    @cached_property
    def _lapse_spans(self) -> Array:
        return np.array([(each.start, each.stop) for each in self.lapses]).reshape(-1, 2)

    def _fills(self, lead: int, gaps: Spans, others: Indices) -> Iterator[BeatFill]:
        """What the surviving `others` explain linearly is taken from them; the rest is copied."""
        excerpt, cycles, fs = self.excerpt, self._cycles, self.excerpt.fs
        source, values, wave = excerpt.source[lead], excerpt.values[lead], self._waves[lead]
        gains = cycles.gains(lead, others)
        if len(others := others[gains != 0]):
            gains = gains[gains != 0]
            source = np.where((excerpt.source[others] == MEASURED).all(0), source, BRIDGED)
            values, wave = (
                values - gains @ excerpt.values[others],
                wave - gains @ self._waves[others],
            )
        wanted = union(gaps + np.array([-1, 1]) * round(FLANK_S * fs))
        targets = samples_in(wanted, *cycles.spans.T).nonzero()[0]
        intact = cycles.intact(SOURCE_WEIGHTS.take(source))

        canvas, facts = Canvas(wave, source, wanted, cycles, self.draws), []
        for batch in chunks(len(targets), size=BEATS_AT_ONCE):
            donors = find_donors(
                cycles, lead, targets[batch], intact, self.track.qualities, self._akin[lead]
            )
            canvas.add(donors, self._drawn(donors))
            facts.append([donors.cost, donors.variety, (donors.weights**2).sum(1)])
        copied, rows = canvas.rows(), Ragged(lengths_of(gaps))
        level, deviation, sizes = across(values - copied[0], source == MEASURED, gaps, fs)

        at = rows.spread(gaps[:, 0]) + rows.places
        level += excerpt.values[lead, at] - values[at]
        near = [self.lapses[part] for part in each_overlapping(self._lapse_spans, gaps)]
        middle, low, high = self._blurred(copied[0], near, gaps)
        width = np.square(copied[1, at]) + np.square(Z_95 * deviation)
        below, above = np.sqrt(width + np.square([middle - low, high - middle]))
        curves = np.array([level + copied[0, at], level + middle, below, above, deviation])
        by_target = np.concatenate(facts, 1).T
        matches = [by_target[part].max(0) for part in each_overlapping(cycles.spans[targets], gaps)]
        for own, draws, lapses, start, signs in zip(
            rows.split(curves),
            rows.split(copied[2:, at]),
            near,
            gaps[:, 0].tolist(),
            self._signs(lead, gaps, near, np.array(matches), sizes),
            strict=True,
        ):
            if self.draws:
                base, draws = own[0] - copied[0, start : start + own.shape[1]], draws.copy()
                for lapse in lapses:
                    picks = self._random(lapse.start).random(self.draws)
                    retime(copied[2:], self.beats, lapse, picks, start, draws)
                draws = base + draws
            yield BeatFill(own[0], own[1], own[2], own[3], own[4], draws, signs)

    def _signs(
        self, lead: int, gaps: Spans, near: Sequence[Sequence[Lapse]], matches: Array, sizes: Array
    ) -> Iterator[Signs]:
        sights, witness = self._sights[self.excerpt.kinds[lead].name], self.track.witnesses[lead]
        blind, guided, akin, disputed = (
            samples_in(each, *gaps.T) / lengths_of(gaps) for each in sights
        )
        confidence = np.array([prod(each.confidence for each in own) for own in near])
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
        columns += rhythm_signs(self.beats, witness, spans_of(self.seen[lead]), gaps)
        return map(Signs, *(column.tolist() for column in columns))

    def _blurred(self, wave: Array32, near: Sequence[Sequence[Lapse]], gaps: Spans) -> Array32:
        """The middle and the ends of the wave's interval over the proposed times, gap after gap."""
        bands = []
        for lapses, (start, stop) in zip(near, gaps.tolist(), strict=True):
            members = wave[None, start:stop].repeat(len(BLURRED if lapses else BANDS), 0)
            for lapse in lapses:
                retime(wave[None], self.beats, lapse, BLURRED, start, members)
            bands.append(
                band_means(members[None], np.full((1, *members.shape), 1 / len(BLURRED), "f"))[0]
                if lapses
                else members
            )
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
