"""The table of a recording's beats, whose columns docs/beats.md explains."""

import json
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import torch

from reservoir_ebm.beats.counting import FASTEST_HUMAN_S, is_ectopic, is_nn
from reservoir_ebm.beats.detection import SPEEDS
from reservoir_ebm.beats.detector import FS, BeatClass
from reservoir_ebm.beats.rhythm import BEAT_FEATURES, Rhythm
from reservoir_ebm.beats.tracking import Track, rhythm_features
from reservoir_ebm.beats.trained import shipped
from reservoir_ebm.core.arrays import Array, Array32
from reservoir_ebm.core.spans import samples_in, spans_of

if TYPE_CHECKING:
    import pandas as pd

DRAWS = 20
MARGIN_S = 0.1  # around an interval, which times its beats
SAME_S = 0.01  # a drawn beat this near to one that was seen is that beat
LONGEST_NN = 350  # frames
HUMAN_S = 0.8  # a usual interval
ROUNDING = 12**-0.5  # the deviation of a time that is known to the nearest sample


class Rows(NamedTuple):
    """Of one piece of a recording, in seconds. The R peak comes `peak_s` after each time.

    In the `spans`, no lead was readable, or no beat is given, or the ventricles quivered.
    """

    columns: dict[str, Any]
    spans: dict[str, Array]
    peak_s: float

    @classmethod
    def of(cls, track: Track, piece: slice) -> "Rows":
        """The track's beats in those samples."""
        times, evidence, fs = track.timing.times, track.evidence, track.readers[0].fs
        intervals, (classes, chances) = track.intervals * track.frame, labelled(track.features())
        normal, trusted = classes[:, BeatClass.NORMAL], chances[:, 0]
        trusted = trusted * (track.intervals <= LONGEST_NN)
        unmeasured = track.samples(spans_of(~evidence.clear))
        around = times - np.nan_to_num(intervals) - MARGIN_S * fs, times + MARGIN_S * fs
        clean = (samples_in(unmeasured, *around) == 0) & (not evidence.is_pulse)
        doubts = np.where(track.seen, track.timing.doubts, track.spread * track.frame)
        columns = {
            "time_s": times / fs,
            "filled": ~track.seen,
            "ectopic": is_ectopic(track.seen, normal),
            "doubt_s": np.hypot(doubts, ROUNDING) / fs,
            "rr_ms": 1000 * intervals / fs,
            "nn": is_nn(track.seen, normal, trusted, clean),
            "doubt_beats": _count_doubts(track),
            "p_normal": normal,
            "p_interval": trusted,
            "p_af": chances[:, 1],
            "clean": clean,
            "pulse": np.full(len(times), evidence.is_pulse),
        }
        spans = {
            "unmeasured": unmeasured,
            "breaks": track.samples(track.unsure.voids),
            "fibrillating": track.samples(evidence.fibrillating),
        }
        inside = (times >= piece.start) & (times < piece.stop)
        return cls(
            {name: values[inside] for name, values in columns.items()},
            {name: _within(found, piece) / fs for name, found in spans.items()},
            track.timing.peak / fs,
        )


def table_of(pieces: Sequence[Rows], lead: int, seconds: float) -> "pd.DataFrame":
    """Its `attrs` hold what is true of the whole recording, as text that is cheap to copy."""
    import pandas as pd

    columns, spans, peaks_s = zip(*pieces, strict=True)
    joined = _joined(columns)
    times = joined["time_s"] = joined["time_s"] + np.median(peaks_s)
    whole = {"lead": lead, "seconds": seconds, "ends": [*times[:1], *times[-1:]]}
    table = pd.DataFrame(joined)
    table.attrs["recording"] = json.dumps(whole | _joined(spans), default=np.ndarray.tolist)
    return table


@torch.inference_mode()
def labelled(features: Array32) -> tuple[Array, Array]:
    """Each beat's chances: of each class, of a true interval, and of atrial fibrillation."""
    padded = features if len(features) else np.zeros((1, BEAT_FEATURES), np.float32)
    labels = shipped(Rhythm).labels(torch.from_numpy(padded)[None])
    chances = torch.stack([labels.trusted, labels.atrial_fibrillation], -1).sigmoid()
    classes, both = (
        found[0, : len(features)].double() for found in (labels.classes.softmax(-1), chances)
    )
    return classes.numpy(), both.numpy()


def judged(intervals_s: Array) -> Array:
    """(3, beats): `normal`, `trusted` and `atrial_fibrillation`, from intervals alone."""
    known = intervals_s[~np.isnan(intervals_s)]
    usual_s = np.median(known) if len(known) else HUMAN_S
    speeds = SPEEDS[:1] if usual_s > FASTEST_HUMAN_S else SPEEDS
    played = intervals_s * min(speeds, key=lambda speed: abs(np.log(speed * usual_s / HUMAN_S)))
    classes, chances = labelled(rhythm_features(played))
    trusted = chances[:, 0] * (played <= LONGEST_NN / FS)
    return np.array([classes[:, BeatClass.NORMAL], trusted, chances[:, 1]])


def _count_doubts(track: Track) -> Array:
    """For a beat that was seen: how the draws differ in the count of beats since the last."""
    times, seen = track.timing.times, np.flatnonzero(track.seen)
    sure = times[np.isin(track.frames, track.unsure.sure)]
    ends, doubts = times[seen] + SAME_S * track.readers[0].fs, np.zeros(len(times))
    counts = [drawn.searchsorted(ends) for drawn in np.sort(track.drawn(DRAWS, 0))]
    excess = counts + sure.searchsorted(ends) - seen - 1
    doubts[seen] = np.sqrt(np.mean(np.diff(excess, prepend=0) ** 2, 0))
    return doubts


def _within(spans: Array, piece: slice) -> Array:
    spans = spans.clip(piece.start, piece.stop)
    return spans[spans[:, 1] > spans[:, 0]]


def _joined(parts: Sequence[dict[str, Any]]) -> dict[str, Any]:
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
