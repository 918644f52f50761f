"""The best matches along a curve of costs."""

import numpy as np

from reservoir_ebm.core.arrays import Array32, Indices, Mask
from reservoir_ebm.core.compiled import compiled

APART = 4  # steps within which two shifts count as one match


@compiled
def local_minima(cost: Array32, barred: Mask, count: int) -> Indices:
    """Up to `count` local minima that are not barred, lowest first."""
    best, value, held = np.zeros(count, np.int64), np.full(count, 1e30, np.float32), 0
    worst = np.float32(1e30)
    for at in range(len(cost) if count else 0):
        own = cost[at]
        if own >= worst or barred[at]:
            continue
        lowest = True
        for other in range(max(0, at - APART), min(len(cost), at + APART + 1)):
            lowest &= cost[other] > own or (cost[other] == own and other >= at)
        if not lowest:
            continue
        place = min(held, count - 1)
        while place > 0 and value[place - 1] > own:
            best[place], value[place] = best[place - 1], value[place - 1]
            place -= 1
        best[place], value[place], held = at, own, min(held + 1, count)
        worst = value[count - 1]
    return best[:held]
