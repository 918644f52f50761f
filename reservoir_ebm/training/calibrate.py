"""Fitting what follows training, by filling validation data just as a user's would be filled."""

from collections.abc import Iterator, Sequence
from itertools import islice

import numpy as np
from numpy.random import Generator

from reservoir_ebm.core.arrays import Array, Indices, Mask
from reservoir_ebm.core.gaps import MAX_GAP_S
from reservoir_ebm.core.spans import spans_of
from reservoir_ebm.datasets import faults, masks
from reservoir_ebm.datasets.noise import Noise
from reservoir_ebm.datasets.segments import Segment
from reservoir_ebm.imputation.calibration.clipping import Clip
from reservoir_ebm.imputation.calibration.features import RawFills
from reservoir_ebm.imputation.calibration.verdicts import Cases
from reservoir_ebm.imputation.engine import Piece
from reservoir_ebm.imputation.excerpt import scale_of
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
LEAST_TO_FIT = 500  # clipped peaks; with fewer, their prior is better
REPAIR_SHARE, BURST_S, BURST_LOUDNESS = 0.15, (1, 14), (0.3, 1.2)  # in usual heights
PRINTOUT_SHARE = 0.3  # of the short strips with many leads


def calibrate(
    model: Model,
    segments: Sequence[Segment],
    noise: Noise,
    *,
    gaps: int,
    guided_gaps: int,
    seconds: float,
    per_strip: int,
) -> None:
    """Whatever gaps the model was trained on, these are of every length, and anywhere."""
    stretches = intact_stretches(segments, MIN_CONTEXT_S + 0.4)
    found = list(cases_of(model, stretches, noise, gaps, guided_gaps, seconds, per_strip))
    if found:
        cases = Cases._make(map(np.concatenate, zip(*found, strict=True)))
        for calibration, own in ((model.alone, ~cases.guided), (model.guided, cases.guided)):
            if own.any():
                calibration.fit(Cases._make(column[own] for column in cases))
    if (
        stretches
        and gaps >= LEAST_TO_FIT
        and (peaks := list(islice(_clips(stretches, gaps), gaps)))
    ):
        model.peaks.fit(*zip(*peaks, strict=True))


def cases_of(
    model: Model,
    stretches: Sequence[Segment],
    noise: Noise,
    gaps: int,
    guided_gaps: int,
    seconds: float,
    most: int,
) -> Iterator[Cases]:
    """Of so many gaps with no other lead to go by, and so many with one."""
    with_others = [segment for segment in stretches if related_leads(segment)]
    for pool, wanted, guided in ((stretches, gaps, False), (with_others, guided_gaps, True)):
        for attempt in range(2 * wanted * bool(pool)):
            rng = np.random.default_rng([guided, attempt])
            truth, hidden, request = _strip(pool, noise, seconds, guided, rng)
            for piece in model.engine(request, members=1).run(request.wanted, lambda piece: piece):
                known = [hidden[start:stop].all() for start, stop, _ in piece.ensembles.gaps]
                rows = np.flatnonzero((piece.ensembles.gaps[:, 2] == 0) & known)
                if len(rows := np.sort(rng.permutation(rows)[:most])):
                    wanted -= len(rows)
                    yield _cases(piece._replace(ensembles=piece.ensembles[rows]), truth)
            if wanted <= 0:
                break


def _cases(piece: Piece, truth: Array) -> Cases:
    fills, lead, filled = piece.ensembles, piece.leads[0], truth.copy()
    at = fills.rows.spread(fills.gaps[:, 0]) + fills.rows.places
    level, gain = scale_of(piece.leads, fills.gaps)
    filled[at] = level + gain * fills.whole
    right = lead.kind.right(filled, truth, lead.fs, fills.gaps[:, :2])
    return Cases.of(RawFills(fills, piece.leads), (truth[at] - level) / gain, right)


def _strip(
    pool: Sequence[Segment], noise: Noise, seconds: float, guided: bool, rng: Generator
) -> tuple[Array, Mask, Request]:
    """The truth of a strip's first lead, where a fill of it can be judged, and what is asked."""
    dense = rng.random() < PACKET_SHARE
    length = rng.uniform(*SHORT_STRIP_S) if dense or rng.random() < SHORT_SHARE else seconds
    segment, beats_s = excerpt(pool, length, rng)
    if not guided and rng.random() < RESAMPLED_SHARE:
        segment = segment.of_leads([0]).resampled(any_rate(segment, RATES, rng))
    segment, size, fs = noise.added_to(segment, "val", rng), len(segment.leads), segment.fs
    beats, short = np.round(beats_s * fs).astype(np.int64), segment.seconds <= SHORT_STRIP_S[1]
    if segment.kind.beats and not short and rng.random() < REPAIR_SHARE:
        bursts = masks.scattered(size, fs, beats, masks.log_uniform(rng, *BURST_S), "random", rng)
        loudness = rng.uniform(*BURST_LOUDNESS) * segment.kind.height(segment.signal, fs)
        noisy = faults.with_bursts(
            segment.signal, bursts, loudness, noise.drawn(size, fs, "val", rng)
        )
        return (
            segment.signal,
            np.ones(size, bool),
            Request.of(noisy, fs, kinds=segment.kind.name, fill_artefacts=True),
        )
    if guided and short and len(related_leads(segment)) > 3 and rng.random() < PRINTOUT_SHARE:
        leads = faults.as_a_printout(segment.leads, rng)
        return (
            segment.signal,
            np.isnan(leads[:, 0]),
            Request.of(leads, fs, kinds=segment.kinds or None),
        )
    if dense:
        hidden = masks.packets(size, fs, rng)
    elif rng.random() < LONG_SHARE and (guided or short):
        lost = int(min(size * rng.uniform(*LONG_GAP_SHARE), size if guided else MAX_GAP_S * fs))
        hidden = masks.centred([rng.integers(size)], lost, size)
    else:
        hidden = _hidden(segment, beats, noise, rng)
    if not dense and rng.random() < ISLAND_SHARE:
        hidden = masks.with_islands(hidden, fs, beats, rng)
    damaged = _damaged(segment, hidden, noise, guided, rng)
    return segment.signal, hidden, Request.of(damaged.leads, fs, kinds=damaged.kinds or None)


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
