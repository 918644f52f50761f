"""Laying an LSM's weights and sequences out for its kernel."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from reservoir_ebm.reservoirs.kernels.arrays import for_result, padded, zeros
from reservoir_ebm.reservoirs.kernels.lsm_step import CARRIED, COLUMNS, STEPS, TINY, WORD, kernel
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
        self.advance = kernel(weights.dtype.name)
        self.units, self.refractory = len(bias), refractory
        self.size = self.units + -self.units % WORD
        gain = 1 - synapse_decay
        steady = gain * (1 - membrane_decay)
        target, source = np.divmod(edges, self.units)
        charges, rows = weights * gain[target], input_weights.T * gain
        analog = analog_weights.T * steady
        if encoding == "spikes":  # they may be counts, so they are weighed as analog inputs are
            analog, rows, levels = analog + rows, rows[:0], levels[:0]
        bounds = np.zeros(0, np.int64)
        by_source = np.argsort(source, kind="stable")
        if self.units <= DENSE_UNITS:
            dense = np.zeros((self.units, self.units), weights.dtype)
            dense[source, target] = charges
            rows = np.concatenate([padded(dense, WORD, 1), rows])
        else:
            bounds = np.searchsorted(source[by_source], np.arange(self.size + 1))
        self.events = self.size + input_weights.shape[1] + 1  # the most in one step
        constants = np.stack([synapse_decay, membrane_decay, rate_decay, bias * steady + TINY])
        self.idle_current = padded(constants[3], WORD)
        self.liquid = (
            padded(rows, 1, WORD),
            (bounds, target[by_source].astype(np.uint16), charges[by_source]),
            padded(analog if analog.any() else analog[:0], 1, WORD),
            padded(constants, 1, WORD),
            levels.copy(),
            threshold,
            output == "rates",
        )

    def run(
        self, drive: NDArray[Any], state: list[NDArray[Any]] | None, threads: int
    ) -> tuple[NDArray[Any], list[NDArray[Any]]]:
        """(batch, time, inputs) -> the states, and the final state as a `LiquidState` has it."""
        out = for_result((*drive.shape[:2], self.units), drive.dtype)
        _, carried = self._simulate(drive, state, None, out, threads)
        return out, [*carried[:, :, : self.units].transpose(1, 0, 2), drive[:, -1].copy()]

    def project(self, drive: NDArray[Any], matrix: NDArray[Any], threads: int) -> NDArray[Any]:
        """The states from rest, times `matrix` (units, k)."""
        out = for_result((*drive.shape[:2], matrix.shape[1]), drive.dtype)
        self._simulate(drive, None, matrix, out, threads)
        return out

    def count_spikes(self, drive: NDArray[Any], threads: int) -> int:
        """The spikes of all neurons over the whole batch."""
        return self._simulate(drive, None, None, np.zeros((0, 0, 1), drive.dtype), threads)[0]

    def _simulate(
        self,
        drive: NDArray[Any],
        state: list[NDArray[Any]] | None,
        matrix: NDArray[Any] | None,
        out: NDArray[Any],
        threads: int,
    ) -> tuple[int, NDArray[Any]]:
        batch, steps, inputs = drive.shape
        rows, out = drive.reshape(-1, inputs), out.reshape(-1, out.shape[2])
        columns = padded(np.zeros((0, 1), drive.dtype) if matrix is None else matrix, WORD, COLUMNS)
        carried = zeros((batch, CARRIED, self.size), drive.dtype)
        if state is None:
            carried[:, 0], before = self.idle_current, drive[:, 0].copy()
        else:
            carried[:, :, : self.units], before = np.stack(state[:-1], 1), state[-1]

        def run_share(sequences: NDArray[Any]) -> int:
            bits = np.zeros((self.refractory + 3, self.size // WORD), np.int64)
            events, active = np.zeros(self.events, np.uint32), np.zeros(inputs, np.uint32)
            # Rows a power of two apart would evict each other from the cache.
            sizes = max(self.size, columns.shape[1]) + COLUMNS, COLUMNS
            rooms = [zeros((STEPS, size), drive.dtype) for size in sizes]
            spikes = 0
            for at in sequences:
                bits[:] = 0
                work = (carried[at], before[at], *rooms, events, active, *bits[:2], bits[2:])
                start = at * steps
                spikes += self.advance(self.liquid, rows, start, start + steps, work, columns, out)
            return spikes

        shares = np.array_split(np.arange(batch), min(threads, batch))
        return sum(run_all(run_share, shares, threads)), carried
