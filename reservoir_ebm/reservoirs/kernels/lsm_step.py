"""The LSM's inner loops: one sequence at a time, with a neuron in each lane, driven by events.

Most of a step is spent fetching from the second cache the rows of charges of the neurons that
fired. So each row is added to sums in registers as soon as its spike is found, and the processor
looks for the next spike, and writes the last step's output, while it waits.
"""

from functools import cache
from typing import Any

from numba.cpython.unsafe.numbers import trailing_zeros

from reservoir_ebm.reservoirs.kernels.projection import STATES, project
from reservoir_ebm.reservoirs.kernels.runtime import WIDTH, compile_variant, inlined
from reservoir_ebm.reservoirs.kernels.simd import (
    fence,
    full,
    greater,
    load,
    load_rows,
    peek,
    poke,
    put,
    rows_of,
    store,
    store_rows,
    stream,
    where,
)

WORD = 64  # neurons whose spikes fit the bits of one integer
BAND = 4 * WIDTH  # neurons that are updated at once
TILE = WIDTH * WIDTH  # the most neurons whose currents fit half the registers
DENSE_UNITS = 768  # up to here, adding a whole row of charges beats adding its nonzero ones
TINY = 1e-30  # keeps decaying values out of the denormal range, where some CPUs crawl
CURRENT, POTENTIAL, RATE, SPIKES, WAIT = VALUES = range(5)  # of a neuron, as in a `LiquidState`
BIAS = 3  # among its constants, after the decays of the first three


