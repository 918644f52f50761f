"""What the rest of the package may ask of a kind of signal."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import numpy as np

from reservoir_ebm.core.arrays import Array, Indices, Mask, Signal, Spans
from reservoir_ebm.core.gaps import MAX_GAP_S
from reservoir_ebm.signals.scaling import BLOCK_S

KindName = Literal["ecg", "ppg", "pressure", "respiration", "eeg", "other"]

BEAT_TOLERANCE_S = 0.05
USUAL_INTERVAL_S = (0.04, 10.0)  # no heart's median interval lies outside these


def usual_range(signal: Array, fs: float) -> float:
    block = min(round(BLOCK_S * fs), len(signal))
    blocks = signal[: len(signal) // block * block].reshape(-1, block)
    return float(np.median(np.ptp(blocks, axis=1)))


def _no_beats(signal: Signal, fs: float) -> Indices:
    return np.zeros(0, dtype=np.int64)


@dataclass(frozen=True)
class Kind:
    """`names` and `units` are patterns, for the words of a channel's name and for its unit.

    A model reads it `slowness` times faster than it was recorded, so that a cycle lasts about as
    long as a heartbeat. A fill is right if its mean error is at most `right_error` of the
    `height`, and no beat is added or lost. That is judged by `find_beats`, a plain detector for
    clean signal which no model has a part in.
    """

    name: KindName
    names: str
    units: str = "(?!)"
    least_fs: float = 20.0
    slowness: float = 1.0
    longest_alone_s: float = MAX_GAP_S
    rest_s: float = 0.35  # intact, however coarsely quantised, it holds one value for less
    precision: float = 0.0  # the weight of its beats' times, against an ECG's
    delay_s: float = 0.0  # their usual lag behind the QRS complex
    find_beats: Callable[[Signal, float], Indices] = _no_beats
    height: Callable[[Array, float], float] = usual_range
    right_error: float = 0.1
    moves_baselines: bool = False  # those of pulse waves

    @property
    def beats(self) -> bool:
        """Whether it shows the heartbeat."""
        return self.precision > 0

    @property
    def is_pulse(self) -> bool:
        return self.delay_s > 0

    def informs(self, other: "Kind") -> bool:
        """Whether a channel of this kind can help to fill one of the other."""
        swayed = self.moves_baselines and other.is_pulse
        return self is other or (self.beats and other.beats) or swayed

    def right(self, filled: Array, truth: Array, fs: float, gaps: Spans) -> Mask:
        """For each gap, whether its fill is right."""
        beats, found = self.find_beats(truth, fs), self.find_beats(filled, fs)
        slips = np.sort(np.r_[unmatched(beats, found, fs), unmatched(found, beats, fs)])
        first, last = np.searchsorted(slips, gaps + np.array([-1, 1]) * BEAT_TOLERANCE_S * fs).T
        errors = np.array([np.abs(filled[a:b] - truth[a:b]).mean() for a, b in gaps])
        close: Mask = errors <= self.right_error * self.height(truth, fs * self.slowness)
        right: Mask = close & (first == last)
        return right


def unmatched(beats: Indices, others: Indices, fs: float) -> Indices:
    """The beats that have none of the others near them."""
    tolerance = BEAT_TOLERANCE_S * fs
    first = np.searchsorted(others, beats - tolerance)
    alone: Indices = beats[first == np.searchsorted(others, beats + tolerance, side="right")]
    return alone
