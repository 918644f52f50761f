"""Write EDF+C or BDF+C, as laid down at edfplus.info.

edfio is not used for this: it refuses lengths and rates that do not divide exactly in floating
point, and it rounds the physical limits again, which moves the gain.
It also holds two more copies of the recording.
"""

import datetime as dt
import math
import re
from dataclasses import replace
from decimal import Decimal
from pathlib import Path

import numpy as np

from reservoir_ebm.core.spans import chunks
from reservoir_ebm.errors import InputError
from reservoir_ebm.recordings.contents import AdcScale, Channel, FileContents
from reservoir_ebm.recordings.edf.annotations import missing_spans, pack, with_marks
from reservoir_ebm.recordings.edf.header import SIGNAL_FIELDS
from reservoir_ebm.recordings.limits import PIECE, extremes
from reservoir_ebm.recordings.quantise import (
    fit_scale,
    holds_fills,
    rounding_error,
    rounding_note,
    value_range,
)
from reservoir_ebm.recordings.text import respelling_notes, to_ascii

_MONTHS = ["JAN", "FEB", "MAR", "APR", "MAY", "JUN", "JUL", "AUG", "SEP", "OCT", "NOV", "DEC"]
_DATE = rf"\d\d-(?:{'|'.join(_MONTHS)})-\d{{4}}"
_PATIENT = re.compile(rf"\S+ [MFX] (?:X|{_DATE}) \S.*")
_RECORDING = re.compile(rf"Startdate (?:X|{_DATE}) (\S+ \S+ \S.*)")
YEARS = range(1985, 2085)  # that the header's two digits can stand for


