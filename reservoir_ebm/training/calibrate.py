"""Fitting what follows training, by filling validation data just as a user's would be filled."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice

import numpy as np
from numpy.random import Generator

from reservoir_ebm.core.arrays import Array, Indices, Mask
from reservoir_ebm.core.gaps import MAX_GAP_S
from reservoir_ebm.core.spans import as_spans, spans_of
from reservoir_ebm.datasets import faults, masks
from reservoir_ebm.datasets.noise import Noise
from reservoir_ebm.datasets.segments import Segment
from reservoir_ebm.imputation.calibration.clipping import Clip
from reservoir_ebm.imputation.calibration.evidence import Batch, Evidence
from reservoir_ebm.imputation.calibration.verdicts import Cases
from reservoir_ebm.imputation.imputer import Imputer
from reservoir_ebm.imputation.lead import MIN_CONTEXT_S, Lead
from reservoir_ebm.imputation.model import Model
from reservoir_ebm.imputation.request import Request
from reservoir_ebm.signals.kinds import kinds_named
from reservoir_ebm.training.samplers.episodes import (
    SHORT_STRIP_S,
    any_rate,
    excerpt,
    intact_stretches,
    real_losses,
)

# Shares of strips. By chance, few gaps just hide a QRS complex or an early beat: the hardest.
PACKET_SHARE, SHORT_SHARE, QRS_SHARE, EARLY_SHARE, END_SHARE = 0.1, 0.3, 0.18, 0.15, 0.3
GLITCH_SHARE, ISLAND_SHARE, RESAMPLED_SHARE, RATES = 0.04, 0.12, 0.12, (128, 250, 500)
ALL_LOST_SHARE, SPOILED_SHARE = 0.25, 0.2  # of those with other leads
LONG_SHARE = 0.25  # of those, and of the short ones
QRS_GAP_S, EARLY_GAP_S, LONG_GAP_SHARE = (0.06, 0.3), (0.2, 2.0), (0.2, 0.76)
EARLY = 0.85  # of the usual interval
CLIPPED_SHARE, LONGEST_CLIP_S, CLIPS_PER_STRIP = (0.003, 0.08), 0.6, 6
LEAST_TO_FIT = 500  # gaps for the blend, or clipped peaks; with fewer, its prior is better


@dataclass(frozen=True)
class FilledStrip:
    """The evidence on the gaps of a strip's first lead, and the truth."""

    evidence: list[Evidence]
    truth: Array
    fs: float

    def truths(self) -> list[Array]:
        return [self.truth[each.head.start : each.head.stop] for each in self.evidence]

    def cases(self, model: Model) -> Iterator[Cases]:
        raws, filled = list(map(model.blend, Batch.all_of(self.evidence))), self.truth.copy()
        gaps, truths = (
            as_spans((each.head.start, each.head.stop) for each in self.evidence),
            self.truths(),
        )
        for raw in raws:
            rows = raw.batch.rows
            filled[rows.spread(gaps[raw.batch.places, 0]) + rows.places] = raw.batch.in_unit(
                raw.whole
            )
        right = self.evidence[0].kind.right(filled, self.truth, self.fs, gaps)
        return (Cases(raw, raw.batch.own(truths), right[raw.batch.places]) for raw in raws)


def calibrate(
    model: Model,
    segments: Sequence[Segment],
    noise: Noise,
    *,
    gaps: int,
    guided_gaps: int,
    seconds: float,
    per_strip: int,
    blend: bool = False,
) -> None:
    """Whatever gaps the model was trained on, these are of every length, and anywhere.

    With `blend`, the estimate from one lead is no longer the head's own.
    """
    stretches = intact_stretches(segments, MIN_CONTEXT_S + 0.4)
    with_others = [segment for segment in stretches if related_leads(segment)]
    strips: list[FilledStrip] = []
    for pool, wanted, guided in ((stretches, gaps, False), (with_others, guided_gaps, True)):
        for attempt in range(2 * wanted * bool(pool)):
            rng = np.random.default_rng([guided, attempt])
            strips.append(
                strip := filled_strip(model, pool, noise, seconds, per_strip, guided, rng)
            )
            if (wanted := wanted - len(strip.evidence)) <= 0:
                break
    strips = [strip for strip in strips if strip.evidence]
    evidence = [each for strip in strips for each in strip.evidence]
    if blend and len(evidence) >= LEAST_TO_FIT:
        model.blend.fit(evidence, [truth for strip in strips for truth in strip.truths()])
    cases = [case for strip in strips for case in strip.cases(model)]
    for calibration, guided in ((model.alone, False), (model.guided, True)):
        if own := [case for case in cases if case.raw.batch.first.guided == guided]:
            calibration.fit(own)
    if (
        stretches
        and gaps >= LEAST_TO_FIT
        and (peaks := list(islice(_clips(stretches, gaps), gaps)))
    ):
        model.peaks.fit(*zip(*peaks, strict=True))


