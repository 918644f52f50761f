"""When each beat came, between samples, and how like the lead's normal beat it is."""

from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from reservoir_ebm.analysis.sharpness import sharpest, sharpness
from reservoir_ebm.core.arrays import Array, Array32, Indices
from reservoir_ebm.core.running import running_median
from reservoir_ebm.signals import envelopes
from reservoir_ebm.signals.kind import Beats

HALF_S, SHIFT_S = 0.1, 0.05  # of a beat's wave, and the most by which it is moved to fit
SLOPE_S = 0.012
AROUND = 5  # intervals on each side


@dataclass(frozen=True)
class NormalBeat:
    """The median `slopes` of the beats that came on time, and the place of the R peak in them.

    `sign` is that of the peak, `size` the height of a beat's envelope, and `sharp` its sharpness,
    or 0 for a pulse, which has no T wave.
    """

    slopes: Array
    peak: float
    sign: float
    size: float
    sharp: float
    shape: Beats
    fs: float

    @classmethod
    def of(
        cls, values: Array, at: Indices, sharp: Array32 | None, shape: Beats, fs: float, sign: float
    ) -> "NormalBeat":
        """From three beats or more. With a `sign` of 0, the peak is the larger, up or down."""
        intervals = np.diff(at).astype(np.float64)
        at = at[1:][intervals >= running_median(intervals, AROUND)]
        reach, slopes = np.r_[-round(HALF_S * fs) : round(HALF_S * fs) + 1], slopes_of(values, fs)
        for _ in range(2):
            median = np.median(slopes.take(at[:, None] + reach, mode="clip"), 0)
            at = np.rint(_fitted(slopes, at, median, fs)[0]).astype(np.int64)
        waves = values.take(at[:, None] + reach, mode="clip")
        wave = np.median(waves - np.median(waves, 1, keepdims=True), 0)
        wave -= np.linspace(wave[0], wave[-1], len(wave))  # a raised ST segment is no peak
        sign = sign or (1.0 if wave.max() > -wave.min() / 2 else -1.0)
        peak = 0 if shape.rising else reach[(sign * wave).argmax()]
        size = np.median(shape.envelope(values.astype(np.float32), fs).take(at, mode="clip"))
        usual = 0 if sharp is None else np.median(sharp.take(at, mode="clip"))
        return cls(median, float(peak), sign, float(size), float(usual), shape, fs)

    def time(self, values: Array, at: Indices) -> tuple[Array, Array]:
        """The sample of each beat that was found `at`, and its correlation with the normal."""
        places, likeness = _fitted(slopes_of(values, self.fs), at, self.slopes, self.fs)
        return places + self.peak, likeness

    def in_rows(self, rows: Array) -> list[Array]:
        """The beats in each of some stretches that are too short for a detector to learn on."""
        values, width = (rows - rows.mean()).ravel() / self.size, rows.shape[1]
        found = envelopes.peaks(self.shape.envelope(values.astype(np.float32), self.fs), self.fs)
        at = np.rint(found).astype(np.int64)
        if self.sharp:
            sharp = sharpness(values * (self.size / self.sharp), self.shape, self.fs)
            at = sharpest(at, sharp, self.fs)
        places = np.sort(self.time(values, at)[0])
        parts = np.split(places, places.searchsorted(width * np.arange(1, len(rows))))
        return [part - row * width for row, part in enumerate(parts)]


def slopes_of(values: Array, fs: float) -> Array32:
    return envelopes.slope(values.astype(np.float32), max(1, round(SLOPE_S * fs)))


def _fitted(slopes: Array32, at: Indices, normal: Array, fs: float) -> tuple[Array, Array]:
    shift, rows = max(round(SHIFT_S * fs), 1), np.arange(len(at))
    reach = len(normal) // 2 + shift
    near = slopes.take(at[:, None] + np.r_[-reach : reach + 1], mode="clip")
    waves = sliding_window_view(near, len(normal), 1)
    fits = np.einsum("bsw,w->bs", waves, normal.astype(np.float32)).astype(np.float64)
    best = fits.argmax(1).clip(1, 2 * shift - 1)
    before, top, after = (fits[rows, best + by] for by in (-1, 0, 1))
    between = (after - before) / (2 * np.maximum(2 * top - before - after, 1e-30))
    sizes = np.linalg.norm(waves[rows, best], axis=1) * np.linalg.norm(normal)
    return at + best - shift + between.clip(-1, 1), top / np.maximum(sizes, 1e-30)
