"""Working on several gaps at once."""

from collections.abc import Iterator

from reservoir_ebm.core.arrays import Indices


def padded_batches(lengths: Indices, samples: int) -> Iterator[slice]:
    """Runs of gaps, sorted by length, that fit so many samples when padded to the longest."""
    first = 0
    for last, length in enumerate(lengths):
        if last > first and (last + 1 - first) * length > samples:
            yield slice(first, last)
            first = last
    if len(lengths):
        yield slice(first, len(lengths))
