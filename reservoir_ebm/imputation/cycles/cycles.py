"""Every heart cycle of an excerpt, cut out around its beat."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from reservoir_ebm.core.arrays import Array, Array32, Indices, Mask, Spans
from reservoir_ebm.core.running import average_at

FS = 120.0
SLIP = 4  # steps by which a beat's time, as another lead shows it, may be off
# From the P wave to the T wave, with room to slip.
OFFSETS_S = np.arange(-round(0.3 * FS) - SLIP, round(0.45 * FS) + SLIP) / FS
# Of the interval before a beat and after it. Their sum is over 1, so that neighbours cross-fade.
REACH = np.array([0.45, 0.75])
QRS_S = np.linspace(-0.1, 0.1, 11)
LEAST_STEPS = 60  # in which leads are measured together, to regress one on the others
EXPLAINED = 0.15  # gains are shrunk by R² / (R² + this × (1 - R²))


@dataclass(frozen=True)
class Cycles:
    """`waves` and `seen` are (leads, beats, OFFSETS_S); `intervals` (beats, 2) lie on each side."""

    times: Array
    intervals: Array
    spans: Spans
    waves: Array32
    seen: Array32
    fs: float

    @classmethod
    def of(cls, times: Array, waves: Array32, seen: Mask, fs: float) -> "Cycles":
        between, size = times[1:] - times[:-1], waves.shape[1]
        between = np.concatenate([between[:1], between, between[-1:]])
        intervals = np.array([between[:-1], between[1:]]).T
        spans = np.ceil(times[:, None] + [-1, 1] * REACH * intervals).clip(0, size)
        spans[0, 0], spans[-1, 1] = 0, size
        places, width = times[:, None] + OFFSETS_S * fs, max(fs / FS, 1.0)
        low = places + (0.5 - width / 2)
        inside = (low >= 0) & (low + width < size)
        first, last = (seen.take(at.astype(np.int64), 1, mode="clip") for at in (low, low + width))
        cut = np.array([average_at(wave, places, width) * inside for wave in waves], np.float32)
        shares = (first & last & inside).astype(np.float32)
        return cls(times, intervals, spans.astype(np.int64), cut, shares, fs)

    def intact(self, weights: Array32) -> Array:
        """(leads, beats): the mean weight of each cycle's samples, times that of its beat's."""
        near = (self.times[:, None] + QRS_S * self.fs).round().astype(np.int64)
        beyond = np.zeros((len(weights), 1), np.float32)
        weights = np.concatenate([beyond, weights, beyond], 1)
        totals = np.add.reduceat(weights, self.spans.ravel() + 1, 1)[:, ::2]
        at_the_beat = weights.take(near + 1, 1, mode="clip").sum(-1) / len(QRS_S)
        shares: Array = np.minimum(totals / (self.intervals @ REACH), 1) * at_the_beat
        return shares

    @cached_property
    def most_alike(self) -> Indices:
        """(leads, leads): for each, all in the order of how its changes go with theirs."""
        flat = _changes(self.waves, self.seen[:, 1:] * self.seen[:, :-1]).reshape(
            len(self.waves), -1
        )
        gram = flat @ flat.T
        order: Indices = (-np.abs(gram) / np.sqrt(gram.diagonal() + 1e-12)).argsort(1)
        return order

    def gains(self, lead: int, others: Indices) -> Array32:
        """How a lead's changes from beat to beat follow the others'.

        They are exact for a sum of the others, and near 0 if only the beat is shared.
        """
        rows = np.append(lead, others)
        seen = self.seen[rows].min(0)
        seen = seen[1:] * seen[:-1]
        if seen.sum() < LEAST_STEPS:
            return np.zeros(len(others), np.float32)
        changes = _changes(self.waves[rows], seen)
        energy = (changes**2).sum((0, 2))  # so that ectopic beats and artefacts do not dominate
        changes /= np.sqrt(energy + np.median(energy[seen.any(1)]) + 1e-12)[:, None]
        flat = changes.reshape(len(rows), -1).astype(np.float64)
        gram = flat @ flat.T + 1e-12 * np.eye(len(rows))
        gains = np.linalg.solve(gram[1:, 1:] + 1e-5 * np.diag(gram.diagonal()[1:]), gram[1:, 0])
        share = gains @ gram[1:, 0] / gram[0, 0]
        shrunk: Array32 = (gains * share / (share + EXPLAINED * (1 - share))).astype(np.float32)
        return shrunk


def _changes(waves: Array32, seen: Array32) -> Array32:
    """From each cycle to the next, where both were `seen`, less each change's mean."""
    changes = np.diff(waves, axis=1) * seen
    means: Array32 = changes.sum(-1, keepdims=True) / (seen.sum(-1, keepdims=True) + 1e-6)
    centred: Array32 = changes - means * seen
    return centred
