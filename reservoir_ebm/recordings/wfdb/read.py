"""WFDB records: single or multi-segment, at one rate or several, in any format that wfdb reads."""

from pathlib import Path, PureWindowsPath
from typing import NamedTuple

import numpy as np

# The public readers take the header only from a file, by their own narrow patterns.
from wfdb.io._signal import BIT_RES, BYTES_PER_SAMPLE, _rd_segment

from reservoir_ebm.core.spans import chunks
from reservoir_ebm.errors import InputError
from reservoir_ebm.recordings.contents import AdcScale, Channel, FileContents, Request
from reservoir_ebm.recordings.folders import namesakes
from reservoir_ebm.recordings.limits import PIECE, check_size, float_type, refusing
from reservoir_ebm.recordings.wfdb.annotations import read_annotation_files
from reservoir_ebm.recordings.wfdb.header import Header, SignalLine, fingerprint, read_header

MAX_MISCOUNT_S = 0.1  # by which a header may overstate the length of a whole signal file
# Goes into the result's header, whose own checksums are right.
DAMAGE_COMMENT = "reservoir-ebm: the original failed its checksum, so may be damaged: "
_BITS = BIT_RES | {"8": 32}  # of a sample, by signal format; 8 holds differences, which add up


class _Segment(NamedTuple):
    path: Path
    header: Header
    first_frame: int


def read_wfdb(path: Path, _: Request) -> FileContents:
    header = read_header(path)
    contents = FileContents("WFDB", header.fs, [], [path], header.date, header.time)
    contents.counter, contents.notes = header.counter, header.notes
    segments, frames = [] if header.segments else [_Segment(path, header, 0)], 0
    for name, length in header.segments:
        if name != "~":
            contents.files.append(_beside(path, f"{name}.hea"))
            segments.append(_Segment(contents.files[-1], read_header(contents.files[-1]), frames))
            segments[-1].header.frames = length
        frames += length
    if not segments or not all(segment.header.signals for segment in segments):
        raise InputError(f"{path} lists no signals, or has a segment that lists none.")
    by_name = bool(header.segments) and not header.segments[0][1]  # the first is a layout
    width = sum(line.per_frame for line in segments[0].header.signals)
    held = sum(segment.header.frames for segment in segments)
    claimed = max(frames, held)
    check_size(path, claimed / header.fs, claimed * width, held * width)
    for segment in segments[by_name:]:
        contents.files += _find_signal_files(segment, contents.notes)
        _settle_length(segment, contents.notes)
    contents.channels = _empty_channels(segments, frames or header.frames)
    damaged = [name for s in segments[by_name:] for name in _load(s, contents.channels, by_name)]
    comments = [line for s in segments if s.header is not header for line in s.header.comments]
    contents.details = list(
        dict.fromkeys(header.comments + comments) if comments else header.comments
    )
    contents.details += [DAMAGE_COMMENT + ", ".join(dict.fromkeys(damaged))] * bool(damaged)
    contents.notes += [
        f"{line.removeprefix(DAMAGE_COMMENT)}: the samples do not match the checksum that was "
        "recorded with them, so some may be damaged; copy the record again if you can"
        for line in contents.details
        if line.startswith(DAMAGE_COMMENT)
    ]
    read_annotation_files(path, contents, fingerprint([segment.header for segment in segments]))
    return contents


def _beside(header: Path, name: str) -> Path:
    """The file that a header names, wherever on its first machine that was."""
    given = PureWindowsPath(name)  # which knows both kinds of slash
    below = [] if given.anchor or ".." in given.parts else [header.parent.joinpath(*given.parts)]
    return next((path for path in below if path.is_file()), header.with_name(given.name or "~"))


def _find_signal_files(segment: _Segment, notes: list[str]) -> list[Path]:
    """Give each signal line the path of its file, from the header's folder."""
    path, found = segment.path, {}
    names = dict.fromkeys(line.file for line in segment.header.signals if line.file != "~")
    for name in names:
        file = _beside(path, name)
        if not file.is_file() and len(names) == 1:  # renamed with its header
            file = next(
                (p for p in namesakes(path) if p.suffix.lower() == file.suffix.lower()), file
            )
        if not file.is_file():
            raise InputError(
                f"{path} needs the signal file {file.name}, which is missing. Put it beside it."
            )
        found[name] = file.relative_to(path.parent).as_posix()
        if found[name] != name:
            notes.append(f"the header names {name}, which is not there; {file.name} was read")
    for line in segment.header.signals:
        line.file = found.get(line.file, line.file)
    return [path.parent / name for name in found.values()]


