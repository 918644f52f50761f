"""A recording's tachogram and its least sure stretches, as plain values that a receipt can keep.

Their size does not grow with the recording's length. Places are in units of a picture `WIDTH` wide.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from reservoir_ebm.analysis.beats import Beats
from reservoir_ebm.core.arrays import Array, Signal
from reservoir_ebm.core.spans import overlapping
from reservoir_ebm.imputation.drawing import envelope
from reservoir_ebm.recordings import Recording
from reservoir_ebm.recordings.events import Event
from reservoir_ebm.reports.pages import path

Picture = dict[str, Any]

WIDTH, HEIGHT, STRIP_HEIGHT = 1000, 150, 70
ROUND = (1, 2, 3, 5, 6, 10)  # steps between ticks, times a power of ten
DOT = 3  # marks that are nearer than this are drawn as one
STRIPS, STRIP_BEATS, LONGEST_STRIP_S = 3, 10, 12.0
MOST_CONDITIONS, LETTER = 200, 7  # that are drawn; and the width of a letter of a name


def pictures_of(beats: Beats, conditions: Sequence[Event], recording: Recording | None) -> Picture:
    pictures: Picture = {"source": beats.source, "tachogram": None, "strips": []}
    known = beats.intervals[~np.isnan(beats.intervals)]
    strip_s = (
        min(STRIP_BEATS * np.median(known), LONGEST_STRIP_S) if len(known) else LONGEST_STRIP_S
    )
    starts = _least_sure(beats, strip_s) if recording else []
    if recording:
        signal = recording.signal[:, beats.lead or 0]
        pictures["fs"] = recording.fs
        pictures["strips"] = [
            _strip(beats, signal, recording.fs, at, at + strip_s) for at in starts
        ]
    if len(known):
        pictures["tachogram"] = _tachogram(beats, conditions, np.array(starts) + strip_s / 2)
    return pictures


def _tachogram(beats: Beats, conditions: Sequence[Event], strips: Array) -> Picture:
    span, ms = (beats.start_s, beats.stop_s), 1000 * beats.intervals
    low, high = np.nanquantile(ms, [0.02, 0.98])
    counted, margin = ms[beats.nn], 0.1 * (high - low) + 0.02 * high
    limits = counted.max(initial=high) + margin, max(counted.min(initial=low) - margin, 0)
    xs, ys = _placed(beats.times, span, WIDTH), _placed(ms, limits, HEIGHT)
    at, line = envelope(np.where(beats.nn, ys, np.nan), WIDTH // 2)
    runs = np.isnan(ms).cumsum()[at.astype(np.int64)]
    line = np.where(np.diff(runs, prepend=0) > 0, np.nan, line) if len(at) < len(ms) else line
    ectopic = beats.ectopic | np.roll(beats.ectopic, 1)
    alone = beats.nn & ~np.roll(beats.nn, 1) & ~np.roll(beats.nn, -1)
    kinds = {"counted": alone, "ectopic": ~beats.nn & ectopic, "left": ~beats.nn & ~ectopic}
    bands = []
    for start_s, stop_s, label in conditions[:MOST_CONDITIONS]:
        left, right = _placed(np.array([start_s, stop_s]), span, WIDTH).tolist()
        bands.append((left, right - left, label, str(label)[: int((right - left) / LETTER)]))
    return {
        "line": path(np.interp(at, np.arange(len(xs)), xs), line),
        "dots": {name: _dots(xs[mask], ys[mask]) for name, mask in kinds.items()},
        "lost": _bands(beats.breaks[beats.breaks[:, 0] > beats.start_s], span),
        "conditions": bands,
        "strips": _placed(strips, span, WIDTH).tolist(),
        "across": _ticks(span, WIDTH, 10),
        "up": _ticks(limits, HEIGHT, 4),
    }


def _least_sure(beats: Beats, strip_s: float) -> list[float]:
    """The starts of the stretches in which most labels could go either way."""
    chances = np.array([beats.normal, beats.trusted])
    doubts = (4 * chances * (1 - chances)).sum(0) * beats.seen + 0.1 * ~beats.nn * (
        beats.times > beats.times[:1].sum()
    )
    totals, starts = np.r_[0, doubts.cumsum()], list[float]()
    lefts = (beats.times - strip_s / 2).clip(0, max(beats.stop_s - strip_s, 0))
    scores = doubts + np.diff(totals[beats.times.searchsorted([lefts, lefts + strip_s])], axis=0)[0]
    while len(starts) < STRIPS and scores.max(initial=-1) >= 0:
        starts.append(float(lefts[scores.argmax()]))
        scores[np.abs(lefts - starts[-1]) < strip_s] = -1
    return sorted(starts) or [0.0]


def _strip(beats: Beats, signal: Signal, fs: float, start_s: float, stop_s: float) -> Picture:
    first, span = round(start_s * fs), (start_s, stop_s)
    at, values = envelope(signal[first : round(stop_s * fs)], WIDTH // 2)
    known, shown = values[np.isfinite(values)], slice(*beats.times.searchsorted(span))
    limits = (known.max(), known.min()) if len(known) else (1.0, 0.0)
    kinds = np.select([~beats.seen, beats.ectopic], ["inferred", "ectopic"], "counted")[shown]
    times, intervals = beats.times[shown], beats.intervals[shown]
    xs, before = _placed(times, span, WIDTH), _placed(times - intervals, span, WIDTH)
    left_out = ~beats.nn[shown] & ~np.isnan(intervals)
    return {
        "line": path(
            _placed((first + at) / fs, span, WIDTH), _placed(values, limits, STRIP_HEIGHT)
        ),
        "beats": list(zip(xs.tolist(), times.round(3).tolist(), kinds.tolist(), strict=True)),
        "left": np.c_[before, xs - before][left_out].tolist(),
        "lost": _bands(beats.unmeasured[overlapping(beats.unmeasured, *span)], span),
    }


def _placed(values: Array | Signal, limits: tuple[float, float], size: int) -> Array:
    first, last = limits
    places: Array = np.rint(size * (values - first) / (last - first or 1)).clip(0, size)
    return places


def _ticks(limits: tuple[float, float], size: int, count: int) -> list[tuple[float, str]]:
    """At round values, which cut the range into at most `count` parts."""
    low, high = sorted(limits)
    least = (high - low) / count or 1
    steps = np.array(ROUND) * 10 ** np.floor(np.log10(least))
    step = steps[steps.searchsorted(least)]
    values = step * np.arange(np.ceil(low / step), high // step + 1)
    places = _placed(values, limits, size).tolist()
    return [(place, f"{value:zg}") for place, value in zip(places, values, strict=True)]


def _dots(xs: Array, ys: Array) -> str:
    places = np.c_[xs, ys][np.isfinite(ys)]
    _, first = np.unique(places // DOT, axis=0, return_index=True)
    return "".join(f"M{x:.0f} {y:.0f}h0" for x, y in places[first].tolist())


def _bands(spans: Array, limits: tuple[float, float]) -> list[list[float]]:
    """The left edge and the width of each."""
    lefts, rights = np.unique(_placed(spans, limits, WIDTH), axis=0).T
    bands: list[list[float]] = np.c_[lefts, np.maximum(rights - lefts, 1)].tolist()
    return bands
