"""The beats of one filled lead, with what the draws say of those that were not measured."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from reservoir_ebm.analysis.dwarfed import are_beats, dwarfed
from reservoir_ebm.analysis.ectopy import oddness
from reservoir_ebm.analysis.sharpness import sharpest, sharpness
from reservoir_ebm.analysis.timing import NormalBeat
from reservoir_ebm.core.arrays import Array, Mask, Signal, Spans
from reservoir_ebm.core.resampling import interpolate_linear
from reservoir_ebm.core.spans import mask_of, overlapping
from reservoir_ebm.signals import envelopes
from reservoir_ebm.signals.envelopes import REFRACTORY_S
from reservoir_ebm.signals.kind import Beats

if TYPE_CHECKING:
    import pandas as pd

PIECE_S, MARGIN_S = 300.0, 10.0  # a piece has a normal beat of its own
EDGE_S = 0.04  # a beat this near to an unmeasured sample is partly unmeasured
BESIDE_S = 0.6  # of the signal on each side of a draw
SURE_S, SURE_COUNT = 0.004, 0.9  # a fill's interval counts as measured if the draws agree so well
ALIKE = 0.9
DRAWS = 20


@dataclass(frozen=True)
class BeatSeries:
    """Times are in seconds, and `drawn` holds those of each whole draw.

    `unmeasured` spans were filled, or are among the `breaks`, where nothing is known.
    `doubts` are NaN for the beats of a fill that has no draws.
    """

    times: Array
    likeness: Array
    doubts: Array
    drawn: list[Array]
    unmeasured: Array
    breaks: Array
    seconds: float

    @classmethod
    def of(
        cls,
        signal: Signal,
        fs: float,
        shape: Beats,
        unmeasured: Spans,
        breaks: Spans,
        draws: Iterable[tuple[int, Array]],
    ) -> "BeatSeries":
        """`draws` are, in order, the first sample of a gap and its `(DRAWS, samples)` values."""
        places, likeness, normals = _found(signal, fs, shape, breaks)
        edge, beside = EDGE_S * fs, round(BESIDE_S * fs)
        doubts = np.where(_touch(unmeasured, places - edge, places + edge), np.nan, 1 / 12**0.5)
        redrawn = np.zeros(len(places), bool)
        drawn: list[list[Array]] = [[] for _ in range(DRAWS)]
        for start, values in draws:
            stop, first = start + values.shape[1], max(start - beside, 0)
            if (normal := normals.get(start // round(PIECE_S * fs))) is None:
                continue
            rows = np.tile(_bridged(signal, first, stop + beside, breaks), (DRAWS, 1))
            rows[:, start - first : stop - first] = values + rows[0, start - first] - signal[start]
            found = [each + first for each in normal.in_rows(rows)]
            own = slice(*places.searchsorted([start - edge, stop + edge]))
            redrawn[own] = True
            doubts[own] = np.hypot(_spread(places[own], found, beside), 1 / 12**0.5)
            for kept, each in zip(drawn, found, strict=True):
                kept.append(each[(each >= start - edge) & (each < stop + edge)])
        whole = [np.sort(np.concatenate([places[~redrawn], *each])) / fs for each in drawn]
        whole = [each[_distinct(each)] for each in whole]
        return cls(
            places / fs,
            likeness,
            doubts / fs,
            whole,
            unmeasured / fs,
            breaks / fs,
            len(signal) / fs,
        )

    def intervals_of(self, times: Array) -> Array:
        """The one that ends in each beat: NaN for the first, and across a break."""
        intervals = np.diff(times, prepend=np.nan)
        return np.where(_touch(self.breaks, times - intervals, times), np.nan, intervals)

    @cached_property
    def intervals(self) -> Array:
        return self.intervals_of(self.times)

    @cached_property
    def oddness(self) -> tuple[Array, Array]:
        """Of each beat, and of the interval that ends in it: see `ectopy.oddness`."""
        return oddness(self.intervals, self.likeness) if len(self.times) else (self.times,) * 2

    @cached_property
    def filled(self) -> Mask:
        return _touch(self.unmeasured, self.times - EDGE_S, self.times + EDGE_S)

    @cached_property
    def sure(self) -> Mask:
        """The intervals that were measured, or that the draws leave in no doubt."""
        timed = ~self.filled | (self.doubts <= SURE_S)
        counts = [np.diff(each.searchsorted(self.times + EDGE_S), prepend=0) for each in self.drawn]
        agreed = np.mean(np.equal(counts, 1), 0) >= SURE_COUNT
        return timed & np.roll(timed, 1) & agreed & ~np.isnan(self.intervals)

    def muddled(self, beats: slice = slice(None)) -> bool:
        """Whether most of them are odd, so that those that pass for normal may be anything."""
        odd = self.oddness[0][beats] > 1
        return bool(2 * odd.sum() > len(odd))

    def measured_share(self, start_s: float, stop_s: float) -> float:
        own = self.unmeasured[overlapping(self.unmeasured, start_s, stop_s)].clip(start_s, stop_s)
        return max(1 - float(np.diff(own).sum()) / (stop_s - start_s), 0.0)

    def table(self) -> "pd.DataFrame":
        import pandas as pd

        beats, intervals = self.oddness
        return pd.DataFrame(
            {
                "time_s": self.times,
                "filled": self.filled,
                "ectopic": beats > 1,
                "doubt_s": self.doubts,
                "rr_ms": 1000 * self.intervals,
                "nn": self.sure & (intervals <= 1) & (not self.muddled()),
            }
        )


def _found(
    signal: Signal, fs: float, shape: Beats, breaks: Spans
) -> tuple[Array, Array, dict[int, NormalBeat]]:
    """The beats' samples and likeness, and the normal beat of each piece that has one."""
    piece, margin, edge = round(PIECE_S * fs), round(MARGIN_S * fs), EDGE_S * fs
    parts, normals, sign = [np.empty((2, 0))], {}, 0.0
    for start in range(0, len(signal), piece):
        first = max(min(start, len(signal) - piece) - margin, 0)
        values = _bridged(signal, first, start + piece + margin, breaks)
        known = ~mask_of(
            breaks[overlapping(breaks, first, first + len(values))] - first, len(values)
        )
        envelope = shape.relative_envelope(values.astype(np.float32), known, fs, first)
        at = np.rint(envelopes.peaks(envelope, fs)).astype(np.int64)
        sharp, unsure = None if shape.rising else sharpness(values, shape, fs), at[:0]
        if sharp is not None:
            relative = sharp / envelopes.usual_peak(sharp, known, fs, first)
            at = sharpest(at, relative, fs)
            small, unsure = dwarfed(values, at, envelope, relative, fs)
            at = np.union1d(at, small)
        at = at[known[at]]
        if len(at) < 3:
            continue
        normal = normals[start // piece] = NormalBeat.of(values, at, sharp, shape, fs, sign)
        places, likeness = normal.time(values, at)
        # After a wave that may be the normal beat, this one may be ectopic, whatever its likeness.
        likeness[np.isin(np.arange(len(at)), at.searchsorted(unsure))] = 0
        if shape.detector:
            # The envelope finds wide beats that the detector misses, and it finds lone small ones.
            detected = shape.detector(values, fs)
            more, alike = normal.time(values, detected)
            near = np.c_[places - REFRACTORY_S * fs, places + REFRACTORY_S * fs]
            new = (alike > ALIKE) & ~_touch(near, more, more)
            if new.any() and are_beats(values, detected[new], at, fs):
                places, likeness = np.r_[places, more[new]], np.r_[likeness, alike[new]]
        places, sign = places + first, normal.sign
        own = (places >= start - edge * (start > 0)) & (places < min(start + piece, len(signal)))
        own &= ~_touch(breaks, places - edge, places + edge)
        parts.append(np.stack([places[own], likeness[own]]))
    found = np.hstack(parts)
    found = found[:, found[0].argsort()]
    places, likeness = found[:, _distinct(found[0] / fs)]
    return places, likeness, normals


def _bridged(signal: Signal, first: int, last: int, breaks: Spans) -> Array:
    """Those samples about their mean, with a straight line across each break."""
    part = signal[first:last]
    broken = mask_of(breaks[overlapping(breaks, first, last)] - first, len(part))
    values = interpolate_linear(np.where(broken, np.nan, part))
    return values - values.mean()


def _distinct(times: Array) -> Mask:
    return np.diff(times, prepend=-np.inf) > REFRACTORY_S / 2


def _touch(spans: Spans | Array, starts: Array, stops: Array) -> Mask:
    return spans[:, 1].searchsorted(starts, "right") < spans[:, 0].searchsorted(stops)


def _spread(places: Array, draws: list[Array], most: float) -> Array:
    """The root mean square distance from each place to each draw's nearest beat."""
    apart = [np.abs(places[:, None] - each).min(1, initial=most) for each in draws]
    return np.sqrt(np.mean(np.square(apart), 0))
