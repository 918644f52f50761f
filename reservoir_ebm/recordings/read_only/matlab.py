"""MATLAB files up to version 7: the long numeric variables, and a rate among the short ones."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from scipy.io import loadmat

from reservoir_ebm.errors import InputError
from reservoir_ebm.recordings.contents import Channel, Column, FileContents, Request
from reservoir_ebm.recordings.leads import NothingToFillError
from reservoir_ebm.recordings.npy import MAX_COLUMNS, place_columns
from reservoir_ebm.recordings.table.headings import split_heading
from reservoir_ebm.recordings.table.packed import PackedTimes
from reservoir_ebm.signals.kinds import says_ecg, says_wave
from reservoir_ebm.signals.units import SECONDS, standard_unit
from reservoir_ebm.signals.words import words

MIN_SAMPLES = 100  # a shorter variable is no signal
_RATE = r"(\w+ )?(f ?s|s ?r|s ?rate|s ?freq|f ?samp\w*|samp\w* ?(rate|freq\w*))( \w+)?|rate|freq|hz"
_LABELS = r".*(labels?|names?|titles?|channels|leads)"


def read_matlab(path: Path, request: Request) -> FileContents:
    try:
        variables = dict(_flattened("", loadmat(path, simplify_cells=True)))
    except MemoryError:
        raise
    except Exception as error:  # SciPy raises every kind on a damaged file
        raise InputError(f"{path} is damaged or is no MATLAB file ({error}).") from error
    signals = {
        name: value.reshape(len(value), -1) if value.shape[0] == max(value.shape) else value.T
        for name, value in variables.items()
        if value.dtype.kind in "fiu" and value.ndim in (1, 2) and max(value.shape) >= MIN_SAMPLES
        if value.size // max(value.shape) <= MAX_COLUMNS
    }
    if not signals:
        raise NothingToFillError(
            f"{path} has nothing to fill: no variable in it is a vector or matrix of samples."
        )
    asked = {name.casefold() for name in request.leads or []}

    def merit(name: str) -> tuple[bool, bool, bool, int]:
        return (
            bool(asked & {name.casefold(), _leaf(name).casefold()}),
            says_ecg(_leaf(name)),
            says_wave(_leaf(name)),
            len(signals[name]),
        )

    size = len(signals[max(signals, key=merit)])
    kept = {name: matrix for name, matrix in signals.items() if len(matrix) == size}
    channels = [c for name, matrix in kept.items() for c in _channels(name, matrix, variables)]
    contents = FileContents("MATLAB", 0.0, channels, [path])
    contents.left_out += [
        f"the variable {name}"
        for name in variables
        if name not in kept and not re.fullmatch(_RATE, words(_leaf(name)))
    ]
    times = place_columns(path, contents, request, _stated_rate(variables))
    contents.channels = [c for c in channels if not any(c is time for time in times)]
    contents.columns = [Column(time.name, PackedTimes(time.values), True) for time in times]
    return contents


def _flattened(name: str, value: Any) -> Iterator[tuple[str, np.ndarray]]:
    """Each array, under a name such as `data.ecg`."""
    if isinstance(value, dict):
        for key, inner in value.items():
            if not key.startswith("__"):
                yield from _flattened(f"{name}.{key}".lstrip("."), inner)
    elif isinstance(value, list) or getattr(value, "dtype", None) == np.dtype(object):
        cells = list(np.ravel(value)) if isinstance(value, np.ndarray) else value
        if all(isinstance(cell, str) for cell in cells):
            yield name, np.array(cells, dtype=str)
        else:
            for n, cell in enumerate(cells):
                yield from _flattened(f"{name}{n + 1}", cell)
    else:
        yield name, np.asarray(value)


def _leaf(name: str) -> str:
    return name.rpartition(".")[2]


def _channels(name: str, matrix: np.ndarray, variables: dict[str, np.ndarray]) -> list[Channel]:
    count = matrix.shape[1]

    def texts(pattern: str) -> list[str]:
        """The variable with such a name that has a text for each column."""
        found = (v for key, v in variables.items() if re.fullmatch(pattern, words(_leaf(key))))
        fitting = (v.ravel() for v in found if v.dtype.kind == "U" and v.size == count)
        return [str(text).strip() for text in next(fitting, [])]

    stem, unit = split_heading(_leaf(name))
    numbered = [f"{stem} {n + 1}" for n in range(count)] if count > 1 else [stem]
    labels = [] if count == 1 and words(stem) not in ("data", "val", "signal") else texts(_LABELS)
    units = texts(r"(?!isi).*units?") or [unit] * count
    columns = np.where(np.isfinite(matrix), matrix, np.nan).astype(np.float64, order="F").T
    return [
        Channel(label, standard_unit(each), values, alias=name)
        for label, each, values in zip(labels or numbered, units, columns, strict=True)
    ]


def _stated_rate(variables: dict[str, np.ndarray]) -> float | None:
    """The rate, if the variables give just one; or the ECG's, where each signal has its own."""
    rates = {
        name: float(value.flat[0])
        for name, value in variables.items()
        if value.dtype.kind in "fiu" and 0 < value.size <= MAX_COLUMNS
        if re.fullmatch(_RATE, words(_leaf(name))) and np.ptp(value) == 0 and value.flat[0] > 0
    }
    if "isi" in variables and (unit_s := SECONDS.get(str(variables.get("isi_units")))):
        rates["isi"] = 1 / (unit_s * float(variables["isi"]))  # AcqKnowledge's sample interval
    found = {rate for name, rate in rates.items() if re.search("(?i)e[ck]g", name)}
    found = found or set(rates.values())
    return found.pop() if len(found) == 1 else None
