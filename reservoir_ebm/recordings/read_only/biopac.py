"""Biopac's AcqKnowledge files."""

import logging
import math
import re
from pathlib import Path

import numpy as np
from bioread import biopac
from bioread.reader import Reader

from reservoir_ebm.recordings.contents import AdcScale, Annotation, Channel, FileContents, Request
from reservoir_ebm.recordings.limits import refusing

SEGMENT_MARK = "apnd"
MAX_VALUE = 1e15
_AFTER_THE_SAMPLES = re.compile("journal|marker")


def read_biopac(path: Path, _: Request) -> FileContents:
    logging.getLogger("bioread").setLevel(logging.CRITICAL)  # its errors are reported below
    with refusing(path, "AcqKnowledge file"):
        with path.open("rb") as file:
            reader = Reader.read(file)
        found = reader.datafile
        errors = [e for e in reader.read_errors if not _AFTER_THE_SAMPLES.search(e)]
        if errors or found is None or not all(c.loaded for c in found.channels):
            raise ValueError(*errors[:1])
        divider = math.lcm(*(channel.frequency_divider for channel in found.channels))
        channels = [_channel(n, channel, divider) for n, channel in enumerate(found.channels)]
    contents = FileContents("Biopac", found.samples_per_second / divider, channels, [path])
    contents.left_out += ["the journal"] * bool(found.journal)
    contents.notes += ["the markers or the journal cannot be read"] * bool(reader.read_errors)
    for channel in channels:  # the last, partial frame can come back as stray bytes
        if len(absurd := np.flatnonzero(np.abs(channel.values) > MAX_VALUE)):
            channel.values[absurd] = np.nan
            channel.values[max(absurd[0], len(channel.values) - channel.per_frame) :] = np.nan
            contents.notes.append(
                f"{channel.name} holds values that nothing measures, from sample {absurd[0]:,}; "
                "they were read as missing, and other channels may be damaged there too"
            )
    markers = found.event_markers or []
    # AcqKnowledge 5 may count from elsewhere than the first segment, in numbers that wrap round.
    first = next((m.sample_index for m in markers if m.type_code == SEGMENT_MARK), 0)
    for marker in markers:
        onset_s = (
            (marker.sample_index - first * (first >= 2**31)) % 2**32 / found.samples_per_second
        )
        contents.annotations.append(
            Annotation(onset_s, None, marker.text or marker.type or "event")
        )
        if marker.type_code == SEGMENT_MARK and onset_s:
            contents.notes.append(
                f"acquisition was stopped and started again at {onset_s:g} s. The file joins the "
                "two segments, and so does the result: an interval across that time is not real"
            )
    return contents


def _channel(n: int, given: biopac.Channel, divider: int) -> Channel:
    values = np.array(given.data, dtype=np.float64)
    channel = Channel(given.name.strip() or f"column {n + 1}", given.units.strip(), values)
    channel.per_frame, channel.alias = divider // given.frequency_divider, f"CH{given.order_num}"
    if given.dtype.kind == "i" and (step := given.raw_scale_factor):
        channel.scales = [AdcScale(1 / step, -given.raw_offset / step, -(2**15), 2**15 - 1)]
    return channel
