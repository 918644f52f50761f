"""What is drawn of a lead and of a gap in it. `plot` and the HTML report only trace it."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from reservoir_ebm.core.arrays import Array, Signal, Spans
from reservoir_ebm.core.gaps import Fill
from reservoir_ebm.core.spans import as_spans, mask_of, overlapping, union

MEASURED = "#222b36"
# From least to most trusted. Okabe and Ito's colours, which the colour-blind can tell apart.
COLOURS = {"left_open": "#7a828c", "uncertain": "#d55e00", "kept": "#a9488a", "reliable": "#0072b2"}
CONTEXT_S = 1.5
OVERVIEW_COLUMNS, QUALITY_COLUMNS = 1000, 60
QUALITY = "#8fb9a0"
BLOCK_S, BLOCKS = 5.0, 200  # a block holds a beat or a breath; so many give the usual height
BULK, REACH = 2.0, 1.25  # usual heights: the most that the bulk strays, and what shows beyond it


class Stretch(NamedTuple):
    """Samples that are not plain measurement."""

    start: int
    stop: int
    kind: str  # a verdict, or "earlier" for a fill that the file held
    fill: Fill | None = None


class CloseUp(NamedTuple):
    """Each array is as long as the `window`, and NaN where it has nothing to draw."""

    window: slice
    stretches: list[Stretch]
    measured: Signal
    replaced: Signal  # damage that was filled over
    lines: dict[str, Array]  # by the stretches' kind
    bands: dict[str, Signal]  # (2, samples): the interval
    limits: tuple[float, float]


class LeadDrawing:
    def __init__(self, values: Signal, fs: float, stretches: Iterable[Stretch]) -> None:
        self.values, self.fs = values, fs
        self.stretches = sorted(stretches, key=lambda stretch: stretch.start)
        self.lost = as_spans(stretch[:2] for stretch in self.stretches)
        self.height = _usual_height(values, fs, self.lost)

    def distrust(self, verdict: str, error: float, samples: int) -> tuple[int, float, int]:
        """Sorts the least trusted first: by verdict, then by expected error, then by length."""
        return list(COLOURS).index(verdict), -float(np.nan_to_num(error / self.height)), -samples

    def overview(self) -> tuple[Signal, Signal, tuple[float, float]]:
        """The `envelope` of the whole lead, and the limits within which to draw it."""
        at, points = envelope(self.values, OVERVIEW_COLUMNS)
        reach, (starts, stops) = len(self.values) / OVERVIEW_COLUMNS, self.lost.T
        hurt = stops.searchsorted(at - reach) < starts.searchsorted(at + reach)
        sound = points[~np.isnan(points) & ~hurt]
        drift = float(np.ptp(np.quantile(sound, [0.1, 0.9]))) if len(sound) else 0.0
        return (
            at,
            points,
            _view(points, max(self.height, drift) / 2, np.where(hurt, np.nan, points)),
        )

    def close_up(self, start: int, stop: int, context_s: float) -> CloseUp:
        margin = max(round(context_s * self.fs), (stop - start) // 4)
        window = slice(max(0, start - margin), min(len(self.values), stop + margin))
        near = self.stretches[overlapping(self.lost, window.start, window.stop)]
        given = self.values[window].astype(np.float64)
        whole, measured, bands = given.copy(), given.copy(), dict[str, Signal]()
        places = [slice(max(s.start - window.start, 0), s.stop - window.start) for s in near]
        for (first, _, kind, fill), here in zip(near, places, strict=True):
            measured[here] = np.nan
            if fill and kind != "left_open":
                there = slice(max(window.start - first, 0), window.stop - first)
                band = bands.setdefault(kind, np.full((2, len(whole)), np.nan))
                whole[here] = fill.values[there]
                band[:, here] = (fill.lower[there], fill.upper[there])
        lines = {s.kind: np.full_like(whole, np.nan) for s in near if s.kind != "left_open"}
        for stretch, here in zip(near, places, strict=True):
            if stretch.kind in lines:
                reach = stretch.kind != "kept"  # a fill is drawn one sample on, to meet the rest
                joined = slice(max(here.start - reach, 0), here.stop + reach)
                lines[stretch.kind][joined] = whole[joined]
        limits = _view(np.concatenate([whole, *bands.values()], axis=None), self.height, measured)
        replaced = np.where(whole != given, given, np.nan)
        return CloseUp(window, near, measured, replaced, lines, bands, limits)


def quality(lost: Spans, size: int) -> Array:
    """The share of each stretch of a lead that is measured and undamaged."""
    edges = np.concatenate([[0], union(lost).ravel(), [size]])
    sound = np.r_[0, np.cumsum(np.diff(edges) * (np.arange(len(edges) - 1) % 2 == 0))]
    places = np.linspace(0, size, QUALITY_COLUMNS + 1)
    return np.diff(np.interp(places, edges, sound)) / np.diff(places)


def envelope(values: Signal, columns: int) -> tuple[Signal, Signal]:
    """At most two points a column, the least and the greatest, so that no peak is lost."""
    if len(values) <= 2 * columns:
        return np.arange(len(values), dtype=np.float64), values
    edges = np.linspace(0, len(values), columns, endpoint=False).astype(np.int64)
    low, high = np.fmin.reduceat(values, edges), np.fmax.reduceat(values, edges)
    falling = values[edges] > values[np.append(edges[1:], len(values)) - 1]
    pairs = np.column_stack([np.where(falling, high, low), np.where(falling, low, high)])
    return (edges[:, None] + np.array([0, 0.5]) * len(values) / columns).ravel(), pairs.ravel()


def _usual_height(values: Signal, fs: float, damaged: Spans) -> float:
    """A lead's median range over a few seconds, which no artefact sways."""
    block, ranges = round(BLOCK_S * fs), []
    for start in range(0, len(values), block * (len(values) // (block * BLOCKS) + 1)):
        part = values[start : start + block]
        near = damaged[overlapping(damaged, start, start + block)]
        part = part[~np.isnan(part) & ~mask_of(near - start, len(part))]
        ranges += [np.ptp(part)] if len(part) else []
    return float(np.median(ranges) or max(ranges) or 1.0) if ranges else 1.0


def _view(values: Signal, height: float, trusted: Signal) -> tuple[float, float]:
    """The limits of a drawing: all of the `values`, but for what would dwarf the signal.

    `trusted` is the same with NaN in place of the damage.
    """
    if np.isnan(trusted).all():
        trusted = values
    if np.isnan(trusted).all():
        return 0.0, 1.0
    sides, (first, middle, last) = np.array([-1, 1]), np.nanquantile(trusted, [0.1, 0.5, 0.9])
    low, high = np.clip([first, last], *(middle + BULK * height * sides)) + REACH * height * sides
    return float(max(np.nanmin(values), low)), float(min(np.nanmax(values), high))
