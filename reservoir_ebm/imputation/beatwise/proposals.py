"""Where beats may lie in a gap: by the head's completions, and by the recording's own rhythm."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from reservoir_ebm.core.arrays import Array, Array32, Spans
from reservoir_ebm.heads import Completion
from reservoir_ebm.signals import envelopes
from reservoir_ebm.signals.kind import Beats

MEMBERS = 24  # of a head's completions of one gap, the likeliest
FLANK_S = 0.45  # holds the beat whose T wave lies in the gap
INTACT_POWER = 4  # members that were themselves partly missing, as in a short strip, count less
RUNS = 32
TOLERANCE = 0.08  # in log length: of a run's stretch, and of the intervals beside it
BESIDE = np.array([0.3, 1.0, 1.0, 0.3])  # the weights of the two intervals before and after
FAR_S = 60.0  # a run's weight falls by e over this distance
RIDGE, LEAST_RIDGE = 0.05, 5e-5


@dataclass(frozen=True)
class Proposals:
    """`beats` (proposals, most beats) are samples, padded with NaN. `weights` sum to at most 1."""

    beats: Array
    weights: Array

    def moved(self, samples: float) -> "Proposals":
        return Proposals(self.beats + samples, self.weights)


def from_members(
    completion: Completion, values: Array32, start: int, usual_peak: float, beats: Beats, fs: float
) -> Proposals | None:
    """The beats of a head's members, each set between the flanks that `values` has."""
    if completion.members is None or completion.weights is None:
        return None
    chosen = np.argsort(-completion.weights)[:MEMBERS]
    stop, flank = start + len(completion.values), round(FLANK_S * fs)
    first = max(start - flank, 0)
    rows = np.tile(values[first : stop + flank], (len(chosen), 1))
    rows[:, start - first : stop - first] = completion.members[chosen]
    rows /= np.float32(usual_peak)
    found = envelopes.peaks(beats.envelope(rows, fs), fs)
    weights, intact = completion.weights[chosen], 1 - min(completion.imputed_fraction, 0.9)
    return Proposals(first + found, weights / weights.sum() * intact**INTACT_POWER)


def joined(each: Sequence[Proposals], gaps: Spans) -> Proposals:
    """Those of one lead's consecutive gaps, rank by rank. A beat belongs to the nearest gap."""
    count = min(len(own.weights) for own in each)
    edges = np.r_[-np.inf, (gaps[:-1, 1] + gaps[1:, 0]) / 2, np.inf]
    beats = [
        np.where((own.beats >= low) & (own.beats < high), own.beats, np.nan)[:count]
        for own, low, high in zip(each, edges[:-1], edges[1:], strict=True)
    ]
    return Proposals(np.hstack(beats), np.mean([own.weights[:count] for own in each], 0))


def from_rhythm(
    span: float, closed: bool, intervals: Array, distances_s: Array, beside: Array
) -> Proposals:
    """Runs of the recording's `intervals` that last about `span` samples, from a beat at 0.

    If the span is `closed` by a beat, each run is stretched to fit. Runs are weighed by that
    stretch, and by how the intervals `beside` them match the span's own (NaN where unknown).
    A few intervals, as in a ten-second strip, are gone through again and again.
    """
    laps = intervals.take(
        np.arange(-2, len(intervals) + span // intervals.min() + 5, dtype=int), mode="wrap"
    )
    total = np.r_[0, np.cumsum(laps)]
    first = np.arange(len(intervals)) + 2
    last = np.searchsorted(total, total[first] + span)
    if closed:  # the runs just too long, and just too short
        first, last = np.r_[first, first], np.r_[last, np.maximum(last - 1, first + 1)]
    scale = span / (total[last] - total[first]) if closed else np.ones(len(first))
    around = laps[np.c_[first - 2, first - 1, last, last + 1]] * scale[:, None]
    mismatch = np.nan_to_num(np.log(np.c_[scale, around / beside]))
    cost = np.log1p((mismatch / TOLERANCE) ** 2) @ np.r_[2, BESIDE]
    cost += np.abs(distances_s[first - 2]) / FAR_S

    best = np.argsort(cost)[:RUNS]
    first, last, mismatch = first[best, None], last[best, None], mismatch[best]
    steps = first + np.arange(1, (last - first).max() + 1)
    beats = scale[best, None] * (total.take(steps, mode="clip") - total[first])
    weights = np.exp(cost.min() - cost[best])
    for count in np.unique(last - first):
        same = (last - first)[:, 0] == count
        beats[same] -= _explained(beats[same], mismatch[same], weights[same])
    return Proposals(np.where(steps < last, beats, np.nan), weights / weights.sum())


def _explained(beats: Array, mismatch: Array, weights: Array) -> Array:
    """What a weighted ridge regression puts down to each run's mismatch."""
    shares = weights / weights.sum()
    centred = mismatch - shares @ mismatch
    gram = (centred.T * shares) @ centred
    gram += (RIDGE * np.trace(gram) + LEAST_RIDGE) * np.eye(len(gram))
    return mismatch @ np.linalg.solve(gram, (centred.T * shares) @ beats)
