"""EDF, EDF+ and BDF, with the breaks of a discontinuous file put back."""

import contextlib
import datetime as dt
import math
import re
from pathlib import Path
from typing import Any

import edfio
import numpy as np
from numpy.typing import NDArray

from reservoir_ebm.core.spans import chunks
from reservoir_ebm.errors import InputError
from reservoir_ebm.recordings.clock.line import lasting_level
from reservoir_ebm.recordings.clock.placing import MAX_STEP_BACK_S
from reservoir_ebm.recordings.contents import AdcScale, Annotation, Channel, FileContents, Request
from reservoir_ebm.recordings.edf.annotations import take_marks
from reservoir_ebm.recordings.edf.header import read_header
from reservoir_ebm.recordings.limits import PIECE, check_size, float_type, refusing
from reservoir_ebm.recordings.text import decode, encoding_of

_File = Any  # Edf or Bdf, whose shared base edfio keeps private
_Signal = edfio.EdfSignal | edfio.BdfSignal
_ONSET = re.compile(rb"[+-]\d+\.?\d*")
_ANNOTATION_LIST = re.compile(rb"([+-]\d+\.?\d*)(?:\x15(\d+\.?\d*))?\x14+([^\0\x14][^\0]*)")
_START = slice(168, 184)


def read_edf(path: Path, _: Request) -> FileContents:
    with refusing(path, "EDF file"):
        return _read(path)


def read_annotations(path: Path) -> list[Annotation]:
    """Also of a file that holds nothing else."""
    with refusing(path, "EDF file"):
        return _annotations(_open(path)[0])[0]


def _open(path: Path) -> tuple[_File, bytes, int, list[str]]:
    header, promised, notes = read_header(path)
    reader = edfio.read_bdf if header[0] == 255 else edfio.read_edf
    mended = header + path.read_bytes()[len(header) :] if notes else path
    return reader(mended, header_encoding="latin-1"), header, promised, notes


def _read(path: Path) -> FileContents:
    edf, header, promised, notes = _open(path)
    records, record_s = edf.num_data_records, edf.data_record_duration
    if records < promised:
        notes.append(
            f"the file is truncated: {records:,} of its {promised:,} data records are whole, "
            "and were read"
        )
    if not (edf.signals and records and record_s > 0):
        raise InputError(f"{path} holds no samples.")
    counts = [signal.samples_per_data_record for signal in edf.signals]
    frames = math.gcd(*counts)
    delays = _delays(path, edf, record_s / max(counts))
    seconds = records * record_s + delays[-1]
    samples = seconds / record_s * sum(counts)
    check_size(path, seconds, samples, records * sum(counts))
    scales = [_scale(signal) for signal in edf.signals]
    dtype = float_type(int(samples), max(s.high - s.low + abs(s.baseline) for s in scales))
    channels = [
        Channel(
            _text(signal.label) or f"column {n + 1}",
            _text(signal.physical_dimension),
            _values(signal, record_s, delays, dtype),
            signal.samples_per_data_record // frames,
            [scale],
            transducer=_text(signal.transducer_type),
            prefiltering=_text(signal.prefiltering),
        )
        for n, (signal, scale) in enumerate(zip(edf.signals, scales, strict=True))
    ]
    frame_rate = float(f"{frames / record_s:.8g}")  # a record's duration has no more digits
    contents = FileContents("EDF", frame_rate, channels, [path], record_frames=frames)
    contents.notes += notes
    contents.details = [
        _text(edf.local_patient_identification),
        _text(edf.local_recording_identification),
    ]
    annotations, offset_s = _annotations(edf)
    _set_start(edf, header[_START], offset_s, contents)
    take_marks(annotations, contents, frames / record_s)
    return contents


def _text(field: str) -> str:
    return decode(field.encode("latin-1")).strip()


