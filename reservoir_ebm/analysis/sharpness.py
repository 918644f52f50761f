"""Tells a QRS complex from the T and P waves beside it, which can be as steep but not as sharp."""

import numpy as np

from reservoir_ebm.core.arrays import Array, Array32, Indices
from reservoir_ebm.signals import envelopes
from reservoir_ebm.signals.envelopes import REFRACTORY_S, T_WAVE_S
from reservoir_ebm.signals.kind import Beats

BEND_S = 0.01  # on each side, in each of the two slopes that make a curvature
QUIET_SHARE = 0.25  # of the time, a lead shows only its hum and noise
BLUNT = 0.45  # a ventricular beat is sharper than this, against the beat beside it


def sharpness(values: Array, shape: Beats, fs: float) -> Array32:
    """The envelope of the curvature, less what hum and steady noise give it."""
    half, smoothing = max(1, round(BEND_S * fs)), round(shape.energy_s * fs / 2)
    curvature = envelopes.slope(envelopes.slope(values.astype(np.float32), half), half)
    energy = envelopes.envelope(curvature, smoothing, False) ** 2
    return np.sqrt(np.maximum(energy - np.quantile(energy[::smoothing], QUIET_SHARE), 0))


def sharpest(at: Indices, sharp: Array32, fs: float) -> Indices:
    """The peaks `at`, of which each blunt one gives way to a sharp one within a T wave's reach.

    `sharp` is 1 at a usual beat. A spike counts for no more, so that it displaces no beat.
    """
    rivals = np.rint(envelopes.peaks(sharp, fs)).astype(np.int64)
    if not len(rivals):
        return at
    same, beats = REFRACTORY_S * fs / 2, at
    for side in (rivals.searchsorted(at + same), rivals.searchsorted(at - same) - 1):
        rival = rivals.take(side, mode="clip")
        blunt = sharp[at] < BLUNT * np.minimum(sharp[rival], 1)
        beats = np.where(blunt & (np.abs(rival - at) < T_WAVE_S * fs), rival, beats)
    beats = np.sort(beats)
    return beats[np.diff(beats, prepend=-np.inf) > same]
