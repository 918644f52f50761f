"""Laying an LSM's weights and sequences out for its kernel."""

from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from reservoir_ebm.reservoirs.kernels.arrays import for_result, links, padded, zeros
from reservoir_ebm.reservoirs.kernels.lsm_step import (
    BIAS,
    CURRENT,
    DENSE_UNITS,
    SPIKES,
    TINY,
    VALUES,
    WAIT,
    kernel,
    tiling,
)
from reservoir_ebm.reservoirs.kernels.projection import NO_PROJECTION, STATES, Projection
from reservoir_ebm.reservoirs.kernels.runtime import run_all


class CompiledLSM:
    """An LSM's weights, as one row of charges for each neuron or input channel that can fire.

    Sequences are never cut: a single spike moved by a step would not fade as an ESN's error does.
    """

    def __init__(
        self,
        threshold: float,
        refractory: int,
        output: str,
        encoding: str,
        edges: NDArray[Any],
        weights: NDArray[Any],
        levels: NDArray[Any],
        input_weights: NDArray[Any],
        analog_weights: NDArray[Any],
        bias: NDArray[Any],
        synapse_decay: NDArray[Any],
        membrane_decay: NDArray[Any],
        rate_decay: NDArray[Any],
    ) -> None:
        self.units, (tile, self.size) = len(bias), tiling(len(bias))
        shape = tile, self.size, self.units == self.size
        self.kernel = partial(kernel, weights.dtype.name, *shape, output == "rates")
        gain = 1 - synapse_decay
        steady = gain * (1 - membrane_decay)
        analog = analog_weights.T * steady
        if encoding == "spikes":  # they may be counts, so they are weighed as analog inputs are
            analog, levels = analog + input_weights.T * gain, levels[:0]
            input_weights = input_weights[:, :0]
        target, source, charges = links(edges, weights, input_weights, self.size)
        self.sources, charges = self.size + input_weights.shape[1], charges * gain[target]
        rows = zeros((self.sources * (self.size <= DENSE_UNITS), self.size), weights.dtype)
        if len(rows):
            rows[source, target] = charges
        by_source = np.argsort(source, kind="stable")
        bounds = np.searchsorted(source[by_source], np.arange(self.sources + 1))
        constants = np.stack([synapse_decay, membrane_decay, rate_decay, bias * steady + TINY])
        self.constants = padded(constants, 1, self.size)
        self.liquid = (
            rows,
            (bounds, target[by_source].astype(np.uint16), charges[by_source]),
            padded(analog if analog.any() else analog[:0], 1, self.size),
            levels.copy(),
            (self.constants, threshold, refractory),
        )

    def run(
        self, drive: NDArray[Any], state: list[NDArray[Any]] | None, threads: int
    ) -> tuple[NDArray[Any], list[NDArray[Any]]]:
        """(batch, time, inputs) -> the states, and the final state as a `LiquidState` has it."""
        out = for_result((*drive.shape[:2], self.units), drive.dtype)
        return out, self._simulate(drive, state, NO_PROJECTION, out, threads)[1]

    def project(self, drive: NDArray[Any], matrix: NDArray[Any], threads: int) -> NDArray[Any]:
        """The states from rest, times `matrix` (units, k)."""
        projection = Projection(matrix[None])
        room = projection.room(*drive.shape[:2])
        self._simulate(drive, None, projection, room, threads)
        return np.ascontiguousarray(room[:, : drive.shape[1], : projection.width])

    def count_spikes(self, drive: NDArray[Any], threads: int) -> int:
        """The spikes of all neurons over the whole batch."""
        nowhere = np.zeros((len(drive), 0, 0), drive.dtype)
        return self._simulate(drive, None, NO_PROJECTION, nowhere, threads)[0]

    def _simulate(
        self,
        drive: NDArray[Any],
        state: list[NDArray[Any]] | None,
        projection: Projection,
        out: NDArray[Any],
        threads: int,
    ) -> tuple[int, list[NDArray[Any]]]:
        """The count of spikes, and the final state."""
        advance, matrix = self.kernel(projection.columns), projection.matrices[0]
        values = zeros((len(drive), len(VALUES), self.size), drive.dtype)
        if state is None:
            values[:, CURRENT], before = self.constants[BIAS], drive[:, 0].copy()
        else:
            values[..., : self.units], before = np.stack(state[:-1], 1), state[-1]
        fired = np.packbits(values[:, SPIKES] != 0, 1, "little").view(np.int64)

        def run_share(first: int) -> int:
            recent, events = zeros((STATES, self.size), drive.dtype), np.zeros(self.sources, int)
            spikes, place = 0, np.array([0 if out.size else -1])
            for n in range(first, len(drive), threads):
                work = values[n], fired[n], recent, events, place
                spikes += advance(self.liquid, drive[n], before[n], work, matrix, out[n])
            return spikes

        spikes = sum(run_all(run_share, range(min(threads, len(drive))), threads))
        values[:, SPIKES] = np.unpackbits(fired.view(np.uint8), 1, bitorder="little")
        values[:, WAIT] = np.maximum(values[:, WAIT], 0)
        return spikes, [*values[..., : self.units].swapaxes(0, 1), drive[:, -1].copy()]
