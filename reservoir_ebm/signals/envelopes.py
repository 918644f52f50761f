"""Heartbeats in a channel that has gaps and bad stretches, for timing its fills.

This is Pan and Tompkins's slope energy, with no adaptive threshold: their detector carries its
state through a gap and past an artefact, and gives no curve that several leads can pool.
"""

import numpy as np

from reservoir_ebm.core.arrays import Array, Array32, Mask
from reservoir_ebm.core.compiled import compiled
from reservoir_ebm.core.running import running_median

BLOCK_S, BLOCKS_AROUND = 2.0, 15  # a block holds a beat at any usual heart rate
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


def box_means(values: Array32, half: int) -> Array32:
    """The mean over `half` samples on each side."""
    return box_sums(np.ascontiguousarray(values), half, half) / np.float32(2 * half + 1)


@compiled
def slope(values: Array32, half: int) -> Array32:
    """The mean of the next `half` samples less that of the last."""
    return (box_sums(values, -1, half) - box_sums(values, half, -1)) / np.float32(half)


@compiled
def envelope(values: Array32, fs: float, slope_s: float, energy_s: float, rising: bool) -> Array32:
    """A smooth bump on each steep wave, in proportion to its size; with `rising`, on upstrokes."""
    slopes, half = slope(values, max(1, round(slope_s * fs))), round(energy_s * fs / 2)
    for at in range(len(slopes)):
        slopes[at] = 0 if rising and slopes[at] < 0 else slopes[at] ** 2
    energy = box_sums(box_sums(slopes, half, half), half, half)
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
def beats_by_row(rows: Array32, fs: float, slope_s: float, energy_s: float, rising: bool) -> Array:
    """(rows, most beats), padded with NaN, for rows in which a usual beat's envelope is 1."""
    beats = np.full((len(rows), int(rows.shape[1] / (REFRACTORY_S * fs)) + 2), np.nan)
    for row in range(len(rows)):
        found = peaks(envelope(rows[row], fs, slope_s, energy_s, rising), fs)
        for beat in range(len(found)):
            beats[row, beat] = found[beat]
    return beats


def usual_peak(envelope: Array32, known: Mask, fs: float, offset: int) -> Array32:
    """(samples,): the running median of the highest value in blocks that lie at fixed places."""
    block = round(BLOCK_S * fs)
    firsts = np.maximum(np.arange(-(offset % block), len(envelope), block), 0)
    highest = np.maximum.reduceat(envelope * known, firsts).astype(np.float64)
    enough = (np.add.reduceat(known, firsts, dtype=np.int32) >= block / 3) & (highest > 0)
    if not enough.any():
        return np.ones_like(envelope)
    usual = np.interp(firsts, firsts[enough], running_median(highest[enough], BLOCKS_AROUND))
    return np.repeat(usual.astype(np.float32), np.diff(firsts, append=len(envelope)))
