"""From a `Recording` and its fills to a file of any format."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from reservoir_ebm.core.spans import chunks, spans_of
from reservoir_ebm.errors import InputError
from reservoir_ebm.recordings.formats import destination
from reservoir_ebm.recordings.names import standard_unit
from reservoir_ebm.recordings.recording import Recording
from reservoir_ebm.recordings.source import FILLED, Annotation, Channel, Format, Mark, Source
from reservoir_ebm.recordings.staging import Protected, Staging

if TYPE_CHECKING:
    from reservoir_ebm.core.gaps import Fill

_DETAILS = {
    "wfdb": "the header's comments",
    "edf": "the patient and recording fields",
    "table": "the text around the table",
}


def write(
    path: str | Path, recording: Recording, fills: Iterable["Fill"] = (), *, force: bool = False
) -> list[str]:
    """Write `recording` with `fills` (an imputation's `.fills`) in place and marked.

    The extension picks the format; none means WFDB. Returns what the format could not hold.
    The recording's own files are never replaced, and others only with `force`.
    """
    protected = Protected()
    protected.add(recording.source.files if recording.source else [], "an input")
    with Staging(protected, force=force) as staging:
        return write_staged(staging, path, recording, fills)


def write_staged(
    staging: Staging, path: str | Path, recording: Recording, fills: Iterable["Fill"]
) -> list[str]:
    """As `write`, as one of several files that must appear together."""
    path, kind = destination(path)
    source = _with_fills(recording, list(fills))
    left_out = _convert(source, kind)
    if recording.source and not recording.intact_source():
        left_out.append("all of the original file but its leads, since the signal was reshaped")
    staged = staging.stage(path)
    if kind == "wfdb":
        from reservoir_ebm.recordings.wfdb_write import write_wfdb as writer
    elif kind == "edf":
        from reservoir_ebm.recordings.edf_write import write_edf as writer
    elif kind == "npy":
        from reservoir_ebm.recordings.npy import write_npy as writer
    else:
        from reservoir_ebm.recordings.table_write import write_table as writer
    return left_out + writer(staged, source)


def _with_fills(recording: Recording, fills: list["Fill"]) -> Source:
    """A shallow copy of the source whose leads are the recording's, with every span marked."""
    size, count = recording.signal.shape
    original = recording.intact_source() or Source(
        "table",
        recording.fs,
        [Channel(name, "", np.empty(0)) for name in recording.leads],
        leads=list(range(count)),
        lacking=[np.empty((0, 2), dtype=np.int64)] * count,
    )
    new: list[list[Mark]] = [[] for _ in range(count)]
    for fill in fills:
        gap = fill.gap
        if not (0 <= gap.lead < count and 0 <= gap.start < gap.stop <= size):
            raise InputError(f"a fill of lead {gap.lead} at {gap.start} is not of this recording")
        if gap.verdict in FILLED:
            mark = Mark(gap.start, gap.stop, gap.verdict, fill.values, fill.lower, fill.upper)
            new[gap.lead].append(mark)
    source = replace(original, channels=list(original.channels))
    for lead, n in enumerate(source.leads):
        old, values = source.channels[n], recording.signal[:, lead]
        if any(np.isinf(values[piece]).any() for piece in chunks(size)):
            raise InputError(f"lead {recording.leads[lead]} holds infinity; use NaN for no sample")
        channel = replace(old, values=values, marks=[], is_lead=True)
        name, unit = recording.leads[lead], recording.units[lead]
        if (name, unit) != (old.name, standard_unit(old.unit)):
            channel.name, channel.unit, channel.heading = name, unit, ""
        channel.add_marks(new[lead])
        _add_beneath(channel, [mark for mark in old.marks if mark.status in FILLED])
        # A sample put into the array by hand, where the file had none, is a fill all the same.
        by_hand = [
            span
            for start, stop in source.lacking[lead].tolist()
            for span in (spans_of(~np.isnan(values[start:stop])) + start).tolist()
        ]
        _add_beneath(channel, [Mark(start, stop, "uncertain") for start, stop in by_hand])
        flagged = channel.unmarked(recording.filled[:, lead]).tolist()
        channel.add_marks([Mark(start, stop, "uncertain") for start, stop in flagged])
        _add_beneath(channel, [Mark(*span) for span in recording.suspect_spans(lead)])
        channel.add_marks([Mark(a, b, "left_open") for a, b in channel.unmarked().tolist()])
        source.channels[n] = channel
    return source


def _add_beneath(channel: Channel, marks: list[Mark]) -> None:
    """Add the parts of `marks` that the channel's own do not cover."""
    parts = []
    for mark in marks:
        if not (met := channel.marks_in(slice(mark.start, mark.stop))):
            parts.append(mark)
            continue
        free = np.ones(mark.stop - mark.start, dtype=bool)
        for _, here, _ in met:
            free[here] = False
        parts += [Mark(a, b, mark.status) for a, b in (spans_of(free) + mark.start).tolist()]
    channel.add_marks(parts)


def _convert(source: Source, kind: Format) -> list[str]:
    """Recast what only the source's own format holds, and return what has to be left out."""
    left_out = []
    if source.details and (kind != source.format or kind == "table"):
        if any(set(line.split()) - {"X", "Startdate"} for line in source.details):
            left_out.append(_DETAILS[source.format])
        source.details = []
    if source.annotation_files and kind != "wfdb":
        from reservoir_ebm.recordings.wfdb_annotations import decode_annotation_files

        source.annotations, failed = decode_annotation_files(source)
        left_out += failed
    if kind != "table":
        source.annotations = list(source.annotations)
        for column in source.columns[source.timed :]:
            if column.is_time and not np.count_nonzero(column.cells[1:]):
                continue  # only the start, which is kept
            if column.is_time or kind == "npy":
                left_out.append(f"the column {column.heading}")
                continue
            changes = np.flatnonzero(np.append(True, column.cells[1:] != column.cells[:-1]))
            changes = changes[column.cells[changes] != ""]
            if len(changes) > max(100, 10 * source.frames / source.frame_rate):
                left_out.append(f"the column {column.heading}, whose text changes too often")
                continue
            source.annotations += [
                Annotation(row / source.frame_rate, None, column.cells[row])
                for row in changes.tolist()
            ]
    return left_out
