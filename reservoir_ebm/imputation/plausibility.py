"""Whether the signal around a gap is an ECG at all.

Calibration was fitted on ECG, so it says nothing of anything else: a short gap in smooth noise
or in a sine wave is easy to fill, and must still not be called reliable.
"""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from reservoir_ebm.heads import Strip
from reservoir_ebm.heads.strip import BRIDGED, Array, average_at
from reservoir_ebm.spans import Mask

FS = 100.0
BLOCK = 200  # steps; nearly every block holds a beat
HALF_BEAT, SLIP = 14, 3  # steps: half the compared stretch, and the play in aligning two
AROUND = 3  # blocks on each side of a gap that are asked, and with which each is compared
NEAR_S = (2 * AROUND + 3) * BLOCK / FS
# The least that an ECG shows of: likeness between beats, sharpness, and slopes in both directions.
LEAST = np.array([0.9, 3.6, 0.2])


def looks_like_ecg(strip: Strip) -> Mask:
    """(gaps,): whether most blocks near the gap hold a sharp, two-sided wave that recurs."""
    return (signs_of_ecg(strip) >= LEAST).all(1)


def signs_of_ecg(strip: Strip) -> Array:
    """(gaps, 3): the median of each sign over the blocks near the gap; 0 if there are too few."""
    step = strip.fs / FS
    first = np.floor(strip.offset / step / BLOCK)
    count = int(np.ceil((strip.offset + len(strip.values)) / step / BLOCK) - first)
    grid = (first * BLOCK + np.arange(count * BLOCK)) * step - strip.offset
    seen = strip.source.take(grid.astype(np.int64), mode="clip") != BRIDGED
    seen &= (grid >= 0) & (grid < len(strip.values))
    signs = _signs(np.gradient(average_at(strip.values, grid, step)), seen.reshape(count, BLOCK))
    blocks = ((strip.gaps.mean(1) - grid[0]) / step / BLOCK).astype(np.int64)
    padded = np.pad(signs, ((AROUND, AROUND), (0, 0)), constant_values=np.nan)
    near = np.sort(sliding_window_view(padded, 2 * AROUND + 1, axis=0)[blocks], axis=-1)
    asked = np.isfinite(near).sum(-1, keepdims=True)
    medians = np.take_along_axis(near, np.maximum(asked - 1, 0) // 2, -1)
    return np.where(asked >= 3, medians, 0)[..., 0]


def _signs(slope: Array, seen: Mask) -> Array:
    """(blocks, 3), from the steepest wave of each block; NaN where a block is mostly missing."""
    count, size = len(seen), 2 * HALF_BEAT + 1
    power = np.convolve(slope**2, np.hanning(9), "same").reshape(count, BLOCK)
    peaks = power.argmax(1) + BLOCK * np.arange(count)
    waves = sliding_window_view(np.pad(slope, HALF_BEAT + SLIP), size + 2 * SLIP)[peaks]
    slipped = sliding_window_view(waves, size, axis=1)
    slipped = slipped / (np.linalg.norm(slipped, axis=-1, keepdims=True) + 1e-9)
    likeness = np.zeros(count)
    for lag in range(1, min(AROUND + 1, count)):
        alike = (slipped[lag:] @ slipped[:-lag, SLIP, :, None]).max((1, 2))
        alike *= np.abs(peaks[lag:] - peaks[:-lag]) > size  # not one wave, seen from two blocks
        likeness[lag:] = np.maximum(likeness[lag:], alike)
        likeness[:-lag] = np.maximum(likeness[:-lag], alike)
    up, down = waves.max(1), -waves.min(1)
    steepest = np.maximum(up, down) + 1e-9
    usual = (np.abs(slope).reshape(count, BLOCK) * seen).sum(1) / np.maximum(seen.sum(1), 1)
    signs = np.stack([likeness, steepest / (usual + 1e-6), np.minimum(up, down) / steepest], 1)
    signs[seen.mean(1) < 0.4] = np.nan
    return signs
