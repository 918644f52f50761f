"""Size limits, and working through a long signal without a whole-length temporary."""

from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from reservoir_ebm.errors import InputError
from reservoir_ebm.spans import Spans, spans_of

Floats = NDArray[np.floating]

MAX_DAYS = 32
MAX_SAMPLES = 2_000_000_000  # over all channels: 14 days of three leads at 512 Hz fit
MAX_MOSTLY_EMPTY = 50_000_000  # samples that a file may lack if it holds under 1% of its length
FLOAT64_UP_TO = 50_000_000
PIECE = 1 << 20


def check_size(where: Path | str, seconds: float, samples: float, held: float) -> None:
    """Refuse too many `samples`, of which the file holds `held`, before making room for them."""
    claim = f"{where} claims {samples:,.0f} samples over {seconds / 86400:,.1f} days"
    if not (samples <= MAX_SAMPLES and seconds <= MAX_DAYS * 86400):
        raise InputError(
            f"{claim}; the limit is {MAX_SAMPLES:,} samples and {MAX_DAYS} days. "
            "Correct the header or the time, or split the recording."
        )
    if samples - held > max(MAX_MOSTLY_EMPTY, 0.99 * samples):
        raise InputError(
            f"{claim} but holds only {held:,.0f}; the limit for a nearly empty recording is "
            f"{MAX_MOSTLY_EMPTY:,}. Correct the time if the clock was reset, or split the file."
        )


def float_type(samples: int, largest_code: float) -> type[np.floating]:
    """Float32 for a long recording whose every ADC code survives it, otherwise float64."""
    return np.float32 if samples > FLOAT64_UP_TO and largest_code < 2**20 else np.float64


def pieces(stop: int, *, start: int = 0, size: int = PIECE) -> Iterator[slice]:
    """Slices that cover `start` up to `stop`."""
    return (slice(at, min(at + size, stop)) for at in range(start, stop, size))


def find_spans(test: Callable[[slice], NDArray[np.bool_]], size: int, shortest: int = 1) -> Spans:
    """(runs, 2): the runs of at least `shortest` samples on which `test` holds."""
    found = [np.empty((0, 2), dtype=np.int64)]
    for piece in pieces(size):
        runs = spans_of(test(piece)) + piece.start
        may_go_on = (runs[:, 0] == piece.start) | (runs[:, 1] == piece.stop)
        found.append(runs[may_go_on | (runs[:, 1] - runs[:, 0] >= shortest)])
    edges, counts = np.unique(np.concatenate(found), return_counts=True)
    runs = edges[counts == 1].reshape(-1, 2)  # an edge that two runs share is none
    return runs[runs[:, 1] - runs[:, 0] >= shortest]


def nan_spans(values: Floats) -> Spans:
    """(runs, 2): the runs of NaN."""
    return find_spans(lambda piece: np.isnan(values[piece]), len(values))


def extremes(values: Floats) -> tuple[float, float]:
    """The least and greatest value, NaN if there is none."""
    if not len(values):
        return np.nan, np.nan
    return float(np.fmin.reduce(values)), float(np.fmax.reduce(values))
