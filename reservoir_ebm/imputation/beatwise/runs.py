"""Where beats may lie between two known ones, by runs of the recording's own intervals."""

from dataclasses import dataclass

import numpy as np

from reservoir_ebm.core.arrays import Array, Array32, Indices, Mask, Spans
from reservoir_ebm.core.running import running_total
from reservoir_ebm.core.spans import lengths_of
from reservoir_ebm.imputation.beatwise.proposals import Proposals

INTERVALS = 100  # on each side
SHORT_BLIND_S = 0.25  # with no more of it unseen, an interval is as good as measured
RUNS = 32
TOLERANCE = 0.08  # in log length: of a run's stretch, and of the intervals beside it
POWERS = np.array([2, 0.3, 1, 1, 0.3], "f")  # of the stretch, and of two intervals on each side
FAR_S = 60.0  # a run's weight falls by e over this distance
RIDGE, LEAST_RIDGE = 0.05, 5e-5


@dataclass(frozen=True)
class Rhythm:
    """The start and the length of each interval in which no beat can have been missed."""

    times: Array
    intervals: Array
    fs: float

    @classmethod
    def of(cls, beats: Array, blind: Spans, fs: float) -> "Rhythm":
        blind = blind[lengths_of(blind) > SHORT_BLIND_S * fs]
        seen = blind[:, 1].searchsorted(beats[:-1]) == blind[:, 0].searchsorted(beats[1:])
        return cls(beats[:-1][seen], (beats[1:] - beats[:-1])[seen], fs)

    def near(self, places: Array) -> Spans:
        """The intervals that say what is usual at each place."""
        at = self.times.searchsorted(places)[:, None]
        return (at + np.array([-INTERVALS, INTERVALS])).clip(0, len(self.times))

    def backward(self, spans: Array) -> Proposals:
        """As `forward`, for spans that a beat ends but does not begin."""
        mirror = Rhythm(-(self.times + self.intervals)[::-1], self.intervals[::-1], self.fs)
        found = mirror.forward(-spans[:, ::-1], np.zeros(len(spans), bool))
        return Proposals(-found.beats, found.weights)

    def forward(self, spans: Array, closed: Mask) -> Proposals:
        """(spans, runs, beats): runs that last about as long as each span, which a beat begins.

        If a span is `closed` by a beat, each run is stretched to fit. Runs are weighed by that
        stretch, and by how the intervals beside them match the span's own. A few intervals, as in
        a ten-second strip, are gone through again and again.
        """
        length, closed, near = spans[:, 1:] - spans[:, :1], closed[:, None], self.near(spans[:, 0])
        count = len(self.intervals) + int(length.max() / self.intervals.min())
        laps = self.intervals.take(np.arange(-2, count + 5), mode="wrap")
        total, logs = running_total(laps), np.log(laps, dtype=np.float32)
        index = near[:, :1] + np.arange(lengths_of(near).max())
        far = np.abs(self.times.take(index, mode="clip") - spans.sum(1, keepdims=True) / 2)
        far = np.where(index < near[:, 1:], far / (FAR_S * self.fs), np.inf)
        first = np.minimum(index, len(self.times) - 1) + 2
        last = total.searchsorted(total[first] + length)
        # The runs that are just too long, and for a closed span those just too short.
        first, last, cost = (
            np.concatenate(pair, 1)
            for pair in (
                (first, first),
                (last, np.maximum(last - 1, first + 1)),
                (far, np.where(closed, far, np.inf)),
            )
        )
        scale = np.where(closed, length / (total[last] - total[first]), 1.0)
        beside, known = self._beside(spans)
        mismatch = np.zeros((len(POWERS), *first.shape), np.float32)
        mismatch[1:] = logs[np.array([first - 2, first - 1, last, last + 1])] - beside
        mismatch += np.log(scale, dtype=np.float32)
        mismatch[1:] *= known
        cost += np.einsum("m,msr->sr", POWERS, np.log(1 + np.square(mismatch / TOLERANCE)))

        best = np.arange(len(spans))[:, None], cost.argsort(1)[:, :RUNS]
        first, counts, cost = first[best], (last - first)[best], cost[best]
        steps = np.arange(1, counts.max())
        beats = total.take(first[..., None] + steps, mode="clip") - total[first, None]
        beats *= scale[best][..., None]
        weights = np.exp(cost[:, :1] - cost)
        beats -= _explained(beats, mismatch.transpose(1, 2, 0)[best], weights, counts)
        beats[steps >= counts[..., None]] = np.nan
        return Proposals(beats + spans[:, :1, None], weights / weights.sum(1, keepdims=True))

    def _beside(self, spans: Array) -> tuple[Array, Mask]:
        """(4, spans, 1): the log of two intervals before and after each, and which are known."""
        rows = self.times.searchsorted(spans - 0.5)[:, [0, 0, 1, 1]] + np.arange(-2, 2)
        rows = rows.clip(0, len(self.times) - 1).T
        ends = self.times[rows[1:3]] + self.intervals[rows[1:3]] * [[1], [0]]
        touching = np.abs(ends - spans.T) < 1
        return np.log(self.intervals[rows, None], dtype=np.float32), touching.repeat(2, 0)[
            ..., None
        ]


def _explained(beats: Array, mismatch: Array32, weights: Array, counts: Indices) -> Array:
    """What a weighted ridge regression, among runs of one count, puts down to their mismatch."""
    most = counts.max() + 1
    labels = counts + most * np.arange(len(counts))[:, None]
    groups = np.bincount(labels.ravel()).nonzero()[0]
    span = groups // most
    shares = (weights[span] + 1e-200) * (labels[span] == groups[:, None])
    shares = (shares / shares.sum(1, keepdims=True))[:, None]
    centred = mismatch[span] - shares @ mismatch[span]
    weighted = centred.mT * shares
    gram = weighted @ centred
    gram += (RIDGE * gram.trace(0, 1, 2) + LEAST_RIDGE)[:, None, None] * np.eye(len(POWERS))
    gains = np.linalg.solve(gram, weighted @ beats[span])[groups.searchsorted(labels)]
    return np.einsum("srm,srmb->srb", mismatch, gains)
