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
    return np.flatnonzero(np.diff(mask, prepend=False, append=False)).reshape(-1, 2)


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
    return _covered(np.vstack(each), NO_SPANS)


def without(spans: Spans, others: Spans) -> Spans:
    """What `others` leave of `spans`."""
    return _covered(spans, others) if len(others) else spans


def overlapping(spans: Spans | Array, start: float, stop: float) -> slice:
    """Which of some sorted spans reach into `start` up to `stop`."""
    return slice(int(spans[:, 1].searchsorted(start, "right")), int(spans[:, 0].searchsorted(stop)))


def nearest(ordered: Indices | Array, places: ArrayLike) -> NDArray[Any]:
    """The one of some sorted times that is nearest to each place; of two, the earlier."""
    return ordered[np.searchsorted((ordered[1:] + ordered[:-1]) / 2, places)]


def _covered(spans: Spans, others: Spans) -> Spans:
    edges = np.unique(np.vstack([spans, others]))
    own, taken = (
        np.sort(each[:, 0]).searchsorted(edges, "right")
        > np.sort(each[:, 1]).searchsorted(edges, "right")
        for each in (spans, others)
    )
    return edges[spans_of(own & ~taken)]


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
    edges, counts = np.unique(np.concatenate(found), return_counts=True)
    runs = edges[counts == 1].reshape(-1, 2)  # an edge that two runs share is none
    return runs[runs[:, 1] - runs[:, 0] >= shortest]
