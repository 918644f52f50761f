"""The beats of a whole recording, as plain arrays in seconds."""

import json
from collections.abc import Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import torch

from reservoir_ebm.beats.counting import FASTEST_HUMAN_S, is_ectopic, is_nn
from reservoir_ebm.beats.detection import SPEEDS
from reservoir_ebm.beats.detector import FS, STEP, BeatClass, State
from reservoir_ebm.beats.rhythm import BEAT_FEATURES, Rhythm
from reservoir_ebm.beats.tracking import Track, rhythm_features
from reservoir_ebm.beats.trained import shipped
from reservoir_ebm.core.arrays import Array, Array32, Mask
from reservoir_ebm.core.spans import spans_of

if TYPE_CHECKING:
    import pandas as pd

DRAWS = 20
SPANS = ("unmeasured", "breaks", "fibrillating")
MARGIN_S = 0.1  # around an interval, which times its beats
SAME_S = 0.01  # a drawn beat this near to one that was seen is that beat
LONGEST_NN = 350  # frames
HUMAN_S = 0.8  # a usual interval
ROUNDING = 12**-0.5  # the deviation of a time that is known to the nearest sample


@dataclass(frozen=True)
class BeatSeries:
    """The beats as they show in one `lead`. Those that are not `seen` were inferred.

    `intervals` end in each beat, and are NaN for the first and across one of the `breaks`, in
    which no beat is given. `normal`, `trusted` and `atrial_fibrillation` are chances, for each
    beat and its interval. `drawn` holds the times of `DRAWS` plausible alternatives. In the
    `unmeasured` spans no lead was readable, and in the `fibrillating` ones the ventricles quivered.
    """

    lead: int
    is_pulse: bool
    seconds: float
    times: Array
    intervals: Array
    doubts: Array
    seen: Mask
    normal: Array
    trusted: Array
    atrial_fibrillation: Array
    drawn: list[Array]
    unmeasured: Array
    breaks: Array
    fibrillating: Array

    @classmethod
    def of(cls, lead: int, tracks: Iterable[tuple[Track, float, float]]) -> "BeatSeries":
        """From each track, the beats from one sample up to another."""
        parts, peaks = [], []
        for track, start, stop in tracks:
            parts.append(_part(track, start, stop))
            peaks.append(track.timing.peak)
        reader = track.readers[track.evidence.leads[0]]
        joined = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
        seen, classes, chances = joined.pop("seen"), joined.pop("classes"), joined.pop("chances")
        in_s = {name: values / reader.fs for name, values in joined.items()}
        peak_s, drawn = np.median(peaks) / reader.fs, in_s.pop("drawn").T
        in_s["times"] += peak_s
        return cls(
            lead,
            reader.kind.is_pulse,
            len(reader.signal) / reader.fs,
            seen=seen,
            normal=classes[:, BeatClass.NORMAL],
            trusted=chances[:, 0],
            atrial_fibrillation=chances[:, 1],
            drawn=[np.sort(times[~np.isnan(times)]) + peak_s for times in drawn],
            **in_s,
        )

    @property
    def ectopic(self) -> Mask:
        return is_ectopic(self.seen, self.normal)

    @property
    def nn(self) -> Mask:
        return is_nn(self.seen, self.normal, self.trusted, self.clean)

    @property
    def clean(self) -> Mask:
        """The intervals that lie in an ECG which is readable throughout."""
        starts, stops = self.unmeasured.T
        reached = starts.searchsorted(self.times + MARGIN_S)
        passed = stops.searchsorted(self.times - np.nan_to_num(self.intervals) - MARGIN_S)
        clean: Mask = (reached == passed) & (not self.is_pulse)
        return clean

    @property
    def count_doubts(self) -> Array:
        """For a beat that was seen: how the draws differ in the count of beats since the last."""
        seen, doubts = np.flatnonzero(self.seen), np.zeros(len(self.times))
        excess = [times.searchsorted(self.times[seen] + SAME_S) - seen - 1 for times in self.drawn]
        doubts[seen] = np.sqrt(np.mean(np.diff(excess, prepend=0) ** 2, 0))
        return doubts

    def table(self) -> "pd.DataFrame":
        """Its `attrs` hold what is true of the whole recording, as text that is cheap to copy."""
        import pandas as pd

        table = pd.DataFrame(
            {
                "time_s": self.times,
                "filled": ~self.seen,
                "ectopic": self.ectopic,
                "doubt_s": self.doubts,
                "rr_ms": 1000 * self.intervals,
                "nn": self.nn,
                "doubt_beats": self.count_doubts,
                "p_normal": self.normal,
                "p_interval": np.where(np.isnan(self.intervals), 0, self.trusted),
                "p_af": self.atrial_fibrillation,
                "clean": self.clean,
                "pulse": self.is_pulse,
            }
        )
        spans = {name: getattr(self, name).tolist() for name in SPANS}
        ends = [*self.times[:1], *self.times[-1:]]
        whole = {"lead": self.lead, "seconds": self.seconds, "ends": ends, **spans}
        table.attrs["recording"] = json.dumps(whole)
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


def _part(track: Track, start: float, stop: float) -> dict[str, Any]:
    """In samples, with the beats along the first axis."""
    times, evidence = track.timing.times, track.evidence
    own = (times >= start) & (times < stop)
    classes, chances = labelled(track.features())
    chances[:, 0] *= track.intervals <= LONGEST_NN
    sure = times[np.isin(track.frames, track.doubts.sure), None].repeat(DRAWS, 1)
    drawn = np.r_[sure, track.drawn(DRAWS, 0).T]

    def within(frames: np.ndarray) -> Array:
        spans = track.samples(frames).clip(start, stop)
        return spans[spans[:, 1] > spans[:, 0]]

    return {
        "times": times[own],
        "intervals": track.intervals[own] * track.frame,
        "doubts": np.hypot(track.spread * track.frame, ROUNDING)[own],
        "seen": track.seen[own],
        "classes": classes[own],
        "chances": chances[own],
        "drawn": np.where((drawn >= start) & (drawn < stop), drawn, np.nan),
        "unmeasured": within(spans_of(~evidence.clear)),
        "breaks": within(track.doubts.voids),
        "fibrillating": within(STEP * spans_of(evidence.states[:, State.FIBRILLATING] > 0.5)),
    }
