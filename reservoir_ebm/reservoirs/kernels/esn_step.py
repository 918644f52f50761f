"""The ESN's inner loops. Each SIMD lane runs its own sequence, and units advance in groups."""

from functools import cache
from typing import Any

from reservoir_ebm.reservoirs.kernels.runtime import AVX512, compile_variant, inlined
from reservoir_ebm.reservoirs.kernels.simd import (
    absolute,
    fence,
    full,
    load,
    maximum,
    minimum,
    peek,
    spread_fours,
    store,
    stream,
    tile,
    transposed,
)

LANES = 16  # one cache line of floats
GROUP = 8 if AVX512 else 4  # units that share a loop; their sums must fit the registers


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
def _add_four(sums: Any, weights: Any, at: int, zero: Any, a: Any, b: Any, c: Any, d: Any) -> Any:
    """Add to four sums their four vectors, each times its weight.

    Loads are the bottleneck, so one load fetches all four weights. Adding a zero that the
    compiler cannot see through stops it from splitting that load into four again.
    """
    w = spread_fours(tile(load(weights, at, 4), LANES) + zero)
    return sums[0] + w[0] * a, sums[1] + w[1] * b, sums[2] + w[2] * c, sums[3] + w[3] * d


@inlined
def _add_links(sums: Any, weights: Any, sources: Any, quad: int, zero: Any, state: Any) -> Any:
    """Add one link to each of four sums."""
    four = peek(sources, quad)  # four 16-bit offsets, counted in pairs of floats
    a = load(state, (four & 0xFFFF) * 2, LANES)
    b = load(state, (four >> 16 & 0xFFFF) * 2, LANES)
    c = load(state, (four >> 32 & 0xFFFF) * 2, LANES)
    d = load(state, (four >> 48 & 0xFFFF) * 2, LANES)
    return _add_four(sums, weights, quad * 4, zero, a, b, c, d)


@inlined
def _load_four(values: Any, targets: Any, at: int) -> Any:
    a, b = load(values, peek(targets, at), LANES), load(values, peek(targets, at + 1), LANES)
    c, d = load(values, peek(targets, at + 2), LANES), load(values, peek(targets, at + 3), LANES)
    return a, b, c, d


@inlined
def _project(first: Any, second: Any, matrix: Any, results: Any) -> None:
    """Two states (units, lanes), times (k / 4, units, 4), into `results` (2, k, lanes).

    Taking two steps at once halves the loads of the matrix.
    """
    blocks, units, _ = matrix.shape
    for block in range(blocks):
        a0 = a1 = a2 = a3 = b0 = b1 = b2 = b3 = full(load(first, 0, LANES), 0)
        for unit in range(units):
            a, b = load(first, unit * LANES, LANES), load(second, unit * LANES, LANES)
            at = (block * units + unit) * 4
            m0, m1 = peek(matrix, at), peek(matrix, at + 1)
            m2, m3 = peek(matrix, at + 2), peek(matrix, at + 3)
            a0, a1, a2, a3 = a0 + a * m0, a1 + a * m1, a2 + a * m2, a3 + a * m3
            b0, b1, b2, b3 = b0 + b * m0, b1 + b * m1, b2 + b * m2, b3 + b * m3
        for n in range(4):
            store(results[0], (block * 4 + n) * LANES, (a0, a1, a2, a3)[n])
            store(results[1], (block * 4 + n) * LANES, (b0, b1, b2, b3)[n])


@inlined
def _write(values: Any, column: int, out: Any, starts: Any, stops: Any, step: int) -> None:
    """Copy a square of `values` (width, lanes), from `column` on, to each lane's row of `out`."""
    width = out.shape[1]
    if width < LANES:
        for lane in range(LANES):
            if starts[lane] + step < stops[lane]:
                for column in range(width):
                    out[starts[lane] + step, column] = values[column, lane]
        return
    column = min(column, width - LANES)  # a ragged last square overlaps the one before
    rows = transposed(values, column * LANES, LANES, LANES)
    for lane in range(LANES):
        row = starts[lane] + step
        if row < stops[lane]:
            if width % LANES:
                store(out, row * width + column, rows[lane])
            else:
                stream(out, row * width + column, rows[lane])


