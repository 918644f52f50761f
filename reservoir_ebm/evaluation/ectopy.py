"""Gaps that hide what the rhythm does not foretell: an ectopic beat, or a pause."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from reservoir_ebm.core.arrays import Array, Indices
from reservoir_ebm.core.resampling import interpolate_linear
from reservoir_ebm.core.spans import mask_of
from reservoir_ebm.datasets.masks import TEST_SPACING_S
from reservoir_ebm.datasets.segments import Segment
from reservoir_ebm.evaluation.trial import Filler, Outcome, Trial
from reservoir_ebm.recordings.wfdb.annotations import read_beats
from reservoir_ebm.signals.kind import BEAT_TOLERANCE_S

NORMAL = "NLR"  # WFDB's beat codes; a bundle branch block is that heart's normal
ECTOPIC = {"ventricular": "VFE", "atrial": "AaJS"}
BEAT_CODES = NORMAL + "".join(ECTOPIC.values()) + "ejn/fQ"
KINDS = (*ECTOPIC, "pause")
LENGTHS_S = (0.2, 0.5, 1.0, 2.0)
PAUSE_S, PAUSE_MARGIN_S = 2.0, 0.1
SHAPE_S = 0.1  # on each side of a beat


@dataclass(frozen=True)
class Labelled:
    """A segment with its record's reference beats."""

    segment: Segment
    beats: Indices
    codes: NDArray[np.str_]

    @classmethod
    def of(cls, segment: Segment, path: Path) -> "Labelled":
        samples, codes = read_beats(path, segment.fs)
        beats = samples - round(segment.start_s * segment.fs)
        kept = np.isin(codes, list(BEAT_CODES)) & (beats >= 0) & (beats < len(segment.leads))
        return cls(segment, beats[kept], codes[kept])

    def coded(self, codes: str) -> Indices:
        return self.beats[np.isin(self.codes, list(codes))]


def ectopy_metrics(
    fill: Filler, records: Sequence[Labelled], kind: str, length_s: float, seed: int = 0
) -> dict[str, float]:
    """The shares of gaps of one kind and length with each outcome; empty if there are none."""
    rows = []
    for index, record in enumerate(records):
        segment, fs = record.segment, record.segment.fs
        places = list(_places(record, kind, length_s, np.random.default_rng([seed, index])))
        if not places:
            continue
        truth = interpolate_linear(segment.signal)
        hidden = mask_of([gap for gap, _ in places], len(truth))
        outcome = Trial(truth[:, None], fs, hidden).run(fill)
        found, normal = outcome.beats, _shape(truth, record.coded(NORMAL), fs)
        for ((start, stop), beat), right, sure in zip(
            places, outcome.right, outcome.reliable, strict=True
        ):
            inside = found[(found >= start) & (found < stop)]
            if kind == "pause":
                painted = len(inside) > 0
            else:
                painted = _as_normal(outcome, inside, beat, normal, kind)
            rows.append([painted, painted and sure, not right, sure, sure and not right])
    names = "painted", "painted_reliable", "wrong", "reliable", "wrong_reliable"
    return {"gaps": len(rows), **dict(zip(names, np.mean(rows, 0), strict=True))} if rows else {}


def _places(
    record: Labelled, kind: str, length_s: float, rng: Generator
) -> Iterator[tuple[tuple[int, int], int]]:
    """Gaps some seconds apart, each with the beat that it hides or the one before its pause."""
    fs, free = record.segment.fs, 0
    length, spacing, margin = (round(s * fs) for s in (length_s, TEST_SPACING_S, PAUSE_MARGIN_S))
    if kind == "pause":
        long = np.diff(record.beats) > PAUSE_S * fs
        beats = record.beats[:-1][long]
        earliest, latest = beats + margin, record.beats[1:][long] - margin - length
    else:
        beats = record.coded(ECTOPIC[kind])
        earliest, latest = beats - length + margin, beats - margin
    for beat, low, high in zip(beats.tolist(), earliest.tolist(), latest.tolist(), strict=True):
        if free + spacing <= low <= high <= len(record.segment.leads) - spacing - length:
            start = int(rng.integers(low, high + 1))
            free = start + length
            yield (start, free), beat


def _as_normal(outcome: Outcome, inside: Indices, beat: int, normal: Array, kind: str) -> bool:
    """Whether the painted beat nearest to the hidden one has lost what made it ectopic.

    That is its shape if it is ventricular, and its timing if it is atrial.
    """
    if not len(inside):
        return False
    fs, nearest = outcome.trial.fs, inside[[np.abs(inside - beat).argmin()]]
    if kind == "atrial":
        return bool(abs(nearest[0] - beat) > BEAT_TOLERANCE_S * fs)
    painted = _shape(outcome.filled, nearest, fs)
    hidden = _shape(outcome.trial.truth, np.array([beat]), fs)
    return _distance(painted, normal, fs) < _distance(painted, hidden, fs)


def _shape(signal: Array, beats: Indices, fs: float) -> Array:
    """The median wave around these beats, with room to slide it by the tolerance."""
    half = round(SHAPE_S * fs) + round(BEAT_TOLERANCE_S * fs)
    if not len(beats):
        return np.full(2 * half + 1, np.nan)
    return np.median(signal.take(beats[:, None] + np.arange(-half, half + 1), mode="clip"), axis=0)


def _distance(wave: Array, other: Array, fs: float) -> float:
    """Between two shapes, at their best alignment and whatever their levels."""
    slip = round(BEAT_TOLERANCE_S * fs)
    slid = np.lib.stride_tricks.sliding_window_view(wave, len(wave) - 2 * slip)
    return float((slid - other[slip:-slip]).std(axis=1).min())
