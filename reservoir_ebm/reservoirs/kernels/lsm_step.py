"""The LSM's inner loops: one sequence at a time, 64 neurons to a vector, driven by events."""

from functools import cache
from typing import Any

from numba.cpython.unsafe.numbers import trailing_zeros

from reservoir_ebm.reservoirs.kernels.runtime import compile_variant, inlined
from reservoir_ebm.reservoirs.kernels.simd import (
    fence,
    full,
    greater,
    load,
    peek,
    store,
    stream,
    where,
)

WORD = 64  # neurons whose spikes fit the bits of one integer
COLUMNS = 32  # of a projection, summed at once
TINY = 1e-30  # keeps decaying values out of the denormal range, where some CPUs crawl


@inlined
def _add_crossings(drive: Any, row: int, levels: Any, first: int, events: Any, count: int) -> int:
    """Append the input channels, numbered from `first`, that fire between two rows of `drive`."""
    for channel in range(drive.shape[1]):
        for level in range(len(levels)):
            above = drive[row, channel] > levels[level]
            was = drive[row - 1, channel] > levels[level]
            events[count] = first + 2 * (channel * len(levels) + level) + was
            count += above != was
    return count


@inlined
def _deliver(synapses: Any, neurons: Any, count: int, values: Any) -> None:
    """Add the charges of the first `count` of `neurons` to their targets' currents, one by one."""
    bounds, targets, charges = synapses
    for n in range(count):
        for link in range(bounds[neurons[n]], bounds[neurons[n] + 1]):
            values[0, peek(targets, link)] += peek(charges, link)


@inlined
def _project(state: Any, units: Any, count: int, matrix: Any, result: Any) -> None:
    """`result = state @ matrix`, over the first `count` of `units`."""
    width = matrix.shape[1]
    for column in range(0, width, COLUMNS):
        even = odd = full(load(result, 0, COLUMNS), 0)
        for n in range(count):  # two sums take turns, so that neither waits for its last add
            term = load(matrix, units[n] * width + column, COLUMNS) * state[units[n]]
            even, odd = odd, even + term
        store(result, column, even + odd)


@cache
def kernel(dtype: str) -> Any:
    """The compiled loop over time for one float type."""

    def advance(
        liquid: Any, drive: Any, start: int, stop: int, work: Any, matrix: Any, out: Any
    ) -> int:
        """Run the rows `start` to `stop` from the state in `work`, and count the spikes.

        An empty `out` writes nothing, and an empty `matrix` projects nothing.
        """
        charges, synapses, analog, constants, levels, everyone, threshold, rates = liquid
        values, projected, events, fired, asleep, history = work
        units, width = charges.shape[1], out.shape[1]
        state, first_channel = values[2], len(charges) - 2 * len(levels) * drive.shape[1]
        zero = full(load(values, 0, WORD), 0)
        direct = len(out) > 0 and len(matrix) == 0 and width == units
        count = spikes = slot = 0
        for row in range(start, stop):
            if len(synapses[0]):
                _deliver(synapses, events, count, values)
                count = 0
            if row > start:
                count = _add_crossings(drive, row, levels, first_channel, events, count)
            slot = slot + 1 if slot + 1 < len(history) else 0
            for word in range(units // WORD):
                at = word * WORD
                current = load(values, at, WORD)
                for channel in range(len(analog)):
                    weights = load(analog, channel * units + at, WORD)
                    current = current + weights * drive[row, channel]
                for event in range(count):
                    current = current + load(charges, events[event] * units + at, WORD)
                # Stored as the next step will find it, so that spikes can be added in place.
                decayed = current * load(constants, at, WORD)
                store(values, at, decayed + load(constants, 3 * units + at, WORD))

                potential = load(values, units + at, WORD) * load(constants, units + at, WORD)
                potential = potential + current
                # `history` is a ring: this slot holds the spikes whose refractory time just ended.
                resting = asleep[word] & ~history[slot, word]
                bits = greater(potential, full(zero, threshold)) & ~resting
                fired[word] = history[slot, word] = bits
                asleep[word] = resting | bits
                store(values, units + at, where(resting | bits, zero, potential))

                output = where(bits, full(zero, 1), zero)
                if rates:
                    before = load(state, at, WORD)
                    output = output + (before - output) * load(constants, 2 * units + at, WORD)
                    output = where(greater(output, full(zero, TINY)), output, zero)
                if rates or not direct:
                    store(state, at, output)
                if direct:
                    stream(out, row * width + at, output)

            count = 0
            for word in range(units // WORD):
                bits = fired[word]
                while bits:
                    events[count] = word * WORD + trailing_zeros(bits)  # type: ignore[call-arg]
                    bits &= bits - 1
                    count += 1
            spikes += count

            if len(matrix):
                active, size = (everyone, units) if rates else (events, count)
                _project(state, active, size, matrix, projected)
            if len(out) and not direct:
                source = projected if len(matrix) else state
                for column in range(width):
                    out[row, column] = source[column]
        fence()
        return spikes

    return compile_variant(advance, f"lsm_{dtype}")
