"""Write a WFDB record in format 16, or 32 where the codes need it.

wfdb writes only the annotations. It would make several 64-bit copies of the signal, and its
headers can hold neither a layout segment, two channels with one name, nor a letter such as ü.
"""

from fractions import Fraction
from itertools import pairwise
from pathlib import Path

import numpy as np

from reservoir_ebm.core.spans import CHUNK, chunks
from reservoir_ebm.errors import InputError
from reservoir_ebm.recordings.contents import AdcScale, Channel, FileContents, Mark
from reservoir_ebm.recordings.quantise import (
    fit_scale,
    holds_fills,
    rounding_error,
    rounding_note,
    value_range,
)
from reservoir_ebm.recordings.text import respelling_notes, to_ascii
from reservoir_ebm.recordings.wfdb.annotations import FILL_COMMENT, write_annotation_files
from reservoir_ebm.recordings.wfdb.header import Header, SignalLine, fingerprint, write_header

MIN_GAIN = 1e-29
MAX_CHANNELS = 256  # an annotation names its channel in one byte


def write_wfdb(path: Path, contents: FileContents) -> list[str]:
    """Write the record whose header is `path`, and return what it could not hold."""
    if len(contents.channels) > MAX_CHANNELS:
        raise InputError(f"WFDB can mark at most {MAX_CHANNELS} channels; write .edf or .csv.")
    left_out: list[str] = []
    scales = [_scales(channel, left_out) for channel in contents.channels]
    bits = max(_bits(c, some) for c, some in zip(contents.channels, scales, strict=True))
    if contents.format == "WFDB" and any(
        s.high - s.low >= 2**16 for c in contents.channels for s in c.scales
    ):
        bits = 32  # so that the header can still state the ADC's resolution
    cuts = {
        s.start // c.per_frame
        for c, some in zip(contents.channels, scales, strict=True)
        for s in some
    }
    bounds = list(pairwise([*sorted(cuts), contents.frames]))
    comments = [*contents.details, *(f"{text} {n}" for n, text in contents.lead_texts().items())]
    header = Header(
        contents.frame_rate, contents.frames, contents.counter, contents.date, contents.time
    )
    header.comments = [*comments, FILL_COMMENT]
    if contents.date and not contents.time:
        left_out.append("the start date, which has no time of day")
    if len(bounds) == 1:
        header.signals = _write_signals(path, contents, scales, bits, bounds[0])
        headers = [header]
    else:  # the gain changes on the way, which only a multi-segment record can say
        parts = {f"{path.stem}_layout": (0, 0)}
        parts |= {f"{path.stem}_{n + 1:04d}": frames for n, frames in enumerate(bounds)}
        headers = []
        for name, (start, stop) in parts.items():
            signals = _write_signals(path.with_stem(name), contents, scales, bits, (start, stop))
            headers.append(Header(contents.frame_rate, stop - start, signals=signals))
            write_header(path.with_stem(name), headers[-1])
            header.segments.append((name, stop - start))
        header.signals = headers[0].signals
    write_header(path, header)
    for channel, line in zip(contents.channels, header.signals, strict=True):
        left_out += respelling_notes(channel, line.name, line.unit)
    marks = []
    for channel in contents.channels:
        padding = Mark(len(channel.values), contents.frames * channel.per_frame, "padding")
        marks.append(channel.marks + [padding] * (padding.start < padding.stop))
    write_annotation_files(path, contents, marks, fingerprint(headers))
    if len({channel.name for channel in contents.channels}) < len(contents.channels) and bounds[1:]:
        left_out.append("which of two channels with one name is which; write .edf or .csv")
    return left_out


def _scales(channel: Channel, left_out: list[str]) -> list[AdcScale]:
    """The channel's own scales, if WFDB can state them and they still hold its values."""
    own = [(part, _with_whole_baseline(scale)) for part, scale in channel.stretches() if scale]
    fine = all(holds_fills(channel, scale.gain) for _, scale in own[:1])
    if own and fine and not any(rounding_error(channel, part, scale) for part, scale in own):
        return [scale for _, scale in own]
    scale = fit_scale(channel, 32)
    if scale.gain < MIN_GAIN:
        raise InputError(f"{channel.name} is too large for a WFDB header; write .csv instead.")
    error = rounding_error(channel, slice(0, len(channel.values)), scale)
    left_out += rounding_note(channel, error, ".csv keeps them")
    return [scale]


def _with_whole_baseline(scale: AdcScale) -> AdcScale:
    """WFDB's baseline is an integer and its gain positive. EDF's need not be: split its steps."""
    room = 2**30 // (max(abs(scale.low), abs(scale.high), abs(round(scale.baseline))) + 1)
    split = Fraction(scale.baseline).limit_denominator(max(room, 1)).denominator
    split = split if scale.gain > 0 else -split
    low, high = sorted((scale.low * split, scale.high * split))
    return AdcScale(scale.gain * split, round(scale.baseline * split), low, high, scale.start)


def _bits(channel: Channel, scales: list[AdcScale]) -> int:
    stops = [scale.start for scale in scales[1:]] + [len(channel.values)]
    for scale, stop in zip(scales, stops, strict=True):
        codes = scale.digital(np.array(value_range(channel, slice(scale.start, stop))))
        if np.abs(codes).max() >= 2**15:
            return 32
    return 16


def _write_signals(
    path: Path,
    contents: FileContents,
    all_scales: list[list[AdcScale]],
    bits: int,
    frames: tuple[int, int],
) -> list[SignalLine]:
    """Write one segment's signal file, and return what its header is to say of it."""
    channels, (start, stop) = contents.channels, frames
    scales = [
        next(scale for scale in reversed(some) if scale.start <= start * channel.per_frame)
        for channel, some in zip(channels, all_scales, strict=True)
    ]
    top = 2 ** (bits - 1) - 1
    firsts, sums = [0] * len(channels), [0] * len(channels)
    if stop:
        with path.with_suffix(".dat").open("wb") as file:
            size = CHUNK // sum(channel.per_frame for channel in channels) + 1
            for chunk in chunks(stop, start=start, size=size):
                block = []
                for n, (channel, scale) in enumerate(zip(channels, scales, strict=True)):
                    count = channel.per_frame
                    values = channel.complete(slice(chunk.start * count, chunk.stop * count))
                    codes = scale.digital(values).clip(-top, top)
                    codes = np.where(np.isnan(codes), -top - 1, codes).astype(f"<i{bits // 8}")
                    firsts[n] = int(codes[0]) if chunk.start == start else firsts[n]
                    sums[n] += int(codes.sum(dtype=np.int64))
                    block.append(codes.reshape(-1, count))
                file.write(np.hstack(block).tobytes())
    return [
        SignalLine(
            file=f"{path.stem}.dat" if stop else "~",
            format=str(bits),
            per_frame=channel.per_frame,
            gain=scale.gain,
            baseline=int(scale.baseline),
            unit=_unit(channel.unit),
            bits=min((scale.high - scale.low).bit_length(), bits),
            zero=(scale.low + scale.high + 1) // 2,
            first=first,
            checksum=(total + 2**15) % 2**16 - 2**15,
            name=to_ascii(channel.name),
        )
        for channel, scale, first, total in zip(channels, scales, firsts, sums, strict=True)
    ]


def _unit(unit: str) -> str:
    """A header with no unit means mV, so none is written as "NU", PhysioNet's "no unit"."""
    plain = to_ascii(unit)
    return "".join(letter for letter in plain if letter.isalnum() or letter in "_^-?%/") or "NU"
