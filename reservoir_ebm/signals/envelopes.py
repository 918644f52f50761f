"""Heartbeats in a channel that has gaps and bad stretches, for timing its fills.

This is Pan and Tompkins's slope energy, with no adaptive threshold: their detector carries its
state through a gap and past an artefact, and gives no curve that several leads can pool.
"""

import numpy as np

from reservoir_ebm.core.arrays import Array, Array32, Mask
from reservoir_ebm.core.compiled import kernel
from reservoir_ebm.core.ragged import Ragged
from reservoir_ebm.core.running import box_sums, running_median

BLOCK_S, BLOCKS_AROUND = 2.0, 15  # a block holds a beat at any usual heart rate
THRESHOLD = 0.3  # of a usual beat's envelope
REFRACTORY_S = 0.2
T_WAVE_S, T_WAVE_SHARE = 0.38, 0.55  # a peak this near to a beat, and this much lower, is its wave


def slope(values: Array32, half: int, rows: Ragged | None = None) -> Array32:
    """The mean of the next `half` samples less that of the last, along the last axis."""
    slopes = box_sums(values, -1, half, rows)
    slopes -= box_sums(values, half, -1, rows)
    slopes *= np.float32(1 / half)
    return slopes


def envelope(slopes: Array32, half: int, rising: bool, rows: Ragged | None = None) -> Array32:
    """A smooth bump on each steep wave, in proportion to its size; with `rising`, on upstrokes."""
    energy = np.square(np.maximum(slopes, 0) if rising else slopes)
    energy = box_sums(box_sums(energy, half, half, rows), half, half, rows)
    np.sqrt(np.abs(energy, out=energy), out=energy)
    energy *= np.float32(1 / (2 * half + 1))
    return energy


def peaks(envelope: Array32, fs: float) -> Array:
    """The beats, between samples, of an envelope in which a usual beat is 1 high.

    Of (rows, samples), they are (rows, most beats), padded with NaN.
    """
    rows = np.ascontiguousarray(np.atleast_2d(envelope))
    beats = np.empty((len(rows), int(rows.shape[1] / (REFRACTORY_S * fs)) + 2))
    most = _peaks(rows, float(fs), round(REFRACTORY_S * fs / 2), beats)
    return beats[:, :most].reshape(*envelope.shape[:-1], most)


@kernel
def _peaks(rows: Array32, fs: float, reach: int, beats: Array) -> int:
    """A beat is the centre of its bump's upper half, which holds still where that has two peaks."""
    most, size = 0, rows.shape[1]
    for row in range(len(rows)):
        count = 0
        for at in range(1, size - 1):
            height = rows[row, np.uint64(at)]
            if height < THRESHOLD or height <= rows[row, at - 1] or height < rows[row, at + 1]:
                continue
            masked = False
            while count:
                last = int(beats[row, count - 1])
                apart_s, other = (at - last) / fs, rows[row, last]
                share = 1.0 if apart_s < REFRACTORY_S else T_WAVE_SHARE * (apart_s < T_WAVE_S)
                if share * height < other:
                    masked = share * other > height
                    break
                count -= 1
            if not masked:
                beats[row, count], count = at, count + 1
        for beat in range(count):
            peak, moment, total = int(beats[row, beat]), 0.0, 0.0
            for at in range(max(peak - reach + 1, 0), min(peak + reach, size)):
                excess = max(rows[row, np.uint64(at)] - rows[row, peak] / 2, 0.0)
                moment, total = moment + excess * at, total + excess
            beats[row, beat] = moment / total
        for beat in range(count, beats.shape[1]):
            beats[row, beat] = np.nan
        most = max(most, count)
    return most


def usual_peak(envelope: Array32, known: Mask, fs: float, offset: int) -> Array32:
    """(samples,): the running median of the highest value in blocks that lie at fixed places."""
    block = round(BLOCK_S * fs)
    firsts = np.maximum(np.arange(-(offset % block), len(envelope), block), 0)
    highest = np.maximum.reduceat(envelope * known, firsts).astype(np.float64)
    enough = (np.add.reduceat(known, firsts, dtype=np.int32) >= block / 3) & (highest > 0)
    if not enough.any():
        return np.ones_like(envelope)
    usual = np.interp(firsts, firsts[enough], running_median(highest[enough], BLOCKS_AROUND))
    return np.repeat(usual.astype(np.float32), np.append(firsts[1:], len(envelope)) - firsts)
