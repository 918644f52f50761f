"""The ESN's inner loops. Each SIMD lane runs its own sequence, and four units advance together."""

from functools import cache
from typing import Any

from reservoir_ebm.reservoirs.kernels.runtime import compiled, inlined
from reservoir_ebm.reservoirs.kernels.simd import (
    absolute,
    fence,
    load,
    maximum,
    minimum,
    spread_fours,
    store,
    stream,
    tile,
    transposed,
)

LANES = 32
BLOCK = 16  # floats in a cache line: states are written out in squares of this side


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
def _project(state: Any, matrix: Any, zero: Any, result: Any) -> None:
    """(units, lanes), (k / 8, units, 8) -> (k, lanes)."""
    blocks, units, _ = matrix.shape
    for block in range(blocks):
        low = high = (zero, zero, zero, zero)
        for unit in range(units):
            s, at = load(state, unit * LANES, LANES), (block * units + unit) * 8
            low = _add_four(low, matrix, at, zero, s, s, s, s)
            high = _add_four(high, matrix, at + 4, zero, s, s, s, s)
        for n in range(4):
            store(result, (block * 8 + n) * LANES, low[n])
            store(result, (block * 8 + 4 + n) * LANES, high[n])


@inlined
def _write(values: Any, out: Any, starts: Any, stops: Any, step: int) -> None:
    """Copy each lane of `values` (width, lanes) to its own row of `out`."""
    width = out.shape[1]
    if width < BLOCK:
        for lane in range(LANES):
            if starts[lane] + step < stops[lane]:
                for column in range(width):
                    out[starts[lane] + step, column] = values[column, lane]
        return
    for first in range(0, LANES, BLOCK):
        for block in range(0, width, BLOCK):
            column = min(block, width - BLOCK)  # a ragged last block overlaps the one before
            rows = transposed(values, column * LANES + first, LANES, BLOCK)
            for n in range(BLOCK):
                row = starts[first + n] + step
                if row < stops[first + n]:
                    if width % BLOCK:
                        store(out, row * width + column, rows[n])
                    else:
                        stream(out, row * width + column, rows[n])


@cache
def kernel(activation: str) -> Any:
    """The compiled loop over time for one activation."""
    softsign = activation == "softsign"

    def advance(
        wiring: Any, drive: Any, lanes: Any, steps: int, work: Any, matrix: Any, out: Any
    ) -> None:
        """Move `state` on by `steps`. Lane n reads and writes the rows from `starts[n]` on.

        Outside `floors[n]` to `stops[n]` it gets neither drive nor bias, so a zero state stays
        zero. An empty `out` writes nothing, and an empty `matrix` projects nothing.
        """
        targets, ends, sources, weights, input_weights, leak = wiring
        floors, starts, stops = lanes
        state, fresh, now, projected, zeros = work
        inputs, zero = drive.shape[1], load(zeros, 0, LANES)
        for step in range(steps):
            for lane in range(LANES):
                row = starts[lane] + step
                inside = floors[lane] <= row < stops[lane]
                for channel in range(inputs):
                    now[channel, lane] = drive[row, channel] if inside else 0
                now[inputs, lane] = inside  # the bias is one more input

            begin = 0
            for group in range(len(ends)):
                sums = (zero, zero, zero, zero)
                for channel in range(inputs + 1):
                    u, at = load(now, channel * LANES, LANES), (group * (inputs + 1) + channel) * 4
                    sums = _add_four(sums, input_weights, at, zero, u, u, u, u)
                for link in range(begin, ends[group]):
                    four = sources[max(link, 0)]
                    a = load(state, (four & 0xFFFF) * LANES, LANES)
                    b = load(state, (four >> 16 & 0xFFFF) * LANES, LANES)
                    c = load(state, (four >> 32 & 0xFFFF) * LANES, LANES)
                    d = load(state, (four >> 48) * LANES, LANES)
                    sums = _add_four(sums, weights, link * 4, zero, a, b, c, d)
                begin = ends[group]
                rates = spread_fours(tile(load(leak, group * 4, 4), LANES) + zero)
                for n in range(4):
                    at = targets[group, n] * LANES
                    old = load(state, at, LANES)
                    new = _softsign(sums[n]) if softsign else _tanh(sums[n])
                    store(fresh, at, old + rates[n] * (new - old))
            state, fresh = fresh, state

            if len(out) and len(matrix):
                _project(state, matrix, zero, projected)
            if len(out):
                _write(projected if len(matrix) else state, out, starts, stops, step)
        if steps % 2:
            for unit in range(len(state)):
                store(fresh, unit * LANES, load(state, unit * LANES, LANES))
        fence()

    return compiled(advance, f"esn_{activation}")
