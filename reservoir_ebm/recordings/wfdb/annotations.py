"""A WFDB record's annotation files: its own, and `.fill`, which holds our marks."""

import errno
import math
import re
import tempfile
from collections import Counter
from pathlib import Path

import numpy as np
import wfdb
from numpy.typing import NDArray

from reservoir_ebm.core.arrays import Indices
from reservoir_ebm.errors import InputError
from reservoir_ebm.recordings.contents import (
    LEAD_KINDS,
    MARK_STATUSES,
    MARK_TEXTS,
    Annotation,
    Channel,
    FileContents,
    Mark,
)
from reservoir_ebm.recordings.folders import namesakes
from reservoir_ebm.recordings.formats import locate, recognise
from reservoir_ebm.recordings.text import decode
from reservoir_ebm.recordings.wfdb.header import read_header

FILL_COMMENT = "reservoir-ebm: the annotator 'fill' marks every sample that was not measured"
BEAT_SYMBOLS = "NLRBAaJSVrFejnE/fQ?"
_END = b"\0\0"  # closes every annotation file
_PROOF = "reservoir-ebm: marks of the signal "  # and its fingerprint; wfdb hides it from users
_LAST_LABEL, _SKIP, _AUX = 49, 59, 63  # the codes in a word's top six bits
# wfdb loops for ever on a definition that it does not know.
_ODD_DEFINITION = re.compile(rb"\xfc## (?!time resolution: \d|annotation type def|end of def)")


def read_annotation_files(header: Path, contents: FileContents, fingerprint: str) -> None:
    """Keep the record's own annotation files as they are, and restore our marks from `.fill`."""
    for path in (p for p in namesakes(header) if p not in contents.files and holds_annotations(p)):
        contents.annotation_files[path.suffix[1:]] = path.read_bytes()
        contents.files.append(path)
    ours = FILL_COMMENT in contents.details
    for n, channel in enumerate(contents.channels):
        stated = (kind for text, kind in LEAD_KINDS.items() if f"{text} {n}" in contents.details)
        channel.stated_kind = next(stated, None)
        channel.is_lead = channel.stated_kind is not None
    contents.details = [
        s for s in contents.details if not s.startswith((FILL_COMMENT, *LEAD_KINDS))
    ]
    fill = header.with_suffix(".fill")
    if not ours and not fill.exists():
        return
    content = contents.annotation_files.pop("fill", b"")
    if (marks := _marks(decode_annotations(content), contents)) is None:
        raise InputError(
            f"{fill} is missing or damaged, and only it says which samples of {header.name} were "
            "filled. Put it back, or start again from the original recording."
        )
    # Format 1 has no fingerprint, only the header's comment.
    proved = f"{_PROOF}{fingerprint}".encode() in content if _PROOF.encode() in content else ours
    if not proved or not all(map(Channel.bears_out, contents.channels, marks)):
        raise InputError(
            f"{fill} marks the fills of another signal than that of {header.name}. Put back the "
            "right one. If the record holds no fills, delete it and the header's comment on it."
        )
    for channel, some in zip(contents.channels, marks, strict=True):
        channel.restore_marks(some)
        channel.is_lead |= any(mark.status != "padding" for mark in some)


def read_beats(path: str | Path, fs: float) -> tuple[Indices, NDArray[np.str_]]:
    """The sample and symbol of each beat in a record's `.atr`, in a signal at `fs` Hz."""
    reference = Path(f"{locate(path).with_suffix('')}.atr")
    if not reference.is_file():
        raise InputError(f"{reference} does not exist, so the record has no reference beats.")
    found, ticks_per_s = read_annotations(reference, fs)
    samples = np.rint(found.sample * fs / ticks_per_s).astype(np.int64)
    symbols = np.array(found.symbol, dtype=str)
    beats = np.isin(symbols, list(BEAT_SYMBOLS))
    return samples[beats], symbols[beats]


