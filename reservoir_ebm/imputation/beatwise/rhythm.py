"""When the heart beat where no lead could see.

Each lead's head and the recording's own rhythm make proposals, and a proposal gains weight where
the other sources agree with it. The fill takes the mode, since the mean of rhythms that disagree
is no rhythm.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from reservoir_ebm.core.arrays import Array, Indices, Mask, Spans
from reservoir_ebm.core.compiled import compiled
from reservoir_ebm.core.spans import overlapping, spans_of
from reservoir_ebm.imputation.beatwise.proposals import Proposals, from_rhythm, joined
from reservoir_ebm.imputation.beatwise.track import Track
from reservoir_ebm.signals.envelopes import REFRACTORY_S

INTERVALS = 100  # on each side
SHORT_BLIND_S = 0.25  # with no more of it unseen, an interval is as good as measured
RHYTHM_SHARE = 1 / 3  # of the weight; the leads share the rest by their quality
EDGE_S, ASTRAY = 0.04, 0.06  # a beat further than this from blind samples is dropped, at this cost
USUAL_WIDTH, USUAL_POWER = 0.04, 0.125  # of the kernel on log intervals, and of its density
PRECEDENT = 0.15  # in log length, beyond the longest interval nearby
ALIKE_S, OTHER_COUNT = 0.04, 0.6  # beats this far apart are half alike; the cost of another count
AGREEMENT_POWER, AGREEMENT_FLOOR = 2.0, 0.05
MODE_S, MODE_STEPS = 0.025, 3  # of the mean shift
SAME_S = 0.05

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
    bounds = np.sort(np.r_[known, voids.ravel(), -1, len(track.blind)])
    is_beat = np.isin(bounds, known)
    unseen = np.r_[0, np.cumsum(track.blind & wanted)].take(bounds.astype(int), mode="clip")
    rhythm = _Rhythm.of(track.beats, blind, fs)
    for index in np.flatnonzero(np.diff(unseen)).tolist():
        (start, stop), ends = bounds[index : index + 2], is_beat[index : index + 2]
        sources, shares = [], []
        for (gaps, proposals), quality in zip(heads, track.qualities, strict=True):
            if own := proposals[inside := overlapping(gaps, start, stop)]:
                sources.append(joined(own, gaps[inside]))
                shares.append(quality)
        shares = [(1 - RHYTHM_SHARE) * share / sum(shares) for share in shares]
        near = rhythm.near(start)
        if len(near.intervals) and ends.any():
            sources.append(near.proposals(start, stop, ends))
            shares.append(RHYTHM_SHARE)
        if not sources:
            yield Lapse(start, stop, np.empty(0), Proposals(np.empty((1, 0)), np.ones(1)), 0.0)
            continue
        room = blind[overlapping(blind, start, stop)] + np.array([-EDGE_S, EDGE_S]) * fs
        possible = [
            _possible(each, start, stop, ends, room, near.intervals, fs) for each in sources
        ]
        yield _settled(start, stop, possible, np.array(shares) / sum(shares), fs)


@dataclass(frozen=True)
class _Rhythm:
    """The start and the length of each interval in which no beat can have been missed."""

    times: Array
    intervals: Array
    fs: float

    @classmethod
    def of(cls, beats: Array, blind: Spans, fs: float) -> "_Rhythm":
        blind = blind[np.diff(blind)[:, 0] > SHORT_BLIND_S * fs]
        seen = np.searchsorted(blind[:, 1], beats[:-1]) == np.searchsorted(blind[:, 0], beats[1:])
        return cls(beats[:-1][seen], np.diff(beats)[seen], fs)

    def near(self, place: float) -> "_Rhythm":
        at = int(np.searchsorted(self.times, place))
        part = slice(max(at - INTERVALS, 0), at + INTERVALS)
        return _Rhythm(self.times[part], self.intervals[part], self.fs)

    def proposals(self, start: float, stop: float, ends: Mask) -> Proposals:
        """`ends` says whether each is a beat. With none at the start, time runs backward."""
        if not ends[0]:
            mirror = _Rhythm(-(self.times + self.intervals)[::-1], self.intervals[::-1], self.fs)
            backward = mirror.proposals(-stop, -start, ends[::-1])
            return Proposals(-backward.beats, backward.weights)
        before, after = np.searchsorted(self.times, [start - 0.5, stop - 0.5])
        rows = np.clip([before - 2, before - 1, after, after + 1], 0, len(self.times) - 1)
        touching = (
            np.abs(
                [self.times[rows[1]] + self.intervals[rows[1]] - start, self.times[rows[2]] - stop]
            )
            < 1
        )
        beside = np.where(np.repeat(touching, 2), self.intervals[rows], np.nan)
        distances_s = (self.times - (start + stop) / 2) / self.fs
        return from_rhythm(stop - start, ends[1], self.intervals, distances_s, beside).moved(start)


def _possible(
    source: Proposals, start: float, stop: float, ends: Mask, room: Array, usual: Array, fs: float
) -> Proposals:
    """Less the beats that a lead would have seen, and weighed by how usual the intervals are."""
    beats, clear = source.beats, REFRACTORY_S * fs * ends
    between = (beats > start + clear[0]) & (beats < stop - clear[1])
    unseen = ((beats[..., None] > room[:, 0]) & (beats[..., None] < room[:, 1])).any(-1)
    kept = between & unseen
    beats = np.sort(np.where(kept, beats, np.nan), 1)
    weights = source.weights * ASTRAY ** (between & ~unseen).sum(1) + 1e-30
    if len(usual):
        weights *= _usualness(beats, kept.sum(1), start, stop, ends, np.log(usual))
    return Proposals(beats[:, : kept.sum(1).max()], weights)


def _settled(
    start: float, stop: float, sources: Sequence[Proposals], shares: Array, fs: float
) -> Lapse:
    origin = np.repeat(np.arange(len(sources)), [len(each.weights) for each in sources])
    own = origin == np.arange(len(sources))[:, None]
    beats = np.full((len(origin), max(each.beats.shape[1] for each in sources)), np.nan)
    for rows, each in zip(own, sources, strict=True):
        beats[rows, : each.beats.shape[1]] = each.beats
    counts = np.isfinite(beats).sum(1)
    alike = _likeness(beats / fs, counts)
    by_source = own * np.concatenate([each.weights for each in sources])
    totals = by_source.sum(1)
    by_source, shares = by_source / totals[:, None], shares * totals / (shares @ totals)
    agreement = shares @ (np.log(by_source @ alike + AGREEMENT_FLOOR) * ~own)
    weights = shares @ by_source * np.exp(AGREEMENT_POWER * agreement)
    weights /= weights.sum()

    count = np.bincount(counts, weights).argmax()
    same, share = beats[counts == count, :count], weights[counts == count]
    mode = same[(alike[counts == count] @ weights).argmax()]
    for _ in range(MODE_STEPS if count else 0):
        pull = share * np.exp(-(((same - mode) / (MODE_S * fs)) ** 2).mean(1) / 2)
        mode = pull @ same / pull.sum()
    confidence = share[(np.abs(same - mode) <= SAME_S * fs).all(1)].sum()
    return Lapse(start, stop, mode, Proposals(beats, weights), float(confidence))


@compiled
def _usualness(
    beats: Array, counts: Indices, start: float, stop: float, ends: Mask, log_usual: Array
) -> Array:
    """By the density of each proposal's rarest interval, and far less if one has no precedent.

    An interval that no beat closes may be longer than it shows.
    """
    rarest, longest = np.ones(len(beats)), max(log_usual) + PRECEDENT
    for row in range(len(beats)):
        for beat in range(counts[row] + 1):
            is_first, is_last = beat == 0, beat == counts[row]
            length = (stop if is_last else beats[row, beat]) - (
                start if is_first else beats[row, beat - 1]
            )
            is_open = (is_first and not ends[0]) or (is_last and not ends[1])
            own, density = np.log(max(length, 1.0)), 0.0
            for other in log_usual:
                apart = (max(own - other, 0.0) if is_open else own - other) / USUAL_WIDTH
                density += 1 / (1 + apart * apart) ** 2
            beyond = 1 + (max(own - longest, 0.0) / USUAL_WIDTH) ** 2
            rarest[row] = min(rarest[row], (density / len(log_usual)) ** USUAL_POWER / beyond)
    return rarest


@compiled
def _likeness(beats_s: Array, counts: Indices) -> Array:
    """(proposals, proposals): the mean, over one's beats, of how near the other has a beat."""
    alike = np.ones((len(beats_s), len(beats_s)))
    for one in range(len(beats_s)):
        for other in range(one):
            most, total, at = max(counts[one], counts[other]), 0.0, 0
            for own in beats_s[one, : counts[one] * (counts[other] > 0)]:
                while (
                    at + 1 < counts[other] and beats_s[other, at + 1] + beats_s[other, at] < 2 * own
                ):
                    at += 1
                total += 1 / (1 + ((beats_s[other, at] - own) / ALIKE_S) ** 2)
            if counts[one] != counts[other]:
                total *= OTHER_COUNT
            if most:
                alike[one, other] = alike[other, one] = total / most
    return alike
