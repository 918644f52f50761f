"""Size limits, and scans of a long signal that need no whole-length temporary."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from reservoir_ebm.core.arrays import Signal, Spans
from reservoir_ebm.core.spans import find_spans
from reservoir_ebm.errors import InputError

MAX_DAYS = 32
MAX_SAMPLES = 2_000_000_000  # over all channels: 14 days of three leads at 512 Hz fit
MAX_MOSTLY_EMPTY = 50_000_000  # samples that a file may lack if it holds under 1% of its length
FLOAT64_UP_TO = 50_000_000
PIECE = 1 << 17  # samples to convert at a time, so that their temporaries stay in the cache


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


@contextmanager
def refusing(path: Path, format_name: str) -> Iterator[None]:
    """For a format's library, which may warn of anything and raise anything on a damaged file."""
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    except (InputError, MemoryError, PermissionError):
        raise
    except Exception as error:
        why = str(error)[:80]
        raise InputError(f"{path} is truncated, damaged or no {format_name} ({why}).") from error


def float_type(samples: int, largest_code: float) -> type[np.floating]:
    """Float32 for a long recording whose every ADC code survives it, otherwise float64."""
    return np.float32 if samples > FLOAT64_UP_TO and largest_code < 2**20 else np.float64


def nan_spans(values: Signal) -> Spans:
    """(runs, 2): the runs of NaN."""
    return find_spans(lambda chunk: np.isnan(values[chunk]), len(values))


def extremes(values: Signal) -> tuple[float, float]:
    """The least and greatest value, NaN if there is none."""
    if not len(values):
        return np.nan, np.nan
    return float(np.fmin.reduce(values)), float(np.fmax.reduce(values))
