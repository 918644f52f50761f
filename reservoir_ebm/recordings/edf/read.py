"""EDF, EDF+ and BDF, with the breaks of a discontinuous file put back."""

import contextlib
import math
import re
import warnings
from pathlib import Path
from typing import Any

import edfio
import numpy as np
from numpy.typing import NDArray

from reservoir_ebm.core.spans import CHUNK, chunks
from reservoir_ebm.errors import InputError
from reservoir_ebm.recordings.clock.placing import MAX_STEP_BACK_S
from reservoir_ebm.recordings.contents import (
    FILL_STATUSES,
    LEAD_TEXT,
    MARK_STATUSES,
    AdcScale,
    Annotation,
    Channel,
    FileContents,
    Mark,
    Request,
)
from reservoir_ebm.recordings.limits import check_size, float_type

_File = Any  # Edf or Bdf, whose shared base edfio keeps private
_Signal = edfio.EdfSignal | edfio.BdfSignal
_ONSET = re.compile(rb"[+-]\d+\.?\d*")


def read_edf(path: Path, _: Request) -> FileContents:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # what edfio warns of is checked here
        try:
            return _read(path)
        except InputError:
            raise
        except (ValueError, ArithmeticError, LookupError, UnboundLocalError) as error:
            reason = str(error)[:80]
            raise InputError(f"{path} is truncated, damaged or no EDF file ({reason}).") from error


def channel_keys(labels: list[str]) -> list[str]:
    """How a mark names each channel: by label, and by its turn too if labels repeat."""
    return [
        f"{label}#{labels[: n + 1].count(label)}" if labels.count(label) > 1 else label
        for n, label in enumerate(labels)
    ]


def _read(path: Path) -> FileContents:
    with path.open("rb") as file:
        opening = file.read(256)
    if not opening.startswith((b"0 ", b"\xffBIOSEMI")):
        raise InputError(f"{path} is no EDF or BDF file: it does not start as one does.")
    promised, record_s = int(opening[236:244]), float(opening[244:252])
    check_size(path, promised * record_s, 0, 0)
    reader = edfio.read_bdf if opening[0] == 255 else edfio.read_edf
    edf: _File = reader(path, header_encoding="latin-1")
    records = edf.num_data_records
    if records < promised:
        raise InputError(
            f"{path} is truncated: it holds {records:,} of its {promised:,} data records. "
            "Copy it again."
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
            signal.label.strip() or f"column {n + 1}",
            signal.physical_dimension.strip().replace("\xc2\xb5", "\xb5"),
            _values(signal, record_s, delays, dtype),
            signal.samples_per_data_record // frames,
            [scale],
            edf_fields=_fields(signal),
        )
        for n, (signal, scale) in enumerate(zip(edf.signals, scales, strict=True))
    ]
    frame_rate = float(f"{frames / record_s:.8g}")  # a record's duration has no more digits
    contents = FileContents("edf", frame_rate, channels, [path], record_frames=frames)
    contents.details = [edf.local_patient_identification, edf.local_recording_identification]
    with contextlib.suppress(ValueError):  # anonymised
        contents.date = edf.startdate
    with contextlib.suppress(ValueError, OverflowError):
        contents.time = edf.starttime
    _sort_annotations(edf, contents)
    return contents


def _delays(path: Path, edf: _File, sample_s: float) -> NDArray[np.float64]:
    """(records,): how much later each data record starts than it would with no breaks."""
    # edfio joins the records of EDF+D and has no public way to their onsets.
    keeper = next(iter(edf._annotation_signals), None)
    if keeper is None:
        return np.zeros(edf.num_data_records)
    rows = keeper.digital.reshape(edf.num_data_records, -1)
    found = (_ONSET.match(row.tobytes()) for row in rows)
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
    # A record that is late is no break if a later one is on time again.
    lasting = np.minimum.accumulate(late[::-1])[::-1]
    breaks = np.diff(lasting, prepend=lasting[0])
    return np.cumsum(np.where(breaks > sample_s / 2, breaks, 0))


def _values(
    signal: _Signal,
    record_s: float,
    delays: NDArray[np.float64],
    dtype: type[np.floating],
) -> NDArray[np.floating]:
    count = signal.samples_per_data_record
    shifts = np.rint(delays * signal.sampling_frequency).astype(np.int64)
    values = np.full(len(delays) * count + shifts[-1], np.nan, dtype)
    starts = np.flatnonzero(np.diff(shifts, prepend=-1)).tolist()
    for start, stop in zip(starts, [*starts[1:], len(delays)], strict=True):
        for chunk in chunks(stop, start=start, size=CHUNK // count + 1):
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


def _fields(signal: _Signal) -> dict[str, str]:
    return {"transducer": signal.transducer_type, "prefiltering": signal.prefiltering}


def _sort_annotations(edf: _File, contents: FileContents) -> None:
    """Part our marks from the file's own annotations."""
    keys = channel_keys([channel.name for channel in contents.channels])
    marks: dict[str, list[Mark]] = {key: [] for key in keys}
    rates = {key: s.sampling_frequency for key, s in zip(keys, edf.signals, strict=True)}
    leads = set()
    for onset, duration, text in edf.annotations:
        words, _, key = text.partition("@@")
        if words == LEAD_TEXT:
            leads.add(key)
            continue
        if words not in MARK_STATUSES:
            contents.annotations.append(Annotation(onset, duration, text))
            continue
        status = MARK_STATUSES[words]
        if key not in keys and status in FILL_STATUSES:
            contents.notes.append(
                f"a fill is marked on {key!r}, which is gone; taken for every channel"
            )
        for named in [key] if key in keys else keys * (status in FILL_STATUSES):
            start, stop = (round(at * rates[named]) for at in (onset, onset + (duration or 0)))
            marks[named].append(Mark(start, stop, status))
    contents.notes = list(dict.fromkeys(contents.notes))
    for key, channel in zip(keys, contents.channels, strict=True):
        channel.restore_marks(marks[key])
        channel.is_lead = key in leads or (bool(channel.marks) and not contents.notes)
