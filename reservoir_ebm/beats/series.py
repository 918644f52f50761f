"""The beats of a whole recording, as plain arrays in seconds."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import torch

from reservoir_ebm.beats.detector import STEP, BeatClass, State
from reservoir_ebm.beats.rhythm import BEAT_FEATURES, Rhythm
from reservoir_ebm.beats.tracking import Track
from reservoir_ebm.beats.trained import shipped
from reservoir_ebm.core.arrays import Array, Array32, Mask
from reservoir_ebm.core.spans import overlapping, spans_of

if TYPE_CHECKING:
    import pandas as pd

DRAWS = 20
NORMAL, TRUSTED = 0.6, 0.97  # the chances from which a beat and its interval count for HRV
LONGEST_NN = 350  # frames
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
        return self.seen & (self.normal < 0.5)

    @property
    def nn(self) -> Mask:
        """The intervals that are true ones, between two normal beats that were seen."""
        counts = self.seen & (self.normal > NORMAL)
        return counts & np.roll(counts, 1) & (self.trusted > TRUSTED)

    def measured_share(self, start_s: float, stop_s: float) -> float:
        own = self.unmeasured[overlapping(self.unmeasured, start_s, stop_s)].clip(start_s, stop_s)
        return max(1 - float(np.diff(own).sum()) / (stop_s - start_s), 0.0)

    def table(self) -> "pd.DataFrame":
        import pandas as pd

        return pd.DataFrame(
            {
                "time_s": self.times,
                "filled": ~self.seen,
                "ectopic": self.ectopic,
                "doubt_s": self.doubts,
                "rr_ms": 1000 * self.intervals,
                "nn": self.nn,
            }
        )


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


def _part(track: Track, start: float, stop: float) -> dict[str, Any]:
    """In samples, with the beats along the first axis."""
    times, evidence = track.timing.times, track.evidence
    own = (times >= start) & (times < stop)
    classes, chances = labelled(track.features())
    chances[:, 0] *= track.intervals <= LONGEST_NN
    sure = times[np.isin(track.frames, track.doubts.sure), None].repeat(DRAWS, 1)
    drawn = np.r_[sure, track.drawn(DRAWS, 0).T]
    readable = evidence.states[:, [State.READABLE, State.STILL]].sum(1).repeat(STEP) > 0.5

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
        "unmeasured": within(spans_of(~(readable & evidence.seen))),
        "breaks": within(track.doubts.voids),
        "fibrillating": within(STEP * spans_of(evidence.states[:, State.FIBRILLATING] > 0.5)),
    }
