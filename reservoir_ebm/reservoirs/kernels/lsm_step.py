"""The LSM's inner loops: one sequence at a time, 64 neurons to a vector, driven by events."""

from functools import cache
from typing import Any

from numba.cpython.unsafe.numbers import trailing_zeros

from reservoir_ebm.reservoirs.kernels.runtime import AVX512, compile_variant, inlined
from reservoir_ebm.reservoirs.kernels.simd import (
    fence,
    full,
    greater,
    load,
    peek,
    store,
    stream,
    tiled,
    where,
)

WORD = 64  # neurons whose spikes fit the bits of one integer
COLUMNS, STEPS = 16, 16 if AVX512 else 4  # of a projection, whose sums must fit the registers
TINY = 1e-30  # keeps decaying values out of the denormal range, where some CPUs crawl
CARRIED = 5  # values of a neuron in a `LiquidState`: current, potential, rate, and these two:
SPIKES, WAIT = 3, 4


@inlined
def _add_crossings(now: Any, before: Any, levels: Any, first: int, events: Any, count: int) -> int:
    """Append the input channels, numbered from `first`, that fire between two rows of the drive."""
    for channel in range(len(now)):
        for level in range(len(levels)):
            above, was = now[channel] > levels[level], before[channel] > levels[level]
            events[count] = first + 2 * (channel * len(levels) + level) + was
            count += above != was
    return count


@inlined
def _resume(values: Any, events: Any, asleep: Any, history: Any) -> int:
    """Turn the carried spikes into events, which it counts, and the waits into bits."""
    count = 0
    for unit in range(values.shape[1]):
        events[count] = unit
        count += values[SPIKES, unit] != 0
        if values[WAIT, unit] > 0:
            word, bit = unit // WORD, 1 << unit % WORD
            asleep[word] |= bit
            history[(int(values[WAIT, unit]) + 1) % len(history), word] |= bit
    return count


@inlined
def _suspend(values: Any, history: Any, slot: int) -> None:
    """The reverse of `_resume`, once the last spikes are in this `slot` of the history."""
    zero = full(load(values, 0, WORD), 0)
    for word in range(history.shape[1]):
        at, waits = word * WORD, zero
        for age in range(len(history)):
            waits = where(history[slot - age, word], full(zero, len(history) - 1 - age), waits)
        store(values[WAIT], at, waits)
        store(values[SPIKES], at, where(history[slot, word], full(zero, 1), zero))


@inlined
def _deliver(synapses: Any, neurons: Any, count: int, values: Any) -> None:
    """Add the charges of the first `count` of `neurons` to their targets' currents, one by one."""
    bounds, targets, charges = synapses
    for n in range(count):
        for link in range(bounds[neurons[n]], bounds[neurons[n] + 1]):
            values[0, peek(targets, link)] += peek(charges, link)


@inlined
def _project_spikes(neurons: Any, count: int, matrix: Any, result: Any) -> None:
    """The sum of the rows of `matrix` that the first `count` of `neurons` name."""
    width = matrix.shape[1]
    for column in range(0, width, COLUMNS):
        even = odd = full(load(result, 0, COLUMNS), 0)
        for n in range(count):  # two sums take turns, so that neither waits for its last add
            even, odd = odd, even + load(matrix, peek(neurons, n) * width + column, COLUMNS)
        store(result, column, even + odd)


@inlined
def _project_rates(states: Any, matrix: Any, block: Any, out: Any) -> None:
    """`out = states @ matrix`, for up to STEPS rows, which share each load of the matrix."""
    (units, width), apart = matrix.shape, states.shape[1]
    for column in range(0, width, COLUMNS):
        totals = full(tiled(states, 0, 0, 1, COLUMNS, STEPS), 0)
        for unit in range(units):
            entries = load(matrix, unit * width + column, COLUMNS)
            totals = totals + tiled(states, unit, apart, 1, COLUMNS, STEPS) * entries
        store(block, 0, totals)
        for step in range(len(out)):
            for at in range(min(COLUMNS, out.shape[1] - column)):
                out[step, column + at] = block[step, at]


@cache
def kernel(dtype: str) -> Any:
    """The compiled loop over time for one float type."""

    def advance(
        liquid: Any, drive: Any, start: int, stop: int, work: Any, matrix: Any, out: Any
    ) -> int:
        """Run the rows `start` to `stop` on from the state in `work`, and count the spikes.

        An empty `out` writes nothing, and an empty `matrix` projects nothing.
        """
        charges, synapses, analog, constants, levels, threshold, rates = liquid
        values, before, recent, block, events, active, fired, asleep, history = work
        units, width = charges.shape[1], out.shape[1]
        state, first_channel = values[2], len(charges) - 2 * len(levels) * drive.shape[1]
        zero = full(load(values, 0, WORD), 0)
        direct = len(out) > 0 and len(matrix) == 0 and width == units
        count, spikes, slot, held = _resume(values, events, asleep, history), 0, 0, 0
        for row in range(start, stop):
            if len(synapses[0]):
                _deliver(synapses, events, count, values)
                count = 0
            count = _add_crossings(drive[row], before, levels, first_channel, events, count)
            before, driven = drive[row], 0
            for channel in range(len(analog)):  # spike trains are mostly zeros
                active[driven] = channel
                driven += drive[row, channel] != 0
            slot = slot + 1 if slot + 1 < len(history) else 0
            for word in range(units // WORD):
                at = word * WORD
                current = load(values, at, WORD)
                for n in range(driven):
                    weights = load(analog, active[n] * units + at, WORD)
                    current = current + weights * drive[row, active[n]]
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
                    rate = load(state, at, WORD)
                    output = output + (rate - output) * load(constants, 2 * units + at, WORD)
                    output = where(greater(output, full(zero, TINY)), output, zero)
                    store(state, at, output)
                if direct:
                    stream(out, row * width + at, output)
                else:
                    store(recent[held], at, output)

            count = 0
            for word in range(units // WORD):
                bits = fired[word]
                while bits:
                    events[count] = word * WORD + trailing_zeros(bits)  # type: ignore[call-arg]
                    bits &= bits - 1
                    count += 1
            spikes += count

            if len(matrix) and rates:
                held += 1
                if held == STEPS or row == stop - 1:
                    _project_rates(recent, matrix, block, out[row + 1 - held : row + 1])
                    held = 0
            elif len(out) and not direct:
                if len(matrix):
                    _project_spikes(events, count, matrix, recent)
                for column in range(width):
                    out[row, column] = recent[0, column]
        _suspend(values, history, slot)
        fence()
        return spikes

    return compile_variant(advance, f"lsm_{dtype}")
