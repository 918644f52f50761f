"""When each beat came, between samples: where the leads best match their own usual beat."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from reservoir_ebm.beats.detection import BLOCK, Reader
from reservoir_ebm.core.arrays import Array, Array32, Mask, Signal
from reservoir_ebm.core.running import box_sums, median

HALF, SHIFT = 10, 3  # frames: of a beat's wave on each side, and the most by which it is moved
SLOPE = {False: 2, True: 4}  # frames on each side, in an ECG and a pulse; 2 span a period of hum
ALIKE = (0.5, 0.85)  # the correlations from which a beat is moved at all, and all the way
UNLIKELY = 1e-3  # the weight of a ventricular beat as a model for the usual one
MOST_LEADS = 4
INDEPENDENT = 4.0  # values of noise in a beat's slopes
UNMATCHED = {False: 1.2, True: 2.5}  # frames: the deviation of the detector's own times


class Timing(NamedTuple):
    times: Array
    likeness: Array  # each beat's correlation with the usual one; 0 where no lead has all of it
    doubts: Array  # the deviation of each time
    peak: float  # from a beat's time to the first lead's R peak, in samples


def timed(
    readers: Sequence[Reader], times: Array, lags: Signal, trust: Array32, normal: Mask
) -> Timing:
    """`times` and `lags` are in samples, and `trust` (leads, beats) weighs the leads.

    Each of the detector's blocks has its own usual beat, since a beat's shape changes with posture.
    A time's precision is the detector's plus Cramér and Rao's for a match of correlation ρ, whose
    peak has the curvature c: INDEPENDENT ρ c / (1 - ρ²), as far as the match is followed.
    """
    frame, centres = readers[0].frame, np.rint(times).astype(np.int64)
    half, shift = max(round(HALF * frame), 2), max(round(SHIFT * frame), 1)
    fits, sizes, peak = np.zeros((len(times), 2 * shift + 1)), np.full(len(times), 1e-12), 0.0
    blocks = np.flatnonzero(
        np.diff((times + readers[0].origin) // (BLOCK * frame), prepend=-1, append=-1)
    )
    for lead in (-trust.sum(1)).argsort(kind="stable")[:MOST_LEADS].tolist():
        reader, span = readers[lead], max(round(SLOPE[readers[lead].kind.is_pulse] * frame), 1)
        waves = _waves(reader, centres + round(lags[lead]), half + shift + span)
        weights = np.square(trust[lead]) * ~np.isnan(waves).any(1)
        waves, fit_to_model = np.nan_to_num(waves), weights * (normal + UNLIKELY)
        slopes = (box_sums(waves, -1, span) - box_sums(waves, span, -1))[:, span:-span]
        slopes /= np.linalg.norm(slopes[:, shift:-shift], axis=1, keepdims=True) + 1e-30
        windows = sliding_window_view(slopes, 2 * half + 1, 1)
        for block in map(slice, blocks[:-1], blocks[1:]):
            usual = median(windows[block, shift][_best(fit_to_model[block])].T)
            usual /= np.linalg.norm(usual) + 1e-30
            fits[block] += weights[block, None] * np.einsum("bsw,w->bs", windows[block], usual)
        sizes += weights
        if lead == 0 and weights.any() and not reader.kind.is_pulse:
            peak = _peak(median(waves[_best(fit_to_model), shift + span : -shift - span].T))
    best = fits.argmax(1).clip(1, 2 * shift - 1)
    before, top, after = np.take_along_axis(fits, best[:, None] + np.arange(-1, 2), 1).T
    curvature = np.maximum(2 * top - before - after, 1e-30)
    between = (after - before) / (2 * curvature)
    likeness = np.clip(top / sizes, 0, 1)
    move = centres + best - shift + between.clip(-1, 1) - times
    matched = np.interp(likeness, ALIKE, (0, 1))
    precision = matched**2 * INDEPENDENT * likeness * curvature / sizes / (1 + 1e-6 - likeness**2)
    doubts = (precision + (UNMATCHED[readers[0].kind.is_pulse] * frame) ** -2) ** -0.5
    return Timing(times + move * matched, likeness, doubts, peak)


def _best(weights: Signal) -> Mask:
    best: Mask = weights >= weights.max() / 2
    return best


def _waves(reader: Reader, centres: np.ndarray, reach: int) -> Array32:
    """(beats, samples) about the level at each centre, with NaN for what was not measured."""
    start = max(int(centres[0]) - reach, 0)
    values = np.r_[np.nan, reader.measured(start, max(centres[-1], 0) + reach + 1), np.nan]
    waves = values.take((centres - start + 1)[:, None] + np.arange(-reach, reach + 1), mode="clip")
    waves -= waves[:, reach, None]
    scaled: Array32 = (waves / (np.fmax.reduce(np.abs(waves), None) or 1)).astype(np.float32)
    return scaled


def _peak(wave: Array32) -> float:
    """The highest point near the middle, or the lowest if that is over twice as deep."""
    wave = wave - np.linspace(wave[0], wave[-1], len(wave))  # a raised ST segment is no peak
    middle = wave[len(wave) // 4 : -(len(wave) // 4)]
    upright = middle if middle.max() > -middle.min() / 2 else -middle
    return float(upright.argmax() - len(middle) // 2)