def filled_strip(
    model: Model,
    pool: Sequence[Segment],
    noise: Noise,
    seconds: float,
    most: int,
    guided: bool,
    rng: Generator,
) -> FilledStrip:
    dense = rng.random() < PACKET_SHARE
    length = rng.uniform(*SHORT_STRIP_S) if dense or rng.random() < SHORT_SHARE else seconds
    segment, beats_s = excerpt(pool, length, rng)
    if not guided and rng.random() < RESAMPLED_SHARE:
        segment = segment.of_leads([0]).resampled(any_rate(segment, RATES, rng))
    segment, size = noise.added_to(segment, "val", rng), len(segment.leads)
    beats = np.round(beats_s * segment.fs).astype(np.int64)
    if dense:
        hidden = masks.packets(size, segment.fs, rng)
    elif rng.random() < LONG_SHARE and (guided or segment.seconds <= SHORT_STRIP_S[1]):
        longest = size if guided else MAX_GAP_S * segment.fs
        lost = int(min(size * rng.uniform(*LONG_GAP_SHARE), longest))
        hidden = masks.centred([rng.integers(size)], lost, size)
    else:
        hidden = _hidden(segment, beats, noise, rng)
    if not dense and rng.random() < ISLAND_SHARE:
        hidden = masks.with_islands(hidden, segment.fs, beats, rng)
    damaged = _damaged(segment, hidden, noise, guided, rng)
    request = Request.of(damaged.leads, segment.fs, kinds=damaged.kinds or None)
    evidence = [
        each
        for each in Imputer(model).evidence(request)
        if each.lead == 0 and hidden[each.head.start : each.head.stop].all()
    ]
    kept = np.sort(rng.permutation(len(evidence))[:most])
    return FilledStrip([evidence[at] for at in kept], segment.signal, segment.fs)


def _hidden(segment: Segment, beats: Indices, noise: Noise, rng: Generator) -> Mask:
    size, fs, intervals = len(segment.leads), segment.fs, np.diff(beats)
    if (lost := real_losses(noise, segment, "val", rng)) is not None:
        return lost
    if segment.kind.beats and rng.random() < QRS_SHARE:
        return masks.scattered(size, fs, beats, masks.log_uniform(rng, *QRS_GAP_S), "r_peak", rng)
    room_s = segment.seconds - MIN_CONTEXT_S
    early = beats[1:][intervals < EARLY * np.median(intervals)] if len(intervals) else intervals
    if len(early) and rng.random() < EARLY_SHARE:
        return masks.over(early, size, fs, min(masks.log_uniform(rng, *EARLY_GAP_S), room_s), rng)
    length_s = min(masks.any_length_s(rng, fs), MAX_GAP_S, room_s)
    hidden = masks.scattered(size, fs, beats, length_s, "mixed", rng)
    return masks.with_an_end(hidden, fs, length_s, rng) if rng.random() < END_SHARE else hidden


def _damaged(segment: Segment, hidden: Mask, noise: Noise, guided: bool, rng: Generator) -> Segment:
    """The first lead with its gaps, and some of the others: intact, lost with it, or spoiled."""
    others, all_lost = rng.permutation(related_leads(segment)), rng.random() < ALL_LOST_SHARE
    count = rng.choice([1, 1, 2, len(others)]) if guided else int(all_lost)
    count = len(others) if guided and not segment.kind.beats else count
    segment = segment.of_leads([0, *others[:count]])
    leads = segment.leads
    if rng.random() < GLITCH_SHARE:
        leads[:, 0] = faults.with_glitches(leads[:, 0], hidden, rng)
    if guided and rng.random() < SPOILED_SHARE:
        drawn = noise.drawn(len(leads), segment.fs, "val", rng)
        leads[:, 1] = faults.spoiled(leads[:, 1], spans_of(hidden), drawn, segment.fs, rng)
    leads[hidden, : 1 if guided else None] = np.nan
    return segment


def related_leads(segment: Segment) -> list[int]:
    """The other leads that can inform the first."""
    kinds = kinds_named(segment.kinds or None, segment.leads.shape[1])
    return [lead for lead in range(1, len(kinds)) if kinds[lead].informs(kinds[0])]


def _clips(segments: Sequence[Segment], strips: int) -> Iterator[tuple[Clip, Array]]:
    """Peaks cut off at a rail, each with what was cut."""
    for attempt in range(strips):
        rng = np.random.default_rng([2, attempt])
        segment, _ = excerpt(segments, SHORT_STRIP_S[0], rng)
        truth = segment.signal * np.sign(
            Lead(segment.signal, segment.fs, kind=segment.kind).usual[1]
        )
        truth = truth if rng.random() < 0.8 else -truth
        rail = np.quantile(truth, 1 - masks.log_uniform(rng, *CLIPPED_SHARE))
        spans = spans_of(truth >= rail)
        lead = Lead(np.minimum(truth, rail), segment.fs, spans, segment.kind)
        for start, stop in rng.permutation(spans)[:CLIPS_PER_STRIP].tolist():
            if stop - start <= LONGEST_CLIP_S * segment.fs and (clip := Clip.of(lead, start, stop)):
                yield clip, truth[start:stop]
