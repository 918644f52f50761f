"""A WFDB record's annotation files: its own, and `.fill`, which holds our marks."""

import errno
import math
import re
import tempfile
from pathlib import Path

import numpy as np
import wfdb

from reservoir_ebm.errors import InputError
from reservoir_ebm.recordings.formats import FORMATS
from reservoir_ebm.recordings.source import (
    LEAD_TEXT,
    MARK_STATUSES,
    MARK_TEXTS,
    Annotation,
    Mark,
    Source,
)

FILL_COMMENT = "reservoir-ebm: the annotator 'fill' marks every sample that was not measured"
_END = b"\0\0"  # closes every annotation file
_NOT_ANNOTATIONS = {
    *FORMATS,
    ".dat",
    ".mat",
    ".zip",
    ".gz",
    ".tar",
    ".xlsx",
    ".npz",
    ".wav",
    ".rec",
}
# wfdb loops for ever on a definition that it does not know.
_ODD_DEFINITION = re.compile(rb"\xfc## (?!time resolution: \d|annotation type def|end of def)")


def read_annotation_files(header: Path, source: Source) -> None:
    """Keep the record's own annotation files as they are, and restore our marks from `.fill`."""
    for path in sorted(header.parent.iterdir()):
        if path.stem != header.stem or path.suffix.lower() in _NOT_ANNOTATIONS:
            continue
        if path.suffix and path not in source.files and _ends_as_annotations_do(path):
            source.annotation_files[path.suffix[1:]] = path.read_bytes()
            source.files.append(path)
    ours = FILL_COMMENT in source.details
    for n, channel in enumerate(source.channels):
        channel.is_lead = f"{LEAD_TEXT} {n}" in source.details
    source.details = [s for s in source.details if not s.startswith((FILL_COMMENT, LEAD_TEXT))]
    fill = header.with_suffix(".fill")
    if not ours and not fill.exists():
        return
    marks = _decode(source.annotation_files.pop("fill", None))
    try:
        if marks is None:
            raise ValueError
        _restore(marks, source)
    except (ValueError, KeyError, IndexError) as error:
        raise InputError(
            f"{fill} is missing or damaged, and only it says which samples of {header.name} were "
            "filled. Put it back, or start again from the original recording."
        ) from error


def decode_annotation_files(source: Source) -> tuple[list[Annotation], list[str]]:
    """The annotations as text, for another format, and the files that could not be decoded."""
    annotations, failed = [], []
    for extension, content in source.annotation_files.items():
        if (found := _decode(content)) is None:
            failed.append(f"the annotation file .{extension}, which cannot be decoded")
            continue
        for sample, symbol, note in zip(found.sample, found.symbol, found.aux_note, strict=True):
            note = note.rstrip("\0").encode("latin-1").decode(errors="replace")
            text = note if symbol == '"' else f"{symbol} {note}".strip()
            annotations.append(
                Annotation(int(sample) / (found.fs or source.frame_rate), None, text)
            )
    return annotations, failed


def write_annotation_files(header: Path, source: Source, marks: list[list[Mark]]) -> None:
    """Write the record's own annotations, and `(` and `)` on each mark's first and last sample."""
    for extension, content in source.annotation_files.items():
        header.with_suffix(f".{extension}").write_bytes(content)
    marked = [c.per_frame for c, some in zip(source.channels, marks, strict=True) if some]
    per_frame = math.lcm(*marked)
    events = []
    for n, (channel, some) in enumerate(zip(source.channels, marks, strict=True)):
        ticks = per_frame // channel.per_frame
        for mark in some:
            events.append((mark.start * ticks, "(", n, MARK_TEXTS[mark.status]))
            events.append(((mark.stop - 1) * ticks, ")", n, MARK_TEXTS[mark.status]))
    _write(header, "fill", events, source.frame_rate * per_frame)
    if source.annotations:
        fs = max(source.rate(channel) for channel in source.channels)
        # wfdb takes a comment on sample 0 for a definition, and hides it.
        notes = [(max(1, round(a.onset_s * fs)), '"', 0, _aux(a)) for a in source.annotations]
        _write(header, "note", notes, fs)


def _aux(annotation: Annotation) -> str:
    lasting = f" ({annotation.duration_s:g} s)" if annotation.duration_s else ""
    return (" ".join(annotation.text.split()) + lasting).encode()[:255].decode("latin-1")


def _write(
    header: Path, extension: str, events: list[tuple[int, str, int, str]], fs: float
) -> None:
    if not events:
        header.with_suffix(f".{extension}").write_bytes(_END)
        return
    samples, symbols, channels, notes = zip(*sorted(events), strict=True)
    wfdb.wrann(
        header.stem,
        extension,
        np.array(samples),
        list(symbols),
        chan=np.array(channels),
        aux_note=list(notes),
        fs=fs,
        write_dir=str(header.parent),
    )
    # wfdb writes through NumPy, which can miss that the last of a file did not fit.
    if not _ends_as_annotations_do(header.with_suffix(f".{extension}")):
        raise OSError(errno.ENOSPC, "the disk is full")


def _ends_as_annotations_do(path: Path) -> bool:
    if not path.is_file() or (size := path.stat().st_size) % 2 or not size:
        return False
    with path.open("rb") as file:
        file.seek(size - 2)
        return file.read() == _END


def _decode(content: bytes | None) -> wfdb.Annotation | None:
    if content is None or _ODD_DEFINITION.search(content):
        return None
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "record.ann").write_bytes(content)
        try:
            return wfdb.rdann(str(Path(folder, "record")), "ann")
        except Exception:  # of any kind, from bytes that are no annotations
            return None


def _restore(found: wfdb.Annotation, source: Source) -> None:
    marks: list[list[Mark]] = [[] for _ in source.channels]
    opened = {}
    for tick, symbol, n, note in zip(
        found.sample, found.symbol, found.chan, found.aux_note, strict=True
    ):
        sample = round(tick * source.rate(source.channels[n]) / (found.fs or source.frame_rate))
        if symbol == "(":
            opened[n] = sample
        else:
            marks[n].append(Mark(opened.pop(n), sample + 1, MARK_STATUSES[note]))
    if opened:
        raise ValueError("a mark has no end")
    for channel, some in zip(source.channels, marks, strict=True):
        channel.restore_marks(some)
        channel.is_lead |= any(mark.status != "padding" for mark in some)
