"""Finds the beats that a lead's larger ones put under the threshold, and no other wave.

They lie clear of the larger beats and recur in shape and size, as noise does not. The P waves of
heart block do both, but they also show just before a beat, where no other beat can be.
"""

from typing import Literal

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from reservoir_ebm.analysis.sharpness import BEND_S
from reservoir_ebm.analysis.timing import SHIFT_S, slopes_of
from reservoir_ebm.core.arrays import Array, Array32, Indices
from reservoir_ebm.core.running import running_total
from reservoir_ebm.core.spans import mask_of
from reservoir_ebm.signals import envelopes
from reservoir_ebm.signals.envelopes import REFRACTORY_S, T_WAVE_S, THRESHOLD

FAINTEST, SMALLEST = 0.05, 0.15  # of a usual beat: in sharpness, and in that or the envelope
HALF_S = 0.07  # of a wave, short enough to part a P wave from its beat
SAME, ALIKE = 0.2, 0.5  # the misfit of the waves that make a shape, and of those that share it
FEWEST, OF_BEATS, OF_PEAKS = 8, 0.05, 0.12  # so many waves make a shape, and such shares
SAMPLE, ROUNDS = 40, 3
NARROW_S, WIDE_S = 0.0135, 0.03  # a bell's deviation: narrower than a P wave, and than a T wave
PR_S, LONG_PR_S = (0.1, 0.3), (0.3, 0.5)  # an early beat can follow a normal one by a long PR
OFTEN = 0.1  # a share of the beats; in complete block, more than this follow a P wave by chance


def dwarfed(
    values: Array, at: Indices, envelope: Array32, sharp: Array32, fs: float
) -> tuple[Indices, Indices]:
    """Those between the beats `at`, and the waves that may as well be beats as P waves.

    The `envelope` and `sharp` are 1 at a usual beat.
    """
    peaks = _clear_peaks(at, sharp, fs)
    peaks = peaks[np.maximum(envelope[peaks], sharp[peaks]) >= SMALLEST]
    fewest = max(min(FEWEST, len(at) / 2 + 1), OF_BEATS * len(at), OF_PEAKS * len(peaks))
    if len(peaks) < fewest or len(at) < 2:
        return at[:0], at[:0]
    slopes, shapes = slopes_of(values, fs), []
    large = at[envelope[at] >= np.median(envelope[at])]
    while len(peaks) >= fewest:
        wave = _commonest(slopes, peaks[envelope[peaks] >= np.median(envelope[peaks])], fs)
        places, misfits = _matched(slopes, peaks, wave, round(SHIFT_S * fs))
        if np.sum(misfits < SAME) < fewest:
            break
        if verdict := _verdict(wave, slopes, large, fs):
            shapes.append((verdict, wave, places[misfits < ALIKE]))
        peaks = peaks[misfits >= ALIKE]
    every = np.concatenate([at, *(places for *_, places in shapes)])
    found = {"beat": at[:0], "unsure": at[:0]}
    for verdict, wave, places in shapes:
        if not _precedes(wave, slopes, every, PR_S, fs):  # as the small beats' own P wave does
            found[verdict] = np.r_[found[verdict], places]
    return found["beat"].clip(0, len(values) - 1), found["unsure"]


def are_beats(values: Array, peaks: Indices, at: Indices, fs: float) -> bool:
    """Whether `peaks` that were found otherwise, between the beats `at`, are no P or T waves."""
    slopes = slopes_of(values, fs)
    return _verdict(_commonest(slopes, peaks, fs), slopes, at, fs) == "beat"


def _clear_peaks(at: Indices, sharp: Array32, fs: float) -> Indices:
    """The faint peaks too, beyond each beat's P and T waves."""
    own = mask_of(at[:, None] + np.array([-1, 1]) * round(REFRACTORY_S * fs), len(sharp))
    peaks = envelopes.peaks(np.where(own, 0, sharp * (THRESHOLD / FAINTEST)), fs)
    beats, after = np.r_[-np.inf, at, np.inf], at.searchsorted(peaks)
    since_s, until_s = (peaks - beats[after]) / fs, (beats[after + 1] - peaks) / fs
    return np.rint(peaks[(since_s > T_WAVE_S) & (until_s > PR_S[1])]).astype(np.int64)


def _verdict(
    wave: Array32, slopes: Array32, beats: Indices, fs: float
) -> Literal["beat", "unsure"] | None:
    """None for a T or P wave."""
    bend = _bend(wave, fs)
    if bend < _bend(_bell(WIDE_S, fs), fs) or _precedes(wave, slopes, beats, PR_S, fs):
        return None
    if not _precedes(wave, slopes, beats, LONG_PR_S, fs):
        return "beat"
    if bend < _bend(_commonest(slopes, beats, fs), fs):
        return None
    return "beat" if bend > _bend(_bell(NARROW_S, fs), fs) else "unsure"


def _precedes(
    wave: Array32, slopes: Array32, beats: Indices, by_s: tuple[float, float], fs: float
) -> bool:
    middle, reach = (round((by_s[1] + sign * by_s[0]) / 2 * fs) for sign in (1, -1))
    return bool(np.mean(_matched(slopes, beats - middle, wave, reach)[1] < ALIKE) > OFTEN)


def _commonest(slopes: Array32, peaks: Indices, fs: float) -> Array32:
    """The median wave of the half of the `peaks` that are most like it."""
    reach = np.r_[-round(HALF_S * fs) : round(HALF_S * fs) + 1]
    best = peaks = peaks[:: len(peaks) // SAMPLE + 1]
    for _ in range(ROUNDS):
        wave = np.median(slopes.take(best[:, None] + reach, mode="clip"), 0)
        moved, misfits = _matched(slopes, peaks, wave, round(SHIFT_S * fs))
        best = moved[misfits <= np.median(misfits)]
    return np.median(slopes.take(best[:, None] + reach, mode="clip"), 0)


def _matched(slopes: Array32, at: Indices, wave: Array32, shift: int) -> tuple[Indices, Array]:
    """Where the `wave` fits best near each place, and the squared error over the mean energy."""
    reach = len(wave) // 2 + shift
    near = slopes.take(at[:, None] + np.r_[-reach : reach + 1], mode="clip")
    totals, size = running_total(np.square(near, dtype=np.float64)), len(wave)
    energies = (totals[:, size:] - totals[:, :-size] + wave @ wave).clip(1e-30)
    misfits = 2 - 4 * np.einsum("bsw,w->bs", sliding_window_view(near, size, 1), wave) / energies
    return at + misfits.argmin(1) - shift, misfits.min(1)


def _bell(width_s: float, fs: float) -> Array32:
    half = round(HALF_S * fs)
    time = np.arange(-2 * half, 2 * half + 1) / fs
    return slopes_of(np.exp(-((time / width_s) ** 2) / 2), fs)[half:-half]


def _bend(wave: Array32, fs: float) -> float:
    """How narrow a wave of these slopes is, whatever its size."""
    return float(envelopes.slope(wave, max(1, round(BEND_S * fs))).std() / max(wave.std(), 1e-30))
