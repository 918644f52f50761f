"""What is known of a lead. A label is a set of bits, one for each answer that may be true."""

from dataclasses import dataclass, replace
from enum import IntEnum

import numpy as np
from numpy.typing import NDArray

from reservoir_ebm.beats.detector import BeatClass, State
from reservoir_ebm.core.arrays import Array, Mask

Bits = NDArray[np.uint8]


def any_of(*answers: IntEnum) -> int:
    return sum(1 << answer for answer in answers)


READABLE, NOISY, UNREADABLE, LEAD_OFF, STILL, FIBRILLATING = map(any_of, State)
NORMAL, EARLY, VENTRICULAR = map(any_of, BeatClass)
ANY_STATE, ANY_CLASS = any_of(*State), any_of(*BeatClass)
DROWNED = NOISY | UNREADABLE
UNTIMED = 1 << len(State)  # beside a state: it is not known when the heart beat here
UNKNOWN = ANY_STATE | UNTIMED
ORGANISED, ATRIAL_FIBRILLATION, ANY_RHYTHM = 1, 2, 3


@dataclass(frozen=True)
class Beats:
    """Each beat's time and class, its rhythm, and whether a beat was dropped just before it."""

    times: Array
    classes: Bits
    rhythms: Bits
    late: NDArray[np.bool_]

    @classmethod
    def of(cls, times: Array, classes: int = ANY_CLASS, rhythm: int = ANY_RHYTHM) -> "Beats":
        bits = (np.full(len(times), label, np.uint8) for label in (classes, rhythm))
        return cls(times, next(bits), next(bits), np.zeros(len(times), bool))

    def __getitem__(self, which: NDArray[np.bool_] | slice) -> "Beats":
        return Beats(self.times[which], self.classes[which], self.rhythms[which], self.late[which])

    def played(self, start: float, step: float, size: int) -> "Beats":
        """In frames, of which the first is at `start` and each lasts `step`."""
        inside = self[slice(*self.times.searchsorted([start, start + step * size]))]
        return replace(inside, times=(inside.times - start) / step)


@dataclass
class Example:
    """Frames in beat heights, with their labels. `suited` is NaN where either answer will do."""

    values: Array
    states: Bits
    seen: Mask
    beats: Beats
    is_pulse: bool
    suited: float = 1.0
