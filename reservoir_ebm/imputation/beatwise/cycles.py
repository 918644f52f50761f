"""Every heart cycle of an excerpt, cut out around its beat."""

from dataclasses import dataclass

import numpy as np

from reservoir_ebm.core.arrays import Array, Array32, Indices, Mask, Spans
from reservoir_ebm.core.compiled import compiled

FS = 120.0
OFFSETS_S = np.arange(-round(0.3 * FS), round(0.45 * FS)) / FS  # from the P wave to the T wave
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
        intervals = np.pad(np.diff(times), 1, mode="median")
        intervals, size = np.c_[intervals[:-1], intervals[1:]], waves.shape[1]
        spans = np.clip(np.ceil(times[:, None] + [-1, 1] * REACH * intervals), 0, size)
        spans[0, 0], spans[-1, 1] = 0, size
        cut, shares = np.zeros((2, len(waves), len(times), len(OFFSETS_S)), np.float32)
        for lead in range(len(waves)):
            _cut(waves[lead], seen[lead], times, fs, cut[lead], shares[lead])
        return cls(times, intervals, spans.astype(np.int64), cut, shares, fs)

    def totals(self, values: Array32 | Mask) -> Array:
        """(samples,) -> (beats,): the sum over each cycle."""
        return np.diff(np.r_[0, np.cumsum(values, dtype=np.float64)][self.spans])[:, 0]

    def intact(self, weights: Array32) -> Array:
        """(beats,): the mean weight of each cycle's samples, times that of those near its beat."""
        near = (self.times[:, None] + QRS_S * self.fs).round().astype(np.int64)
        at_the_beat = np.pad(weights, 1).take(near + 1, mode="clip").mean(1)
        return np.minimum(self.totals(weights) / (self.intervals @ REACH), 1) * at_the_beat

    def gains(self, lead: int, others: Indices) -> Array32:
        """How a lead's changes from beat to beat follow the others'.

        They are exact for a sum of the others, and near 0 if only the beat is shared.
        """
        rows = np.r_[lead, others]
        seen = self.seen[rows].min(0)
        seen = seen[1:] * seen[:-1]
        if not len(others) or seen.sum() < LEAST_STEPS:
            return np.zeros(len(others), np.float32)
        changes = np.diff(self.waves[rows], axis=1) * seen
        changes -= changes.sum(-1, keepdims=True) / (seen.sum(-1, keepdims=True) + 1e-6) * seen
        energy = (changes**2).sum((0, 2))  # so that ectopic beats and artefacts do not dominate
        changes /= np.sqrt(energy + np.median(energy[seen.any(1)]) + 1e-12)[:, None]
        flat = changes.reshape(len(rows), -1).astype(np.float64)
        gram = flat @ flat.T + 1e-12 * np.eye(len(rows))
        gains = np.linalg.solve(gram[1:, 1:] + 1e-5 * np.diag(gram.diagonal()[1:]), gram[1:, 0])
        share = gains @ gram[1:, 0] / gram[0, 0]
        return (gains * share / (share + EXPLAINED * (1 - share))).astype(np.float32)


@compiled
def _cut(
    wave: Array32, seen: Mask, times: Array, fs: float, means: Array32, shares: Array32
) -> None:
    """The mean over each step, and whether it was seen."""
    total, width = np.zeros(len(wave) + 1), max(fs / FS, 1.0)
    for at in range(len(wave)):
        total[at + 1] = total[at] + wave[at]
    for beat in range(len(times)):
        for step in range(len(OFFSETS_S)):
            low = times[beat] + OFFSETS_S[step] * fs + 0.5 - width / 2
            first, last = int(low), int(low + width)
            if low >= 0 and last < len(wave):
                area = total[last] + (low + width - last) * wave[last]
                means[beat, step] = (area - total[first] - (low - first) * wave[first]) / width
                shares[beat, step] = seen[first] and seen[last]
