"""A weighted set of values at each sample: its score in training, and its summary in use."""

import numpy as np
from torch import Tensor

from reservoir_ebm.core.arrays import Array32
from reservoir_ebm.core.compiled import compiled

BANDS = np.array([[0.35, 0.65], [0.02, 0.08], [0.92, 0.98]], np.float32)  # fill, lower, upper


def crps(members: Tensor, weights: Tensor, truth: Tensor) -> Tensor:
    """E|X - y| - E|X - X'| / 2. (gaps, members, places) twice, (gaps, places) -> (gaps, places)."""
    members, order = members.mT.contiguous().sort(-1)
    weights = weights.mT.gather(-1, order)
    pull = 2 * weights.cumsum(-1) - weights - 1
    return (weights * ((members - truth[..., None]).abs() - members * pull)).sum(-1)


@compiled
def band_means(members: Array32, weights: Array32, bands: Array32) -> Array32:
    """The mean of the quantile function over each `(low, high)` band: (gaps, bands, places).

    Unlike a single quantile, it moves smoothly with the weights. Ranks come from comparing every
    pair, which runs in vector lanes along time and so beats sorting.
    """
    gaps, count, places = members.shape
    means = np.zeros((gaps, len(bands), places), np.float32)
    below = np.empty(places, np.float32)
    for gap in range(gaps):
        for member in range(count):
            own, weight = members[gap, member], weights[gap, member]
            below[:] = 0
            for other in range(member):
                value, share = members[gap, other], weights[gap, other]
                for at in range(places):
                    below[at] += share[at] * np.float32(value[at] <= own[at])
            for other in range(member + 1, count):
                value, share = members[gap, other], weights[gap, other]
                for at in range(places):
                    below[at] += share[at] * np.float32(value[at] < own[at])
            for band in range(len(bands)):
                low, high, mean = bands[band, 0], bands[band, 1], means[gap, band]
                for at in range(places):
                    overlap = min(below[at] + weight[at], high) - max(below[at], low)
                    mean[at] += own[at] * max(overlap, np.float32(0)) / (high - low)
    return means
