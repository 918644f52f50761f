"""The window around a gap, at the observers' own rate, and the way back."""

from dataclasses import dataclass

import numpy as np

from reservoir_ebm.core.arrays import Array
from reservoir_ebm.core.running import average_at
from reservoir_ebm.heads.strip import Strip


@dataclass(frozen=True)
class Window:
    """`values` are the strip's at `positions`, less `level`; the gap is `start` to `stop`."""

    strip: Strip
    index: int  # of the strip, in its batch
    gap: tuple[int, int]
    sides: tuple[bool, bool]
    positions: Array
    step: float
    start: int
    stop: int
    level: float
    values: Array

    def sample(self, signal: Array) -> Array:
        """Another signal of the strip's shape, on the window's positions and level."""
        return _resampled(signal, self.positions, self.step) - self.level

    def line(self) -> Array:
        """The straight bridge across the gap."""
        return self.values[self.start : self.stop]

    def stretch(self, curve: Array, pinned: bool) -> Array:
        """A curve over the gap, at the strip's rate. If `pinned`, it is 0 just outside the gap."""
        first, last = self.gap
        knots = np.linspace(first - 1, last, len(curve) + 2)
        ends = np.where(np.array(self.sides) & pinned, 0.0, curve[[0, -1]])
        # A gap shorter than one step bends less than the step that stands for it.
        bend = min(1.0, (last - first + 1) / (2 * self.step)) ** 2
        return bend * np.interp(np.arange(first, last), knots, np.r_[ends[0], curve, ends[1]])


def windows_of(strip: Strip, index: int, fs: float, size: int, centred: bool) -> list[Window]:
    """One window per gap: the whole strip if it has at most `size` steps, else half each side."""
    step, length = strip.fs / fs, len(strip.values)
    context = size if length <= size * step else size // 2
    windows = []
    for (first, last), sides in zip(strip.gaps.tolist(), strip.sides().tolist(), strict=True):
        before = min(context, int(np.ceil(first / step)))
        inside = max(1, round((last - first + 1) / step) - 1)
        after = min(context, int(np.ceil((length - last) / step)))
        positions = first - 1 + step * np.arange(1 - before, inside + after + 1)
        values = _resampled(strip.values, positions, step)
        level = float(values.mean()) if centred else 0.0
        span = before, before + inside
        place = strip, index, (first, last), tuple(sides), positions, step
        windows.append(Window(*place, *span, level, values - level))
    return windows


def _resampled(signal: Array, positions: Array, step: float) -> Array:
    if step == 1:
        return signal[int(positions[0]) :][: len(positions)]
    return average_at(signal, positions, step)
