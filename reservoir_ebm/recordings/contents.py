"""Everything that a file holds, in one form that each format is read into and written from."""

import datetime as dt
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import NDArray

from reservoir_ebm.core.arrays import Signal, Spans
from reservoir_ebm.core.findings import ARTEFACTS, SUSPECT
from reservoir_ebm.core.spans import as_spans, without
from reservoir_ebm.signals.kind import KindName
from reservoir_ebm.signals.kinds import DEFAULT, KINDS, kind_of

if TYPE_CHECKING:
    from polars import Series

FILL_STATUSES = ("reliable", "uncertain")
SUSPECT_STATUSES = (*SUSPECT, *ARTEFACTS, "marked")
# Files in users' hands carry these words, so they may be added to but never changed.
MARK_TEXTS = {
    "reliable": "reservoir-ebm: filled, reliable",
    "uncertain": "reservoir-ebm: filled, uncertain",
    "left_open": "reservoir-ebm: missing, left_open",
    "flat": "reservoir-ebm: flat, kept",
    "clipped": "reservoir-ebm: clipped, kept",
    "lead_off": "reservoir-ebm: lead_off, kept",
    "artefact": "reservoir-ebm: artefact, kept",
    "marked": "reservoir-ebm: marked, kept",
    "padding": "reservoir-ebm: padding",
}
# In EDF these stand beside the marks, since MNE rejects only what starts with BAD.
NO_SIGNAL, KEPT_DAMAGE = "BAD_no_signal", "BAD_kept_damage"
DEAD_LEAD = "reservoir-ebm: no signal"
OWN_TEXTS = ("reservoir-ebm:", NO_SIGNAL, KEPT_DAMAGE)
LEAD_TEXTS = {kind: f"reservoir-ebm: {kind.upper()} lead" for kind in KINDS}
LEAD_KINDS = {text: kind for kind, text in LEAD_TEXTS.items()}
MARK_STATUSES = {text: status for status, text in MARK_TEXTS.items()}


class Request(NamedTuple):
    """What the user says of a file: its rate in Hz, the channels to fill, and their kinds."""

    fs: float | None = None
    leads: Sequence[str] | None = None
    all_leads: bool = False
    kinds: Sequence[KindName] = ()  # one for all that are in doubt, or one for each of `leads`


class Mark(NamedTuple):
    """A span of one channel that is not plain measurement. `status` is a key of `MARK_TEXTS`."""

    start: int
    stop: int
    status: str
    values: Signal | None = None  # a new fill, which is not in the channel's own array
    lower: Signal | None = None
    upper: Signal | None = None


class Annotation(NamedTuple):
    """One of the file's own notes."""

    onset_s: float
    duration_s: float | None
    text: str

    def with_duration(self) -> str:
        return f"{self.text} ({self.duration_s:g} s)" if self.duration_s else self.text


class AdcScale(NamedTuple):
    """digital = physical * gain + baseline, from sample `start` on, within `low` to `high`."""

    gain: float
    baseline: float
    low: int
    high: int
    start: int = 0

    def digital(self, values: Signal) -> NDArray[np.float64]:
        return np.rint(np.asarray(values, dtype=np.float64) * self.gain + self.baseline)

    def physical(self, digital: NDArray[np.number]) -> NDArray[np.float64]:
        return (np.asarray(digital, dtype=np.float64) - self.baseline) / self.gain


