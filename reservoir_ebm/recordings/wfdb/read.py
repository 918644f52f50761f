"""WFDB records: single or multi-segment, at one rate or several, in any format that wfdb reads."""

import re
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import wfdb

from reservoir_ebm.core.spans import CHUNK, chunks
from reservoir_ebm.errors import InputError
from reservoir_ebm.recordings.contents import AdcScale, Channel, FileContents, Request
from reservoir_ebm.recordings.limits import check_size, float_type
from reservoir_ebm.recordings.wfdb.annotations import read_annotation_files

# Bits of a sample, and bytes that it takes in the file (0 if compressed), by signal format.
_FORMATS = {
    "8": (32, 1),
    "16": (16, 2),
    "24": (24, 3),
    "32": (32, 4),
    "61": (16, 2),
    "80": (8, 1),
    "160": (16, 2),
    "212": (12, 3 / 2),
    "310": (10, 4 / 3),
    "311": (10, 4 / 3),
    "508": (8, 0),
    "516": (16, 0),
    "524": (24, 0),
}


class _Segment(NamedTuple):
    path: Path  # the header, as the user knows it
    record: str  # the name under which wfdb can read it
    header: wfdb.Record
    first_frame: int


def read_wfdb(path: Path, _: Request) -> FileContents:
    with ExitStack() as cleanup:
        record, header = _open(path, cleanup)
        files = [path]
        if isinstance(header, wfdb.MultiRecord):
            starts = np.cumsum([0, *header.seg_len]).tolist()
            segments = []
            for name, start, length in zip(header.seg_name, starts, header.seg_len, strict=False):
                if name != "~":
                    files.append(path.with_name(f"{name}.hea"))
                    segments.append(_Segment(files[-1], *_open(files[-1], cleanup), start))
                    segments[-1].header.sig_len = length
            frames = starts[-1]
        else:
            segments = [_Segment(path, record, header, 0)]
            header.sig_len = frames = header.sig_len or _frames_held(segments[0])
        if not segments or not all(getattr(s.header, "file_name", None) for s in segments):
            raise InputError(f"{path} lists no signals, or has a segment that lists none.")
        channels = _empty_channels(path, segments, frames, float(header.fs))
        by_name = getattr(header, "layout", "fixed") == "variable"
        for segment in segments:
            if segment.header.sig_len:
                _load(segment, channels, by_name)
                files += [path.parent / name for name in set(segment.header.file_name) - {"~"}]
    contents = FileContents(
        "wfdb", float(header.fs), channels, files, header.base_date, header.base_time
    )
    comments = [line for s in segments if s.header is not header for line in s.header.comments]
    contents.details = list(
        dict.fromkeys(header.comments + comments) if comments else header.comments
    )
    read_annotation_files(path, contents)
    return contents


@contextmanager
def _blaming(path: Path) -> Iterator[None]:
    """wfdb and its FLAC decoder raise errors of every kind on a damaged record."""
    try:
        yield
    except (InputError, OSError, MemoryError):
        raise
    except Exception as error:
        raise InputError(f"{path} is damaged or is no WFDB record ({error}).") from error


def _open(path: Path, cleanup: ExitStack) -> tuple[str, wfdb.Record]:
    """Read a header, by way of a mended copy if wfdb would refuse or misread it."""
    text = path.read_text("latin-1")
    mended = re.sub("(\xc2?\xb5|\xce\xbc)V", "uV", text)  # wfdb drops the µ, which leaves volts
    with _blaming(path):
        # The CinC challenges put the date first, and spell it their own way.
        if found := re.match(r"((?:\S+[ \t]+){4})(\d+-\w+-\d+[ \t]+[\d:]+)", mended):
            start = pd.Timestamp(found[2]).strftime("%H:%M:%S %d/%m/%Y")
            mended = found[1] + start + mended[found.end() :]
        if mended == text and path.suffix == ".hea":
            record = str(path.absolute().with_suffix(""))
            return record, wfdb.rdheader(record)
        folder = Path(cleanup.enter_context(tempfile.TemporaryDirectory()))
        (folder / "copy.hea").write_text(mended, "latin-1")
        header = wfdb.rdheader(str(folder / "copy"))
        for name in set(getattr(header, "file_name", None) or []) - {"~"}:
            shutil.copyfile(_signal_file(path, name), folder / name)
        return str(folder / "copy"), header