def write_edf(path: Path, contents: FileContents) -> None:
    kind, width = ("BDF", 3) if path.suffix.lower() == ".bdf" else ("EDF", 2)
    left_out, channels = contents.left_out, []  # as the header will state them
    most_gaps = max(100, contents.frames / contents.frame_rate / 2)
    for channel in contents.channels:
        if not channel.is_lead and len(missing_spans(channel)) > most_gaps:
            left_out.append(f"the channel {channel.name}, which has too many empty cells to mark")
            continue
        label, unit = to_ascii(channel.name)[:16].strip(), to_ascii(channel.unit)[:8]
        left_out += respelling_notes(channel, label, unit)
        scale = _calibrate(channel, 8 * width, left_out)
        channels.append(replace(channel, name=label, unit=unit, scales=[scale]))
    contents.channels = channels
    frames, record_s = _record_size(contents)
    records = -(-contents.frames // frames)
    offset = Decimal(contents.time.microsecond if contents.time else 0) / 10**6
    annotations = with_marks(contents, records * frames, frames / float(record_s))
    texts = pack(annotations, float(offset), float(record_s), records)
    fullest = max(map(len, texts.values()), default=0)
    room = math.ceil((len(f"+{offset + records * record_s:f}") + 3 + fullest) / width)
    with path.open("wb") as file:
        file.write(_header(contents, kind, frames, records, record_s, room))
        size = PIECE // (frames * sum(channel.per_frame for channel in channels) + room) + 1
        for chunk in chunks(records, size=size):
            block = [_bytes(channel, chunk, frames, width) for channel in channels]
            lists = [
                f"+{offset + n * record_s:f}\x14\x14\0".encode() + texts.get(n, b"")
                for n in range(chunk.start, chunk.stop)
            ]
            block.append(np.array(lists, f"S{room * width}").view(np.uint8).reshape(len(lists), -1))
            file.write(np.hstack(block).data)


def _bytes(channel: Channel, records: slice, frames: int, width: int) -> np.ndarray:
    """(records, bytes). EDF has no missing sample, so one is the lowest code, and is marked."""
    count, scale = frames * channel.per_frame, channel.scales[0]
    chunk = slice(records.start * count, records.stop * count)
    digital = scale.digital(channel.complete(chunk))
    for mark, here, _ in channel.marks_in(chunk):
        if mark.values is not None:
            digital[here] = digital[here].clip(scale.low, scale.high)
    digital[np.isnan(digital)] = scale.low
    size = 2 if width == 2 else 4
    codes = digital.astype(f"<i{size}").view(np.uint8)
    return codes.reshape(-1, size)[:, :width].reshape(-1, count * width)


def _eight(value: float) -> str:
    """The nearest number that fits a header field."""
    for places in range(7, -1, -1):
        text = np.format_float_positional(value, places, trim="-")
        if len(text) <= 8:
            return text
        if len(short := text.replace("0.", ".", 1)) <= 8 and abs(value) < 1:
            return short
    raise InputError(f"{value:g} is too large for an EDF header; write .csv instead.")


def _calibrate(channel: Channel, bits: int, left_out: list[str]) -> AdcScale:
    """The scale that the header will state.

    It moves the measured values least, then has room for the fills, and then is the channel's own.
    """
    top = 2 ** (bits - 1)
    measured, ends = np.array(extremes(channel.values)), np.array(value_range(channel))

    def cost(stated: AdcScale) -> tuple[float, bool]:
        filled = [extremes(mark.values) for mark in channel.marks if mark.values is not None]
        digital = stated.digital(np.ravel(filled))
        cut_off = np.any((digital < stated.low) | (digital > stated.high))
        flattened = not holds_fills(channel, stated.gain)
        return rounding_error(channel.scaled(stated)), bool(cut_off or flattened)

    own = [s for s in channel.scales if not channel.scales[1:] and -top <= s.low < s.high < top]
    costs = {
        s: cost(s) for s in map(_stated, own) if not any(abs(s.digital(measured) + 0.5) >= top)
    }
    if all(map(any, costs.values())):
        others = [*(_widened(scale, ends, top) for scale in own), fit_scale(channel, bits)]
        costs |= {s: cost(s) for s in (_restated(scale, ends) for scale in others)}
    stated, (error, cramped) = min(costs.items(), key=lambda choice: choice[1])
    if cramped:
        left_out.append(f"what fills of {channel.name} hold beyond its scale; .csv keeps it")
    remedy = ".bdf keeps more, and .csv all" if bits == 16 else ".csv keeps them"
    left_out += rounding_note(channel, error, remedy)
    return stated


def _widened(scale: AdcScale, ends: np.ndarray, top: int) -> AdcScale:
    """The same steps over all the codes that there are, with `ends` in their middle."""
    middle = round(scale.digital(ends).mean())
    return AdcScale(scale.gain, scale.baseline - middle, -top, top - 1)


def _restated(scale: AdcScale, ends: np.ndarray) -> AdcScale:
    # Any codes beyond the data may serve as limits: take those whose values are shortest to write.
    used = np.sort(scale.digital(ends))
    margin = (used[1] - used[0]) // 2 + 1  # room for fills that overshoot
    low, high = max(used[0] - margin, scale.low), min(used[1] + margin, scale.high)
    low = _roundest(scale, np.arange(low, max(low - 10_000, scale.low) - 1, -1))
    high = _roundest(scale, np.arange(high, min(high + 10_000, scale.high) + 1))
    return _stated(scale._replace(low=low, high=high), outwards=True)


def _roundest(scale: AdcScale, digital: np.ndarray) -> int:
    values = scale.physical(digital)
    places = 7 - (values < 0) - np.floor(np.log10(np.maximum(np.abs(values), 1)) + 1)
    step = 10.0 ** -np.maximum(places, 0)
    error = np.abs(np.rint(values / step) * step - values) * scale.gain
    return int(digital[np.argmin(error.round(7))])


def _stated(scale: AdcScale, *, outwards: bool = False) -> AdcScale:
    """A scale as it is once its limits have been cut to eight characters."""
    limits = []
    for code, away in ((scale.low, -1), (scale.high, 1)):
        value = float(scale.physical(np.array(code)))
        text, nudge = _eight(value), 1 / scale.gain
        while outwards and (value - float(text)) * away * scale.gain > 0.4:
            text, nudge = _eight(value + away * nudge), 2 * nudge
        limits.append(text)
    least, most = map(float, limits)
    gain = (scale.high - scale.low) / ((most - least) or math.inf) or scale.gain / 2
    return AdcScale(gain, scale.high - most * gain, scale.low, scale.high)


def _record_size(contents: FileContents) -> tuple[int, Decimal]:
    """Frames in a data record, and its seconds: true to the rate first, then with no padding."""

    def cost(frames: int) -> tuple[float, bool, bool, float]:
        seconds = frames / contents.frame_rate
        error = abs(float(_eight(seconds)) / seconds - 1)
        pads = contents.frames % frames > 0 or seconds < 0.02
        return round(error, 11), pads, frames != contents.record_frames, abs(math.log(seconds))

    nearby = range(1, min(math.ceil(2 * contents.frame_rate), 10_000) + 1)
    frames = min({*nearby, contents.record_frames or 1}, key=cost)
    return frames, Decimal(_eight(frames / contents.frame_rate))


def _identification(contents: FileContents) -> tuple[str, str, dt.date]:
    """The patient and recording fields in EDF+'s form, with any free text last; and the date."""
    date, given, left_out = contents.date, contents.details or ["", ""], contents.left_out
    if date and date.year not in YEARS:
        left_out.append(f"the start date, since EDF has only {YEARS[0]} to {YEARS[-1]}")
        date = None
    started = f"{date.day:02}-{_MONTHS[date.month - 1]}-{date.year}" if date else "X"
    patient, recording = map(to_ascii, given)
    if [patient, recording] != given:
        left_out.append("the letters of the patient or recording field that are not ASCII")
    patient = patient if _PATIENT.fullmatch(patient) else f"X X X X {patient}"
    rest = found[1] if (found := _RECORDING.fullmatch(recording)) else f"X X X {recording}"
    recording = f"Startdate {started} {rest}"
    if max(len(patient), len(recording)) > 80:
        left_out.append("the end of the patient or recording field")
    return patient, recording, date or dt.date(YEARS[0], 1, 1)


def _header(
    contents: FileContents, kind: str, frames: int, records: int, record_s: Decimal, room: int
) -> bytes:
    patient, recording, date = _identification(contents)
    fields = [
        ("0" if kind == "EDF" else "\xffBIOSEMI", 8),
        (patient, 80),
        (recording, 80),
        (f"{date:%d.%m.%y}", 8),
        (f"{contents.time or dt.time():%H.%M.%S}", 8),
        (256 * (len(contents.channels) + 2), 8),
        (f"{kind}+C", 44),
        (records, 8),
        (_eight(float(record_s)), 8),
        (len(contents.channels) + 1, 4),
    ]
    rows: list[tuple[str | int, ...]] = [
        (
            channel.name,
            to_ascii(channel.transducer),
            channel.unit,
            # Adding 0 turns -0 into 0.
            *map(_eight, scale.physical(np.array([scale.low, scale.high])).round(7) + 0.0),
            scale.low,
            scale.high,
            to_ascii(channel.prefiltering),
            frames * channel.per_frame,
            "",
        )
        for channel in contents.channels
        for scale in channel.scales
    ]
    top = 2**15 if kind == "EDF" else 2**23
    rows.append((f"{kind} Annotations", "", "", "-1", "1", -top, top - 1, "", room, ""))
    for n, size in enumerate(SIGNAL_FIELDS):
        fields += [(row[n], size) for row in rows]
    return "".join(str(value).ljust(size)[:size] for value, size in fields).encode("latin-1")
