"""The sure beats, the spans between them that are in doubt, and what is usual around each."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from reservoir_ebm.beats.detector import FS
from reservoir_ebm.beats.pooling import FAINT, MASS, SHORTEST, Evidence
from reservoir_ebm.core.arrays import Array, Array32, Mask, Spans
from reservoir_ebm.core.running import running_total
from reservoir_ebm.core.spans import covered, lengths_of, mask_of, samples_in, spans_of, union

SURE, LIKELY = 0.93, 0.5  # masses of a peak; in clear signal the second is sure
UNLIKELY = 0.1  # in clear signal, no rhythm puts a beat where its chance is less
LONGEST_SPAN = 4000  # frames; with no sure beat for so long, nothing is known
NEAR, AROUND = 6, 24  # intervals on each side
QUANTILES = np.array([0.05, 0.3, 0.5, 0.7, 0.95])
CANDIDATES = 2 * NEAR + len(QUANTILES)
FEATURES = 2 * CANDIDATES + 10
LEAST_SPREAD = 0.008  # of a log interval


@dataclass(frozen=True)
class UnsureSpans:
    """Times are in frames. Each of the `spans` runs between two of the `sure` beats, but for the
    ends that are `open`: those of the signal, and of the `voids`, in which no beat is inferred.
    """

    evidence: Evidence
    sure: Array
    voids: Spans
    spans: Spans
    open: Mask

    @classmethod
    def of(cls, evidence: Evidence, longest_blind: int) -> "UnsureSpans":
        (times, masses), size = evidence.peaks, len(evidence.chance)
        at = np.rint(times).astype(np.int64)
        stretches = spans_of(evidence.blind)
        voids = union(stretches[lengths_of(stretches) > longest_blind], evidence.fibrillating)
        enough = np.where(evidence.clear[at], LIKELY, SURE)
        sure = times[(masses > enough) & ~evidence.blind[at] & ~covered(voids, at)]
        beats = np.rint(sure).astype(np.int64)
        ends = np.sort(np.r_[0, beats, voids.ravel(), size - 1].clip(max=size - 1))
        spans = np.c_[ends[:-1], ends[1:]]
        spans = spans[~covered(voids, spans.mean(1))]
        is_open = ~np.isin(spans, beats)
        inside = spans + SHORTEST * ~is_open * np.array([1, -1])
        doubted = samples_in(spans_of(evidence.chance > FAINT), *inside.T) > 0
        too_long = lengths_of(spans) > max(LONGEST_SPAN, 1.5 * longest_blind)
        voids = union(voids, inside[too_long])
        return cls(evidence, sure, voids, spans[doubted & ~too_long], is_open[doubted & ~too_long])

    @cached_property
    def possible(self) -> Mask:
        """(frames,): those at which a beat may lie that is not among the sure ones."""
        near = np.rint(self.sure).astype(np.int64)[:, None] + np.array([1 - SHORTEST, SHORTEST])
        chance, seen = self.evidence.chance, self.evidence.seen
        least = np.where(self.evidence.clear, UNLIKELY, FAINT / 10)
        return ((chance > least) | ~seen) & ~mask_of(near, len(seen))

    def context(self) -> tuple[Array32, Array32, Array32]:
        """For each span: its FEATURES, its CANDIDATES for a log interval, and their spread.

        Those are the intervals just before and after it, and quantiles of those around it.
        """
        starts, logs = self._known_intervals()
        outward = np.arange(AROUND)
        after = starts.searchsorted(self.spans - SHORTEST / 2)
        index = np.c_[after[:, :1] - 1 - outward, after[:, 1:] + outward]
        around = np.r_[np.nan, logs, np.nan].take(index + 1, mode="clip")
        quantiles, count = _quantiles(around, QUANTILES, np.log(0.8 * FS))
        centre = quantiles[:, len(QUANTILES) // 2, None]
        changes = np.abs(np.diff(around.reshape(-1, 2, AROUND))).reshape(len(around), -1)
        spread = LEAST_SPREAD + _quantiles(changes, np.array([0.5]), 0.1)[0]
        near = around.reshape(-1, 2, AROUND)[..., :NEAR].reshape(len(around), -1)
        candidates = np.c_[np.where(np.isnan(near), centre, near), quantiles]
        nearest = index[:, [0, AROUND]] + 1
        edges = np.r_[-np.inf, starts, np.inf][nearest] + np.exp(candidates[:, :1]) * [1, 0]
        features = np.c_[
            np.arcsinh((candidates - centre) / spread),
            3 * (candidates - centre),
            np.minimum(np.abs(edges - self.spans) / np.exp(centre), 3),
            centre - np.log(FS),
            np.log(spread) / 2 + 1.5,
            np.log1p(count) / 2,
            np.log(lengths_of(self.spans))[:, None] - centre,
            self.open,
            self._means(~self.evidence.seen),
            np.full(len(count), self.evidence.is_pulse),
        ]
        return features.astype(np.float32), candidates.astype(np.float32), spread.astype(np.float32)

    def _known_intervals(self) -> tuple[Array, Array]:
        """The start and the log length of those between likely beats, with no other between."""
        evidence = self.evidence
        times, masses = evidence.peaks
        at = np.rint(times).astype(np.int64)
        likely = (masses > LIKELY) & (evidence.seen[at] | (masses > SURE))
        totals = running_total(evidence.chance.astype(np.float64))[at[likely]]
        between = np.diff(totals) / MASS
        between -= (masses[likely][1:] + masses[likely][:-1]) / 2
        starts, stops = times[likely][:-1], times[likely][1:]
        known = (between < LIKELY) & (samples_in(self.voids, starts, stops) == 0)
        return starts[known], np.log(stops - starts)[known]

    def _means(self, mask: Mask) -> Array:
        return samples_in(spans_of(mask), *self.spans.T) / lengths_of(self.spans)


def _quantiles(rows: Array, shares: Array, otherwise: float) -> tuple[Array, np.ndarray]:
    """Of each row's numbers, NaN aside; and how many it has."""
    count = np.isfinite(rows).sum(1)
    ranks = np.rint(shares * np.maximum(count[:, None] - 1, 0)).astype(np.int64)
    return np.nan_to_num(np.take_along_axis(np.sort(rows), ranks, 1), nan=otherwise), count
