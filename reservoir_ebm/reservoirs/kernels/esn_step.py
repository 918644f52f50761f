"""The ESN's inner loops. Both add each unit's terms in one order, so they agree to the bit."""

from functools import cache
from typing import Any

import numpy as np

from reservoir_ebm.reservoirs.kernels.runtime import AVX512, compile_variant, inlined
from reservoir_ebm.reservoirs.kernels.simd import (
    absolute,
    fence,
    full,
    gather,
    load,
    load_rows,
    maximum,
    minimum,
    peek,
    picked,
    scatter,
    spread,
    store,
    store_rows,
    stream_rows,
    tiled,
    transposed,
)

LANES = 16  # one cache line of floats
WIDTH = 16 if AVX512 else 8  # floats in a register
SUMS = 8 * WIDTH  # floats that one loop adds to: as many registers as keep the adders busy
COLUMNS = 8 if AVX512 else 2  # of a projection, whose sums for two steps must fit the registers
# When a sequence runs alone:
ROWS = 4  # registers of units that share a loop
WINDOW = 2 * WIDTH  # sources from which a register of units can pick at once
STEPS = WIDTH // 2  # that are projected at once
ZERO, ONE = np.float32(0), np.float32(1)


@inlined
def _tanh(x: Any) -> Any:
    """A minimax rational fit on ±7.5, within 1e-6 of tanh everywhere."""
    x = maximum(minimum(x, 7.5), -7.5)
    z = x * x
    above = ((z * 1.19934619e-05 + 0.00300214991) * z + 0.129729203) * z + 1.0
    below = (((z * 2.64291841e-07 + 0.000245961968) * z + 0.024023636) * z + 0.463062064) * z + 1.0
    return x * above / below


@inlined
def _softsign(x: Any) -> Any:
    return x / (absolute(x) + 1.0)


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
def _project(first: Any, second: Any, matrix: Any, results: Any, slot: int) -> None:
    """Two states times `matrix`, into `results` (slots, k, lanes) at `slot` and the one after.

    Taking two steps at once halves the loads of the matrix.
    """
    size, columns = len(first), results.shape[1]
    for column in range(0, columns, COLUMNS):
        early = late = full(tiled(matrix, 0, 2, 2, LANES, COLUMNS), 0)
        for unit in range(size):
            entries = tiled(matrix, 2 * (column * size + unit * COLUMNS), 2, 2, LANES, COLUMNS)
            early = early + entries * load(first, unit * LANES, LANES)
            late = late + entries * load(second, unit * LANES, LANES)
        store(results, (slot * columns + column) * LANES, early)
        store(results, ((slot + 1) * columns + column) * LANES, late)


@inlined
def _write(results: Any, count: int, out: Any, places: Any, done: int, by_axis: bool) -> None:
    """Copy `count` slots of `results`, after the first, to the lanes' steps from `done` on."""
    columns, width = results.shape[1], out.shape[2]
    if by_axis:  # a line of `out` runs over steps
        lines, length, apart, stride, past = out.shape[1], count, 1, columns, done
    else:
        lines, length, apart, stride, past = count, width, columns, 1, done * width
    for line in range(lines):
        for at in range(0, length, LANES):
            first = (columns + line * apart + at) * LANES
            square = transposed(results, first, stride * LANES, LANES)
            store_rows(out, places, past + line * width + at, square, length - at)


