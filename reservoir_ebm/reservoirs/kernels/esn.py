"""Laying an ESN's weights and sequences out for its kernel."""

import math

import numpy as np
from numpy.typing import NDArray

from reservoir_ebm.reservoirs.kernels.esn_step import BLOCK, LANES, kernel
from reservoir_ebm.reservoirs.kernels.runtime import aligned, padded, run_all

SEAM_TOLERANCE = 5e-6  # how far a piece may start from where the one before it ended
WASHOUT_DECAY = 16  # time constants of the slowest leak
MAX_PIECES = 8 * LANES  # bounds the repairs for a reservoir that does not forget


class CompiledESN:
    """An ESN's float32 weights, packed four units at a time."""

    def __init__(
        self,
        activation: str,
        edges: NDArray,
        weights: NDArray,
        input_weights: NDArray,
        bias: NDArray,
        leak: NDArray,
    ) -> None:
        self.advance = kernel(activation)
        self.units = len(leak)
        self.washout = math.ceil(WASHOUT_DECAY / max(float(leak.min()), 1e-12))

        # Four units share a loop as long as their longest list of links, so group them by that.
        by_target = np.argsort(edges, kind="stable")
        target, source = np.divmod(edges[by_target], self.units)
        degree = np.bincount(target, minlength=-(-self.units // 4) * 4)
        order = np.argsort(degree, kind="stable")
        lengths = degree[order[3::4]]
        ends = np.cumsum(lengths)
        group, seat = np.divmod(np.argsort(order)[target], 4)
        link = (ends - lengths)[group] + np.arange(len(edges)) - (degree.cumsum() - degree)[target]
        sources = np.zeros((ends[-1], 4), np.int64)
        packed = aligned(sources.shape, np.float32)
        sources[link, seat], packed[link, seat] = source, weights[by_target]

        dense = padded(np.column_stack([input_weights, bias]), 4, 1)[order]
        self.wiring = (
            order.reshape(-1, 4),
            ends,
            sources @ (1 << np.arange(0, 64, 16)),  # four 16-bit numbers in one load
            packed,
            dense.reshape(len(ends), 4, -1).transpose(0, 2, 1).flatten(),
            padded(leak, 4)[order],
        )

    def run(self, drive: NDArray, matrix: NDArray | None, threads: int) -> NDArray:
        """(batch, time, inputs) -> the states, or their product with `matrix` (units, k).

        To fill the lanes, sequences are cut into pieces that each warm up on the `washout` steps
        before them. A piece that then starts off from where its predecessor ended is run again
        from there, so the result is right however slowly the reservoir forgets.
        """
        batch, steps, inputs = drive.shape
        width = self.units if matrix is None else matrix.shape[1]
        out = aligned((batch * steps, width), np.float32, zero=False)
        drive = drive.reshape(-1, inputs)
        blocks = np.zeros((0, self.units, 8), np.float32)
        if matrix is not None:
            blocks = padded(matrix, 1, 8).reshape(self.units, -1, 8).transpose(1, 0, 2).copy()

        length = self.piece_length(batch, steps)
        offsets = np.arange(0, steps, length)
        floors = np.repeat(np.arange(batch) * steps, len(offsets))
        starts = floors + np.tile(offsets, batch)
        stops = np.minimum(starts + length, floors + steps)
        opening, closing = np.zeros((2, len(starts), self.units), np.float32)

        def run_pieces(pieces: NDArray, washout: int) -> None:
            lanes = np.zeros((3, LANES), np.int64)
            lanes[:, : len(pieces)] = floors[pieces], starts[pieces], stops[pieces]
            rows = self.units + -self.units % 4
            sizes = [rows, rows, inputs + 1, max(8 * len(blocks), BLOCK), 1]
            work = tuple(np.split(aligned((sum(sizes), LANES), np.float32), np.cumsum(sizes[:-1])))
            state = work[0][: self.units, : len(pieces)].T
            if washout:
                early = (lanes[0], lanes[1] - washout, lanes[2])
                self.advance(self.wiring, drive, early, washout, work, blocks, out[:0])
                opening[pieces] = state
            state[:] = opening[pieces]
            self.advance(self.wiring, drive, tuple(lanes), length, work, blocks, out)
            closing[pieces] = state

        def run_groups(pieces: NDArray, washout: int) -> None:
            groups = np.split(pieces, range(LANES, len(pieces), LANES))
            run_all(lambda group: run_pieces(group, washout), groups, threads)

        run_groups(np.arange(len(starts)), self.washout if length < steps else 0)
        later = np.flatnonzero(starts > floors)
        while (off := np.abs(opening[later] - closing[later - 1]).max(1) > SEAM_TOLERANCE).any():
            opening[later[off]] = closing[later[off] - 1]
            run_groups(later[off], 0)
        return out.reshape(batch, steps, width)

    def piece_length(self, batch: int, steps: int) -> int:
        """Where to cut. It depends on the shape alone, never on the number of threads."""
        if batch >= LANES:
            return steps
        # A second group of lanes, for a second thread, is worth it once washout is a small share.
        groups = min(max(batch * steps // (LANES * 6 * self.washout), 1), MAX_PIECES // LANES)
        length = -(-steps // (groups * LANES // batch))
        return length if length + self.washout < 0.8 * steps else steps
