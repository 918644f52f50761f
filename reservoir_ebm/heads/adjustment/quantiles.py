"""A weighted set of values at each sample: its score in training, and its summary in use."""

import numpy as np
from torch import Tensor

from reservoir_ebm.core.arrays import Array32
from reservoir_ebm.core.compiled import kernel

BANDS = np.array([[0.35, 0.65], [0.02, 0.08], [0.92, 0.98]], np.float32)  # fill, lower, upper


def crps(members: Tensor, weights: Tensor, truth: Tensor) -> Tensor:
    """E|X - y| - E|X - X'| / 2. (gaps, members, places) twice, (gaps, places) -> (gaps, places)."""
    members, order = members.mT.contiguous().sort(-1)
    weights = weights.mT.gather(-1, order)
    pull = 2 * weights.cumsum(-1) - weights - 1
    return (weights * ((members - truth[..., None]).abs() - members * pull)).sum(-1)


def band_means(members: Array32, weights: Array32, bands: Array32 = BANDS) -> Array32:
    """The mean of the quantile function over each `(low, high)` band: (gaps, bands, places).

    Unlike a single quantile, it moves smoothly with the weights.
    """
    means = np.zeros((len(members), len(bands), members.shape[2]), np.float32)
    _add_bands(members, weights, bands, np.empty(members.shape[1:], np.float32), means)
    return means


@kernel
def _add_bands(
    members: Array32, weights: Array32, bands: Array32, ranks: Array32, means: Array32
) -> None:
    """Ranks come from comparing each pair, which runs in vector lanes and so beats sorting."""
    gaps, count, places = members.shape
    zero = np.float32(0)
    for gap in range(gaps):
        for member in range(count):
            own, weight, below = members[gap, member], weights[gap, member], ranks[member]
            for at in range(places):
                below[at] = 0
            for other in range(member):
                value, share, under = members[gap, other], weights[gap, other], ranks[other]
                for at in range(places):
                    is_lower = np.float32(value[at] <= own[at])
                    below[at] += share[at] * is_lower
                    under[at] += weight[at] - weight[at] * is_lower
        for member in range(count):
            own, weight, below = members[gap, member], weights[gap, member], ranks[member]
            for band in range(len(bands)):
                low, high, mean = bands[band, 0], bands[band, 1], means[gap, band]
                for at in range(places):
                    overlap = min(below[at] + weight[at], high) - max(below[at], low)
                    mean[at] += own[at] * max(overlap, zero) / (high - low)
