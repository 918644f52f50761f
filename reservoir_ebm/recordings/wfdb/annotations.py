"""A WFDB record's annotation files: its own, and `.fill`, which holds our marks."""

import errno
import math
import re
import tempfile
from pathlib import Path

import numpy as np
import wfdb
from numpy.typing import NDArray

from reservoir_ebm.core.arrays import Indices
from reservoir_ebm.errors import InputError
from reservoir_ebm.recordings.contents import (
    LEAD_TEXT,
    MARK_STATUSES,
    MARK_TEXTS,
    Annotation,
    FileContents,
    Mark,
)
from reservoir_ebm.recordings.formats import WRITTEN, locate

FILL_COMMENT = "reservoir-ebm: the annotator 'fill' marks every sample that was not measured"
BEAT_SYMBOLS = "NLRBAaJSVrFejnE/fQ?"
_END = b"\0\0"  # closes every annotation file
_NOT_ANNOTATIONS = {
    *WRITTEN,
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


def read_annotation_files(header: Path, contents: FileContents) -> None:
    """Keep the record's own annotation files as they are, and restore our marks from `.fill`."""
    for path in sorted(header.parent.iterdir()):
        if path.stem != header.stem or path.suffix.lower() in _NOT_ANNOTATIONS:
            continue
        if path.suffix and path not in contents.files and _ends_as_annotations_do(path):
            contents.annotation_files[path.suffix[1:]] = path.read_bytes()
            contents.files.append(path)
    ours = FILL_COMMENT in contents.details
    for n, channel in enumerate(contents.channels):
        channel.is_lead = f"{LEAD_TEXT} {n}" in contents.details
    contents.details = [s for s in contents.details if not s.startswith((FILL_COMMENT, LEAD_TEXT))]
    fill = header.with_suffix(".fill")
    if not ours and not fill.exists():
        return
    marks = _decode(contents.annotation_files.pop("fill", None))
    try:
        if marks is None:
            raise ValueError
        _restore(marks, contents)
    except (ValueError, KeyError, IndexError) as error:
        raise InputError(
            f"{fill} is missing or damaged, and only it says which samples of {header.name} were "
            "filled. Put it back, or start again from the original recording."
        ) from error


def read_beats(path: str | Path, fs: float) -> tuple[Indices, NDArray[np.str_]]:
    """The sample and symbol of each beat in a record's `.atr`, in a signal at `fs` Hz."""
    record = locate(path)[0].with_suffix("")
    if not Path(f"{record}.atr").is_file():
        raise InputError(f"{record}.atr does not exist, so the record has no reference beats.")
    found = wfdb.rdann(str(record.absolute()), "atr")
    samples = np.rint(found.sample * fs / found.fs).astype(np.int64)
    symbols = np.array(found.symbol, dtype=str)
    beats = np.isin(symbols, list(BEAT_SYMBOLS))
    return samples[beats], symbols[beats]


def decode_annotation_files(contents: FileContents) -> tuple[list[Annotation], list[str]]:
    """The annotations as text, for another format, and the files that could not be decoded."""
    annotations, failed = [], []
    for extension, content in contents.annotation_files.items():
        if (found := _decode(content)) is None:
            failed.append(f"the annotation file .{extension}, which cannot be decoded")
            continue
        for sample, symbol, note in zip(found.sample, found.symbol, found.aux_note, strict=True):
            note = note.rstrip("\0").encode("latin-1").decode(errors="replace")
            text = note if symbol == '"' else f"{symbol} {note}".strip()
            annotations.append(
                Annotation(int(sample) / (found.fs or contents.frame_rate), None, text)
            )
    return annotations, failed


def write_annotation_files(header: Path, contents: FileContents, marks: list[list[Mark]]) -> None:
    """Write the record's own annotations, and `(` and `)` on each mark's first and last sample."""
    for extension, content in contents.annotation_files.items():
        header.with_suffix(f".{extension}").write_bytes(content)
    marked = [c.per_frame for c, some in zip(contents.channels, marks, strict=True) if some]
    per_frame = math.lcm(*marked)
    events = []
    for n, (channel, some) in enumerate(zip(contents.channels, marks, strict=True)):
        timestamps = per_frame // channel.per_frame
        for mark in some:
            events.append((mark.start * timestamps, "(", n, MARK_TEXTS[mark.status]))
            events.append(((mark.stop - 1) * timestamps, ")", n, MARK_TEXTS[mark.status]))
    _write(header, "fill", events, contents.frame_rate * per_frame)
    if contents.annotations:
        fs = max(contents.rate(channel) for channel in contents.channels)
        # wfdb takes a comment on sample 0 for a definition, and hides it.
        notes = [(max(1, round(a.onset_s * fs)), '"', 0, _aux(a)) for a in contents.annotations]
        _write(header, "note", notes, fs)


def _aux(annotation: Annotation) -> str:
    return " ".join(annotation.with_duration().split()).encode()[:255].decode("latin-1")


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


def _restore(found: wfdb.Annotation, contents: FileContents) -> None:
    marks: list[list[Mark]] = [[] for _ in contents.channels]
    opened = {}
    for tick, symbol, n, note in zip(
        found.sample, found.symbol, found.chan, found.aux_note, strict=True
    ):
        sample = round(
            tick * contents.rate(contents.channels[n]) / (found.fs or contents.frame_rate)
        )
        if symbol == "(":
            opened[n] = sample
        else:
            marks[n].append(Mark(opened.pop(n), sample + 1, MARK_STATUSES[note]))
    if opened:
        raise ValueError("a mark has no end")
    for channel, some in zip(contents.channels, marks, strict=True):
        channel.restore_marks(some)
        channel.is_lead |= any(mark.status != "padding" for mark in some)
