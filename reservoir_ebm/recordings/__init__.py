"""ECG files in and out. Knows nothing of models."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from reservoir_ebm.errors import InputError
from reservoir_ebm.spans import Mask

__all__ = ["Recording", "find_recordings", "read"]


@dataclass(frozen=True)
class Recording:
    """The ECG leads of one file. `signal`, `filled` and `suspect` are `(samples, leads)`."""

    signal: NDArray[np.floating]
    fs: float
    leads: tuple[str, ...]
    units: tuple[str, ...]
    filled: Mask
    suspect: Mask


def read(path: str | Path, *, fs: float | None = None, leads: list[str] | None = None) -> Recording:
    """Read a WFDB record, named with or without `.hea`."""
    import wfdb

    try:
        record = wfdb.rdrecord(str(path).removesuffix(".hea"), channel_names=leads)
    except (OSError, ValueError) as error:
        raise InputError(f"{path} cannot be read: {error}") from error
    signal = record.p_signal
    filled, suspect = np.zeros((2, *signal.shape), dtype=bool)
    names, units = tuple(record.sig_name), tuple(record.units)
    return Recording(signal, float(record.fs), names, units, filled, suspect)


def find_recordings(folder: str | Path) -> list[Path]:
    """Every recording in a folder."""
    return sorted(Path(folder).glob("*.hea"))
