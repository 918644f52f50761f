"""Random numbers and curves of the few shapes that examples are made of."""

from collections.abc import Mapping, Sequence
from typing import TypeVar

import numpy as np

from reservoir_ebm.core.arrays import Array, Indices, Signal

Choice = TypeVar("Choice")


class Dice(np.random.Generator):
    def __init__(self, *seed: int) -> None:
        super().__init__(np.random.PCG64(seed))

    def happens(self, chance: float) -> bool:
        return self.random() < chance

    def between(self, low: float, high: float) -> float:
        """Log-uniform."""
        return float(low * (high / low) ** self.random())

    def sign(self) -> int:
        return 1 if self.happens(0.5) else -1

    def one_of(self, choices: Sequence[Choice]) -> Choice:
        return choices[int(self.integers(len(choices)))]

    def pick(self, shares: Mapping[str, float]) -> str:
        totals = np.cumsum(list(shares.values()))
        chosen: str = list(shares)[totals.searchsorted(self.random() * totals[-1])]
        return chosen

    def drift(self, places: Signal | Indices, every: float) -> Array:
        """A smooth curve of unit variance, which is new after `every` of the `places`, from 0."""
        knots = self.standard_normal(int(places[-1] / every) + 2)
        knot, share = np.divmod(places / every, 1)
        share = share * share * (3 - 2 * share)
        curve: Array = knots[knot.astype(int)] * (1 - share) + knots[knot.astype(int) + 1] * share
        return curve


def standard(values: Array) -> Array:
    scaled: Array = (values - values.mean()) / (values.std() or 1)
    return scaled