@dataclass(eq=False)
class Channel:
    """One signal, ECG or not, in physical values with NaN where the file has no sample."""

    name: str
    unit: str
    values: Signal
    per_frame: int = 1
    scales: list[AdcScale] = field(default_factory=list)
    marks: list[Mark] = field(default_factory=list)  # in order, and not overlapping
    is_lead: bool = False  # the file itself says so
    stated_kind: KindName | None = None  # by our mark or by the user, which outweigh the name
    heading: str = ""  # of a table's column, as it was typed
    alias: str = ""  # another name that the file gives it, such as CH2
    transducer: str = ""  # EDF
    prefiltering: str = ""  # EDF

    @property
    def sure_kind(self) -> KindName | None:
        return self.stated_kind or kind_of(self.name, self.unit)

    @property
    def kind(self) -> KindName | None:
        """None if neither the file's marks nor the channel's name and unit say."""
        return self.sure_kind or (DEFAULT.name if self.is_lead else None)

    def scaled(self, *scales: AdcScale) -> "Channel":
        return replace(self, scales=list(scales))

    def stretches(self) -> list[tuple[slice, AdcScale]]:
        """Each scale, with the part that it holds for."""
        edges = pairwise([*(scale.start for scale in self.scales), len(self.values)])
        return [(slice(*edge), scale) for edge, scale in zip(edges, self.scales, strict=True)]

    def marks_in(self, chunk: slice) -> list[tuple[Mark, slice, slice]]:
        """Each mark that meets `chunk`, and where they meet: within the chunk, within the mark."""
        first = bisect_right(self.marks, chunk.start, key=lambda mark: mark.stop)
        last = bisect_left(self.marks, chunk.stop, key=lambda mark: mark.start)
        met = []
        for mark in self.marks[first:last]:
            start, stop = max(mark.start, chunk.start), min(mark.stop, chunk.stop)
            here = slice(start - chunk.start, stop - chunk.start)
            met.append((mark, here, slice(start - mark.start, stop - mark.start)))
        return met

    def measured(self, chunk: slice) -> Signal:
        """A chunk with NaN for every fill, old or new. It is a copy only if there is one."""
        fills = [here for mark, here, _ in self.marks_in(chunk) if mark.status in FILL_STATUSES]
        values = self.values[chunk].copy() if fills else self.values[chunk]
        for here in fills:
            values[here] = np.nan
        return values

    def complete(self, chunk: slice) -> NDArray[np.float64]:
        """A copy of a chunk with the fills in place, and NaN past the channel's end."""
        values = np.full(chunk.stop - chunk.start, np.nan)
        held = self.values[chunk]
        values[: len(held)] = held
        for mark, here, there in self.marks_in(chunk):
            if mark.values is not None:
                values[here] = mark.values[there]
        return values

    def add_marks(self, marks: Iterable[Mark]) -> None:
        """Those parts of them that no mark covers yet. They do not overlap each other."""
        parts = []
        for mark in marks:
            met = as_spans(old[:2] for old, _, _ in self.marks_in(slice(*mark[:2])))
            free = without(as_spans([mark[:2]]), met).tolist()
            parts += [Mark(a, b, mark.status) for a, b in free] if len(met) else [mark]
        self.marks = sorted(self.marks + parts, key=lambda mark: mark.start)

    def mark(self, spans: Spans, status: str) -> None:
        self.add_marks(Mark(start, stop, status) for start, stop in spans.tolist())

    def bears_out(self, marks: list[Mark]) -> bool:
        """False if marks that were kept in another file cannot be of this signal."""
        for mark in marks:
            values = self.values[mark.start : mark.stop]
            empty = mark.status in ("left_open", "padding")
            if mark.stop > len(self.values) or (
                mark.status not in SUSPECT_STATUSES and np.any(np.isnan(values) != empty)
            ):
                return False
        return True

    def restore_marks(self, marks: list[Mark]) -> None:
        """Take marks read from a file, and cut off the padding."""
        for mark in marks:
            if mark.status == "padding":
                self.values = self.values[: max(mark.start, 0)]
        reached = 0
        for mark in sorted(marks, key=lambda mark: mark.start):
            start, stop = max(mark.start, reached), min(mark.stop, len(self.values))
            if mark.status in FILL_STATUSES + SUSPECT_STATUSES and start < stop:
                self.marks.append(Mark(start, stop, mark.status))
                reached = stop


class Column(NamedTuple):
    """A table's column that is no signal: time or text, one cell per sample."""

    heading: str
    cells: "Series | Signal"  # null or NaN where there is nothing
    is_time: bool


@dataclass
class FileContents:
    """A whole file. A channel has `per_frame` samples in each of `frame_rate` frames a second."""

    format: str  # its name in the table of formats
    frame_rate: float
    channels: list[Channel]
    files: list[Path] = field(default_factory=list)
    date: dt.date | None = None
    time: dt.time | None = None
    annotations: list[Annotation] = field(default_factory=list)
    details: list[str] = field(default_factory=list)  # header comments, or EDF's two ID fields
    annotation_files: dict[str, bytes] = field(default_factory=dict)  # WFDB, by extension
    record_frames: int = 0  # EDF: frames in a data record
    columns: list[Column] = field(default_factory=list)
    timed: bool = False  # one of `columns` gives the time of every sample
    dated: bool = False  # one of `columns` gives the start
    overruled: bool = False  # the stamps give a rate of their own, and the user another
    counter: str = ""  # WFDB: the counter frequency and base counter, as the header has them
    task_start_s: float = 0.0  # BIDS: the time of the first sample, on the clock of its events
    by_row: bool = False  # .npy: shaped (leads, samples)
    leads: list[int] = field(default_factory=list)  # the channels in `Recording.signal`
    asked: tuple[str, ...] = ()  # the names that the user gave for them
    left_out: list[str] = field(default_factory=list)  # by the reader, and then by the writer
    lacking: list[Spans] = field(default_factory=list)  # each lead's runs of NaN when it was read
    notes: list[str] = field(default_factory=list)  # what the user should hear about the reading

    def rate(self, channel: Channel) -> float:
        return self.frame_rate * channel.per_frame

    def lead_text(self, channel: Channel) -> str:
        """What to write of a lead that its name and marks would not show for what it is."""
        stands_out = not self.channels[1:] or any(m.status != "left_open" for m in channel.marks)
        shown = kind_of(channel.name, channel.unit) or (stands_out and DEFAULT.name)
        is_plain = channel.kind == shown == DEFAULT.name
        return LEAD_TEXTS[channel.kind] if channel.is_lead and channel.kind and not is_plain else ""

    @property
    def frames(self) -> int:
        return max(-(-len(channel.values) // channel.per_frame) for channel in self.channels)
