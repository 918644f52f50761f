"""The signs by which calibration judges a beat-by-beat fill."""

from dataclasses import dataclass

import numpy as np

from reservoir_ebm.core.arrays import Array, Indices
from reservoir_ebm.imputation.beatwise.witness import Witness

NEAR, FAR = 4, 40  # beats on each side
PREMATURE = 0.12  # a change in log interval
USUAL_SHARE, PAUSE = 0.9, 1.5  # an interval this many times longer than most nearby is a pause
SEEN_SHARE = 0.6  # of an interval, for it to count among those
FEATURES = 15


@dataclass(frozen=True)
class Signs:
    blind: float = 0.0  # the share of the gap that no lead saw
    guided: float = 0.0  # the share that another lead measured, as a witness
    akin: float = 0.0  # and that one of its own kind did
    disputed: bool = False  # whether a lead was measured where it was not believed
    confidence: float = 1.0  # in the beats that no lead saw
    cost: float = 0.0  # of the worst-matched beat: see `Donors`
    variety: float = 0.0
    donors: float = 1.0  # their effective number
    wander: float = 0.0  # the size of the baseline's, over the usual
    beats: int = 0  # in the gap
    stretch: float = (
        0.0  # the furthest that an interval across the gap is from its neighbours', in logs
    )
    unrest: float = 0.0  # the mean change from one interval to the next, near the gap
    premature: float = 0.0  # the share of large changes, further around it
    oddness: float = 0.0  # of this lead's oddest beat near the gap
    pause: bool = False  # whether the gap lies in one

    def features(self) -> list[float]:
        """`FEATURES` numbers. Sizes enter as logs, each with a floor."""
        sizes = [
            self.cost,
            self.variety,
            self.wander,
            self.stretch,
            self.unrest,
            self.premature,
            self.oddness,
        ]
        return [
            1.0,
            self.blind,
            self.guided,
            self.akin,
            np.log(1.01 - self.confidence),
            self.confidence,
            np.log(self.donors),
            np.log1p(self.beats),
            *np.log(np.add(sizes, 0.003)),
        ]


def rhythm_signs(
    beats: Array, witness: Witness, seen_before: Indices, start: int, stop: int
) -> tuple[int, float, float, float, float, bool]:
    """The last six of `Signs`. `seen_before` counts the samples that the gap's own lead saw."""
    first, last = np.searchsorted(beats, [start, stop]).tolist()
    own = np.log(np.diff(beats[max(first - 1, 0) : last + 1]))
    sides = beats[max(first - FAR, 0) : first][::-1], beats[last : last + FAR]
    far = [np.log(np.abs(np.diff(side))) for side in sides]
    near = np.concatenate([side[:NEAR] for side in far])
    if not len(near):
        return last - first, 1.0, 1.0, 1.0, 1.0, True
    changes = [np.abs(np.diff(side, prepend=np.median(near))) for side in far]
    seen = [np.diff(seen_before[side.astype(int)]) / np.diff(side) > SEEN_SHARE for side in sides]
    around = np.sort(np.concatenate(far)[np.concatenate(seen)])
    before, after = np.searchsorted(witness.beats, [start, stop])
    likeness = witness.likeness[max(before - NEAR, 0) : after + NEAR]
    return (
        last - first,
        float(np.abs(own - np.median(near)).max(initial=0)),
        float(np.concatenate([side[:NEAR] for side in changes]).mean()),
        float((np.concatenate(changes) > PREMATURE).mean()),
        float(1 - likeness.min(initial=1)),
        bool(
            not len(around)
            or own.max(initial=0) > around[int(USUAL_SHARE * len(around))] + np.log(PAUSE)
        ),
    )
