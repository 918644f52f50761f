"""Training data that is one array of (trials, time, channels)."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike, NDArray

from reservoir_ebm.core.validation import check_float, check_int
from reservoir_ebm.datasets.segments import Segment
from reservoir_ebm.errors import InputError


def from_trials(
    trials: ArrayLike,
    fs: float,
    *,
    lead: int | str = 0,
    unit: str = "",
    patients: ArrayLike | None = None,
) -> list[Segment]:
    """One segment per trial, named by its index; with `lead="all"`, one per trial and channel.

    NaN marks a missing sample. `patients` has a label for each trial; by default each is its own.
    """
    array, fs = np.asarray(trials), check_float("fs", fs, positive=True)
    if array.ndim != 3 or not array.size or array.dtype.kind not in "fiu":
        raise InputError(
            f"the trials are {array.dtype} of shape {array.shape}; "
            "give real numbers of shape (trials, time, channels)"
        )
    count, steps, channels = array.shape
    if channels > steps:
        raise InputError(
            f"the trials have {steps} samples of {channels} channels; "
            "give (trials, time, channels), as from array.transpose(0, 2, 1)"
        )
    if np.isinf(array).any():
        raise InputError("the trials hold infinite values; mark missing samples with NaN")
    labels = np.arange(count) if patients is None else np.asarray(patients)
    if labels.shape != (count,):
        raise InputError(f"patients has shape {labels.shape}; give one for each of {count} trials")
    chosen = range(channels) if lead == "all" else [check_int("lead", lead, 0, channels - 1)]
    return [
        Segment(
            f"{index}:{channel}" if lead == "all" else str(index),
            str(label),
            np.roll(trial, -channel, axis=1).astype(np.float64),
            fs,
            unit,
        )
        for index, (trial, label) in enumerate(zip(array, labels, strict=True))
        for channel in chosen
    ]


def read_trials(
    path: str | Path,
    fs: float,
    *,
    lead: int | str = 0,
    unit: str = "",
    patients: str | Path | Sequence[int | str] | None = None,
) -> list[Segment]:
    """`from_trials` of a `.npy` file. `patients` may be such a file too."""
    labels = _read_array(patients) if isinstance(patients, str | Path) else patients
    segments = from_trials(_read_array(path), fs, lead=lead, unit=unit, patients=labels)
    return [replace(segment, files=(Path(path).expanduser(),)) for segment in segments]


def _read_array(path: str | Path) -> NDArray[np.generic]:
    try:
        return np.lib.format.open_memmap(Path(str(path)).expanduser(), "r")
    except (ValueError, EOFError) as error:
        raise InputError(f"{path} is not an array saved with numpy.save: {error}") from error