def _signal_file(path: Path, name: str) -> Path:
    if not (path.parent / name).is_file():
        raise InputError(
            f"{path} needs the signal file {name}, which is missing. Put it beside it."
        )
    return path.parent / name


def _frames_held(segment: _Segment) -> int:
    """The frames that the signal files have room for; the header's count if all are compressed."""
    header = segment.header
    held = []
    for name in set(header.file_name or []) - {"~"}:
        inside = [n for n, other in enumerate(header.file_name) if other == name]
        if (code := header.fmt[inside[0]]) not in _FORMATS:
            raise InputError(f"{segment.path}: {code} is not a WFDB signal format.")
        size = _signal_file(segment.path, name).stat().st_size - (
            header.byte_offset[inside[0]] or 0
        )
        if frame_bytes := _FORMATS[code][1] * sum(header.samps_per_frame[n] for n in inside):
            held.append(max(0, int(size / frame_bytes + 1e-6)))
    return min(held, default=header.sig_len or 0)


def _empty_channels(path: Path, segments: list[_Segment], frames: int, fs: float) -> list[Channel]:
    layout = segments[0].header
    if not fs > 0 or not all(layout.samps_per_frame):
        raise InputError(f"{path} gives a rate of 0 Hz. Correct the header.")
    if len(layout.file_name) != layout.n_sig:
        raise InputError(f"{path} is truncated: it lists too few or too many signals.")
    width = sum(layout.samps_per_frame)
    held = sum(segment.header.sig_len for segment in segments)
    check_size(path, frames / fs, frames * width, held * width)
    largest = 0
    for segment in segments:
        if (there := _frames_held(segment)) < segment.header.sig_len:
            raise InputError(
                f"{segment.path} promises {segment.header.sig_len:,} samples, but its signal file "
                f"is truncated at {there:,}. Copy it again, or correct the header."
            )
        for code, baseline in zip(segment.header.fmt, segment.header.baseline, strict=True):
            largest = max(largest, 2 ** _FORMATS.get(code, (0,))[0] + abs(baseline))
    dtype = float_type(frames * width, largest)
    return [
        Channel(name or f"column {n + 1}", "", np.full(frames * count, np.nan, dtype), count)
        for n, (name, count) in enumerate(zip(layout.sig_name, layout.samps_per_frame, strict=True))
    ]


def _load(segment: _Segment, channels: list[Channel], by_name: bool) -> None:
    header = segment.header
    places = {channel.name: channel for channel in channels}
    with _blaming(segment.path):
        targets = [places[name] for name in header.sig_name] if by_name else channels
        for n, channel in zip(range(header.n_sig), targets, strict=True):
            if channel.scales and channel.unit != header.units[n]:
                raise ValueError(f"the unit of {channel.name} changes between segments")
            channel.unit = header.units[n]
            scale = _scale(header, n)
            if not channel.scales:
                channel.scales.append(scale)
            elif channel.scales[-1]._replace(start=0) != scale:
                channel.scales.append(scale._replace(start=segment.first_frame * channel.per_frame))
        # Format 8 holds differences, and wfdb reads a header with no length only as a whole.
        whole = "8" in header.fmt or wfdb.rdheader(segment.record).sig_len is None
        size = header.sig_len if whole else 4 * CHUNK // sum(header.samps_per_frame) + 1
        for chunk in chunks(header.sig_len, size=size):
            stop = None if whole else chunk.stop
            record = wfdb.rdrecord(segment.record, chunk.start, stop, smooth_frames=False)
            for channel, values in zip(targets, record.e_p_signal, strict=True):
                at = (segment.first_frame + chunk.start) * channel.per_frame
                channel.values[at : at + (chunk.stop - chunk.start) * channel.per_frame] = values


def _scale(header: wfdb.Record, n: int) -> AdcScale:
    if not 1e-30 < abs(header.adc_gain[n]) < 1e30:
        raise ValueError(f"a gain of {header.adc_gain[n]} is impossible")
    bits = _FORMATS[header.fmt[n]][0]
    half, zero = 2 ** (min(header.adc_res[n] or bits, bits) - 1), header.adc_zero[n] or 0
    low, high = max(zero - half, -(2 ** (bits - 1))), min(zero + half, 2 ** (bits - 1)) - 1
    return AdcScale(float(header.adc_gain[n]), header.baseline[n], low, high)
