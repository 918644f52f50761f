"""Laying an ESN's sequences out for its kernels."""

import math
from functools import cache, cached_property, partial
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from reservoir_ebm.reservoirs.kernels import esn_wiring
from reservoir_ebm.reservoirs.kernels.arrays import LANES, for_result, zeros
from reservoir_ebm.reservoirs.kernels.esn_step import alone, side_by_side
from reservoir_ebm.reservoirs.kernels.projection import NO_PROJECTION, STATES, Projection
from reservoir_ebm.reservoirs.kernels.runtime import AVX2, LARGE_L1, WIDTH, run_all

SEAM_TOLERANCE = 5e-6  # how far a piece may start from where the one before it ended
WASHOUT_DECAY = 14  # time constants of the slowest leak
WASHOUTS_A_PIECE, STEPS_A_PIECE = 12, 2048  # the least for which more than one group is run
CHECKS = (0.25, 0.5, 1, 1.5, 2, 2.5, 3, 4, 8, 16, 32)  # washouts after which a repair may end
MAX_GROUPS = 8  # bounds the repairs for a reservoir that does not forget
# Against a link in all lanes: a unit there, an entry of a projection, and a turn of one alone.
UNIT_COST, ENTRY_COST, TURN_COST = 4, 0.5, 0.55 * WIDTH
CUT_COST = 1.5  # washouts that a cut takes, with its repairs
GROUP_COST = 50  # steps that take as long as setting a group up


