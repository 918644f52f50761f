"""Whole plausible completions of a gap."""

from collections.abc import Sequence

import numpy as np

from reservoir_ebm.core.arrays import Array
from reservoir_ebm.core.gaps import Fill
from reservoir_ebm.imputation.beatwise.fill import Z_95
from reservoir_ebm.imputation.calibration.clipping import Clip
from reservoir_ebm.imputation.calibration.evidence import Evidence

WIGGLE_S, WANDER_S = 0.05, 0.7
EDGE_S = 0.03  # within which a draw comes back to the fill, to meet the measured signal


def draw(
    evidence: Evidence, fill: Fill, clips: Sequence[Clip], count: int, rng: np.random.Generator
) -> Array:
    """(count, samples): real beats of the lead at drawn times, on a drawn baseline.

    A clipped peak, or a gap that is too short for beats, gets smooth noise of the interval's size.
    """
    size, fs, beats = len(fill.values), evidence.head.fs, evidence.beats
    if beats is None or clips or not len(beats.draws):
        noise = _smooth_noise(count, size, WIGGLE_S * fs, rng)
        half_width = np.where(noise < 0, fill.values - fill.lower, fill.upper - fill.values)
        draws = fill.values + noise * half_width / Z_95
        for clip in clips:
            part = draws[:, clip.start - fill.gap.start : clip.stop - fill.gap.start]
            part[:] = (np.maximum if clip.side > 0 else np.minimum)(part, clip.rail)
        return draws
    draws = evidence.in_unit(
        beats.draws + beats.wander * _smooth_noise(count, size, WANDER_S * fs, rng)
    )
    along = (np.arange(size) + 0.5) / size
    pull = np.exp(-np.arange(size) / (EDGE_S * fs)) * (1 - along)
    apart = draws - fill.values
    return draws - apart[:, :1] * pull - apart[:, -1:] * pull[::-1]


def _smooth_noise(count: int, size: int, step: float, rng: np.random.Generator) -> Array:
    """Of unit variance, and new after each `step` samples."""
    place = np.arange(size) / step
    knot, angle = place.astype(int), place % 1 * np.pi / 2
    knots = rng.standard_normal((count, knot[-1] + 2))
    return knots[:, knot] * np.cos(angle) + knots[:, knot + 1] * np.sin(angle)
