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
    spread_pairs,
    store,
    store_rows,
    stream_rows,
    transposed,
)

LANES = 16  # one cache line of floats
GROUP = 8 if AVX512 else 4  # units that share a loop; their sums must fit the registers
COLUMNS = 8 if AVX512 else 2  # of a projection, whose sums for two steps must fit them too
WIDTH = 16 if AVX512 else 8  # floats in a register
WINDOW = 2 * WIDTH  # sources from which a register of units can pick at once
ROWS = 4  # registers of units that share a loop, when a sequence runs alone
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


@cache
def side_by_side(activation: str, projecting: bool) -> Any:
    """The compiled loop over time with a sequence in each lane, for either kind of result."""
    softsign = activation == "softsign"

    def advance(
        wiring: Any,
        drive: Any,
        lanes: Any,
        places: Any,
        steps: int,
        work: Any,
        matrix: Any,
        out: Any,
        by_axis: bool,
        closed: bool,
    ) -> None:
        """Move `state` on by `steps`. Lane n reads the rows of `drive` from `starts[n]` on.

        `lanes` holds floors, starts and stops. Outside its floor and stop a lane gets neither
        drive nor bias, so a zero state stays zero. It writes to `out` from `places[n]` on, and an
        empty `out` gets nothing. A `closed` loop adds each projection to the next step's drive.
        """
        targets, ends, sources, weights, input_weights, leak = wiring
        state, fresh, now, projected = work
        inputs, size, width = drive.shape[1], len(state), out.shape[2]
        groups, channels, _ = input_weights.shape
        slot, columns, writing = 0, projected.shape[1], len(out) > 0
        for step in range(steps + 1):  # the extra round only writes the last states
            for channel in range(channels):  # one past the drive is the bias
                for lane in range(LANES):
                    row, value = peek(lanes, LANES + lane) + step, ZERO
                    if peek(lanes, lane) <= row < peek(lanes, 2 * LANES + lane):
                        value = peek(drive, row * inputs + channel) if channel < inputs else ONE
                    now[channel, lane] = value
                if projecting and closed and channel < inputs:
                    fed = load(projected, (slot * columns + channel) * LANES, LANES)
                    store(now, channel * LANES, load(now, channel * LANES, LANES) + fed)

            link = written = 0
            for group in range(len(ends)):
                # The last step goes out bit by bit, so that memory works while we compute.
                if not projecting and writing and step and written * len(ends) <= group * size:
                    square = transposed(state, written * LANES, LANES, LANES)
                    past = (step - 1) * width + written
                    if width % LANES:
                        store_rows(out, places, past, square, width - written)
                    else:
                        stream_rows(out, places, past, square)
                    written += LANES
                if step == steps:
                    continue
                first = GROUP * group
                sums = gather(fresh, targets, first, LANES, GROUP)
                if group < groups:  # the first block of sources starts the sums
                    sums = full(sums, 0)
                    for channel in range(channels):
                        at = first * channels + channel * GROUP
                        factors = spread(input_weights, at, LANES, GROUP)
                        sums = sums + factors * load(now, channel * LANES, LANES)
                end = peek(ends, group)
                while link < end:
                    values = gather(state, sources, link, LANES, GROUP)
                    sums = sums + spread(weights, link, LANES, GROUP) * values
                    link += GROUP
                if group >= len(ends) - groups:  # and the last ends them
                    old = gather(state, targets, first, LANES, GROUP)
                    new = _softsign(sums) if softsign else _tanh(sums)
                    sums = old + (new - old) * spread(leak, first, LANES, GROUP)
                scatter(fresh, targets, first, sums)
            if step == steps:
                break
            state, fresh = fresh, state
            if not projecting or not writing:
                continue

            # Taking two steps at once halves the loads of the matrix. The first slot is a spare.
            slot, last = step % LANES + 1, step == steps - 1
            if step % 2 or last or closed:
                for column in range(0, columns, COLUMNS):
                    before = after = full(spread_pairs(matrix, 0, LANES, COLUMNS), 0)
                    for unit in range(size):
                        at = 2 * (column * size + unit * COLUMNS)
                        entries = spread_pairs(matrix, at, LANES, COLUMNS)
                        before = before + entries * load(fresh, unit * LANES, LANES)
                        after = after + entries * load(state, unit * LANES, LANES)
                    store(projected, ((slot - 1) * columns + column) * LANES, before)
                    store(projected, (slot * columns + column) * LANES, after)
            if slot == LANES or last:
                # Each line of `out` gets a run of steps of one axis, or of axes of one step.
                done = step + 1 - slot
                if by_axis:
                    lines, length, apart, stride, past = out.shape[1], slot, 1, columns, done
                else:
                    lines, length, apart, stride, past = slot, width, columns, 1, done * width
                for line in range(lines):
                    for at in range(0, length, LANES):
                        first = (columns + line * apart + at) * LANES
                        square = transposed(projected, first, stride * LANES, LANES)
                        store_rows(out, places, past + line * width + at, square, length - at)
        if steps % 2:
            for unit in range(size):
                store(fresh, unit * LANES, load(state, unit * LANES, LANES))
        fence()

    return compile_variant(advance, f"esn_{activation}_{'projected' if projecting else 'states'}")


@cache
def alone(activation: str) -> Any:
    """The compiled loop over time for one sequence, with a unit in each lane."""
    softsign = activation == "softsign"

    def advance(wiring: Any, drive: Any, state: Any, out: Any) -> None:
        """Write the states that follow `state` (1, size) under `drive` into `out` (time, size)."""
        ends, windows, picks, weights, input_weights, leak = wiring
        inputs, size = drive.shape[1], state.shape[1]
        for step in range(len(drive)):
            link = 0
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
                store(out, step * size + first, new)
            state = out[step : step + 1]

    return compile_variant(advance, f"esn_{activation}_alone")
