"""The beat-by-beat fill of the gaps in one heart's leads."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from reservoir_ebm.core.arrays import Array, Array32, Indices, Mask, Spans
from reservoir_ebm.core.spans import chunks, mask_of, overlapping
from reservoir_ebm.heads.analogs.quantiles import BANDS, band_means
from reservoir_ebm.heads.strip import BRIDGED, MEASURED
from reservoir_ebm.imputation.beatwise.baseline import across, wander
from reservoir_ebm.imputation.beatwise.copying import SOURCE_WEIGHTS, Canvas
from reservoir_ebm.imputation.beatwise.cycles import Cycles
from reservoir_ebm.imputation.beatwise.donors import LIBRARY, Donors, find_donors
from reservoir_ebm.imputation.beatwise.excerpt import Excerpt
from reservoir_ebm.imputation.beatwise.retiming import retimed
from reservoir_ebm.imputation.beatwise.rhythm import Lapse
from reservoir_ebm.imputation.beatwise.signs import Signs, rhythm_signs
from reservoir_ebm.imputation.beatwise.track import Track

FLANK_S = 0.6  # copied beside a gap too, to learn how the copy differs from the lead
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
        surviving = (self._seen_before[:, gaps] @ [-1, 1] == np.diff(gaps)[:, 0]).T
        fills: dict[int, BeatFill] = {}
        for others in np.unique(surviving, axis=0):
            own = gaps[(surviving == others).all(1)]
            fills.update(
                zip(own[:, 0].tolist(), self._fills(lead, own, np.flatnonzero(others)), strict=True)
            )
        return fills

    @cached_property
    def seen(self) -> Mask:
        """(leads, samples): what may inform a fill. With no witness, all that was measured may."""
        trusted = np.stack([each.trusted for each in self.track.witnesses])
        return (self.excerpt.source == MEASURED) & (trusted | ~trusted.any(0) & ~self.track.blind)

    @cached_property
    def _seen_before(self) -> Indices:
        return np.pad(np.cumsum(self.seen, 1, dtype=np.int32), ((0, 0), (1, 0)))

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
        akin = np.array([kind is excerpt.kinds[lead] for kind in excerpt.kinds])
        others = others[akin[others]]
        gains = cycles.gains(lead, others)
        others, gains = others[gains != 0], gains[gains != 0]
        source = np.where(
            (excerpt.source[others] == MEASURED).all(0), excerpt.source[lead], BRIDGED
        )
        linear, wave = (
            gains @ excerpt.values[others],
            self._waves[lead] - gains @ self._waves[others],
        )
        wanted = mask_of(gaps + np.array([-1, 1]) * round(FLANK_S * fs), len(wave))
        targets = np.flatnonzero(cycles.totals(wanted))
        intact = cycles.intact(SOURCE_WEIGHTS[source])

        canvas, facts = Canvas(wave, source, wanted, cycles, self.draws), []
        for batch in chunks(len(targets), size=BEATS_AT_ONCE):
            donors = find_donors(cycles, lead, targets[batch], intact, self.track.qualities, akin)
            canvas.add(donors, self._drawn(donors))
            facts.append([donors.cost, donors.variety, (donors.weights**2).sum(1)])
        rows, by_target = canvas.rows(), np.hstack(facts)
        pooled, spread, drawn = rows[0], rows[1], rows[2:]

        baselines = across(excerpt.values[lead] - linear - pooled, source == MEASURED, gaps, fs)
        for (start, stop), (level, deviation, size) in zip(gaps.tolist(), baselines, strict=True):
            part, near = (
                slice(start, stop),
                self.lapses[overlapping(self._lapse_spans, start, stop)],
            )
            middle, low, high = self._blurred(pooled, near, start, stop)
            picks = [(each, self._random(each.start).random(self.draws)) for each in near]
            draws = retimed(drawn, self.beats, picks, start, stop) if self.draws else drawn[:, part]
            level, width = level + linear[part], np.hypot(spread[part], Z_95 * deviation)
            cost, variety, lumpiness = by_target[
                :, overlapping(cycles.spans[targets], start, stop)
            ].T.max(0)
            signs = Signs(
                float(self.track.blind[part].mean()),
                float(self.seen[:, part].any(0).mean()),
                float(self.seen[akin, part].any(0).mean()),
                bool((excerpt.source[:, part] == MEASURED)[:, self.track.blind[part]].any()),
                float(np.prod([each.confidence for each in near])),
                cost,
                variety,
                1 / lumpiness,
                size,
                *rhythm_signs(
                    self.beats, self.track.witnesses[lead], self._seen_before[lead], start, stop
                ),
            )
            below, above = np.hypot(middle - low, width), np.hypot(high - middle, width)
            yield BeatFill(
                level + pooled[part], level + middle, below, above, deviation, level + draws, signs
            )

    def _blurred(self, wave: Array32, lapses: Sequence[Lapse], start: int, stop: int) -> Array32:
        """(3, samples): the middle and the ends of the wave's interval, over the proposed times."""
        bands = np.tile(wave[start:stop], (len(BANDS), 1))
        copies = np.broadcast_to(wave, (len(BLURRED), len(wave)))
        for lapse in lapses:
            first, last = max(int(lapse.start) + 1, start), min(int(lapse.stop) + 1, stop)
            members = retimed(copies, self.beats, [(lapse, BLURRED)], first, last)[None]
            weights = np.full_like(members, 1 / len(BLURRED))
            bands[:, first - start : last - start] = band_means(members, weights, BANDS)[0]
        return bands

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
