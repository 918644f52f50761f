"""Laying an ESN's sequences out for its kernels."""

import math
from functools import cached_property, partial
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from reservoir_ebm.reservoirs.kernels import esn_wiring
from reservoir_ebm.reservoirs.kernels.arrays import for_result, zeros
from reservoir_ebm.reservoirs.kernels.esn_step import COLUMNS, LANES, alone, side_by_side
from reservoir_ebm.reservoirs.kernels.runtime import AVX2, run_all

SEAM_TOLERANCE = 5e-6  # how far a piece may start from where the one before it ended
WASHOUT_DECAY = 14  # time constants of the slowest leak
WASHOUTS_A_PIECE, STEPS_A_PIECE = 12, 2048  # the least for which more than one group is run
MAX_GROUPS = 8  # bounds the repairs for a reservoir that does not forget
LINKS_A_TURN = (
    10  # a turn of the kernel for one sequence takes as long as so many links of the other
)


class CompiledESN:
    """An ESN's float32 weights, packed for each kernel when it is first needed."""

    def __init__(
        self,
        activation: str,
        edges: NDArray,
        weights: NDArray,
        input_weights: NDArray,
        bias: NDArray,
        leak: NDArray,
    ) -> None:
        self.activation, self.units = activation, len(leak)
        self.washout = math.ceil(WASHOUT_DECAY / max(float(leak.min()), 1e-12))
        order = np.argsort(edges, kind="stable")
        target, source = np.divmod(edges[order].astype(np.int64), self.units)
        dense = np.column_stack([input_weights, bias] if bias.any() else [input_weights])
        self.links = len(edges)
        self._weights = (target, source, weights[order]), dense, leak.copy()

    @cached_property
    def lane_wiring(self) -> esn_wiring.Wiring:
        return esn_wiring.for_side_by_side(*self._weights)

    @cached_property
    def lone_wiring(self) -> esn_wiring.Wiring:
        return esn_wiring.for_alone(*self._weights)

    def run(self, drive: NDArray, state: NDArray, threads: int) -> NDArray:
        """(batch, time, inputs), from `state` (batch, units) -> (batch, time, units)."""
        if self.runs_alone(*drive.shape[:2]):
            return np.ascontiguousarray(self._run_alone(drive, state))
        return _Pieces(self, drive, state).run(threads)[0]

    def project(
        self, drive: NDArray, state: NDArray, matrices: NDArray, by_axis: bool, threads: int
    ) -> tuple[NDArray, NDArray]:
        """The states times `matrices` (1 or 2, units, k), and the last state.

        The first is (batch, k, time) if `by_axis`, and else (batch, time, k).
        """
        if not self.runs_alone(*drive.shape[:2]):
            return _Pieces(self, drive, state, matrices, by_axis).run(threads)
        states = self._run_alone(drive, state)
        parts, matrices = states.reshape(len(matrices), -1, *states.shape[1:]), matrices[:, None]
        projected = matrices.swapaxes(2, 3) @ parts.swapaxes(2, 3) if by_axis else parts @ matrices
        return projected.reshape(-1, *projected.shape[2:]), states[:, -1].copy()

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
        return _Pieces(self, drive, state, matrix[None], closed=True).run(threads)[0] + offset

    def piece_length(self, batch: int, steps: int) -> int:
        """Where to cut. It depends on the shape alone, never on the number of threads."""
        if batch >= LANES:
            return steps
        # Another group of lanes, for another thread, is worth it once washout is a small share.
        worthwhile = max(WASHOUTS_A_PIECE * self.washout, STEPS_A_PIECE)
        groups = min(max(batch * steps // (LANES * worthwhile), 1), MAX_GROUPS)
        length = -(-steps // (groups * LANES // batch))
        return length if length + self.washout < 0.8 * steps else steps

    def runs_alone(self, batch: int, steps: int) -> bool:
        """Whether it is quicker to run the sequences one by one, as too few lanes would be used."""
        rounds = min(steps, batch * steps / LANES + self.washout)
        if not AVX2 or batch * steps > LANES / 2 * rounds:
            return False
        return batch * steps * len(self.lone_wiring[1]) * LINKS_A_TURN < rounds * self.links

    def _run_alone(self, drive: NDArray, state: NDArray) -> NDArray:
        advance, size = alone(self.activation), len(self.lone_wiring[-1])
        opening = np.zeros((len(state), 1, size), np.float32)
        opening[:, 0, : self.units] = state
        states = for_result((*drive.shape[:2], size), np.float32)
        for sequence in range(len(drive)):
            advance(self.lone_wiring, drive[sequence], opening[sequence], states[sequence])
        return states[..., : self.units]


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
        state: NDArray,
        matrices: NDArray | None = None,
        by_axis: bool = False,
        closed: bool = False,
    ) -> None:
        batch, steps, inputs = drive.shape
        self.wiring, self.drive, self.modes = (
            esn.lane_wiring,
            drive.reshape(-1, inputs),
            (by_axis, closed),
        )
        self.advance = side_by_side(esn.activation, matrices is not None)
        if matrices is None:
            self.ways, width, self.matrix = 1, esn.units, np.zeros(0, np.float32)
        else:
            (self.ways, _, width), self.matrix = matrices.shape, esn_wiring.paired(matrices)
        shape = (batch, width, steps) if by_axis else (batch, steps, width)
        self.result, self.stride = for_result(shape, np.float32), 1 if by_axis else width

        length = steps if closed else esn.piece_length(batch, steps)
        self.washout = esn.washout if length < steps else 0
        self.cuts = -(-steps // length)
        # One more piece, with no steps, sits in the lanes that are not needed.
        self.idle = batch * self.cuts
        sequences, offsets = np.divmod(np.arange(self.idle + 1), self.cuts)
        offsets *= length
        stops = np.minimum(offsets + length, steps) * (sequences < batch)
        self.rows = sequences * steps + np.stack([0 * offsets, offsets, stops])
        self.places = sequences * steps * width + offsets * self.stride
        # Each piece's track is its state at these steps, from its opening to its close.
        doubling, ending = [self.washout << n >> 2 for n in range(8)], (steps - 1) % length + 1
        self.marks = sorted({0, ending, length, *(mark for mark in doubling if mark < length)})
        self.tracks = np.zeros((len(self.marks), self.idle + 1, esn.units), np.float32)
        self.tracks[0, : -1 : self.cuts] = state
        self.final = self.tracks[self.marks.index(ending), self.cuts - 1 : -1 : self.cuts]

    def run(self, threads: int) -> tuple[NDArray, NDArray]:
        """The result, and each sequence's last state."""
        opening, closing, pieces = self.tracks[0], self.tracks[-1], np.arange(self.idle)
        run_all(partial(self._run_group, again=False), self._groups(pieces), threads)
        later = pieces[pieces % self.cuts > 0]
        while len(wrong := later[_apart(opening[later], closing[later - 1])]):
            opening[wrong] = closing[wrong - 1]
            run_all(partial(self._run_group, again=True), self._groups(wrong), threads)
        return self.result, self.final.copy()

    def _groups(self, pieces: NDArray) -> list[NDArray]:
        """A piece for each lane. With two matrices, the second's pieces take the odd lanes."""
        ways = [pieces[pieces * self.ways // self.idle == way] for way in range(self.ways)]
        longest = max(map(len, ways))
        seats = np.full((longest + -longest % (LANES // self.ways), self.ways), self.idle)
        for way, own in enumerate(ways):
            seats[: len(own), way] = own
        return list(seats.reshape(-1, LANES))

    def _run_group(self, pieces: NDArray, again: bool) -> None:
        units = self.tracks.shape[2]
        size, slots = (
            units + -units % LANES,
            (1 + LANES + LANES // COLUMNS, COLUMNS * len(self.matrix)),
        )
        shapes = [(size,), (size,), (self.drive.shape[1] + 1,), slots]
        work = tuple(zeros((*shape, LANES), np.float32) for shape in shapes)
        state = work[0][:units].T
        floors, starts, stops = self.rows[:, pieces]

        def advance(begin: int, end: int, out: NDArray) -> None:
            rows = np.array([floors, starts + begin, stops])
            places = np.where(rows[1] < stops, self.places[pieces] + begin * self.stride, -1)
            self.advance(
                self.wiring,
                self.drive,
                rows,
                places,
                end - begin,
                work,
                self.matrix,
                out,
                *self.modes,
            )

        if self.washout and not again:
            advance(-self.washout, 0, self.result[:0])
            later = starts > floors
            self.tracks[0, pieces[later]] = state[later]
        state[:] = self.tracks[0, pieces]
        for track, (begin, end) in zip(self.tracks[1:], pairwise(self.marks), strict=True):
            advance(begin, end, self.result)
            if again and not _apart(state, track[pieces]).any():
                return
            track[pieces] = state


def _apart(first: NDArray, second: NDArray) -> NDArray:
    return np.abs(first - second).max(axis=1) > SEAM_TOLERANCE
