"""NumPy arrays. The format holds no rate or marks, so they go beside it, in `NAME.fill.json`."""

import json
import zlib
from pathlib import Path

import numpy as np

from reservoir_ebm.core.export import to_json
from reservoir_ebm.core.spans import chunks
from reservoir_ebm.errors import InputError
from reservoir_ebm.recordings.clock.placing import Clock
from reservoir_ebm.recordings.contents import MARK_TEXTS, Channel, FileContents, Mark, Request
from reservoir_ebm.recordings.leads import is_counter, is_flag, rises
from reservoir_ebm.recordings.limits import PIECE, check_size, float_type, refusing
from reservoir_ebm.recordings.text import decode
from reservoir_ebm.signals.kinds import DEFAULT, kinds_named, says_ecg, says_wave
from reservoir_ebm.signals.units import SECONDS

FORMAT_VERSION = 1
MAX_COLUMNS = 256


def sidecar(path: Path) -> Path:
    return path.with_suffix(".fill.json")


def read_npy(path: Path, request: Request) -> FileContents:
    """`(samples,)`, `(samples, leads)` or `(leads, samples)`, with or without a column of time."""
    with refusing(path, ".npy array of numbers"):
        array = np.lib.format.open_memmap(path, mode="r")
    shape = array.shape
    if array.dtype.kind not in "fiu" or array.ndim not in (1, 2) or not array.size:
        raise InputError(
            f"{path} holds {array.dtype} of shape {shape}; save numbers shaped (samples,) or "
            "(samples, leads)."
        )
    check_size(path, 0, array.size, array.size)
    by_row = array.ndim == 2 and shape[0] < shape[1]
    if array.size // max(shape) > MAX_COLUMNS:
        raise InputError(f"{path} has shape {shape}; the limit is {MAX_COLUMNS} leads.")
    columns = _columns(path, array, by_row)
    channels = [Channel(f"column {n + 1}", "", values) for n, values in enumerate(columns)]
    contents = FileContents("NumPy", 0.0, channels, [path], by_row=by_row)
    if sidecar(path).exists():
        _read_sidecar(sidecar(path), contents)
        return contents
    times = place_columns(path, contents, request)
    for channel in channels:
        aside = channel in times or is_counter(channel.values)
        flag = is_flag(channel.values) and not np.isnan(channel.values).all()
        channel.is_lead = not channels[1:] or not (aside or flag)
    return contents


def place_columns(
    path: Path, contents: FileContents, request: Request, stated_fs: float | None = None
) -> list[Channel]:
    """Give bare columns their rate and their lost samples. Returns those that are time."""
    channels = contents.channels
    times = [c for c in channels if channels[1:] and rises(c.values) and not is_counter(c.values)]
    signals = [c for c in channels if c not in times]
    clock = Clock(path, request.fs, stated_fs, width=len(channels), notes=contents.notes)
    waves = [c for c in signals if says_wave(c.name, c.unit) or not signals[1:]]
    waves.sort(key=lambda channel: not says_ecg(channel.name))
    clock.signal = waves[0].values if waves else None
    clock.kind = kinds_named(next(iter(request.kinds), waves[0].kind if waves else None), 1)[0]
    if times:
        grid = clock.place(times[0].values.astype(np.float64), SECONDS.get(times[0].unit))
    else:
        grid = clock.place_unstamped(contents.frames)
    contents.frame_rate, contents.overruled = grid.fs, grid.overruled
    for channel in channels:
        channel.values = grid.spread(channel.values)
    for time in times[:1]:
        grid.complete(time.values)
    return times


def _columns(path: Path, array: np.memmap, by_row: bool) -> list[np.ndarray]:
    """Read, not copied from the map, whose pages would count as memory a second time."""
    small = array.dtype.itemsize <= 2 and float_type(array.size, 0) is np.float32
    dtype = np.float32 if small or array.dtype.str[1:] == "f4" else np.float64
    flat = np.empty(array.size, dtype)
    with path.open("rb") as file:
        file.seek(array.offset)
        for chunk in chunks(array.size, size=PIECE):
            values = np.fromfile(file, array.dtype, chunk.stop - chunk.start)
            flat[chunk] = values
            flat[chunk][np.isinf(values)] = np.nan
    whole = flat.reshape(array.shape, order="C" if array.flags.c_contiguous else "F")
    return list(whole if by_row else whole.reshape(len(whole), -1).T)


