"""When the heart beat where no lead could see.

Each lead's head and the recording's own rhythm make proposals, and a proposal gains weight where
the other sources agree with it. The fill takes the mode, since the mean of rhythms that disagree
is no rhythm.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from reservoir_ebm.core.arrays import Array, Indices, Mask, Spans
from reservoir_ebm.core.compiled import kernel
from reservoir_ebm.core.spans import chunks, covered, each_overlapping, samples_in, spans_of
from reservoir_ebm.imputation.beatwise.proposals import MEMBERS, Proposals, joined
from reservoir_ebm.imputation.beatwise.runs import RUNS, Rhythm
from reservoir_ebm.imputation.beatwise.track import Track
from reservoir_ebm.signals.envelopes import REFRACTORY_S

RHYTHM_SHARE = 1 / 3  # of the weight; the leads share the rest by their quality
MOST_LEADS = 8  # whose heads are heard on one lapse, the best first
EDGE_S, ASTRAY = 0.04, 0.06  # a beat further than this from blind samples is dropped, at this cost
USUAL_WIDTH, USUAL_POWER = 0.04, 0.125  # of the kernel on log intervals, and of its density
PRECEDENT = 0.15  # in log length, beyond the longest interval nearby
ALIKE_S, OTHER_COUNT = 0.04, 0.6  # beats this far apart are half alike; the cost of another count
AGREEMENT_POWER, AGREEMENT_FLOOR = 2.0, 0.05
MODE_S, MODE_STEPS = 0.025, 3  # of the mean shift
SAME_S = 0.05
LAPSES_AT_ONCE = 64

LeadProposals = tuple[Spans, Sequence[Proposals]]  # a lead's gaps, and its head's proposals in each


@dataclass(frozen=True)
class Lapse:
    """The time between two known beats, or ends of the signal, in which beats may have been lost.

    `beats` is the mode of the `proposals`, and `confidence` the weight of those with its beats.
    """

    start: float
    stop: float
    beats: Array
    proposals: Proposals
    confidence: float


def lapses(
    track: Track, heads: Sequence[LeadProposals], wanted: Mask, voids: Spans, fs: float
) -> Iterator[Lapse]:
    """Those that touch `wanted` samples. No rhythm is carried across one of the `voids`."""
    blind, known = spans_of(track.blind), track.known
    bounds = np.sort(np.concatenate([known, voids.ravel(), [-1, len(track.blind)]]))
    spans = np.array([bounds[:-1], bounds[1:]]).T
    spans = spans[samples_in(spans_of(track.blind & wanted), *spans.T.astype(np.int64)) > 0]
    rhythm, room = Rhythm.of(track.beats, blind, fs), blind + np.array([-EDGE_S, EDGE_S]) * fs
    for batch in chunks(len(spans), size=LAPSES_AT_ONCE):
        own = spans[batch]
        ends = known.searchsorted(own, "right") > known.searchsorted(own)
        proposals, shares = _proposed(own, ends, rhythm, heads, track.qualities)
        yield from _settled(own, _possible(proposals, own, ends, room, rhythm), shares, fs)


def _proposed(
    spans: Array, ends: Mask, rhythm: Rhythm, heads: Sequence[LeadProposals], qualities: Array
) -> tuple[Proposals, Array]:
    """For each lapse, the rhythm's proposals and then each lead's; and the share of each source.

    `ends` (lapses, 2) says which of the `spans`' ends are beats.
    """
    shares, heard = np.zeros((len(spans), 1 + MOST_LEADS)), [0] * len(spans)
    entries: list[tuple[int | Indices, int, Proposals]] = []
    for lead in (-qualities).argsort(kind="stable").tolist():
        gaps, proposals = heads[lead]
        for row, part in enumerate(each_overlapping(gaps, spans)):
            if proposals[part] and heard[row] < MOST_LEADS:
                own = joined(proposals[part], gaps[part])
                entries.append((row, RUNS + MEMBERS * heard[row], own))
                heard[row] += 1
                shares[row, heard[row]] = qualities[lead]
    shares *= (1 - RHYTHM_SHARE) / (shares.sum(1, keepdims=True) + 1e-30)
    if len(rhythm.times):
        shares[:, 0] = RHYTHM_SHARE * ends.any(1)
        if len(rows := ends[:, 0].nonzero()[0]):
            entries.append((rows, 0, rhythm.forward(spans[rows], ends[rows, 1])))
        if len(rows := (ends[:, 1] > ends[:, 0]).nonzero()[0]):
            entries.append((rows, 0, rhythm.backward(spans[rows])))
    weights = np.zeros((len(spans), RUNS + MEMBERS * max(heard)))
    most = max((own.beats.shape[-1] for _, _, own in entries), default=0)
    beats = np.full((*weights.shape, most), np.nan)
    for where, first, own in entries:
        count, width = own.beats.shape[-2:]
        beats[where, first : first + count, :width] = own.beats
        weights[where, first : first + count] = own.weights
    return Proposals(beats, weights), shares[:, : 1 + max(heard)]


def _possible(
    proposals: Proposals, spans: Array, ends: Mask, room: Array, rhythm: Rhythm
) -> Proposals:
    """Less the beats that a lead would have seen, and weighed by how usual the intervals are."""
    beats, clear = proposals.beats, spans + REFRACTORY_S * rhythm.fs * ends * [1, -1]
    between = (beats > clear[:, :1, None]) & (beats < clear[:, 1:, None])
    kept = between.copy()
    kept[between] = covered(room, beats[between])
    counts = kept.sum(-1)
    beats = np.sort(np.where(kept, beats, np.nan))[..., : counts.max()].copy()
    weights = proposals.weights * ASTRAY ** (between.sum(-1) - counts)
    weights += 1e-30 * (proposals.weights > 0)
    if len(rhythm.times):
        usual = np.log(rhythm.intervals, dtype=np.float32)
        _weigh(beats, counts, spans, ends, usual, rhythm.near(spans[:, 0]), weights)
    return Proposals(beats, weights)


def _settled(spans: Array, proposals: Proposals, shares: Array, fs: float) -> Iterator[Lapse]:
    there, lapse = np.isfinite(proposals.beats), np.arange(len(spans))
    beats, counts = np.where(there, proposals.beats, 0), there.sum(-1)
    alike = np.ones((*counts.shape, counts.shape[1]))
    _compare(beats / (ALIKE_S * fs), counts, alike)
    origin = np.maximum((np.arange(counts.shape[1]) - RUNS) // MEMBERS + 1, 0)
    own = origin == np.arange(shares.shape[1])[:, None]
    by_source = own * proposals.weights[:, None]
    totals = by_source.sum(-1)
    by_source /= totals[..., None] + 1e-300
    shares = (shares * totals)[:, None]
    shares /= shares.sum(-1, keepdims=True) + 1e-300
    agreement = shares @ (np.log(by_source @ alike + AGREEMENT_FLOOR) * ~own)
    weights = (shares @ by_source * np.exp(AGREEMENT_POWER * agreement))[:, 0]
    weights /= weights.sum(1, keepdims=True) + 1e-300

    count = np.vecmat(weights, counts[..., None] == np.arange(beats.shape[2] + 1)).argmax(1)
    share = weights * (counts == count[:, None])
    mode = beats[lapse, (np.matvec(alike, weights) * (share > 0)).argmax(1)]
    width = 2 * (MODE_S * fs) ** 2 * np.maximum(count, 1)[:, None]
    for _ in range(MODE_STEPS):
        apart = beats - mode[:, None]
        pull = share * np.exp(-np.minimum(np.vecdot(apart, apart) / width, 200))
        mode = np.vecmat(pull, beats) / (pull.sum(1, keepdims=True) + 1e-300)
    confidence = np.vecdot(share, (np.abs(beats - mode[:, None]) <= SAME_S * fs).all(-1))
    for row, (start, stop) in enumerate(spans.tolist()):
        own_proposals = Proposals(proposals.beats[row], weights[row])
        yield Lapse(start, stop, mode[row, : count[row]], own_proposals, float(confidence[row]))


@kernel
def _weigh(
    beats: Array,
    counts: Indices,
    spans: Array,
    ends: Mask,
    logs: Array,
    near: Spans,
    weights: Array,
) -> None:
    """By the density of each proposal's rarest interval, and far less if one has no precedent.

    An interval that no beat closes may be longer than it shows.
    """
    for lapse in range(len(beats)):
        usual, longest = logs[near[lapse, 0] : near[lapse, 1]], 0.0
        for at in range(len(usual)):
            longest = max(longest, usual[at] + PRECEDENT)
        for row in range(beats.shape[1]):
            count, before, rarest = counts[lapse, row], spans[lapse, 0], 1.0
            for beat in range((count + 1) * (weights[lapse, row] > 0)):
                after = spans[lapse, 1] if beat == count else beats[lapse, row, beat]
                own, before = np.float32(np.log(max(after - before, 1.0))), after
                is_open = (beat == 0 and not ends[lapse, 0]) or (
                    beat == count and not ends[lapse, 1]
                )
                least, density = np.float32(0 if is_open else -1e3), np.float32(0)
                for at in range(len(usual)):
                    apart = max(own - usual[at], least) / np.float32(USUAL_WIDTH)
                    spread = np.float32(1) + apart * apart
                    density += np.float32(1) / (spread * spread)
                beyond = max(float(own) - longest, 0.0) / USUAL_WIDTH
                rarest = min(
                    rarest, (float(density) / len(usual)) ** USUAL_POWER / (1 + beyond * beyond)
                )
            weights[lapse, row] *= rarest


@kernel
def _compare(beats: Array, counts: Indices, alike: Array) -> None:
    """Of two proposals: the mean, over one's beats, of how near the other has a beat."""
    for lapse in range(len(beats)):
        for one in range(beats.shape[1]):
            for other in range(one):
                mine, theirs, total, at = counts[lapse, one], counts[lapse, other], 0.0, 0
                for beat in range(mine * (theirs > 0)):
                    own = beats[lapse, one, beat]
                    apart = beats[lapse, other, at] - own
                    while at + 1 < theirs and beats[lapse, other, at + 1] - own < -apart:
                        at += 1
                        apart = beats[lapse, other, at] - own
                    total += 1 / (1 + apart * apart)
                if mine or theirs:
                    total *= (1.0 if mine == theirs else OTHER_COUNT) / max(mine, theirs)
                    alike[lapse, one, other] = alike[lapse, other, one] = total