class CompiledESN:
    """An ESN's float32 weights, packed for each kernel when it is first needed."""

    def __init__(
        self,
        activation: str,
        edges: NDArray[Any],
        weights: NDArray[Any],
        input_weights: NDArray[Any],
        bias: NDArray[Any],
        leak: NDArray[Any],
    ) -> None:
        self.activation, self.units = activation, len(leak)
        self.washout = math.ceil(WASHOUT_DECAY / max(float(leak.min()), 1e-12))
        self.step_cost = len(edges) + input_weights.size + UNIT_COST * self.units
        dense = np.column_stack([input_weights, bias])
        self._weights = edges.copy(), weights.copy(), dense, leak.copy()
        self.lane_wiring = cache(partial(esn_wiring.for_side_by_side, *self._weights))

    @cached_property
    def lone_wiring(self) -> esn_wiring.Wiring:
        return esn_wiring.for_alone(*self._weights)

    def run(self, drive: NDArray[Any], state: NDArray[Any], threads: int) -> NDArray[Any]:
        """(batch, time, inputs), from `state` (batch, units) -> (batch, time, units)."""
        batch, steps, _ = drive.shape
        if not self.runs_alone(batch, steps):
            return _Pieces(self, drive, state, threads).run()[0]
        states, nothing = self._ring(drive, state, max(steps, 2)), NO_PROJECTION.matrices[0]
        for sequence, ring in zip(drive, states, strict=True):
            alone(self.activation, 0)(self.lone_wiring, sequence, ring, nothing, nothing)
        return np.ascontiguousarray(states[:, :steps, : self.units])

    def project(
        self,
        drive: NDArray[Any],
        state: NDArray[Any],
        matrices: NDArray[Any],
        by_axis: bool,
        threads: int,
    ) -> tuple[NDArray[Any], NDArray[Any]]:
        """The states times `matrices` (1 or 2, units, k), and the last state.

        The first is (batch, k, time) if `by_axis`, and else (batch, time, k).
        """
        (batch, steps, _), projection = drive.shape, Projection(matrices)
        if not self.runs_alone(batch, steps, projection.width):
            return _Pieces(self, drive, state, threads, projection, by_axis).run()
        states, room = self._ring(drive, state, STATES), projection.room(batch, steps)
        advance = alone(self.activation, projection.columns)
        for n in range(batch):
            matrix = projection.matrices[n * len(matrices) // batch]
            advance(self.lone_wiring, drive[n], states[n], matrix, room[n])
        projected = room[:, :steps, : projection.width]
        last = states[:, (steps - 1) % STATES, : self.units].copy()
        return np.ascontiguousarray(projected.swapaxes(1, 2) if by_axis else projected), last

    def feed_back(
        self,
        first: NDArray[Any],
        state: NDArray[Any],
        matrix: NDArray[Any],
        offset: NDArray[Any],
        steps: int,
        threads: int,
    ) -> NDArray[Any]:
        """The `steps` inputs that follow `first` (batch, 1, inputs) in a closed loop."""
        drive = np.empty((len(first), steps, first.shape[2]), np.float32)
        drive[:, :1], drive[:, 1:] = first, offset
        pieces = _Pieces(self, drive, state, threads, Projection(matrix[None]), closed=True)
        return np.asarray(pieces.run()[0] + offset)

    def piece_length(self, batch: int, steps: int) -> int:
        """Where to cut with a washout. It depends on the shape alone, never on the threads."""
        if batch >= LANES:
            return steps
        # Another group of lanes, for another thread, is worth it once washout is a small share.
        worthwhile = max(WASHOUTS_A_PIECE * self.washout, STEPS_A_PIECE)
        groups = min(max(batch * steps // (LANES * worthwhile), 1), MAX_GROUPS)
        length = -(-steps // (groups * LANES // batch))
        return length if length + self.washout < 0.8 * steps else steps

    def runs_alone(self, batch: int, steps: int, width: int = 0) -> bool:
        """Whether it is quicker to run the sequences one by one, with a projection of `width`."""
        length, projection = self.piece_length(batch, steps), self.units * width * ENTRY_COST
        rounds = length + CUT_COST * self.washout * (length < steps)
        if not AVX2 or batch * steps > LANES / 2 * rounds:
            return False
        each_step = len(self.lone_wiring[1]) * TURN_COST + projection / LANES
        return batch * steps * each_step < rounds * self.step_cost + length * projection

    def lanes(self, batch: int, threads: int) -> int:
        """Twice as many share the load of each weight, if all have work and the cache has room."""
        filled = batch >= 2 * LANES * threads and -batch % (2 * LANES * threads) < LANES
        return 2 * LANES if filled and LARGE_L1 else LANES

    def _ring(self, drive: NDArray[Any], state: NDArray[Any], slots: int) -> NDArray[Any]:
        """Room for `slots` states of each sequence that runs alone, with `state` in the last."""
        past = (drive.shape[2] // WIDTH + 3) * WIDTH  # the inputs, the bias, and a window after it
        states = zeros((len(state), slots, len(self.lone_wiring[-1]) + past), np.float32)
        states[:, -1, : self.units] = state
        return states


class _Pieces:
    """One call's sequences, cut into pieces to fill the lanes.

    Each piece warms up on the `washout` steps before it. If it then opens on another state than
    its predecessor closed on, it is run again from the right one, until it meets its own earlier
    track. So the result holds however slowly the reservoir forgets. A `closed` loop, which adds
    each projection to the next input, forgets nothing, and is never cut.

    More sequences than lanes may be cut too, for a `relay` in which no group is left half empty.
    All first pieces run before the second ones, which open on their very states.
    """

    def __init__(
        self,
        esn: CompiledESN,
        drive: NDArray[Any],
        state: NDArray[Any],
        threads: int,
        projection: Projection = NO_PROJECTION,
        by_axis: bool = False,
        closed: bool = False,
    ) -> None:
        batch, steps, inputs = drive.shape
        self.lanes = lanes = LANES if projection.width else esn.lanes(batch, threads)
        self.drive, self.wiring = drive.reshape(-1, inputs), esn.lane_wiring(lanes)
        self.threads, self.modes = threads, (by_axis, closed)
        width, self.matrices = projection.width or esn.units, projection.matrices
        self.advance = side_by_side(esn.activation, lanes, projection.columns)
        shape = (batch, width, steps) if by_axis else (batch, steps, width)
        self.result, self.stride = for_result(shape, np.float32), 1 if by_axis else width

        length = steps if closed else esn.piece_length(batch, steps)
        self.washout = esn.washout if length < steps else 0
        self.relay = batch > lanes and threads == 1 and not closed
        if self.relay:
            length = _leg_length(batch, steps, lanes)
        self.cuts = -(-steps // length)
        # One more piece, with no steps, sits in the lanes that are not needed.
        self.idle = batch * self.cuts
        sequences, offsets = np.divmod(np.arange(self.idle + 1), self.cuts)
        offsets *= length
        stops = np.minimum(offsets + length, steps) * (sequences < batch)
        self.rows = sequences * steps + np.stack([0 * offsets, offsets, stops])
        self.places = sequences * steps * width + offsets * self.stride
        # Each piece's track is its state at these steps, from its opening to its close. A short
        # piece ends at one, so between two of them a lane writes either every step or none.
        ending = (steps - 1) % length + 1
        checks = {int(self.washout * share) for share in CHECKS}
        self.marks = sorted({0, ending, length, *(mark for mark in checks if mark < length)})
        self.tracks = np.zeros((len(self.marks), self.idle + 1, esn.units), np.float32)
        self.tracks[0, : -1 : self.cuts] = state
        self.final = self.tracks[self.marks.index(ending), self.cuts - 1 : -1 : self.cuts]

    def run(self) -> tuple[NDArray[Any], NDArray[Any]]:
        """The result, and each sequence's last state."""
        opening, closing, pieces = self.tracks[0], self.tracks[-1], np.arange(self.idle)
        if self.relay:
            pieces = pieces.reshape(-1, self.cuts).T.flatten()
        run_all(partial(self._run_group, again=False), self._groups(pieces), self.threads)
        later = pieces[pieces % self.cuts > 0]
        while len(wrong := later[_apart(opening[later], closing[later - 1])]):
            opening[wrong] = closing[wrong - 1]
            run_all(partial(self._run_group, again=True), self._groups(wrong), self.threads)
        return self.result, self.final.copy()

    def _groups(self, pieces: NDArray[Any]) -> list[NDArray[Any]]:
        """A piece for each lane. With two matrices, each has half the lanes for its pieces."""
        count = len(self.matrices)
        ways = [pieces[pieces * count // self.idle == way] for way in range(count)]
        longest, share = max(map(len, ways)), self.lanes // count
        seats = np.full((count, longest + -longest % share), self.idle)
        for row, way in zip(seats, ways, strict=True):
            row[: len(way)] = way
        return list(np.hstack(list(seats.reshape(count, -1, share))))

    def _run_group(self, pieces: NDArray[Any], again: bool) -> None:
        sources = len(self.wiring[-1]) + self.drive.shape[1] + 1
        held = zeros((LANES * LANES, self.matrices.shape[2]), np.float32)
        work = *zeros((2, sources, self.lanes), np.float32), held, np.zeros(LANES, np.int64)
        state = work[0][: self.tracks.shape[2]].T
        floors, starts, stops = self.rows[:, pieces]

        def advance(begin: int, end: int, out: NDArray[Any]) -> None:
            rows = np.array([floors, starts + begin, stops])
            places = np.where(rows[1] < stops, self.places[pieces] + begin * self.stride, -1)
            moves = self.drive, rows, places, end - begin
            self.advance(self.wiring, *moves, work, self.matrices, out, *self.modes)

        later = starts > floors
        if self.relay:
            self.tracks[0, pieces[later]] = self.tracks[-1, pieces[later] - 1]
        elif self.washout and not again:
            advance(-self.washout, 0, self.result[:0])
            self.tracks[0, pieces[later]] = state[later]
        state[:] = self.tracks[0, pieces]
        for track, (begin, end) in zip(self.tracks[1:], pairwise(self.marks), strict=True):
            advance(begin, end, self.result)
            if again and not _apart(state, track[pieces]).any():
                return
            track[pieces] = state


def _leg_length(batch: int, steps: int, lanes: int) -> int:
    """The length of piece with which a relay ends soonest."""
    lengths = {cuts: -(-steps // cuts) for cuts in (1, 2, 4)}
    return lengths[min(lengths, key=lambda n: -(-batch * n // lanes) * (lengths[n] + GROUP_COST))]


def _apart(first: NDArray[Any], second: NDArray[Any]) -> NDArray[Any]:
    return np.asarray(np.abs(first - second).max(axis=1) > SEAM_TOLERANCE)
