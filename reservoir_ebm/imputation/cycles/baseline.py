"""A lead's slow wander: under its measured beats, and across a gap."""

import numpy as np
import torch

from reservoir_ebm.core.arrays import Array, Array32, Indices, Mask, Spans
from reservoir_ebm.core.ragged import Ragged
from reservoir_ebm.core.running import median
from reservoir_ebm.core.spans import lengths_of
from reservoir_ebm.heads.adjustment import Flanks, GaussianProcess

CUT = 0.65  # of the interval after a beat, where one cycle gives way to the next
KNOWN_SHARE, SURVEYED = 0.7, 96  # of a cycle, for its median to count; the samples that it takes
REACH_S, BINS = 10.0, 13
# The wander's variance at each of its time scales, and its noise; only their ratios matter.
VARIANCES = {0.012: 6e-4, 0.06: 1e-4, 0.3: 7.5e-4, 1.5: 1.2e-2, 10.0: 1e-2}
NOISE = 4e-4
_HALF = np.r_[0, np.geomspace(0.004, 0.45, 9)]
KNOTS = np.r_[_HALF, 1 - _HALF[::-1]]  # across a gap, dense near its ends


def wander(values: Array32, known: Mask, beats: Array) -> Array32:
    """(leads, samples): a line through the median of each heart cycle that is mostly known."""
    cuts, size = beats[:-1] + CUT * np.diff(beats), values.shape[1]
    edges = np.concatenate([[0], cuts, [size]]).astype(np.int64)
    lengths, centres = np.diff(edges), (edges[1:] + edges[:-1]) / 2
    places = edges[:-1, None] + lengths[:, None] * np.arange(SURVEYED) // SURVEYED
    there = known.take(places, 1, mode="clip")
    counts = there.sum(-1)
    ranked = np.sort(np.where(there, values.take(places, 1, mode="clip"), np.inf))
    levels = np.take_along_axis(ranked, counts[..., None] // 2, -1)[..., 0]
    found = (counts > KNOWN_SHARE * SURVEYED) & (lengths > np.roll(lengths, 1) / 2)
    lines, samples = np.zeros_like(values), np.arange(size, dtype=np.float64)
    for lead, own in enumerate(found):
        if own.any():
            lines[lead] = np.interp(samples, centres[own], levels[lead, own])
        elif known[lead].any():
            lines[lead] = median(values[lead, known[lead]])
    return lines


@torch.inference_mode()
def across(
    residual: Array32, known: Mask, gaps: Spans, leads: Indices, fs: float
) -> tuple[Array, Array, Array]:
    """Of a residual, (leads, samples): its mean and deviation in the gaps, and its size at each."""
    flanks, rows = Flanks(gaps, fs, REACH_S, BINS), Ragged(lengths_of(gaps))
    means, weights = flanks.means(residual, known, leads)
    level = (means * weights).sum(1, keepdim=True) / (weights.sum(1, keepdim=True) + 1e-9)
    means, variances = (means - level)[:, None], torch.tensor(list(VARIANCES.values()))
    process = GaussianProcess(
        flanks, weights, variances.expand(len(gaps), -1), torch.tensor(NOISE), list(VARIANCES)
    )
    knots, sizes = KNOTS * (rows.lengths[:, None] - 1), process.size(means)
    places = gaps[:, :1] + knots
    curves = level + process.mean(means, places)[:, 0], process.deviation(places) * sizes.sqrt()
    samples, at = np.arange(rows.edges[-1]), (rows.edges[:-1, None] + knots).ravel()
    mean, deviation = (np.interp(samples, at, curve.numpy().ravel()) for curve in curves)
    return mean, deviation, sizes.numpy()[:, 0]
