"""Rows of unequal length, laid end to end, so that one call works on the samples of many gaps."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from reservoir_ebm.core.arrays import Indices, Mask


@dataclass(frozen=True)
class Ragged:
    """The rows lie along the last axis of the arrays that the methods take."""

    lengths: Indices

    @cached_property
    def edges(self) -> Indices:
        """(rows + 1,): where each row begins, and where the last one ends."""
        return np.concatenate([[0], self.lengths.cumsum()])

    @cached_property
    def places(self) -> Indices:
        """Of each sample in its row."""
        places: Indices = np.arange(self.edges[-1]) - self.spread(self.edges[:-1])
        return places

    @cached_property
    def neighbours(self) -> Indices:
        """(2, samples): the sample before each and the one after; itself at a row's end."""
        beside: Indices = np.arange(self.edges[-1]) + np.array([[-1], [1]])
        beside[0, self.edges[:-1]] += 1
        beside[1, self.edges[1:] - 1] -= 1
        return beside

    def spread(self, each: ArrayLike) -> NDArray[Any]:
        """A value for each row -> that value at each of the row's samples."""
        return np.repeat(each, self.lengths, -1)

    def samples_of(self, rows: Indices | Mask) -> Indices:
        """Where those rows' samples lie."""
        chosen = Ragged(self.lengths[rows])
        samples: Indices = chosen.spread(self.edges[:-1][rows]) + chosen.places
        return samples

    def reduce(self, how: np.ufunc, values: NDArray[Any]) -> NDArray[Any]:
        return how.reduceat(values, self.edges[:-1], -1)

    def means(self, values: NDArray[Any]) -> NDArray[Any]:
        means: NDArray[Any] = self.reduce(np.add, values) / self.lengths
        return means

    def points(self, count: int) -> Indices:
        """(rows, count): samples that are spread evenly over each row."""
        shares = (np.arange(count) + 0.5) / count
        return self.edges[:-1, None] + (shares * self.lengths[:, None]).astype(np.int64)

    def split(self, values: NDArray[Any]) -> list[NDArray[Any]]:
        return [values[..., first:last] for first, last in pairwise(self.edges.tolist())]


def padded_batches(lengths: Indices, samples: int) -> Iterator[Indices]:
    """Sets of rows of about one length, which fit so many samples when padded to their longest."""
    order, first = np.argsort(lengths, kind="stable"), 0
    for last, length in enumerate(lengths[order].tolist()):
        if last > first and (last + 1 - first) * length > samples:
            yield order[first:last]
            first = last
    if len(order):
        yield order[first:]
