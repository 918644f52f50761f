"""MATLAB files up to version 7: the long numeric variables, and what the others state of them."""

import math
import re
import struct
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from scipy.io import loadmat, whosmat

from reservoir_ebm.errors import InputError
from reservoir_ebm.recordings.contents import AdcScale, Channel, Column, FileContents, Request
from reservoir_ebm.recordings.leads import NothingToFillError
from reservoir_ebm.recordings.limits import check_size, refusing
from reservoir_ebm.recordings.npy import MAX_COLUMNS, place_columns
from reservoir_ebm.recordings.table.headings import split_heading
from reservoir_ebm.recordings.table.settings import ABOUT_ALL, stated_rate
from reservoir_ebm.recordings.text import decode
from reservoir_ebm.signals.kinds import is_impersonal, kind_of, says_ecg, says_wave
from reservoir_ebm.signals.units import SECONDS, standard_unit
from reservoir_ebm.signals.words import words

Variables = dict[str, np.ndarray]  # by a name such as `data.ecg`

MIN_SAMPLES = 100  # a shorter variable is no signal
NO_SAMPLE = -(2**15)  # in PhysioNet's exports
_HEADER_BYTES, _COMPRESSED = 128, 15
_RATE = r"(?:f ?s|s ?r|s ?rate|s ?freq|f ?samp\w*|samp\w* ?(?:rate|freq\w*))(?: hz)?"
_CHANNELS = r"(?:ch|chan|channel|sig|signal|lead) ?(?:label|name|title)s?|labels|channels|leads"


def read_matlab(path: Path, request: Request) -> FileContents:
    with refusing(path, "MATLAB file"):
        check_size(path, 0, claimed := _claimed(path), min(claimed, path.stat().st_size))
        variables = dict(_flattened("", loadmat(path, simplify_cells=True)))
    if "datastart" in variables:
        raise InputError(
            f"{path} is LabChart's, which joins all channels and blocks in one vector. Export it "
            "from LabChart as text."
        )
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
        label = _label(name)
        named = {name.casefold(), label.casefold(), name.rpartition(".")[2].casefold()}
        of_kind = kind_of(label) in (request.kinds or ["ecg"])
        return bool(asked & named), of_kind, says_wave(label), len(signals[name])

    main = max(signals, key=merit)
    fs = _stated_rate(main, variables, signals)
    kept = [name for name in signals if len(signals[name]) == len(signals[main])]
    kept = [name for name in kept if _stated_rate(name, variables, signals) in (fs, None)]
    used = {*kept, *(key for name in kept for key in _about(name, _RATE, variables))}
    channels = [c for name in kept for c in _channels(name, signals[name], variables, used)]
    contents = FileContents("MATLAB", 0.0, channels, [path])
    contents.left_out = [f"the variable {name}" for name in variables if name not in used]
    if kept == ["val"] and path.with_suffix(".info").is_file():
        fs = _read_info(path.with_suffix(".info"), contents)
    times = place_columns(path, contents, request, fs)
    contents.channels = [c for c in channels if c not in times]
    contents.columns = [Column(time.name, time.values, True) for time in times]
    return contents


