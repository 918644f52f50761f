"""The ESN's inner loops. Both add each unit's terms in one order, so they agree to the bit.

To both, the inputs and the bias are sources like the units, and follow them in the state.
"""

from functools import cache
from typing import Any

import numpy as np

from reservoir_ebm.reservoirs.kernels.arrays import LANES
from reservoir_ebm.reservoirs.kernels.projection import STATES, project
from reservoir_ebm.reservoirs.kernels.runtime import WIDTH, compile_variant, inlined
from reservoir_ebm.reservoirs.kernels.simd import (
    fence,
    full,
    gather,
    load,
    load_rows,
    peek,
    picked,
    put,
    scatter,
    softsign,
    spread,
    store,
    store_rows,
    stream,
    tanh,
    transposed,
)

SUMS = 8 * WIDTH  # floats that one loop adds to: as many registers as keep the adders busy
ROWS = 4  # registers of units that share a loop, when a sequence runs alone
WINDOW = 2 * WIDTH  # sources from which such a register can pick at once
ZERO = np.float32(0)


@inlined
def _read_drive(drive: Any, rows: Any, step: int, now: Any) -> None:
    """Each lane's drive at this step, into `now` (inputs + 1, lanes). The last channel is 1.

    `rows` holds the lanes' floors, starts and stops. Outside its floor and stop a lane gets zeros
    in every channel, so a zero state stays zero.
    """
    inputs, lanes = drive.shape[1], now.shape[1]
    for lane in range(lanes):
        row = peek(rows, lanes + lane) + step
        inside = peek(rows, lane) <= row < peek(rows, 2 * lanes + lane)
        for channel in range(inputs):
            now[channel, lane] = peek(drive, row * inputs + channel) if inside else ZERO
        now[inputs, lane] = inside


@inlined
def _write_states(state: Any, unit: int, out: Any, places: Any, step: int) -> None:
    """Copy LANES units, from this one on, to this step after each lane's place in `out`."""
    units, lanes = out.shape[2], state.shape[1]
    for lane in range(0, lanes, LANES):
        square = transposed(load_rows(state, unit * lanes + lane, lanes, LANES, LANES))
        if units % LANES:
            put(out, places[lane:], step * units + unit, square, units - unit)
        else:
            stream(out, places[lane:], step * units + unit, square)


@inlined
def _write_projections(
    held: Any, steps: int, out: Any, places: Any, done: int, lines: Any, by_axis: bool
) -> None:
    """Copy the first `steps` in `held` (steps × lanes, k) to those after `done`."""
    apart, stride, width = held.shape[1], out.shape[2], out.shape[1 if by_axis else 2]
    for column in range(0, width, LANES):
        first, count, past, length = done, steps, column, width - column
        if by_axis:  # a line of `out` runs over steps
            first, count, past, length = past, length, first, count
        for line in range(LANES):
            lines[line] = (first + line) * stride + past if line < count else -1
        for lane in range(LANES):
            if places[lane] >= 0:
                square = load_rows(held, lane * apart + column, LANES * apart, LANES, LANES)
                put(out, lines, places[lane], transposed(square) if by_axis else square, length)


@cache
def side_by_side(activation: str, lanes: int, columns: int) -> Any:
    """The compiled loop over time with a sequence in each lane. With `columns`, it projects."""
    soft, seats = activation == "softsign", SUMS // lanes

    def advance(
        wiring: Any,
        drive: Any,
        rows: Any,
        places: Any,
        steps: int,
        work: Any,
        matrices: Any,
        out: Any,
        by_axis: bool,
        closed: bool,
    ) -> None:
        """Move `state` on by `steps`. Lane n writes to `out` from `places[n]` on, unless it is -1.

        An empty `out` gets nothing. A `closed` loop adds each projection to the next step's drive.
        The lanes fall into equal parts, one for each matrix in `matrices`.
        """
        firsts, targets, ends, sources, weights, leak = wiring
        state, fresh, held, lines = work
        slot, size, writing = 0, len(leak), len(out) > 0
        last_block = len(targets) - size
        for step in range(steps + (writing and not columns)):  # one more writes the last states
            _read_drive(drive, rows, step, state[size:])
            if columns and closed:
                for channel in range(drive.shape[1]):
                    for lane in range(LANES):
                        state[size + channel, lane] += held[slot * LANES + lane, channel]

            link = written = 0
            for group in range(len(ends)):
                # The last step goes out bit by bit, so that memory works while we compute.
                if not columns and writing and step and written * len(ends) <= group * size:
                    _write_states(state, written, out, places, step - 1)
                    written += LANES
                if step == steps:
                    continue
                first, end = group * seats, peek(ends, group)
                sums, block = full(load_rows(fresh, 0, 0, lanes, seats), 0), state
                if first >= size:  # a later block of sources goes on with the sums
                    sums = gather(fresh, targets, first, lanes, seats)
                    block = state[peek(firsts, group) :]
                while link < end:
                    values = gather(block, sources, link, lanes, seats)
                    sums = sums + spread(weights, link, lanes, seats) * values
                    link += seats
                if first >= last_block:  # and the last ends them
                    old = gather(state, targets, first, lanes, seats)
                    new = softsign(sums) if soft else tanh(sums)
                    sums = old + (new - old) * spread(leak, first - last_block, lanes, seats)
                scatter(fresh, targets, first, sums)
            if step == steps:
                break
            state, fresh = fresh, state

            if columns and writing:
                slot = step % LANES
                for lane in range(0, LANES, STATES):
                    matrix = matrices[lane * len(matrices) // LANES]
                    project(state, lane, 1, LANES, matrix, columns, held, slot * LANES + lane)
                if slot == LANES - 1 or step == steps - 1:
                    _write_projections(held, slot + 1, out, places, step - slot, lines, by_axis)
        if steps % 2:
            for at in range(0, size * lanes, LANES):
                store(fresh, at, load(state, at, LANES))
        fence()

    return compile_variant(advance, f"esn_{activation}_{lanes}_{columns}")


@cache
def alone(activation: str, columns: int) -> Any:
    """The compiled loop over time for one sequence, with a unit in each lane."""
    soft = activation == "softsign"

    def advance(wiring: Any, drive: Any, states: Any, matrix: Any, out: Any) -> None:
        """Go on from the last row of `states`, which are a ring that each step moves along.

        With `columns` the ring is STATES long, and is projected into `out` whenever it is full.
        """
        ends, windows, picks, weights, leak = wiring
        (steps, inputs), (slots, apart), size = drive.shape, states.shape, len(leak)
        slot = slots - 1
        for step in range(steps):
            state, slot, link = states[slot], step % slots, 0
            for channel in range(inputs + 1):
                state[size + channel] = drive[step, channel] if channel < inputs else 1
            for group in range(len(ends)):
                first, end = group * ROWS * WIDTH, peek(ends, group)
                old = load_rows(state, first, WIDTH, WIDTH, ROWS)
                sums = full(old, 0)
                while link < end:
                    window = load(state, peek(windows, link), WINDOW)
                    factors = load_rows(weights, link * ROWS * WIDTH, WIDTH, WIDTH, ROWS)
                    sums = sums + factors * picked(window, picks, link * WIDTH)
                    link += 1
                new = softsign(sums) if soft else tanh(sums)
                new = old + (new - old) * load_rows(leak, first, WIDTH, WIDTH, ROWS)
                store_rows(states[slot], first, WIDTH, new)
            if columns and (slot == slots - 1 or step == steps - 1):
                project(states, 0, apart, 1, matrix, columns, out, step - slot)

    return compile_variant(advance, f"esn_{activation}_alone_{columns}")
