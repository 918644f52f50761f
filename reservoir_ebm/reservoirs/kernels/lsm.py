"""Laying an LSM's weights and sequences out for its kernel."""

import numpy as np
from numpy.typing import NDArray

from reservoir_ebm.reservoirs.kernels.arrays import for_result, padded, zeros
from reservoir_ebm.reservoirs.kernels.lsm_step import COLUMNS, TINY, WORD, kernel
from reservoir_ebm.reservoirs.kernels.runtime import run_all

DENSE_UNITS = 768  # up to here, adding a whole row of charges beats adding its nonzero ones


class CompiledLSM:
    """An LSM's weights, as one row of charges for each neuron or input channel that can fire.

    Sequences are never cut: a single spike moved by a step would not fade as an ESN's error does.
    """

    def __init__(
        self,
        threshold: float,
        refractory: int,
        output: str,
        edges: NDArray,
        weights: NDArray,
        levels: NDArray,
        input_weights: NDArray,
        analog_weights: NDArray,
        bias: NDArray,
        synapse_decay: NDArray,
        membrane_decay: NDArray,
        rate_decay: NDArray,
    ) -> None:
        self.advance = kernel(weights.dtype.name)
        self.units, self.refractory = len(bias), refractory
        self.size = self.units + -self.units % WORD
        gain = 1 - synapse_decay
        steady = gain * (1 - membrane_decay)
        target, source = np.divmod(edges, self.units)
        charges, rows = weights * gain[target], input_weights.T * gain
        bounds = np.zeros(0, np.int64)
        by_source = np.argsort(source, kind="stable")
        if self.units <= DENSE_UNITS:
            dense = np.zeros((self.units, self.units), weights.dtype)
            dense[source, target] = charges
            rows = np.concatenate([padded(dense, WORD, 1), rows])
        else:
            bounds = np.searchsorted(source[by_source], np.arange(self.size + 1))
        self.events = self.size + input_weights.shape[1] + 1  # the most in one step
        analog = analog_weights.T * steady
        constants = np.stack([synapse_decay, membrane_decay, rate_decay, bias * steady + TINY])
        self.idle_current = padded(constants[3], WORD)
        self.liquid = (
            padded(rows, 1, WORD),
            (bounds, target[by_source].astype(np.uint16), charges[by_source]),
            padded(analog if analog.any() else analog[:0], 1, WORD),
            padded(constants, 1, WORD),
            levels.copy(),
            np.arange(self.size, dtype=np.uint32),
            threshold,
            output == "rates",
        )

    def run(self, drive: NDArray, matrix: NDArray | None, threads: int) -> NDArray:
        """(batch, time, inputs) -> the states, or their product with `matrix` (units, k)."""
        batch, steps, _ = drive.shape
        width = self.units if matrix is None else matrix.shape[1]
        out = for_result((batch * steps, width), drive.dtype)
        self._simulate(drive, matrix, out, threads)
        return out.reshape(batch, steps, width)

    def count_spikes(self, drive: NDArray, threads: int) -> int:
        """The spikes of all neurons over the whole batch."""
        return self._simulate(drive, None, np.zeros((0, 0), drive.dtype), threads)

    def _simulate(self, drive: NDArray, matrix: NDArray | None, out: NDArray, threads: int) -> int:
        batch, steps, inputs = drive.shape
        rows, words = drive.reshape(-1, inputs), self.size // WORD
        columns = padded(np.zeros((0, 1), drive.dtype) if matrix is None else matrix, WORD, COLUMNS)

        def run_share(sequences: NDArray) -> int:
            values = zeros((3, self.size), drive.dtype)  # currents, potentials, outputs
            bits = np.zeros((self.refractory + 3, words), np.int64)
            events = np.zeros(self.events, np.uint32)
            projected = zeros(columns.shape[1:], drive.dtype)
            work = (values, projected, events, bits[0], bits[1], bits[2:])
            spikes = 0
            for start in sequences * steps:
                values[:] = bits[:] = 0
                values[0] = self.idle_current
                spikes += self.advance(self.liquid, rows, start, start + steps, work, columns, out)
            return spikes

        shares = np.array_split(np.arange(batch), min(threads, batch))
        return sum(run_all(run_share, shares, threads))
