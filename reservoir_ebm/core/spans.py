"""Between boolean masks and half-open `(start, stop)` spans of samples."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from reservoir_ebm.core.arrays import Array, Indices, Mask, Spans

NO_SPANS: Spans = np.empty((0, 2), np.int64)
CHUNK = 1 << 20  # samples at a time, so that a long signal needs no whole-length temporary


def spans_of(mask: Mask) -> Spans:
    """(samples,) -> (runs, 2): the runs of true values."""
    padded = np.zeros(len(mask) + 2, dtype=bool)
    padded[1:-1] = mask
    spans: Spans = (padded[1:] != padded[:-1]).nonzero()[0].reshape(-1, 2)
    return spans


def mask_of(spans: ArrayLike, size: int) -> Mask:
    """(runs, 2) -> (size,): true inside the spans."""
    mask = np.zeros(size, dtype=bool)
    for start, stop in np.maximum(np.reshape(spans, (-1, 2)), 0).tolist():
        mask[start:stop] = True
    return mask


def as_spans(pairs: Iterable[Sequence[int]]) -> Spans:
    return np.array(list(pairs), np.int64).reshape(-1, 2)


def union(*each: Spans) -> Spans:
    """The runs that any of these cover."""
    spans = np.concatenate(each)
    if not len(spans):
        return spans
    edges = np.sort(spans[spans[:, 0] < spans[:, 1]], 0)
    kept = np.ones(edges.shape, dtype=bool)
    kept[1:, 0] = kept[:-1, 1] = edges[1:, 0] > edges[:-1, 1]
    return edges[kept].reshape(-1, 2)


def without(spans: Spans, others: Spans) -> Spans:
    """What `others` leave of `spans`."""
    if not len(others) or not len(spans):
        return spans
    edges = np.unique(np.concatenate([spans, others]))
    return edges[spans_of(covered(spans, edges) & ~covered(others, edges))]


def covered(spans: Spans | Array, places: Indices | Array) -> Mask:
    """Whether each place lies in one of the spans."""
    starts, stops = np.sort(spans, 0).T
    inside: Mask = starts.searchsorted(places, "right") > stops.searchsorted(places, "right")
    return inside


def samples_in(spans: Spans | Array, starts: Indices | Array, stops: Indices | Array) -> Array:
    """How many samples of some sorted spans lie between each start and stop."""
    if not len(spans):
        return np.zeros(starts.shape)
    totals = np.append(0, (spans[:, 1] - spans[:, 0]).cumsum()).repeat(2)[1:-1]
    before_start, before_stop = np.interp(np.array([starts, stops]), spans.ravel(), totals)
    counts: Array = before_stop - before_start
    return counts


def lengths_of(spans: Spans) -> Indices:
    return spans[:, 1] - spans[:, 0]


def overlapping(spans: Spans | Array, start: float, stop: float) -> slice:
    """Which of some sorted spans reach into `start` up to `stop`."""
    return slice(int(spans[:, 1].searchsorted(start, "right")), int(spans[:, 0].searchsorted(stop)))


def each_overlapping(spans: Spans | Array, others: Spans | Array) -> Iterator[slice]:
    """`overlapping`, for each of the others."""
    firsts = spans[:, 1].searchsorted(others[:, 0], "right")
    return map(slice, firsts.tolist(), spans[:, 0].searchsorted(others[:, 1]).tolist())


def nearest(ordered: Indices | Array, places: ArrayLike) -> NDArray[Any]:
    """The one of some sorted times that is nearest to each place; of two, the earlier."""
    return ordered[np.searchsorted((ordered[1:] + ordered[:-1]) / 2, places)]


def chunks(stop: int, *, start: int = 0, size: int = CHUNK) -> Iterator[slice]:
    """Slices that cover `start` up to `stop`."""
    return (slice(at, min(at + size, stop)) for at in range(start, stop, size))


def find_spans(test: Callable[[slice], Mask], size: int, shortest: int = 1) -> Spans:
    """(runs, 2): the runs of at least `shortest` samples on which `test` holds."""
    found = [NO_SPANS]
    for piece in chunks(size):
        runs = spans_of(test(piece)) + piece.start
        may_go_on = (runs[:, 0] == piece.start) | (runs[:, 1] == piece.stop)
        found.append(runs[may_go_on | (runs[:, 1] - runs[:, 0] >= shortest)])
    runs = union(*found)
    return runs[lengths_of(runs) >= shortest]