@cache
def side_by_side(activation: str, lanes: int, projecting: bool) -> Any:
    """The compiled loop over time with a sequence in each lane. Only LANES can be projected."""
    softsign, seats = activation == "softsign", SUMS // lanes

    def advance(
        wiring: Any,
        drive: Any,
        rows: Any,
        places: Any,
        steps: int,
        work: Any,
        matrix: Any,
        out: Any,
        by_axis: bool,
        closed: bool,
    ) -> None:
        """Move `state` on by `steps`. Lane n writes to `out` from `places[n]` on.

        An empty `out` gets nothing. A `closed` loop adds each projection to the next step's drive.
        """
        targets, ends, sources, weights, input_weights, leak = wiring
        state, fresh, now, projected = work
        groups, channels, _ = input_weights.shape
        slot, size, width, writing = 0, len(state), out.shape[2], len(out) > 0
        for step in range(steps + 1):  # the extra round only writes the last states
            _read_drive(drive, rows, step, now)
            if projecting and closed:
                for at in range(0, drive.shape[1] * LANES, LANES):
                    store(now, at, load(now, at, LANES) + load(projected[slot], at, LANES))

            link = written = 0
            for group in range(len(ends)):
                # The last step goes out bit by bit, so that memory works while we compute.
                if not projecting and writing and step and written * len(ends) <= group * size:
                    past = (step - 1) * width + written
                    for lane in range(0, lanes, LANES):
                        square = transposed(state, written * lanes + lane, lanes, LANES)
                        if width % LANES:
                            store_rows(out, places[lane:], past, square, width - written)
                        else:
                            stream_rows(out, places[lane:], past, square)
                    written += LANES
                if step == steps:
                    continue
                first = seats * group
                sums = gather(fresh, targets, first, lanes, seats)
                if group < groups:  # the first block of sources starts the sums
                    sums = full(sums, 0)
                    for channel in range(channels):
                        at = first * channels + channel * seats
                        factors = spread(input_weights, at, lanes, seats)
                        sums = sums + factors * load(now, channel * lanes, lanes)
                end = peek(ends, group)
                while link < end:
                    values = gather(state, sources, link, lanes, seats)
                    sums = sums + spread(weights, link, lanes, seats) * values
                    link += seats
                if group >= len(ends) - groups:  # and the last ends them
                    old = gather(state, targets, first, lanes, seats)
                    new = _softsign(sums) if softsign else _tanh(sums)
                    sums = old + (new - old) * spread(leak, first, lanes, seats)
                scatter(fresh, targets, first, sums)
            if step == steps:
                break
            state, fresh = fresh, state

            if projecting and writing:
                slot, last = step % LANES + 1, step == steps - 1
                if step % 2 or last or closed:
                    _project(fresh, state, matrix, projected, slot - 1)
                if slot == LANES or last:
                    _write(projected, slot, out, places, step + 1 - slot, by_axis)
        if steps % 2:
            for at in range(0, state.size, LANES):
                store(fresh, at, load(state, at, LANES))
        fence()

    return compile_variant(advance, f"esn_{activation}_{'projected' if projecting else lanes}")


@cache
def alone(activation: str) -> Any:
    """The compiled loop over time for one sequence, with a unit in each lane."""
    softsign = activation == "softsign"

    def advance(wiring: Any, drive: Any, states: Any, matrix: Any, projected: Any) -> None:
        """Go on from the last row of `states`, which are a ring that each step moves along.

        With a `matrix` (units, k) the ring is STEPS long, and `projected` is (k / WINDOW, time,
        WINDOW), with time rounded up to STEPS.
        """
        ends, windows, picks, weights, input_weights, leak = wiring
        (steps, inputs), (slots, size), (units, width) = drive.shape, states.shape, matrix.shape
        slot = slots - 1
        for step in range(steps):
            state, slot, link = states[slot], step % slots, 0
            for group in range(len(ends)):
                first = group * ROWS * WIDTH
                old = load_rows(state, first, WIDTH, ROWS)
                sums = full(old, 0)
                for channel in range(len(input_weights)):  # one past the drive is the bias
                    value = peek(drive, step * inputs + channel) if channel < inputs else ONE
                    factors = load_rows(input_weights, channel * size + first, WIDTH, ROWS)
                    sums = sums + factors * value
                end = peek(ends, group)
                while link < end:
                    near = gather(state, windows, link * ROWS, WINDOW, ROWS)
                    factors = load_rows(weights, link * ROWS * WIDTH, WIDTH, ROWS)
                    sums = sums + factors * picked(near, picks, link * WIDTH)
                    link += 1
                new = _softsign(sums) if softsign else _tanh(sums)
                new = old + (new - old) * load_rows(leak, first, WIDTH, ROWS)
                store(states, slot * size + first, new)
            if slot == slots - 1 or step == steps - 1:
                for column in range(0, width, WINDOW):
                    totals = full(tiled(states, 0, 0, 1, WINDOW, STEPS), 0)
                    for unit in range(units):
                        entries = load(matrix, unit * width + column, WINDOW)
                        totals = totals + tiled(states, unit, size, 1, WINDOW, STEPS) * entries
                    store(projected[column // WINDOW], (step - slot) * WINDOW, totals)

    return compile_variant(advance, f"esn_{activation}_alone")