def _read_sidecar(path: Path, contents: FileContents) -> None:
    try:
        saved = json.loads(decode(path.read_bytes()))
        if saved["format_version"] > FORMAT_VERSION:
            raise ValueError("a later release wrote it")
        if saved["samples"] != contents.frames or not 0 < float(saved["fs"]) < np.inf:
            raise ValueError("its length or rate is wrong")
        contents.frame_rate = float(saved["fs"])
        for channel, about in zip(contents.channels, saved["channels"], strict=True):
            channel.name, channel.unit = str(about["name"]), str(about["unit"])
            if kind := about.get("kind", DEFAULT.name if about["ecg"] else None):
                channel.is_lead, channel.stated_kind = True, kinds_named(kind, 1)[0].name
            marks = [Mark(int(m["start"]), int(m["stop"]), m["status"]) for m in about["marks"]]
            if any(mark.status not in MARK_TEXTS for mark in marks):
                raise ValueError("a mark has an unknown status")
            # Format 1 has no checksum, so there the marks must at least fit the gaps.
            crc32 = about.get("crc32")
            if not channel.bears_out(marks) or (crc32 and crc32 != _checksum(channel)):
                raise ValueError("it is of another signal")
            channel.restore_marks(marks)
    except (ValueError, KeyError, TypeError) as error:
        raise InputError(
            f"{path} should say which samples were filled, but does not fit the array ({error}). "
            "Put back the right one, or delete it if the array holds no fills."
        ) from error
    contents.files.append(path)


def _checksum(channel: Channel) -> str:
    """Of the samples in single precision, so that the array may be saved again in that."""
    total = 0
    for chunk in chunks(len(channel.values), size=PIECE):
        values = channel.complete(chunk)
        values[np.isnan(values)] = 0
        total = zlib.crc32(values.astype("<f4").data, total)
    return f"{total:08x}"


def write_npy(path: Path, contents: FileContents) -> None:
    first = contents.channels[contents.leads[0]]
    size = len(first.values)
    channels = [
        channel
        for n, channel in enumerate(contents.channels)
        if n in contents.leads
        or contents.format == "NumPy"
        or (channel.is_lead and channel.per_frame == first.per_frame)
    ]
    shape = (size,) if len(channels) == 1 and not contents.by_row else (size, len(channels))
    header = {
        "descr": first.values.dtype.str,
        "fortran_order": contents.by_row,
        "shape": shape[::-1] if contents.by_row else shape,
    }
    with path.open("wb") as file:
        np.lib.format.write_array_header_1_0(file, header)
        for chunk in chunks(size, size=PIECE):
            block = np.column_stack([channel.complete(chunk) for channel in channels])
            file.write(block.astype(first.values.dtype, copy=False).data)
    about = [
        {
            "name": channel.name,
            "unit": channel.unit,
            "ecg": channel.is_lead and channel.kind == DEFAULT.name,
            "kind": channel.kind if channel.is_lead else None,
            "crc32": _checksum(channel),
            "marks": [
                {"start": m.start, "stop": m.stop, "status": m.status} for m in channel.marks
            ],
        }
        for channel in channels
    ]
    saved = {"format_version": FORMAT_VERSION, "fs": contents.rate(first), "samples": size}
    sidecar(path).write_text(to_json(saved | {"channels": about}), "utf-8")
    contents.left_out += [f"the channel {c.name}" for c in contents.channels if c not in channels]
    if count := len(contents.annotations):
        contents.left_out.append(f"{count:,} annotation{'s' * (count > 1)}")
    contents.left_out += ["the start time"] * (contents.time is not None)
