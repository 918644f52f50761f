"""What the rest of the package may ask of a kind of signal."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import numpy as np

from reservoir_ebm.core.arrays import Array, Array32, Indices, Mask, Signal, Spans
from reservoir_ebm.core.gaps import MAX_GAP_S
from reservoir_ebm.core.ragged import Ragged
from reservoir_ebm.core.resampling import interpolate_linear
from reservoir_ebm.signals import envelopes

KindName = Literal["ecg", "ppg", "pressure", "respiration", "eeg", "other"]
# Values with no NaN, which of them are there, the rate, the gaps, and the first sample's place in
# its recording -> for each gap, whether the signal around it looks like this kind.
Plausibility = Callable[[Array, Mask, float, Spans, int], Mask]

BEAT_TOLERANCE_S = 0.05
HIGHEST = 1e6  # usual beats: a spike in a flat line counts for no more, so that squares stay finite


@dataclass(frozen=True)
class Beats:
    """How the heartbeat shows: in the slope over `slope_s` each way, smoothed over `energy_s`."""

    slope_s: float
    energy_s: float
    rising: bool
    delay_s: float = 0.0  # its usual lag behind the QRS complex
    precision: float = 1.0  # the weight of its times, against an ECG's of the same contrast
    sways: bool = False  # whether its baseline follows breathing enough to be foretold
    detector: Callable[[Array, float], Indices] | None = None  # an outside one, to judge fills by

    def slope(self, values: Array32, fs: float, rows: Ragged | None = None) -> Array32:
        return envelopes.slope(values, max(1, round(self.slope_s * fs)), rows)

    def envelope(self, values: Array32, fs: float, rows: Ragged | None = None) -> Array32:
        half = round(self.energy_s * fs / 2)
        return envelopes.envelope(self.slope(values, fs, rows), half, self.rising, rows)

    def relative_envelope(self, values: Array32, known: Mask, fs: float, offset: int) -> Array32:
        """On a scale on which a usual beat is 1 high."""
        envelope = self.envelope(values, fs)
        return np.minimum(envelope / envelopes.usual_peak(envelope, known, fs, offset), HIGHEST)

    def find(self, signal: Signal, fs: float) -> Indices:
        """Those of a whole channel, in any unit."""
        values = interpolate_linear(signal)
        if self.detector:
            return self.detector(values, fs)
        values = (values - np.median(values)) * np.sign(np.sum(np.diff(values) ** 3))
        envelope = self.relative_envelope(values.astype(np.float32), ~np.isnan(signal), fs, 0)
        return envelopes.peaks(envelope, fs).round().astype(np.int64)


def _always(values: Array, present: Mask, fs: float, gaps: Spans, offset: int) -> Mask:
    return np.ones(len(gaps), dtype=bool)


def _usual_range(signal: Array, fs: float) -> float:
    block = min(round(envelopes.BLOCK_S * fs), len(signal))
    return float(
        np.median(np.ptp(signal[: len(signal) // block * block].reshape(-1, block), axis=1))
    )


@dataclass(frozen=True)
class Kind:
    """`names` and `units` are patterns, for the words of a channel's name and for its unit.

    A model reads it `slowness` times faster than it was recorded, so that a cycle lasts about as
    long as a heartbeat. A fill is right if its mean error is at most `right_error` of the
    `height`, and no beat is added or lost.
    """

    name: KindName
    names: str
    units: str = "(?!)"
    least_fs: float = 20.0
    slowness: float = 1.0
    longest_alone_s: float = MAX_GAP_S
    rest_s: float = 0.35  # intact, however coarsely quantised, it holds one value for less
    beats: Beats | None = None
    plausible: Plausibility = _always
    height: Callable[[Array, float], float] = _usual_range
    right_error: float = 0.1
    moves_baselines: bool = False

    def informs(self, other: "Kind") -> bool:
        """Whether a channel of this kind can help to fill one of the other."""
        swayed = self.moves_baselines and other.beats and other.beats.sways
        return self is other or bool((self.beats and other.beats) or swayed)

    def find_beats(self, signal: Signal, fs: float) -> Indices:
        return self.beats.find(signal, fs) if self.beats else np.zeros(0, dtype=np.int64)

    def right(self, filled: Array, truth: Array, fs: float, gaps: Spans) -> Mask:
        """For each gap, whether its fill is right."""
        beats, found = self.find_beats(truth, fs), self.find_beats(filled, fs)
        slips = np.sort(np.r_[unmatched(beats, found, fs), unmatched(found, beats, fs)])
        first, last = np.searchsorted(slips, gaps + np.array([-1, 1]) * BEAT_TOLERANCE_S * fs).T
        errors = np.array([np.abs(filled[a:b] - truth[a:b]).mean() for a, b in gaps])
        return (errors <= self.right_error * self.height(truth, fs * self.slowness)) & (
            first == last
        )


def unmatched(beats: Indices, others: Indices, fs: float) -> Indices:
    """The beats that have none of the others near them."""
    tolerance = BEAT_TOLERANCE_S * fs
    first = np.searchsorted(others, beats - tolerance)
    return beats[first == np.searchsorted(others, beats + tolerance, side="right")]
