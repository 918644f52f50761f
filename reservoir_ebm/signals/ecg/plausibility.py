"""Whether the signal around a gap is an ECG at all.

Calibration was fitted on ECG, so it says nothing of anything else: a short gap in smooth noise
or in a sine wave is easy to fill, and must still not be called reliable.
"""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from reservoir_ebm.core.arrays import Array, Indices, Mask, Spans
from reservoir_ebm.core.compiled import compiled
from reservoir_ebm.core.running import average_at, running_median

FS = 200.0
BLOCK = 400  # steps; nearly every block holds a beat
HALF_BEAT, SLIP = 36, 5  # steps: half the compared stretch, and the play in aligning two
AROUND = 6  # blocks on each side of a gap that are asked, and with which each is compared
NEAR_S = (2 * AROUND + 3) * BLOCK / FS
MIN_BLOCKS = 2
KNOWN_BEATS = 3  # from each side of a gap, that are looked for close to it
MATCH = 0.75  # the likeness at which one is found
EXTREME = 0.25  # of a wave's range, at each end
LAXER = 0.97  # one block shows a beat if it reaches this share of each sign
# The least that an ECG shows of each sign, and what that sign rules out.
LEAST = np.array(
    [
        0.94,  # likeness between beats: random noise
        5.0,  # likeness beyond what its smoothness explains: a loose electrode's rhythmic noise
        5.0,  # sharpness: sines, pulse waves, band-limited noise
        0.2,  # slopes both up and down: square waves and saw teeth
        0.5,  # width: spikes
        0.5,  # time between its two extremes, over time at the rarer: square calibration pulses
    ]
)


def looks_like_ecg(values: Array, present: Mask, fs: float, gaps: Spans, offset: int) -> Mask:
    """(gaps,): whether a sharp, two-sided wave recurs around the gap, and near both its ends.

    `values` has no NaN, and begins at sample `offset` of its recording.
    """
    step = fs / FS
    first = np.floor(offset / step / BLOCK)
    count = int(np.ceil((offset + len(values)) / step / BLOCK) - first)
    grid = (first * BLOCK + np.arange(count * BLOCK)) * step - offset
    seen = present.take(grid.astype(np.int64), mode="clip")
    seen &= (grid >= 0) & (grid < len(values))
    coarse = average_at(values, grid, step)
    slope = np.gradient(coarse)
    smooth = np.convolve(slope, [1 / 9, 2 / 9, 3 / 9, 2 / 9, 1 / 9], "same")
    power = np.convolve(smooth**2, np.hanning(11), "same").reshape(count, BLOCK)
    peaks = power.argmax(1) + BLOCK * np.arange(count)  # each block's steepest wave
    signs = _signs(coarse, slope, smooth, peaks, seen.reshape(count, BLOCK))
    ends = np.clip((gaps - grid[0]) / step, 0, len(grid)).astype(np.int64)
    usual = running_median(signs, AROUND, MIN_BLOCKS).take(
        ends.sum(1) // (2 * BLOCK), 0, mode="clip"
    )
    beats = peaks[(signs >= LAXER * LEAST).all(1)]
    return (usual >= LEAST).all(1) & _between_beats(smooth, seen, beats, ends)


def _between_beats(smooth: Array, seen: Mask, beats: Indices, ends: Indices) -> Mask:
    """Whether the two seconds of signal on each side of a gap hold one of the beats near it.

    They do not where an electrode came off, or in a pause. The recording's end counts as a beat.
    """
    beats = beats[(beats >= HALF_BEAT) & (beats < len(smooth) - HALF_BEAT)]
    if not len(beats):
        return np.zeros(len(ends), dtype=bool)
    nearest = np.searchsorted(beats, ends[:, :1]) + np.arange(-KNOWN_BEATS, KNOWN_BEATS)
    known = beats.take(nearest, mode="clip")
    known[np.abs(known - ends[:, :1]) > 2 * AROUND * BLOCK] = -1
    before, after = (_found(smooth, seen, known, ends[:, at].copy(), 2 * at - 1) for at in (0, 1))
    return before & after


@compiled
def _found(smooth: Array, seen: Mask, known: Indices, starts: Indices, way: int) -> Mask:
    found = np.zeros(len(starts), np.bool_)
    for gap in range(len(starts)):
        at, left = starts[gap], BLOCK
        while left and HALF_BEAT <= at < len(smooth) - HALF_BEAT and not found[gap]:
            for beat in known[gap]:
                found[gap] |= beat >= 0 and _match(smooth, at, beat) >= MATCH
            at, left = at + way, left - seen[at]
        found[gap] |= left > 0
    return found


@compiled
def _match(smooth: Array, one: int, other: int) -> float:
    """How like the waves at two places are, in shape and in size: up to 1."""
    shared, energy = 0.0, 1e-12
    for by in range(-HALF_BEAT // 2, HALF_BEAT // 2 + 1):
        shared += smooth[one + by] * smooth[other + by]
        energy += smooth[one + by] ** 2 + smooth[other + by] ** 2
    return 2 * shared / energy


def _signs(coarse: Array, slope: Array, smooth: Array, peaks: Indices, seen: Mask) -> Array:
    """(blocks, signs), from the steepest wave of each block; NaN where most of it is missing."""
    around = peaks[:, None] + np.arange(-HALF_BEAT - SLIP, HALF_BEAT + SLIP + 1)
    waves, raw = (each.take(around, mode="clip") for each in (smooth, slope))
    up, down = waves.max(1), -waves.min(1)
    steepest = np.maximum(up, down) + 1e-9
    usual = (np.abs(smooth).reshape(seen.shape) * seen).sum(1) / np.maximum(seen.sum(1), 1)
    width = (raw[:, 1:] * raw[:, :-1]).sum(1) / ((raw**2).sum(1) + 1e-12)
    sharpness, balance = steepest / (usual + 1e-6), np.minimum(up, down) / steepest
    likeness, shapes = _likeness(waves, peaks), coarse.take(around, mode="clip")
    heights = (shapes - shapes.min(1, keepdims=True)) / (
        np.ptp(shapes, axis=1, keepdims=True) + 1e-9
    )
    low, high = (heights < EXTREME).sum(1), (heights > 1 - EXTREME).sum(1)
    between = (shapes.shape[1] - low - high) / np.maximum(np.minimum(low, high), 1)
    signs = np.stack(
        [likeness, (1 - width) / (1.0001 - likeness), sharpness, balance, width, between], 1
    )
    signs[seen.mean(1) < 0.4] = np.nan
    return signs


def _likeness(waves: Array, peaks: Indices) -> Array:
    """How like each wave is, in shape and in size, to the second most like it nearby: up to 1."""
    size = 2 * HALF_BEAT + 1
    slipped = sliding_window_view(waves, size, axis=1)
    energy = np.einsum("bsw,bsw->bs", slipped, slipped) + 1e-12
    alike = np.zeros((2, AROUND, len(waves)))
    for lag in range(1, min(AROUND + 1, len(waves))):
        shared = np.einsum("bsw,bw->bs", slipped[lag:], slipped[:-lag, SLIP])
        both = (2 * shared / (energy[lag:] + energy[:-lag, SLIP, None])).max(1)
        both *= peaks[lag:] - peaks[:-lag] > size  # not one wave, seen from two blocks
        alike[0, lag - 1, lag:], alike[1, lag - 1, :-lag] = both, both
    return np.sort(alike.reshape(-1, len(waves)), axis=0)[-2]