@cache
def kernel(activation: str) -> Any:
    """The compiled loop over time for one activation."""
    softsign = activation == "softsign"

    def advance(
        wiring: Any,
        drive: Any,
        lanes: Any,
        steps: int,
        work: Any,
        matrix: Any,
        out: Any,
        closed: bool,
    ) -> None:
        """Move `state` on by `steps`. Lane n reads and writes the rows from `starts[n]` on.

        Outside `floors[n]` to `stops[n]` it gets neither drive nor bias, so a zero state stays
        zero. An empty `out` writes nothing, and an empty `matrix` projects nothing. A
        `closed` loop adds each step's projection to the next step's drive.
        """
        targets, ends, sources, weights, input_weights, leak = wiring
        floors, starts, stops = lanes
        state, fresh, now, projected, zeros = work
        inputs, zero = drive.shape[1], load(zeros, 0, LANES)
        groups, channels, _ = input_weights.shape
        projecting, copying = len(out) > 0 and len(matrix) > 0, len(out) > 0 and len(matrix) == 0
        for step in range(steps):
            for channel in range(channels):
                for lane in range(LANES):
                    row = starts[lane] + step
                    if floors[lane] <= row < stops[lane]:  # a channel past the drive is the bias
                        now[channel, lane] = drive[row, channel] if channel < inputs else 1
                    else:
                        now[channel, lane] = 0
                if closed and channel < inputs:
                    at = channel * LANES
                    store(now, at, load(now, at, LANES) + load(projected, at, LANES))

            begin = written = 0
            for group in range(len(ends)):
                # The last step goes out bit by bit, so that memory works while we compute.
                if copying and step and written * len(ends) <= group * len(state):
                    _write(state, written, out, starts, stops, step - 1)
                    written += LANES
                first = GROUP * group
                low = high = (zero, zero, zero, zero)
                if group < groups:  # the first block of sources starts the sums
                    for channel in range(channels):
                        u = load(now, channel * LANES, LANES)
                        at = (group * channels + channel) * GROUP
                        low = _add_four(low, input_weights, at, zero, u, u, u, u)
                        if GROUP > 4:
                            high = _add_four(high, input_weights, at + 4, zero, u, u, u, u)
                else:
                    low = _load_four(fresh, targets, first)
                    if GROUP > 4:
                        high = _load_four(fresh, targets, first + 4)
                for link in range(begin, ends[group]):
                    low = _add_links(low, weights, sources, GROUP // 4 * link, zero, state)
                    if GROUP > 4:
                        high = _add_links(high, weights, sources, 2 * link + 1, zero, state)
                begin, sums = ends[group], low + high
                for n in range(GROUP):
                    store(fresh, peek(targets, first + n), sums[n])
            for unit in range(len(state)):
                old, total = load(state, unit * LANES, LANES), load(fresh, unit * LANES, LANES)
                new = _softsign(total) if softsign else _tanh(total)
                store(fresh, unit * LANES, old + (new - old) * peek(leak, unit))
            state, fresh = fresh, state

            last = step == steps - 1
            if projecting and (step % 2 or last or closed):
                _project(state, fresh, matrix, projected)
            if (projecting and step % 2) or (len(out) and last):
                for back in range(1 + step % 2 if projecting else 1):
                    values = projected[back] if projecting else state
                    for column in range(0, out.shape[1], LANES):
                        _write(values, column, out, starts, stops, step - back)
        if steps % 2:
            for unit in range(len(state)):
                store(fresh, unit * LANES, load(state, unit * LANES, LANES))
        fence()

    return compile_variant(advance, f"esn_{activation}")
