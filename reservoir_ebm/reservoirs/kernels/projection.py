"""Multiplying states by a matrix while they are still in the cache."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from reservoir_ebm.reservoirs.kernels.arrays import LANES, for_result, padded
from reservoir_ebm.reservoirs.kernels.runtime import WIDTH, inlined
from reservoir_ebm.reservoirs.kernels.simd import broadcast, full, load, store_rows

STATES = WIDTH // 2  # that share each load of the matrix; their sums must fit the registers


class Projection:
    """Matrices (parts, units, k), of which a kernel takes so many `columns` at once; or none."""

    def __init__(self, matrices: NDArray[Any] | None = None) -> None:
        matrices = np.zeros((1, 0, 0), np.float32) if matrices is None else matrices
        self.matrices, self.width = padded(matrices, 1, 1, LANES), matrices.shape[2]
        self.columns = self.width and (LANES if self.matrices.shape[2] % (2 * WIDTH) else 2 * WIDTH)

    def room(self, batch: int, steps: int) -> NDArray[Any]:
        """For `project` to fill: (batch, time, k), with the last two rounded up."""
        shape = batch, steps + -steps % STATES, self.matrices.shape[2]
        return for_result(shape, self.matrices.dtype)


NO_PROJECTION = Projection()


@inlined
def project(
    states: Any, first: int, apart: int, along: int, matrix: Any, columns: int, out: Any, row: int
) -> None:
    """STATES states times `matrix`, into `out` from `row` on. `columns` must be a constant.

    Unit u of state n is at `first + n * apart + u * along`.
    """
    units, width = matrix.shape
    for column in range(0, width, columns):
        sums = full(broadcast(states, 0, 0, columns, STATES), 0)
        for unit in range(units):
            entries = load(matrix, unit * width + column, columns)
            sums = sums + broadcast(states, first + unit * along, apart, columns, STATES) * entries
        store_rows(out, row * width + column, width, sums)
