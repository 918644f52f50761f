"""QRS complexes in a lead that has gaps and bad stretches, for timing its fills.

This is Pan and Tompkins's slope energy, with no adaptive threshold: their detector carries its
state through a gap and past an artefact, and gives no curve that several leads can pool.
"""

import numpy as np

from reservoir_ebm.core.arrays import Array, Array32
from reservoir_ebm.core.compiled import compiled

SLOPE_S = 0.02  # on each side; a whole period of 50 Hz hum, and nearly one of 60 Hz
ENERGY_S = 0.07
THRESHOLD = 0.3  # of a usual beat's envelope
REFRACTORY_S = 0.2
T_WAVE_S, T_WAVE_SHARE = 0.38, 0.55  # a peak this near to a beat, and this much lower, is its wave


@compiled
def box_sums(values: Array32, before: int, after: int) -> Array32:
    """The sum from `before` samples back to `after` samples on; the signal is level outside."""
    last, sums, total = len(values) - 1, np.empty_like(values), 0.0
    for at in range(-before - 1, after):
        total += values[min(max(at, 0), last)]
    for at in range(last + 1):
        total += values[min(max(at + after, 0), last)] - values[min(max(at - before - 1, 0), last)]
        sums[at] = total
    return sums


@compiled
def slope(values: Array32, fs: float) -> Array32:
    """The mean of the next moment less that of the last."""
    half = max(1, round(SLOPE_S * fs))
    return (box_sums(values, -1, half) - box_sums(values, half, -1)) / np.float32(half)


@compiled
def envelope(values: Array32, fs: float) -> Array32:
    """A smooth bump on each QRS complex, in proportion to its size."""
    half = round(ENERGY_S * fs / 2)
    energy = box_sums(box_sums(slope(values, fs) ** 2, half, half), half, half)
    return np.sqrt(np.maximum(energy, np.float32(0))) / np.float32(2 * half + 1)


@compiled
def peaks(envelope: Array32, fs: float) -> Array:
    """The beats, between samples, of an envelope in which a usual beat is 1 high."""
    beats, heights, count = np.empty(len(envelope) // 2 + 1), np.empty(len(envelope) // 2 + 1), 0
    for at in range(1, len(envelope) - 1):
        before, height, after = envelope[at - 1], envelope[at], envelope[at + 1]
        if height < THRESHOLD or height <= before or height < after:
            continue
        while count and _masks(height, heights[count - 1], (at - beats[count - 1]) / fs):
            count -= 1
        if not count or not _masks(heights[count - 1], height, (at - beats[count - 1]) / fs):
            beats[count], heights[count], count = at, height, count + 1
    for beat in range(count):
        beats[beat] = _centre(envelope, int(beats[beat]), round(REFRACTORY_S * fs / 2))
    return beats[:count].copy()


@compiled
def _centre(envelope: Array32, peak: int, reach: int) -> float:
    """Of the upper half of a bump, which holds still where a wide complex has two peaks."""
    moment, total = 0.0, 0.0
    for at in range(max(peak - reach + 1, 0), min(peak + reach, len(envelope))):
        excess = max(envelope[at] - envelope[peak] / 2, 0.0)
        moment, total = moment + excess * at, total + excess
    return moment / total


@compiled
def _masks(height: float, other: float, apart_s: float) -> bool:
    if apart_s < REFRACTORY_S:
        return height >= other
    return apart_s < T_WAVE_S and T_WAVE_SHARE * height > other


@compiled
def beats_by_row(rows: Array32, fs: float) -> Array:
    """(rows, most beats), padded with NaN, for rows in which a usual beat's envelope is 1."""
    beats = np.full((len(rows), int(rows.shape[1] / (REFRACTORY_S * fs)) + 2), np.nan)
    for row in range(len(rows)):
        found = peaks(envelope(rows[row], fs), fs)
        for beat in range(len(found)):
            beats[row, beat] = found[beat]
    return beats
