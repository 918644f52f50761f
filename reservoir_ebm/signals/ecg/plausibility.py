"""Whether the signal around a gap is an ECG at all.

Calibration was fitted on ECG, so it says nothing of anything else: a short gap in smooth noise
or in a sine wave is easy to fill, and must still not be called reliable.
"""

import numpy as np

from reservoir_ebm.core.arrays import Array, Array32, Indices, Mask, Spans
from reservoir_ebm.core.compiled import kernel
from reservoir_ebm.core.running import average_at, box_sums, running_median

FS = 200.0
BLOCK = 400  # steps; nearly every block holds a beat
HALF_BEAT, SLIP = 36, 5  # steps: half the compared stretch, and the play in aligning two
AROUND = 6  # blocks on each side of a gap that are asked, and with which each is compared
NEAR_S = (2 * AROUND + 3) * BLOCK / FS
MIN_BLOCKS = 2
KNOWN_BEATS = 3  # from each side of a gap, that are looked for close to it
MATCH = 0.75  # the likeness at which one is found
EXTREME = 0.25  # of a wave's range, at each end
SLOPE, SMOOTHING = np.array([1, 0, -1], "f") / 2, np.array([1, 2, 3, 2, 1], "f") / 9
BUMP = np.hanning(11).astype(np.float32)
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
    slope = np.convolve(coarse.astype(np.float32), SLOPE, "same")
    slope[0], slope[-1] = coarse[1] - coarse[0], coarse[-1] - coarse[-2]
    smooth = np.convolve(slope, SMOOTHING, "same")
    power = np.convolve(smooth**2, BUMP, "same").reshape(count, BLOCK)
    peaks = power.argmax(1) + BLOCK * np.arange(count)  # each block's steepest wave
    signs = _signs(coarse, slope, smooth, peaks, seen.reshape(count, BLOCK))
    ends = np.clip((gaps - grid[0]) / step, 0, len(grid)).astype(np.int64)
    usual = running_median(signs, AROUND, MIN_BLOCKS).take(
        ends.sum(1) // (2 * BLOCK), 0, mode="clip"
    )
    beats = peaks[(signs >= LAXER * LEAST).all(1)]
    return (usual >= LEAST).all(1) & _between_beats(smooth, seen, beats, ends)


def _between_beats(smooth: Array32, seen: Mask, beats: Indices, ends: Indices) -> Mask:
    """Whether the two seconds of signal on each side of a gap hold one of the beats near it.

    They do not where an electrode came off, or in a pause. The recording's end counts as a beat.
    """
    beats = beats[(beats >= HALF_BEAT) & (beats < len(smooth) - HALF_BEAT)]
    if not len(beats):
        return np.zeros(len(ends), dtype=bool)
    nearest = np.searchsorted(beats, ends[:, :1]) + np.arange(-KNOWN_BEATS, KNOWN_BEATS)
    known = beats.take(nearest, mode="clip")
    known[np.abs(known - ends[:, :1]) > 2 * AROUND * BLOCK] = -1
    energies, found = (
        box_sums(smooth**2, HALF_BEAT // 2, HALF_BEAT // 2),
        np.zeros(ends.shape, bool),
    )
    _find(smooth, energies, seen, known, ends, found)
    return found[:, 0] & found[:, 1]


@kernel
def _find(
    smooth: Array32, energies: Array32, seen: Mask, known: Indices, ends: Indices, found: Mask
) -> None:
    """Two waves are alike, in shape and in size, by 2 a·b / (a·a + b·b)."""
    for gap in range(len(ends)):
        for side in range(2):
            at, left, done = ends[gap, side], BLOCK, False
            while left and HALF_BEAT <= at < len(smooth) - HALF_BEAT and not done:
                for each in range(known.shape[1]):
                    beat, shared = known[gap, each], np.float32(0)
                    needed = MATCH / 2 * (energies[at] + energies[beat]) + 1e-12
                    if beat >= 0 and energies[at] * energies[beat] >= needed * needed:
                        own, other = smooth[at - HALF_BEAT // 2 :], smooth[beat - HALF_BEAT // 2 :]
                        for by in range(HALF_BEAT + 1):
                            shared += own[by] * other[by]
                        done |= shared >= needed
                at, left = at + 2 * side - 1, left - seen[at]
            found[gap, side] = done or left > 0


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
    size, block = 2 * HALF_BEAT + 1, np.arange(len(waves))[:, None]
    slipped = waves[:, np.arange(2 * SLIP + 1)[:, None] + np.arange(size)]
    energy, earlier = np.vecdot(slipped, slipped) + 1e-12, block - np.arange(1, AROUND + 1)
    own, theirs = (
        slipped[:, SLIP].take(earlier, 0, mode="clip"),
        energy[:, SLIP].take(earlier, mode="clip"),
    )
    both = (2 * (slipped @ own.mT) / (energy[..., None] + theirs[:, None])).max(1)
    apart = peaks[:, None] - peaks.take(earlier, mode="clip")
    both *= (earlier >= 0) & (apart > size)  # not one wave, seen from two blocks
    alike = np.zeros((len(waves) + AROUND, 2, AROUND))
    alike[AROUND:, 0], alike[earlier + AROUND, 1, np.arange(AROUND)] = both, both
    return np.sort(alike[AROUND:].reshape(len(waves), -1))[:, -2]
