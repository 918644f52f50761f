"""Laying an ESN's weights and sequences out for its kernel."""

import math
from functools import partial
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from reservoir_ebm.reservoirs.kernels.arrays import for_result, padded, zeros
from reservoir_ebm.reservoirs.kernels.esn_step import GROUP, LANES, kernel
from reservoir_ebm.reservoirs.kernels.runtime import run_all

SEAM_TOLERANCE = 5e-6  # how far a piece may start from where the one before it ended
WASHOUT_DECAY = 14  # time constants of the slowest leak
BLOCK = 384  # sources that are read in one sweep over the units: 24 KiB, which stay in the cache
WASHOUTS_A_PIECE, STEPS_A_PIECE = 12, 2048  # the least for which more than one group is run
MAX_GROUPS = 8  # bounds the repairs for a reservoir that does not forget


class CompiledESN:
    """An ESN's float32 weights, packed a group of units at a time.

    The sources are taken in blocks. Each block lists every unit, in its own order.
    """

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

        self.size = self.units + -self.units % GROUP

        by_target = np.argsort(edges, kind="stable")
        target, source = np.divmod(edges[by_target], self.units)
        count = -(-self.units // BLOCK)
        blocks = source * count // self.units
        orders, lengths, sources, packed = zip(
            *(
                _pack(target[own], source[own], weights[by_target[own]], self.size)
                for own in (blocks == block for block in range(count))
            ),
            strict=True,
        )
        dense = np.column_stack([input_weights, bias]) if bias.any() else input_weights
        dense = padded(dense, GROUP, 1)[orders[0]]
        self.wiring = (
            np.concatenate(orders) * LANES,
            np.concatenate(lengths).cumsum(),
            (np.concatenate(sources).reshape(-1, 4) * LANES // 2) @ (1 << np.arange(0, 64, 16)),
            padded(np.concatenate(packed), 1, 1),
            dense.reshape(self.size // GROUP, GROUP, -1).transpose(0, 2, 1).copy(),
            padded(leak, GROUP),
        )

    def run(self, drive: NDArray, state: NDArray, threads: int) -> NDArray:
        """(batch, time, inputs), from `state` (batch, units) -> (batch, time, units)."""
        return _Pieces(self, drive, state).run(threads)

    def project(self, drive: NDArray, matrix: NDArray, threads: int) -> NDArray:
        """The states from rest, times `matrix` (units, k)."""
        return _Pieces(self, drive, None, matrix).run(threads)

    def feed_back(
        self,
        first: NDArray,
        state: NDArray,
        matrix: NDArray,
        offset: NDArray,
        steps: int,
        threads: int,
    ) -> NDArray:
        """The `steps` inputs that follow `first` (batch, 1, inputs) in a closed loop."""
        drive = np.empty((len(first), steps, first.shape[2]), np.float32)
        drive[:, :1], drive[:, 1:] = first, offset
        return _Pieces(self, drive, state, matrix, closed=True).run(threads) + offset

    def piece_length(self, batch: int, steps: int) -> int:
        """Where to cut. It depends on the shape alone, never on the number of threads."""
        if batch >= LANES:
            return steps
        # Another group of lanes, for another thread, is worth it once washout is a small share.
        worthwhile = max(WASHOUTS_A_PIECE * self.washout, STEPS_A_PIECE)
        groups = min(max(batch * steps // (LANES * worthwhile), 1), MAX_GROUPS)
        length = -(-steps // (groups * LANES // batch))
        return length if length + self.washout < 0.8 * steps else steps


class _Pieces:
    """One call's sequences, cut into pieces to fill the lanes.

    Each piece warms up on the `washout` steps before it. If it then opens on another state than
    its predecessor closed on, it is run again from the right one, until it meets its own earlier
    track. So the result holds however slowly the reservoir forgets. A `closed` loop, which adds
    each projection to the next input, forgets nothing, and is never cut.
    """

    def __init__(
        self,
        esn: CompiledESN,
        drive: NDArray,
        state: NDArray | None,
        matrix: NDArray | None = None,
        closed: bool = False,
    ) -> None:
        batch, steps, inputs = drive.shape
        self.esn, self.drive, self.closed = esn, drive.reshape(-1, inputs), closed
        width = esn.units if matrix is None else matrix.shape[1]
        self.result = for_result((batch, steps, width), np.float32)
        self.out = self.result.reshape(-1, width)
        self.matrix = np.zeros((0, esn.units, 4), np.float32)
        if matrix is not None:
            self.matrix = padded(matrix, 1, 4).reshape(esn.units, -1, 4).transpose(1, 0, 2).copy()

        length = steps if closed else esn.piece_length(batch, steps)
        self.washout = esn.washout if length < steps else 0
        offsets = np.arange(0, steps, length)
        floors = np.repeat(np.arange(batch) * steps, len(offsets))
        starts = floors + np.tile(offsets, batch)
        self.rows = np.stack([floors, starts, np.minimum(starts + length, floors + steps)])
        # Each piece's track is its state at these steps, from its opening to its close.
        doubling = [self.washout << n >> 2 for n in range(8)]
        self.marks = sorted({0, length, *(mark for mark in doubling if mark < length)})
        self.tracks = np.zeros((len(self.marks), len(starts), esn.units), np.float32)
        if state is not None:
            self.tracks[0, starts == floors] = state

    def run(self, threads: int) -> NDArray:
        floors, starts, _ = self.rows
        opening, closing = self.tracks[0], self.tracks[-1]
        run_all(partial(self._run_group, again=False), _groups(np.arange(len(starts))), threads)
        later = np.flatnonzero(starts > floors)
        while len(wrong := later[_apart(opening[later], closing[later - 1])]):
            opening[wrong] = closing[wrong - 1]
            run_all(partial(self._run_group, again=True), _groups(wrong), threads)
        return self.result

    def _run_group(self, pieces: NDArray, again: bool) -> None:
        units = self.esn.size
        shapes = [(units,), (units,), (self.drive.shape[1] + 1,), (2, 4 * len(self.matrix)), ()]
        work = tuple(zeros((*shape, LANES), np.float32) for shape in shapes)
        state = work[0][: self.esn.units, : len(pieces)].T
        floors, starts, stops = padded(self.rows[:, pieces], 1, LANES)

        def advance(begin: int, end: int, out: NDArray) -> None:
            lanes = (floors, starts + begin, stops)
            self.esn.advance(
                self.esn.wiring, self.drive, lanes, end - begin, work, self.matrix, out, self.closed
            )

        if self.washout and not again:
            advance(-self.washout, 0, self.out[:0])
            later = (starts > floors)[: len(pieces)]
            self.tracks[0, pieces[later]] = state[later]
        state[:] = self.tracks[0, pieces]
        for track, (begin, end) in zip(self.tracks[1:], pairwise(self.marks), strict=True):
            advance(begin, end, self.out)
            if again and not _apart(state, track[pieces]).any():
                return
            track[pieces] = state


def _pack(target: NDArray, source: NDArray, weights: NDArray, size: int) -> tuple[NDArray, ...]:
    """Links sorted by target -> the units' order, each group's length, its sources and weights.

    A group's loop is as long as its longest list of links, so units are ordered by that.
    """
    degree = np.bincount(target, minlength=size)
    order = np.argsort(degree, kind="stable")
    lengths = degree[order[GROUP - 1 :: GROUP]]
    group, seat = np.divmod(np.argsort(order)[target], GROUP)
    link = (lengths.cumsum() - lengths)[group] + np.arange(len(target))
    link -= (degree.cumsum() - degree)[target]
    sources = np.zeros((lengths.sum(), GROUP), np.int64)
    packed = np.zeros(sources.shape, np.float32)
    sources[link, seat], packed[link, seat] = source, weights
    return order, lengths, sources, packed


def _groups(pieces: NDArray) -> list[NDArray]:
    return np.split(pieces, range(LANES, len(pieces), LANES))


def _apart(first: NDArray, second: NDArray) -> NDArray:
    return np.abs(first - second).max(axis=1) > SEAM_TOLERANCE