def read_annotations(path: Path, fs: float) -> tuple[wfdb.Annotation, float]:
    """With the rate of their sample numbers: their own, or else their header's, or else `fs`."""
    if (found := decode_annotations(path.read_bytes())) is None:
        raise InputError(f"{path} is damaged, or holds no annotations.")
    header = path.with_suffix(".hea")
    return found, found.fs or (read_header(header).fs if header.is_file() else fs)


def decode_annotation_files(contents: FileContents) -> list[Annotation]:
    """The annotations as text, for another format."""
    annotations = []
    for extension, content in contents.annotation_files.items():
        if (found := decode_annotations(content)) is None:
            contents.left_out.append(f"the annotation file .{extension}, which cannot be decoded")
            continue
        for sample, symbol, note in zip(found.sample, found.symbol, found.aux_note, strict=True):
            note = note and decode(note.rstrip("\0").encode("latin-1"))
            text = note if symbol == '"' else f"{symbol} {note}".strip()
            annotations.append(
                Annotation(int(sample) / (found.fs or contents.frame_rate), None, text)
            )
    return annotations


def write_annotation_files(header: Path, contents: FileContents, fingerprint: str) -> None:
    """Write the record's own annotations, and `(` and `)` on each mark's first and last sample."""
    for extension, content in contents.annotation_files.items():
        header.with_suffix(f".{extension}").write_bytes(content)
    per_frame = math.lcm(*(channel.per_frame for channel in contents.channels if channel.marks))
    events = [(0, '"', 0, _PROOF + fingerprint)]
    for n, channel in enumerate(contents.channels):
        timestamps = per_frame // channel.per_frame
        for mark in channel.marks:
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
    if not holds_annotations(header.with_suffix(f".{extension}")):
        raise OSError(errno.ENOSPC, "the disk is full")


def holds_annotations(path: Path) -> bool:
    """True for a file of no other format that is a chain of annotations up to an end mark."""
    if not path.is_file() or (size := path.stat().st_size) % 2 or not size:
        return False
    if path.suffix.lower() in ("", ".dat") or recognise(path):
        return False
    with path.open("rb") as file:
        file.seek(size - 2)
        if file.read() != _END:
            return False
    words, at, codes = np.fromfile(path, "<u2").astype(np.uint16).data, 0, Counter[int]()
    while at < len(words) and words[at]:
        code, length = divmod(words[at], 1024)
        codes[code] += 1
        at += 3 if code == _SKIP else 1 + (length + 1) // 2 if code == _AUX else 1
    undefined = any(_LAST_LABEL < code < _SKIP for code in codes)
    # Raw samples of under ten bits would pass for annotations with no label.
    unlabelled = codes[0] > 1 + codes.total() / 10
    return at < len(words) and not (undefined or unlabelled or any(words[at:]))


def decode_annotations(content: bytes) -> wfdb.Annotation | None:
    if not content or _ODD_DEFINITION.search(content):
        return None
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "record.ann").write_bytes(content)
        try:
            return wfdb.rdann(str(Path(folder, "record")), "ann")
        except Exception:  # of any kind, from bytes that are no annotations
            return None


def _marks(found: wfdb.Annotation | None, contents: FileContents) -> list[list[Mark]] | None:
    """Each channel's marks, or None if these annotations are not whole marks of ours."""
    if found is None:
        return None
    marks: list[list[Mark]] = [[] for _ in contents.channels]
    opened = {}
    try:
        for tick, symbol, n, note in zip(
            found.sample, found.symbol, found.chan, found.aux_note, strict=True
        ):
            per_tick = contents.rate(contents.channels[n]) / (found.fs or contents.frame_rate)
            if symbol == "(":
                opened[n] = round(tick * per_tick)
            else:
                marks[n].append(
                    Mark(opened.pop(n), round(tick * per_tick) + 1, MARK_STATUSES[note])
                )
    except LookupError:
        return None
    return None if opened else marks