def _settle_length(segment: _Segment, notes: list[str]) -> None:
    """Hold the header's count of frames against the room in its signal files."""
    header, rooms = segment.header, []
    for name in {line.file for line in header.signals} - {"~"}:
        inside = [line for line in header.signals if line.file == name]
        if unknown := {line.format for line in inside} - set(_BITS):
            raise InputError(f"{segment.path}: {unknown.pop()} is not a WFDB signal format.")
        size = (segment.path.parent / name).stat().st_size - inside[0].offset
        if frame_bytes := BYTES_PER_SAMPLE[inside[0].format] * sum(
            line.per_frame for line in inside
        ):
            rooms.append(max(0, int(size / frame_bytes + 1e-6)))
    held = min(rooms, default=header.frames)  # a compressed file does not show it
    if header.frames - held > MAX_MISCOUNT_S * header.fs:
        raise InputError(
            f"{segment.path} promises {header.frames:,} samples, but its signal file "
            f"is truncated at {held:,}. Copy it again, or correct the header."
        )
    skew = max(line.skew for line in header.signals)
    if header.frames and not 0 <= held - header.frames <= skew + header.fs:
        notes.append(
            f"the header counts {header.frames:,} samples and the signal file holds {held:,}; "
            f"{min(header.frames, held):,} were read"
        )
    header.frames = min(header.frames or held, held)
    samples = header.frames * sum(line.per_frame for line in header.signals)
    check_size(segment.path, header.frames / header.fs, samples, samples)


def _empty_channels(segments: list[_Segment], frames: int) -> list[Channel]:
    layout = segments[0].header.signals
    largest = max(
        2 ** _BITS.get(line.format, 0) + abs(line.baseline)
        for segment in segments
        for line in segment.header.signals
    )
    dtype = float_type(frames * sum(line.per_frame for line in layout), largest)
    return [
        Channel(
            line.name or f"column {n + 1}",
            line.unit,
            np.full(frames * line.per_frame, np.nan, dtype),
            line.per_frame,
        )
        for n, line in enumerate(layout)
    ]


def _load(segment: _Segment, channels: list[Channel], by_name: bool) -> list[str]:
    """Put a segment's samples into the channels. Returns those that fail their checksum."""
    header, places = segment.header, {channel.name: channel for channel in channels}
    with refusing(segment.path, "WFDB record"):
        targets = [places[line.name] for line in header.signals] if by_name else channels
        pairs = [pair for pair in zip(header.signals, targets, strict=True) if pair[0].file != "~"]
        scales = [_add_scale(channel, line, segment.first_frame) for line, channel in pairs]
        lines, sums = [line for line, _ in pairs], np.zeros(len(pairs), dtype=np.int64)
        differences = any(line.format == "8" for line in lines)  # can only be summed from the start
        fastest = max(line.per_frame for line in header.signals)
        size = header.frames if differences else 4 * PIECE // fastest
        for chunk in chunks(header.frames, size=size + 1):
            for n, digital in enumerate(_digital(segment, lines, chunk)):
                line, channel = pairs[n]
                sums[n] += digital.sum(dtype=np.int64)
                values = scales[n].physical(digital)
                values[digital == -(2 ** (_BITS[line.format] - 1))] = np.nan
                at = (segment.first_frame + chunk.start) * channel.per_frame
                channel.values[at : at + len(values)] = values
    return [
        channel.name
        for (line, channel), total in zip(pairs, sums.tolist(), strict=True)
        if line.checksum and not line.skew and (total - line.checksum) % 2**16
    ]


def _digital(segment: _Segment, lines: list[SignalLine], frames: slice) -> list[np.ndarray]:
    channels: list[np.ndarray] = _rd_segment(
        file_name=[line.file for line in lines],
        dir_name=str(segment.path.parent.absolute()),
        pn_dir=None,
        fmt=[line.format for line in lines],
        n_sig=len(lines),
        sig_len=segment.header.frames,
        byte_offset=[line.offset for line in lines],
        samps_per_frame=[line.per_frame for line in lines],
        skew=[line.skew for line in lines],
        init_value=[line.first for line in lines],
        sampfrom=frames.start,
        sampto=frames.stop,
        channels=list(range(len(lines))),
        ignore_skew=False,
    )
    return channels


def _add_scale(channel: Channel, line: SignalLine, first_frame: int) -> AdcScale:
    if not 1e-30 < abs(line.gain) < 1e30:
        raise ValueError(f"a gain of {line.gain} is impossible")
    if line.per_frame != channel.per_frame or (channel.scales and channel.unit != line.unit):
        raise ValueError(f"the unit or rate of {channel.name} changes between segments")
    channel.unit, bits = line.unit, _BITS[line.format]
    half, top = 2 ** (min(line.bits or bits, bits) - 1), 2 ** (bits - 1)
    low, high = max(line.zero - half, -top), min(line.zero + half, top) - 1
    scale = AdcScale(line.gain, line.baseline, low, high)
    if not channel.scales:
        channel.scales.append(scale)
    elif channel.scales[-1]._replace(start=0) != scale:
        channel.scales.append(scale._replace(start=first_frame * channel.per_frame))
    return scale