def _claimed(path: Path) -> int:
    """The values that it unpacks to: by the shapes, and for what structs hold by their bytes."""
    unpacked = 0
    with path.open("rb") as file:
        order = {b"IM": "<", b"MI": ">"}.get(file.read(_HEADER_BYTES)[-2:])
        while order and (tag := file.read(8)):
            (kind, size), start = struct.unpack(f"{order}II", tag), file.tell()
            if kind == _COMPRESSED:
                tag = zlib.decompressobj().decompress(file.read(1024), 8)
            unpacked += struct.unpack(f"{order}II", tag)[1]
            file.seek(start + size)
    return max(unpacked // 8, sum(math.prod(shape) for _, shape, _ in whosmat(path)))


def _flattened(name: str, value: Any) -> Iterator[tuple[str, np.ndarray]]:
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


def _label(name: str) -> str:
    """From the outermost part that says a kind, or else the last: `data.ppg.v` -> `ppg.v`."""
    parts = name.split(".")
    return ".".join(parts[next((n for n, part in enumerate(parts) if kind_of(part)), -1) :])


def _about(signal: str, what: str, variables: Variables) -> dict[str, int]:
    """The variables whose names say `what`, and nothing that the signal's name does not.

    Each has the count of its other words: for `ecg`, 1 for `ecg_fs`, 0 for `fs` or `hdr.fs`.
    """
    known, found = set(words(signal).split()), dict[str, int]()
    known |= {"ecg"} if says_ecg(_label(signal)) else set()
    for name in variables:
        rest, count = re.subn(rf"\b(?:{what})\b", "", words(re.sub("(?i)e[ck]g", " ecg ", name)))
        others = {word for word in rest.split() if not re.fullmatch(ABOUT_ALL, word)}
        found |= {name: len(others)} if count and others <= known else {}
    return found


def _stated_rate(signal: str, variables: Variables, signals: Variables) -> float | None:
    """By the most specific variable, unless that could as well be of a wave of another length."""

    def closest(name: str) -> set[str]:
        about = _about(name, _RATE, variables)
        return {key for key, count in about.items() if count == max(about.values())}

    if "isi" in variables and (unit_s := SECONDS.get(str(variables.get("isi_units")))):
        return 1 / (unit_s * float(variables["isi"]))  # AcqKnowledge's sample interval
    rivals = [
        n for n in signals if len(signals[n]) != len(signals[signal]) and says_wave(_label(n))
    ]
    names = closest(signal).difference(*map(closest, rivals))
    numbers = [variables[name] for name in names if variables[name].dtype.kind in "fiu"]
    rates = {float(rate) for values in numbers for rate in np.unique(values)}
    return rates.pop() if len(rates) == 1 and 0 < min(rates) < np.inf else None


def _channels(name: str, matrix: np.ndarray, variables: Variables, used: set[str]) -> list[Channel]:
    """Adds to `used` the variables that name them."""
    count = matrix.shape[1]

    def texts(what: str, *, may_be_personal: bool = False) -> list[str]:
        for key in _about(name, what, variables):
            found = [str(text).strip() for text in variables[key].ravel()[: count + 1]]
            plain = not may_be_personal or all(map(is_impersonal, found))
            if variables[key].dtype.kind == "U" and len(found) == count and plain:
                used.add(key)
                return found
        return []

    stem, unit = split_heading(_label(name))
    labels = [f"{stem} {n + 1}" for n in range(count)] if count > 1 else [stem]
    if count > 1 or not kind_of(stem):
        labels = texts(_CHANNELS) or texts(r"label|names?|titles?", may_be_personal=True) or labels
    units = map(standard_unit, texts(r"units?") or [unit] * count)
    columns = np.where(np.isfinite(matrix), matrix, np.nan).astype(np.float64, order="F").T
    return [Channel(*fields, alias=name) for fields in zip(labels, units, columns, strict=True)]


def _read_info(path: Path, contents: FileContents) -> float | None:
    """Scale and name the channels as PhysioNet's `.info` says. Returns its rate."""
    text = decode(path.read_bytes())
    rows = re.findall(r"(?m)^\d+\t(.*)\t(.+)\t(.+)\t(\S*)", text)
    with refusing(path, "description of its .mat file"):
        for channel, (name, gain, base, unit) in zip(contents.channels, rows, strict=True):
            scale = AdcScale(float(gain) or 200.0, float(base), NO_SAMPLE, -NO_SAMPLE - 1)
            channel.values = np.where(channel.values == NO_SAMPLE, np.nan, channel.values)
            channel.name, channel.unit, channel.scales = name, unit, [scale]
            channel.values = scale.physical(channel.values)
    contents.files.append(path)
    return stated_rate(text.splitlines())
