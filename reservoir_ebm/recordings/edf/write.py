"""Write EDF+C or BDF+C, as laid down at edfplus.info.

edfio is not used for this: it refuses lengths and rates that do not divide exactly in floating
point, and names that are not ASCII; it rounds the physical limits again, which moves the gain;
and it holds two more copies of the recording.
"""

import datetime as dt
import math
from collections import defaultdict
from decimal import Decimal
from pathlib import Path
from typing import NamedTuple

import numpy as np

from reservoir_ebm.core.spans import CHUNK, chunks, find_spans
from reservoir_ebm.errors import InputError
from reservoir_ebm.recordings.contents import (
    LEAD_TEXT,
    MARK_TEXTS,
    AdcScale,
    Annotation,
    Channel,
    FileContents,
    Mark,
)
from reservoir_ebm.recordings.edf.read import channel_keys
from reservoir_ebm.recordings.limits import extremes
from reservoir_ebm.recordings.quantise import fit_scale, rounding_error, rounding_note
from reservoir_ebm.recordings.text import to_ascii

_MONTHS = ["JAN", "FEB", "MAR", "APR", "MAY", "JUN", "JUL", "AUG", "SEP", "OCT", "NOV", "DEC"]


class _Signal(NamedTuple):
    channel: Channel
    label: str
    scale: AdcScale
    limits: tuple[str, str]  # physical minimum and maximum, as the header gives them
    missing: list[Mark]


