"""WFDB headers, after header(5) of the WFDB Applications Guide.

wfdb's own patterns are narrower than that, and misread in silence what they do not match.
"""

import datetime as dt
import re
import zlib
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from reservoir_ebm.errors import InputError
from reservoir_ebm.recordings.text import decode

DEFAULT_FS, DEFAULT_GAIN = 250.0, 200.0
_FORMAT = re.compile(r"(\d+)(?:x(\d+))?(?::(\d+))?(?:\+(\d+))?")
_GAIN = re.compile(r"([^(/]*)(?:\((.+)\))?(?:/(.*))?")
_TIMES = ("%H:%M:%S.%f", "%H:%M:%S", "%M:%S.%f", "%M:%S")
_DATES = ("%d/%m/%Y", "%Y-%m-%d", "%d-%b-%Y", "%d.%m.%Y", "%Y/%m/%d")


@dataclass
class SignalLine:
    file: str
    format: str
    per_frame: int = 1
    skew: int = 0
    offset: int = 0  # bytes
    gain: float = DEFAULT_GAIN
    baseline: int = 0
    unit: str = "mV"
    bits: int = 0
    zero: int = 0
    first: int = 0
    checksum: int = 0  # which many programs write for none
    name: str = ""


@dataclass
class Header:
    fs: float
    frames: int  # 0 if the header leaves it to the signal file
    counter: str = ""
    date: dt.date | None = None
    time: dt.time | None = None
    signals: list[SignalLine] = field(default_factory=list)
    segments: list[tuple[str, int]] = field(default_factory=list)  # names and frames
    comments: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def read_header(path: Path) -> Header:
    lines = [line.strip("\x1a\0 \t") for line in re.split("[\r\n]", decode(path.read_bytes()))]
    fields = [line for line in lines if line and not line.startswith("#")]
    try:
        name, signals, *rest = fields[0].split()
        rate, frames, *start = rest + [str(DEFAULT_FS), "0"][len(rest) :]
        fs, _, counter = rate.partition("/")
        header = Header(_number(fs), int(_number(frames)), counter)
        if segmented := re.search(r"/(\d+)$", name):
            header.segments = [(line.split()[0], int(line.split()[1])) for line in fields[1:]]
        else:
            header.signals = [_signal_line(line) for line in fields[1:]]
        promised = int(segmented[1] if segmented else signals)
    except (ValueError, IndexError, OverflowError) as error:
        raise InputError(f"{path} is damaged or is no WFDB record ({str(error)[:80]}).") from error
    if len(fields) - 1 != promised:
        raise InputError(
            f"{path} is truncated or miscounted: it promises {promised} lines of signals or "
            f"segments, and has {len(fields) - 1}. Copy it again, or correct its first line."
        )
    if not header.fs > 0 or not all(line.per_frame for line in header.signals):
        raise InputError(f"{path} gives a rate of 0 Hz. Correct the header.")
    header.comments = [line.strip(" \t#") for line in lines if line.startswith("#")]
    for word in start:  # the CinC challenges put the date first
        if time := _parsed(word, _TIMES):
            header.time = time.time()
        elif date := _parsed(word, _DATES):
            header.date = date.date()
        elif word != "0/0/0":
            header.notes.append(f"{word[:20]!r} in the header is no date or time, and was not read")
    return header


def write_header(path: Path, header: Header) -> None:
    name = path.stem + f"/{len(header.segments)}" * bool(header.segments)
    rate = _plain(header.fs) + f"/{header.counter}" * bool(header.counter)
    lines = [f"{name} {len(header.signals)} {rate} {header.frames}"]
    if header.time:
        lines[0] += f" {header.time.isoformat()}" + (
            f" {header.date:%d/%m/%Y}" if header.date else ""
        )
    lines += [f"{name} {frames}" for name, frames in header.segments] or [
        f"{s.file} {s.format}{f'x{s.per_frame}' * (s.per_frame > 1)} "
        f"{_plain(s.gain)}({s.baseline})/{s.unit} "
        f"{s.bits} {s.zero} {s.first} {s.checksum} 0 {s.name}"
        for s in header.signals
    ]
    lines += [f"# {' '.join(comment.splitlines())}" for comment in header.comments]
    path.write_text("\n".join(lines) + "\n", "utf-8")


def fingerprint(headers: list[Header]) -> str:
    """Of the length and checksum of every signal in these segments."""
    sums = [(each.frames, line.checksum % 2**16) for each in headers for line in each.signals]
    return f"{zlib.crc32(np.array(sums, '<i8').tobytes()):08x}"


def _signal_line(line: str) -> SignalLine:
    file, layout, *rest = line.split()
    scale = _GAIN.fullmatch(rest[0] if rest else "")
    if not (stored := _FORMAT.fullmatch(layout)) or not scale:
        raise ValueError(f"{line[:40]!r} describes no signal")
    numbers: list[int] = []  # bits, zero, first value, checksum, block size; the name follows
    for word in rest[1:6]:
        if not re.fullmatch(r"[-+]?\d+(\.0*)?", word):
            break
        numbers.append(int(float(word)))
    bits, zero, first, checksum = [*numbers, 0, 0, 0, 0][:4]
    return SignalLine(
        file,
        stored[1],
        per_frame=int(stored[2] or 1),
        skew=int(stored[3] or 0),
        offset=int(stored[4] or 0),
        gain=_number(scale[1] or "0") or DEFAULT_GAIN,
        baseline=round(_number(scale[2])) if scale[2] else zero,
        unit=scale[3] or "mV",
        bits=bits,
        zero=zero,
        first=first if len(numbers) > 2 else zero,
        checksum=checksum,
        name=" ".join(rest[1 + len(numbers) :]),
    )


def _number(text: str) -> float:
    return float(text.replace(",", "."))


def _plain(number: float) -> str:
    return np.format_float_positional(number, trim="-")


def _parsed(word: str, forms: tuple[str, ...]) -> dt.datetime | None:
    for form in forms:
        with suppress(ValueError):
            return dt.datetime.strptime(word, form)
    return None
