"""Which beats and intervals count for HRV, by the chances that the model of the rhythm gave."""

import numpy as np

from reservoir_ebm.core.arrays import Array, Mask

ECTOPIC, NORMAL = 0.5, 0.6  # chances of a normal beat: below one it is ectopic; above, it counts
# The chance of a true interval, from which it counts. In a clean ECG the doubt is only whether a
# beat was dropped, and a high bar would leave out the largest swings of a healthy heart.
TRUSTED, TRUSTED_IF_CLEAN = 0.97, 0.7
FASTEST_HUMAN_S = 0.26  # a heart whose usual interval is shorter is a small animal's


def is_ectopic(seen: Mask, normal: Array) -> Mask:
    return seen & (normal < ECTOPIC)


def is_nn(seen: Mask, normal: Array, trusted: Array, clean: Mask) -> Mask:
    """The intervals that are true ones, between two normal beats that were seen."""
    true = trusted > np.where(clean, TRUSTED_IF_CLEAN, TRUSTED)
    return both_ends(seen & (normal > NORMAL)) & true


def both_ends(beats: Mask) -> Mask:
    """For the interval that ends in each beat, along the last axis."""
    ends: Mask = beats & np.roll(beats, 1, -1)
    ends[..., :1] = False
    return ends