def write_edf(path: Path, contents: FileContents) -> list[str]:
    """Write the file, and return what it could not hold."""
    kind, width = ("BDF", 3) if path.suffix.lower() == ".bdf" else ("EDF", 2)
    left_out: list[str] = []
    signals = []
    for n, channel in enumerate(contents.channels):
        missing = _missing(channel)
        if n not in contents.leads and len(missing) > max(
            100, contents.frames / contents.frame_rate / 2
        ):
            left_out.append(f"the channel {channel.name}, which has too many empty cells to mark")
            continue
        label = to_ascii(channel.name)[:16].strip()
        if label != channel.name:
            left_out.append(f"the full name of {channel.name}, which is now {label!r}")
        signals.append(_Signal(channel, label, *_calibrate(channel, 8 * width, left_out), missing))
    frames, record_s = _record_size(contents)
    records = -(-contents.frames // frames)
    texts = _annotation_texts(contents, signals, records * frames, frames, record_s)
    offset = Decimal(contents.time.microsecond if contents.time else 0) / 10**6
    longest = (
        len(f"+{offset + records * record_s:f}") + 3 + max(map(len, texts.values()), default=0)
    )
    room = -(-longest // width)
    with path.open("wb") as file:
        file.write(_header(contents, kind, signals, frames, records, record_s, room, left_out))
        size = CHUNK // (frames * sum(s.channel.per_frame for s in signals) + room) + 1
        for chunk in chunks(records, size=size):
            block = [_bytes(signal, chunk, frames, width) for signal in signals]
            lists = [
                f"+{offset + n * record_s:f}\x14\x14\0".encode() + texts.get(n, b"")
                for n in range(chunk.start, chunk.stop)
            ]
            block.append(np.array(lists, f"S{room * width}").view(np.uint8).reshape(len(lists), -1))
            file.write(np.hstack(block).tobytes())
    return left_out


def _missing(channel: Channel) -> list[Mark]:
    spans = find_spans(lambda chunk: np.isnan(channel.complete(chunk)), len(channel.values))
    return [Mark(start, stop, "left_open") for start, stop in spans.tolist()]


def _bytes(signal: _Signal, records: slice, frames: int, width: int) -> np.ndarray:
    """(records, bytes). EDF has no missing sample, so one is the lowest code, and is marked."""
    count, scale = frames * signal.channel.per_frame, signal.scale
    chunk = slice(records.start * count, records.stop * count)
    digital = scale.digital(signal.channel.complete(chunk))
    for mark, here, _ in signal.channel.marks_in(chunk):
        if mark.values is not None:
            digital[here] = digital[here].clip(scale.low, scale.high)
    digital = np.where(np.isnan(digital), scale.low, digital).astype("<i4")
    return digital.view(np.uint8).reshape(-1, 4)[:, :width].reshape(-1, count * width)


def _eight(value: float) -> str:
    """The nearest number that fits a header field."""
    for places in range(7, -1, -1):
        text = np.format_float_positional(value, places, trim="-")
        if len(text) <= 8:
            return text
        if len(short := text.replace("0.", ".", 1)) <= 8 and abs(value) < 1:
            return short
    raise InputError(f"{value:g} is too large for an EDF header; write .csv instead.")


def _calibrate(
    channel: Channel, bits: int, left_out: list[str]
) -> tuple[AdcScale, tuple[str, str]]:
    """The scale that the header will state: the channel's own, if eight characters can say it."""
    whole, top = slice(0, len(channel.values)), 2 ** (bits - 1)
    own = [s for s in channel.scales if not channel.scales[1:] and -top <= s.low < s.high < top]
    ends = np.nan_to_num(extremes(channel.values))
    choices = [
        (rounding_error(channel, whole, stated), stated, limits)
        for stated, limits in map(_stated, own)
        if np.abs(stated.digital(ends) + 0.5).max() < top
    ]
    if not choices or choices[0][0]:
        stated, limits = _refitted(channel, bits, ends)
        choices.append((rounding_error(channel, whole, stated), stated, limits))
    error, stated, limits = min(choices, key=lambda choice: choice[0])
    remedy = ".bdf keeps more, and .csv all" if bits == 16 else ".csv keeps them"
    left_out += rounding_note(channel, error, remedy)
    return stated, limits


def _refitted(channel: Channel, bits: int, ends: np.ndarray) -> tuple[AdcScale, tuple[str, str]]:
    scale = fit_scale(channel, bits)
    # Any codes beyond the data may serve as limits: take those whose values are shortest to write.
    used = scale.digital(ends)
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


def _stated(scale: AdcScale, *, outwards: bool = False) -> tuple[AdcScale, tuple[str, str]]:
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
    return AdcScale(gain, scale.high - most * gain, scale.low, scale.high), (limits[0], limits[1])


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


def _annotation_texts(
    contents: FileContents, signals: list[_Signal], all_frames: int, frames: int, record_s: Decimal
) -> dict[int, bytes]:
    """The annotation lists of each data record that has any. A mark names its channel after @@."""
    annotations = list(contents.annotations)
    for key, signal in zip(channel_keys([s.label for s in signals]), signals, strict=True):
        channel = signal.channel
        fs = frames * channel.per_frame / float(record_s)
        marks = [mark for mark in channel.marks if mark.status != "left_open"] + signal.missing
        if any(channel is contents.channels[n] for n in contents.unnamed_leads()):
            annotations.append(Annotation(0, None, f"{LEAD_TEXT}@@{key}"))
        marks.append(Mark(len(channel.values), all_frames * channel.per_frame, "padding"))
        annotations += [
            Annotation(m.start / fs, (m.stop - m.start) / fs, f"{MARK_TEXTS[m.status]}@@{key}")
            for m in marks
            if m.start < m.stop
        ]
    offset = contents.time.microsecond / 1e6 if contents.time else 0
    texts: dict[int, bytes] = defaultdict(bytes)
    for onset, duration, text in sorted(annotations, key=lambda annotation: annotation.onset_s):
        timing = np.format_float_positional(onset + offset, 9, trim="-", sign=True)
        if duration is not None:
            timing += "\x15" + np.format_float_positional(duration, 9, trim="-")
        text = "".join(" " if letter < " " else letter for letter in text)
        record = min(max(int(onset // float(record_s)), 0), all_frames // frames - 1)
        texts[record] += f"{timing}\x14{text}\x14\0".encode()
    return texts


def _header(
    contents: FileContents,
    kind: str,
    signals: list[_Signal],
    frames: int,
    records: int,
    record_s: Decimal,
    room: int,
    left_out: list[str],
) -> bytes:
    date = contents.date
    started = f"{date.day:02}-{_MONTHS[date.month - 1]}-{date.year}" if date else "X"
    patient, recording = contents.details or ("X X X X", f"Startdate {started} X X X")
    if not recording.startswith("Startdate "):  # plain EDF: its free text goes after EDF+'s fields
        patient, recording = f"X X X X {patient}", f"Startdate {started} X X X {recording}"
        if max(len(patient), len(recording)) > 80:
            left_out.append("the end of the patient or recording field")
    if date is None or not 1985 <= date.year <= 2084:
        date = dt.date(1985, 1, 1)
    fields = [
        ("0" if kind == "EDF" else "\xffBIOSEMI", 8),
        (patient, 80),
        (recording, 80),
        (f"{date:%d.%m.%y}", 8),
        (f"{contents.time or dt.time():%H.%M.%S}", 8),
        (256 * (len(signals) + 2), 8),
        (f"{kind}+C", 44),
        (records, 8),
        (_eight(float(record_s)), 8),
        (len(signals) + 1, 4),
    ]
    rows = [
        (
            label,
            channel.edf_fields.get("transducer", ""),
            to_ascii(channel.unit),
            *limits,
            scale.low,
            scale.high,
            channel.edf_fields.get("prefiltering", ""),
            frames * channel.per_frame,
            "",
        )
        for channel, label, scale, limits, _ in signals
    ]
    top = 2**15 if kind == "EDF" else 2**23
    rows.append((f"{kind} Annotations", "", "", "-1", "1", -top, top - 1, "", room, ""))
    for n, size in enumerate((16, 80, 8, 8, 8, 8, 8, 80, 8, 32)):
        fields += [(row[n], size) for row in rows]
    return "".join(str(value).ljust(size)[:size] for value, size in fields).encode("latin-1")
