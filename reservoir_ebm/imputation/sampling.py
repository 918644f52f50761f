"""Whole plausible completions of a gap."""

import numpy as np

from reservoir_ebm.core.arrays import Array
from reservoir_ebm.core.gaps import Fill
from reservoir_ebm.imputation.raw_fill import RawFill

WIGGLE_S = 0.05
Z_95 = 1.645


def draw(raw: RawFill, fill: Fill, count: int, rng: np.random.Generator) -> Array:
    """(count, samples): the head's own alternatives if it has any, else smooth noise on the fill.

    Alternatives are real beats of the same lead, so they differ in timing as beats do. The noise
    has the size of the interval, and moves no beat.
    """
    members, weights = raw.completion.members, raw.completion.weights
    if members is not None:
        return raw.level + raw.gain * members[rng.choice(len(members), count, p=weights)]
    place = np.arange(len(fill.values)) / (WIGGLE_S * raw.fs)
    knot, angle = place.astype(int), place % 1 * np.pi / 2
    knots = rng.standard_normal((count, knot[-1] + 2))
    noise = knots[:, knot] * np.cos(angle) + knots[:, knot + 1] * np.sin(angle)
    reach = np.where(noise < 0, fill.values - fill.lower, fill.upper - fill.values)
    return fill.values + noise * reach / Z_95
