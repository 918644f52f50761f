"""Random numbers that follow from a seed."""

import numpy as np

from reservoir_ebm.core.validation import check_int


def random_stream(seed: int, purpose: str) -> np.random.Generator:
    """Random numbers for one purpose, independent of those that `seed` gives for any other."""
    return np.random.default_rng([check_int("seed", seed, 0), *purpose.encode()])