def tiling(units: int) -> tuple[int, int]:
    """The size of a tile, and that of the fewest equal ones that hold these neurons."""
    tiles = -(-units // TILE)
    tile = -(-units // (tiles * WORD)) * WORD
    return tile, tiles * tile


@inlined
def _add_crossings(now: Any, before: Any, levels: Any, first: int, events: Any, count: int) -> int:
    """Append the input channels, numbered from `first`, that fire between two rows of the drive."""
    for channel in range(len(now)):
        for level in range(len(levels)):
            above, was = now[channel] > levels[level], before[channel] > levels[level]
            if above != was:
                poke(events, count, first + 2 * (channel * len(levels) + level) + was)
                count += 1
    return count


@inlined
def _with_analog(currents: Any, analog: Any, now: Any, at: int, bands: int) -> Any:
    """The `currents` of the tile that starts `at` this neuron, with the input's share."""
    for channel in range(len(analog)):
        if now[channel] != 0:  # spike trains are mostly zeros
            currents = currents + load_rows(analog[channel], at, BAND, BAND, bands) * now[channel]
    return currents


@inlined
def _deliver(synapses: Any, events: Any, count: int, currents: Any) -> None:
    """Add the charges of the first `count` of `events` to their targets, one by one."""
    bounds, targets, charges = synapses
    for n in range(count):
        for link in range(bounds[events[n]], bounds[events[n] + 1]):
            currents[peek(targets, link)] += peek(charges, link)


@inlined
def _fire(current: Any, at: int, values: Any, neurons: Any) -> Any:
    """Move the potentials of the band `at` this neuron on, and give its spikes as bits."""
    constants, threshold, refractory = neurons
    zero, wait = full(current, 0), load(values[WAIT], at, BAND)
    potential = load(values[POTENTIAL], at, BAND) * load(constants[POTENTIAL], at, BAND) + current
    potential = where(greater(wait, zero), zero, potential)
    bits = greater(potential, full(zero, threshold))
    store(values[POTENTIAL], at, where(bits, zero, potential))
    store(values[WAIT], at, where(bits, full(zero, refractory), wait - 1))
    return bits


@inlined
def _output(fired: Any, at: int, rates: bool, values: Any, constants: Any) -> Any:
    """The spikes of the band `at` this neuron, or its rates, which it moves on."""
    rate = load(values[RATE], at, BAND)
    zero = full(rate, 0)
    output = where(peek(fired, at // WORD) >> at % WORD, full(rate, 1), zero)
    if rates:
        output = output + (rate - output) * load(constants[RATE], at, BAND)
        output = where(greater(output, full(rate, TINY)), output, zero)
        store(values[RATE], at, output)
    return output


@inlined
def _project_spikes(neurons: Any, matrix: Any, columns: int, out: Any) -> None:
    """The sum of these `neurons`' rows of `matrix`."""
    width = matrix.shape[1]
    for column in range(0, width, columns):
        total = full(load(matrix, 0, columns), 0)
        for neuron in neurons:
            total = total + load(matrix, neuron * width + column, columns)
        store(out, column, total)


@cache
def kernel(dtype: str, tile: int, size: int, whole: bool, rates: bool, columns: int) -> Any:
    """The compiled loop over time, for neurons that fill the `whole` of their tiles, or not.

    With `columns`, it projects the states.
    """
    bands, dense = tile // BAND, size <= DENSE_UNITS

    def advance(liquid: Any, drive: Any, before: Any, work: Any, matrix: Any, out: Any) -> int:
        """Go on from the state in `work` and the input `before`, and count the spikes."""
        charges, synapses, analog, levels, neurons = liquid
        constants = neurons[0]
        values, fired, recent, events, place = work
        steps, units, spikes = len(drive), out.shape[1], 0
        held = load_rows(values, 0, BAND, BAND, bands)  # the first tile's currents, if dense
        for step in range(steps + 1):  # the extra round only deals with the last spikes
            now, past, count = drive[min(step, steps - 1)], step - 1, 0
            currents = _with_analog(held, analog, now, 0, bands)
            for word in range(size // WORD):
                bits = peek(fired, word)
                while bits:
                    event = word * WORD + trailing_zeros(bits)  # type: ignore[call-arg]
                    poke(events, count, event)
                    bits, count = bits & (bits - 1), count + 1
                    if dense:
                        currents = currents + load_rows(charges, event * size, BAND, BAND, bands)

            if step:
                spikes += count
                for at in range(0, size, BAND):
                    output = _output(fired, at, rates, values, constants)
                    if columns and rates:
                        store(recent[past % STATES], at, output)
                    elif whole and not columns:
                        stream(out, place, past * units + at, output)
                    elif not columns:
                        put(out, place, past * units + at, output, units - at)
                if columns and not rates:
                    _project_spikes(events[:count], matrix, columns, out[past])
                if columns and rates and (step % STATES == 0 or step == steps):
                    project(recent, 0, size, 1, matrix, columns, out, past - past % STATES)
            if step == steps:
                break

            added, count = count, _add_crossings(now, before, levels, size, events, count)
            if not dense:
                _deliver(synapses, events, count, values[CURRENT])
            before, found = now, 0
            for first in range(0, size, tile):
                if first or not dense:
                    currents, added = load_rows(values, first, BAND, BAND, bands), 0
                    currents = _with_analog(currents, analog, now, first, bands)
                for n in range(added, count * dense):
                    start = peek(events, n) * size + first
                    currents = currents + load_rows(charges, start, BAND, BAND, bands)
                for band, current in enumerate(rows_of(currents)):
                    at = first + band * BAND
                    bits = _fire(current, at, values, neurons)
                    found = (found if at % WORD else 0) | bits << at % WORD
                    poke(fired, at // WORD, found)
                # Kept as the next step will find them, so that spikes can be added in place.
                currents = currents * load_rows(constants[CURRENT], first, BAND, BAND, bands)
                currents = currents + load_rows(constants[BIAS], first, BAND, BAND, bands)
                if first or not dense:
                    store_rows(values, first, BAND, currents)
                else:
                    held = currents
        if dense:
            store_rows(values, 0, BAND, held)
        fence()
        return spikes

    return compile_variant(advance, f"lsm_{dtype}_{tile}_{size}_{whole}_{rates}_{columns}")
