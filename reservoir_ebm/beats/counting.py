"""Which beats and intervals count for HRV, by the chances that the model of the rhythm gave."""

import numpy as np

from reservoir_ebm.core.arrays import Array, Mask

ECTOPIC, NORMAL = (
    0.5,
    0.85,
)  # chances of a normal beat: below one it is ectopic, above one it counts
TRUSTED = 0.7  # the chance of a true interval, from which it counts
FASTEST_HUMAN_S = 0.26  # a heart whose usual interval is shorter is a small animal's


def is_ectopic(seen: Mask, normal: Array) -> Mask:
    return seen & (normal < ECTOPIC)


def is_nn(seen: Mask, normal: Array, trusted: Array) -> Mask:
    """The intervals that are true ones, between two normal beats that were seen."""
    return both_ends(seen & (normal > NORMAL)) & (trusted > TRUSTED)


def both_ends(beats: Mask) -> Mask:
    """For the interval that ends in each beat, along the last axis."""
    ends: Mask = beats & np.roll(beats, 1, -1)
    ends[..., :1] = False
    return ends