def _annotations(edf: _File) -> tuple[list[Annotation], float]:
    """In seconds from the first sample; and how long after the header's start that one is.

    edfio refuses them all for one byte that is not UTF-8.
    """
    content = b"\0".join(signal.digital.tobytes() for signal in edf._annotation_signals)
    offset_s = float(first[0]) if (first := _ONSET.match(content)) else 0.0
    lists = _ANNOTATION_LIST.findall(content)
    encoding = encoding_of(b"\n".join(texts for _, _, texts in lists).replace(b"\x14", b" "))
    annotations = [
        Annotation(round(float(onset) - offset_s, 12), float(lasting) if lasting else None, text)
        for onset, lasting, texts in lists
        for text in filter(None, texts.decode(encoding).split("\x14"))
    ]
    return sorted(annotations, key=lambda annotation: annotation.onset_s), offset_s


def _set_start(edf: _File, fields: bytes, offset_s: float, contents: FileContents) -> None:
    try:
        day, month, year, *time = map(int, re.findall(rb"\d\d?", fields))
        start = dt.datetime(year + (1900 if year >= 85 else 2000), month, day)
        with contextlib.suppress(ValueError):  # EDF+ gives the century
            start = dt.datetime.combine(edf.recording.startdate, dt.time())
        hours, minutes, seconds = time
        start += dt.timedelta(hours=hours, minutes=minutes, seconds=seconds + offset_s)
    except (ValueError, OverflowError):
        contents.notes.append("the header's start is no date and time, and was not read")
        return
    contents.time = start.time()
    if not contents.details[1].startswith("Startdate X"):  # anonymised
        contents.date = start.date()


def _delays(path: Path, edf: _File, sample_s: float) -> NDArray[np.float64]:
    """(records,): how much later each data record starts than it would with no breaks."""
    # edfio joins the records of EDF+D and has no public way to their onsets.
    keeper = next(iter(edf._annotation_signals), None)
    if keeper is None:
        return np.zeros(edf.num_data_records)
    content = keeper.digital.tobytes()
    size = len(content) // edf.num_data_records
    found = (_ONSET.match(content, at, at + size) for at in range(0, len(content), size))
    onsets = np.fromiter((float(onset[0]) if onset else np.nan for onset in found), float)
    if np.isnan(onsets).any():
        raise ValueError(f"data record {np.isnan(onsets).argmax() + 1} has no onset")
    if (back := np.diff(onsets) < edf.data_record_duration - MAX_STEP_BACK_S).any() or (
        back := np.diff(onsets) < 0
    ).any():
        raise InputError(
            f"{path}: time runs backwards at data record {back.argmax() + 2}. Export it again."
        )
    late = onsets - onsets[0] - np.arange(len(onsets)) * edf.data_record_duration
    lasting = lasting_level(late)
    breaks = np.diff(lasting, prepend=lasting[0])
    return np.cumsum(np.where(breaks > sample_s / 2, breaks, 0))


def _values(
    signal: _Signal, record_s: float, delays: NDArray[np.float64], dtype: type[np.floating]
) -> NDArray[np.floating]:
    count = signal.samples_per_data_record
    shifts = np.rint(delays * signal.sampling_frequency).astype(np.int64)
    values = np.full(len(delays) * count + shifts[-1], np.nan, dtype)
    starts = np.flatnonzero(np.diff(shifts, prepend=-1)).tolist()
    for start, stop in zip(starts, [*starts[1:], len(delays)], strict=True):
        for chunk in chunks(stop, start=start, size=PIECE // count + 1):
            data = signal.get_data_slice(chunk.start * record_s, chunk.stop * record_s)
            at = chunk.start * count + shifts[start]
            values[at : at + len(data)] = data
    return values


def _scale(signal: _Signal) -> AdcScale:
    (low, high), (least, most) = signal.digital_range, signal.physical_range
    if low == high or least == most:  # uncalibrated: edfio gives the codes themselves
        return AdcScale(1.0, 0.0, -(2**15), 2**15 - 1)
    gain = (high - low) / (most - least)
    return AdcScale(gain, high - most * gain, low, high)
