"""From a `Recording` and its fills to a file of any format."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple, Protocol, runtime_checkable

import numpy as np

from reservoir_ebm.core.findings import Damage, Finding
from reservoir_ebm.core.gaps import Fill
from reservoir_ebm.core.spans import chunks, find_spans, without
from reservoir_ebm.errors import InputError
from reservoir_ebm.recordings.contents import (
    FILL_STATUSES,
    SUSPECT_STATUSES,
    Annotation,
    Channel,
    FileContents,
    Mark,
)
from reservoir_ebm.recordings.folders import parts_of
from reservoir_ebm.recordings.formats import FORMATS, WFDB, destination
from reservoir_ebm.recordings.limits import nan_spans
from reservoir_ebm.recordings.recording import Recording
from reservoir_ebm.recordings.staging import Protected, Staging
from reservoir_ebm.signals.units import standard_unit

Damaged = Damage | Finding


@runtime_checkable
class Result(Protocol):
    """What `impute` gives."""

    @property
    def fills(self) -> Sequence[Fill]: ...
    @property
    def findings(self) -> Sequence[Finding]: ...


class Filled(NamedTuple):
    """A file's leads at one rate, with what is to be written into them."""

    recording: Recording
    fills: Iterable[Fill] = ()
    damage: Iterable[Damaged] = ()


def write(
    path: str | Path,
    recording: Recording,
    fills: Result | Iterable[Fill] = (),
    *,
    damage: Iterable[Damaged] = (),
    force: bool = False,
) -> list[str]:
    """Write `recording` with a result's fills in place, and those and its damage marked.

    Or give the `fills` alone, and the `damage`, as `find_damage` gives it.
    The extension picks the format; none means WFDB. Returns what the format could not hold.
    The recording's own files are never replaced, and others only with `force`.
    """
    if isinstance(fills, Result):
        damage, fills = [*fills.findings, *damage], fills.fills
    protected = Protected()
    protected.add(recording.source.files if recording.source else [], "an input")
    with Staging(protected, force=force) as staging:
        return write_staged(staging, path, [Filled(recording, fills, damage)])


def write_staged(staging: Staging, path: str | Path, by_rate: Sequence[Filled]) -> list[str]:
    """As `write`, as one of several files that must appear together, for each rate of one file."""
    path, kind = destination(path)
    contents, *slower = (_with_fills(*each) for each in by_rate)
    for each in slower:
        for n in each.leads:
            contents.channels[n] = each.channels[n]
    recording = by_rate[0].recording
    _convert(contents, kind.name)
    left_out = contents.left_out
    if recording.source and not recording.intact_source():
        left_out.append("all of the original file but its leads, since the signal was reshaped")
    if kind is WFDB:
        staging.remove(_rest_of_record(path, staging))
    staging.keep_private_as(contents.files)
    kind.load(kind.writer)(staging.stage(path), contents)
    return left_out


def _rest_of_record(header: Path, staging: Staging) -> list[Path]:
    """The annotations and segments of an earlier record of this name, which must not outlive it."""
    from reservoir_ebm.recordings.wfdb.annotations import holds_annotations

    ours = rf"{header.stem}(_layout|_\d{{4}})?"
    parts = [part for part in parts_of(header) if re.fullmatch(ours, part.stem)]
    return [*filter(holds_annotations, staging.namesakes(header)), *parts]


def _with_fills(
    recording: Recording, fills: Iterable[Fill], damage: Iterable[Damaged]
) -> FileContents:
    """A shallow copy of the contents whose leads are the recording's, with every span marked."""
    size, count = recording.signal.shape
    original = recording.intact_source() or FileContents(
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
        if gap.verdict in FILL_STATUSES:
            mark = Mark(gap.start, gap.stop, gap.verdict, fill.values, fill.lower, fill.upper)
            new[gap.lead].append(mark)
    kept: list[list[Mark]] = [[] for _ in range(count)]
    for span in damage:
        if not (0 <= span.lead < count and 0 <= span.start < span.stop <= size):
            raise InputError(f"damage in lead {span.lead} at {span.start} is not of this recording")
        if span.cause in SUSPECT_STATUSES:
            kept[span.lead].append(Mark(span.start, span.stop, span.cause))
    contents = replace(original, channels=list(original.channels), left_out=list(original.left_out))
    for lead, n in enumerate(contents.leads):
        old, values = contents.channels[n], recording.signal[:, lead]
        if any(np.isinf(values[chunk]).any() for chunk in chunks(size)):
            raise InputError(f"lead {recording.leads[lead]} holds infinity; use NaN for no sample")
        channel = replace(old, values=values, marks=[], is_lead=True)
        channel.stated_kind = recording.kinds[lead]
        name, unit = recording.leads[lead], recording.units[lead]
        if (name, unit) != (old.name, standard_unit(old.unit)):
            channel.name, channel.unit, channel.heading = name, unit, ""
        channel.add_marks(new[lead])
        channel.add_marks(mark for mark in old.marks if mark.status in FILL_STATUSES)
        # A sample put into the array by hand, where the file had none, is a fill all the same.
        channel.mark(without(contents.lacking[lead], missing := nan_spans(values)), "uncertain")
        channel.mark(find_spans(recording.filled[:, lead].__getitem__, size), "uncertain")
        channel.add_marks(Mark(*span) for span in recording.suspect_spans(lead))
        channel.mark(missing, "left_open")
        channel.add_marks(kept[lead])
        contents.channels[n] = channel
    return contents


def _convert(contents: FileContents, kind: str) -> None:
    """Recast what only the contents's own format holds, or leave it out."""
    left_out = contents.left_out
    if contents.counter and kind != "WFDB":
        left_out.append("the counter frequency and base counter")
    if contents.details and (kind != contents.format or kind == "table"):
        if any(set(line.split()) - {"X", "Startdate"} for line in contents.details):
            left_out.append(next(f.details for f in FORMATS if f.name == contents.format))
        contents.details = []
    if contents.annotation_files and kind != "WFDB":
        from reservoir_ebm.recordings.wfdb.annotations import decode_annotation_files

        contents.annotations = decode_annotation_files(contents)
    for column in contents.columns[contents.timed :] if kind != "table" else ():
        import polars as pl

        cells = pl.Series(column.cells)
        changes = (cells.is_not_null() & cells.ne_missing(cells.shift())).arg_true()
        if column.is_time and changes.to_list() == [0]:
            continue  # only the start, which is kept
        if column.is_time or kind == "NumPy":
            left_out.append(f"the column {column.heading}")
        elif len(changes) > max(100, 10 * contents.frames / contents.frame_rate):
            left_out.append(f"the column {column.heading}, whose text changes too often")
        else:
            notes = [Annotation(row / contents.frame_rate, None, cells[row]) for row in changes]
            contents.annotations = contents.annotations + notes
