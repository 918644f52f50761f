"""Write a WFDB record in format 16, or 32 where the codes need it.

wfdb writes only the annotations. It would make several 64-bit copies of the signal, and its
headers can hold neither a layout segment, two channels with one name, nor a letter such as ü.
"""

from fractions import Fraction
from itertools import pairwise
from pathlib import Path

import numpy as np

from reservoir_ebm.core.spans import chunks
from reservoir_ebm.errors import InputError
from reservoir_ebm.recordings.contents import AdcScale, Channel, FileContents, Mark
from reservoir_ebm.recordings.limits import PIECE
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


def write_wfdb(path: Path, contents: FileContents) -> None:
    """Write the record whose header is `path`."""
    if len(contents.channels) > MAX_CHANNELS:
        raise InputError(f"WFDB can mark at most {MAX_CHANNELS} channels; write .edf or .csv.")
    # So that the header can still state the ADC's resolution.
    wide = contents.format == "WFDB" and any(
        s.high - s.low >= 2**16 for c in contents.channels for s in c.scales
    )
    left_out = contents.left_out
    channels = contents.channels = [_quantised(channel, left_out) for channel in contents.channels]
    bits = 32 if wide or any(map(_needs_32_bits, channels)) else 16
    cuts = {scale.start // channel.per_frame for channel in channels for scale in channel.scales}
    bounds = list(pairwise([*sorted(cuts), contents.frames]))
    kinds = [f"{text} {n}" for n, text in enumerate(map(contents.lead_text, channels)) if text]
    header = Header(
        contents.frame_rate, contents.frames, contents.counter, contents.date, contents.time
    )
    header.comments = [*contents.details, *kinds, FILL_COMMENT]
    if contents.date and not contents.time:
        left_out.append("the start date, which has no time of day")
    if len(bounds) == 1:
        header.signals = _write_signals(path, channels, bits, bounds[0])
        headers = [header]
    else:  # the gain changes on the way, which only a multi-segment record can say
        parts = {f"{path.stem}_layout": (0, 0)}
        parts |= {f"{path.stem}_{n + 1:04d}": frames for n, frames in enumerate(bounds)}
        headers = []
        for name, (start, stop) in parts.items():
            signals = _write_signals(path.with_stem(name), channels, bits, (start, stop))
            headers.append(Header(contents.frame_rate, stop - start, signals=signals))
            write_header(path.with_stem(name), headers[-1])
            header.segments.append((name, stop - start))
        header.signals = headers[0].signals
    write_header(path, header)
    for channel, line in zip(channels, header.signals, strict=True):
        left_out += respelling_notes(channel, line.name, line.unit)
        padding = Mark(len(channel.values), contents.frames * channel.per_frame, "padding")
        channel.add_marks([padding] * (padding.start < padding.stop))
    write_annotation_files(path, contents, fingerprint(headers))
    if len({channel.name for channel in channels}) < len(channels) and bounds[1:]:
        left_out.append("which of two channels with one name is which; write .edf or .csv")


def _quantised(channel: Channel, left_out: list[str]) -> Channel:
    """A copy, with the channel's own scales if WFDB can state them and they hold its values."""
    kept = channel.scaled(*map(_with_whole_baseline, channel.scales))
    if kept.scales and holds_fills(kept, kept.scales[0].gain) and not rounding_error(kept):
        return kept
    fitted = channel.scaled(scale := fit_scale(channel, 32))
    if scale.gain < MIN_GAIN:
        raise InputError(f"{channel.name} is too large for a WFDB header; write .csv instead.")
    left_out += rounding_note(channel, rounding_error(fitted), ".csv keeps them")
    return fitted


def _with_whole_baseline(scale: AdcScale) -> AdcScale:
    """WFDB's baseline is an integer and its gain positive. EDF's need not be: split its steps."""
    room = 2**30 // (max(abs(scale.low), abs(scale.high), abs(round(scale.baseline))) + 1)
    split = Fraction(scale.baseline).limit_denominator(max(room, 1)).denominator
    split = split if scale.gain > 0 else -split
    low, high = sorted((scale.low * split, scale.high * split))
    return AdcScale(scale.gain * split, round(scale.baseline * split), low, high, scale.start)


def _needs_32_bits(channel: Channel) -> bool:
    ends = (scale.digital(np.array(value_range(channel, at))) for at, scale in channel.stretches())
    return any(np.abs(codes).max() >= 2**15 for codes in ends)


def _write_signals(
    path: Path, channels: list[Channel], bits: int, frames: tuple[int, int]
) -> list[SignalLine]:
    """Write one segment's signal file, and return what its header is to say of it."""
    start, stop = frames
    scales = [
        next(
            scale for scale in reversed(channel.scales) if scale.start <= start * channel.per_frame
        )
        for channel in channels
    ]
    top = 2 ** (bits - 1) - 1
    firsts, sums = [0] * len(channels), [0] * len(channels)
    if stop:
        with path.with_suffix(".dat").open("wb") as file:
            size = PIECE // sum(channel.per_frame for channel in channels) + 1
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
