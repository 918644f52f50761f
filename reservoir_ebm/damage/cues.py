"""What the network is shown of a lead: its wave, its roughness, and whether its shapes recur.

Nothing here depends on the lead's unit, level or rate.
"""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from reservoir_ebm.core.arrays import Array, Array32, Mask, Signal
from reservoir_ebm.core.compiled import kernel
from reservoir_ebm.core.resampling import interpolate_linear
from reservoir_ebm.core.running import average_at, box_means, running_median

FRAME_S, FRAME = 0.1, 8  # a frame's length, and its samples
WAVE_FS = FRAME / FRAME_S
SMOOTH_S, LEVEL_S, QUICK_S = 0.025, 2.0, 0.3
BLOCK, BLOCKS_AROUND = 20, 30  # the usual height is that of 2 s blocks, within a minute each way
NEAREST, RAPID, FARTHEST = 12, 48, 800  # lags at which a shape may recur: 0.15, 0.6 and 10 s
LAGS = 2 * FARTHEST + 1
BEAT, RUN = 3, 9  # the frames that are compared
BASELINE_S, STEP, STEPS_AROUND = 0.4, 5, 20  # the usual baseline is that of 10 s each way
GAIN, FLOOR = 4, 1e-4
CUES = FRAME + 8

Bits = NDArray[np.int32]


def cues_of(signal: Signal, fs: float, is_pulse: bool) -> tuple[Array32, Array]:
    """(frames, CUES), with the wave's samples first; and how far the baseline is thrown.

    A frame that holds NaN is all zero.
    """
    frames = int(np.ceil(len(signal) / (FRAME_S * fs)))
    values = interpolate_linear(signal)
    values -= values.mean()
    values /= np.abs(values).max() or 1.0
    centres = (np.arange(frames) + 0.5) * FRAME_S * fs
    known = average_at(1.0 * np.isnan(signal), centres, FRAME_S * fs) < 0.25
    fine = np.abs(_detail(values.astype(np.float32), SMOOTH_S * fs)).astype(np.float64)
    roughness = average_at(fine, centres, FRAME_S * fs)
    places = (np.arange(frames * FRAME) + 0.5) * fs / WAVE_FS
    wave = _detail(average_at(values, places, SMOOTH_S * fs).astype(np.float32), LEVEL_S * WAVE_FS)
    height = _usual_height(wave, known)
    baseline = np.where(known, average_at(values, centres, BASELINE_S * fs), np.nan)
    thrown = _thrown(baseline, height)
    wave = (wave.reshape(frames, FRAME) * (known / height)[:, None]).astype(np.float32)
    sizes = np.c_[_recurrence(_detail(wave.ravel(), QUICK_S * WAVE_FS)), (roughness / height) ** 2]
    marks = np.broadcast_to([1.0, is_pulse], (frames, 2))
    cues = np.c_[
        np.arcsinh(GAIN * wave), np.log(sizes + FLOOR * np.r_[[1] * 5, 0.01]) / 3 + 1, marks
    ]
    return (cues * known[:, None]).astype(np.float32), thrown


def swings_in(cues: Array32) -> Array32:
    """The wave's range within each frame."""
    return np.ptp(np.sinh(cues[:, :FRAME]), axis=1) / GAIN


def roughness_in(cues: Array32) -> Array32:
    """The size of what is too quick for the wave to show, such as hum."""
    return np.exp(1.5 * (cues[:, -3] - 1))


def _thrown(baseline: Array, height: Array) -> Array:
    """In the greatest height nearby, since beside a dead stretch the usual may be the noise's."""
    near = sliding_window_view(np.pad(height[::BLOCK], BLOCKS_AROUND), 2 * BLOCKS_AROUND + 1)
    usual = np.repeat(running_median(baseline[::STEP], STEPS_AROUND), STEP)[: len(baseline)]
    return np.nan_to_num(np.abs(baseline - usual)) / np.repeat(near.max(1), BLOCK)[: len(usual)]


def _detail(values: Array32, width: float) -> Array32:
    """Less their mean over about `width` samples."""
    return values - box_means(values, max(1, round(width / 2)))


def _usual_height(wave: Array32, known: Mask) -> Array:
    firsts = np.arange(0, len(known), BLOCK)
    ranges = np.maximum.reduceat(wave, firsts * FRAME) - np.minimum.reduceat(wave, firsts * FRAME)
    enough = (np.add.reduceat(known, firsts, dtype=np.int32) >= BLOCK / 2) & (ranges > 0)
    if not enough.any():
        return np.full(len(known), ranges.max() or 1.0)
    usual = running_median(ranges[enough].astype(np.float64), BLOCKS_AROUND)
    return np.interp(np.arange(len(known)), firsts[enough] + BLOCK / 2, usual)


def _recurrence(wave: Array32) -> Array32:
    """(frames, 5), all sums of squares.

    Of a beat's length and of a run's; what is left of each, less the most like stretch nearby;
    and what is left of the run, less the most like at a rapid rhythm's distance.
    """
    frames = wave.reshape(-1, FRAME)
    own = np.pad(np.einsum("fs,fs->f", frames, frames), RUN // 2)
    near = np.stack([own[shift : shift + len(frames)] for shift in range(RUN)])
    padded = np.pad(wave, (FARTHEST, FARTHEST + RUN * FRAME))
    apart, sums = np.zeros(RUN * LAGS, np.float32), np.empty(2 * LAGS, np.float32)
    least = np.empty((len(frames), 3), np.int32)
    _least_apart(padded, apart, sums, sums.view(np.int32), least)
    beat = near[(RUN - BEAT) // 2 : (RUN + BEAT) // 2]
    return np.c_[beat.sum(0), near.sum(0), least.view(np.float32)]


@kernel
def _least_apart(padded: Array32, apart: Array32, sums: Array32, bits: Bits, least: Bits) -> None:
    """`apart` holds the last `RUN` frames' distances at each lag, and `sums` a beat's and a run's.

    Floats that are not negative rank as their `bits` do, and integers compare many at a time.
    """
    for frame in range(len(least) + RUN // 2):
        near, row = padded[frame * FRAME :], apart[frame % RUN * LAGS :]
        for lag in range(LAGS):
            total = np.float32(0)
            for at in range(FRAME):
                step = near[lag + at] - near[FARTHEST + at]
                total += step * step
            row[lag] = total
        middle = frame - RUN // 2
        if middle < 0:
            continue
        for lag in range(LAGS):
            beat = run = np.float32(0)
            for at in range(BEAT):
                beat += apart[np.uint64((middle - BEAT // 2 + at) % RUN * LAGS + lag)]
            for at in range(RUN):
                run += apart[at * LAGS + lag]
            sums[lag], sums[LAGS + lag] = beat, run
        for cue in range(3):
            centre, reach = FARTHEST + LAGS * (cue > 0), RAPID if cue == 2 else FARTHEST
            before, after = bits[centre - reach :], bits[centre + NEAREST :]
            lowest = before[0]
            for lag in range(reach - NEAREST + 1):
                lower = before[lag] if before[lag] < after[lag] else after[lag]
                lowest = lower if lower < lowest else lowest
            least[middle, cue] = lowest
