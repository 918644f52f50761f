"""What a call asks for: which samples of which leads to fill, and which of the rest to believe."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from reservoir_ebm.beats.damage import Found
from reservoir_ebm.beats.detection import Reader
from reservoir_ebm.beats.finder import BeatFinder
from reservoir_ebm.core.arrays import Mask, Signal, Spans
from reservoir_ebm.core.findings import ARTEFACTS, SUSPECT, Damage
from reservoir_ebm.core.gaps import Fill, Gap, longest_gap
from reservoir_ebm.core.spans import (
    NO_SPANS,
    as_spans,
    each_overlapping,
    find_spans,
    lengths_of,
    overlapping,
    union,
    without,
)
from reservoir_ebm.errors import InputError
from reservoir_ebm.imputation.calibration.clipping import Clip
from reservoir_ebm.imputation.checks import (
    checked_limit,
    checked_marks,
    checked_rate,
    checked_signal,
)
from reservoir_ebm.imputation.guides import guides_of
from reservoir_ebm.imputation.lead import Lead
from reservoir_ebm.imputation.limb_leads import derive
from reservoir_ebm.recordings import Recording
from reservoir_ebm.signals.kinds import kinds_named

PEAK_S = 0.3  # a shorter time on a rail is the top of a wave, which still times its beat


@dataclass(frozen=True, kw_only=True)
class Options:
    """Those of `impute`, and of all that works as it does."""

    kinds: str | Sequence[str] | None = None  # of each column; by default all are `ecg`
    max_gap_s: float | None = None  # by default 5 s, and any length in which the beats were seen
    fill_suspect: bool = False  # also replace a recording's flat and clipped stretches
    fill_artefacts: bool = False  # and its `lead_off` and `artefact`
    marked: Sequence[tuple[float, float]] = ()  # and these stretches, in seconds
    untrusted: Mask | None = None  # samples that must not inform a fill, in the signal's shape
    only_reliable: bool = False  # leave a gap open, and damage as it is, unless its fill is that


@dataclass(frozen=True)
class Request:
    """Each list has an entry for each lead: the signal's columns, then those that only inform them.

    `wanted` samples are for the model to fill. Those among them that are `damaged` stay as they
    are if it cannot. `derived` fills follow from other leads exactly, and need no model.
    `damage` is looked for in a recording, and in an array only if some of it is to be replaced.
    """

    signal: Signal
    fs: float
    options: Options
    leads: list[Lead]
    finder: BeatFinder
    wanted: list[Spans]
    damaged: list[Spans]
    clips: list[list[Clip]]
    derived: Sequence[Fill] = field(default_factory=list)
    damage: list[Damage] | None = None

    @classmethod
    def of(cls, given: Recording | ArrayLike, fs: float | None, **settings: Any) -> "Request":
        """`settings` are `Options`."""
        options, recording = Options(**settings), given if isinstance(given, Recording) else None
        if recording and fs not in (None, recording.fs):
            raise InputError(f"the recording is at {recording.fs:g} Hz; leave out fs")
        if options.fill_suspect and not recording:
            raise InputError("fill_suspect needs a recording; give Recording(signal, fs)")
        signal = checked_signal(given.signal if isinstance(given, Recording) else given)
        columns = signal.reshape(len(signal), -1).T
        names = recording.kinds if recording and options.kinds is None else options.kinds
        kinds = kinds_named(names, len(columns))
        fs = checked_rate(recording.fs if recording else fs, kinds)
        none = [NO_SPANS] * len(columns)
        withheld = none if options.untrusted is None else _spans(options.untrusted, signal)
        leads = list(map(Lead, columns, [fs] * len(columns), withheld, kinds))
        finder = finder_of(leads, checked_limit(options.max_gap_s))
        missing = [lead.missing for lead in leads]
        request = cls(signal, fs, options, leads, finder, missing, none, [[] for _ in leads])
        marks = checked_marks(options.marked, fs, len(signal))
        needs_damage = recording or options.fill_artefacts or len(marks)
        return request._with_damage_found(recording, marks) if needs_damage else request

    def with_damage(self) -> "Request":
        """The same, with the damage of an array found as if it were a recording."""
        return self._with_damage_found(None, NO_SPANS) if self.damage is None else self

    def on(self, copy: Signal) -> "Request":
        """The same request on a copy of its signal, which its caller may have changed since."""
        columns = copy.reshape(len(copy), -1).T
        leads, readers = list(self.leads), dict(self.finder.leads)
        for number, column in enumerate(columns):
            if np.may_share_memory(leads[number].signal, self.signal):
                leads[number] = replace(leads[number], signal=column)
            if number in readers:
                readers[number] = replace(readers[number], signal=column)
        return replace(self, signal=copy, leads=leads, finder=replace(self.finder, leads=readers))

    def answered(self, fills: Sequence[Fill]) -> list[Fill]:
        """One for each gap, and each damaged stretch that is replaced, by lead and then time."""
        by_lead: list[list[Fill]] = [[] for _ in self.leads]
        for fill in sorted([*fills, *self.derived], key=lambda fill: fill.gap.start):
            if fill.gap.verdict == "reliable" or not self.options.only_reliable:
                by_lead[fill.gap.lead].append(fill)
        return [
            fill
            for lead, (own, wanted) in enumerate(zip(by_lead, self._asked_for, strict=True))
            for fill in fills_in(lead, wanted, own, without(wanted, self.damaged[lead]))
        ]

    def clips_in(self, gap: Gap) -> list[Clip]:
        if not self.clips[gap.lead]:
            return []
        near = self.clips[gap.lead][overlapping(self._clipped[gap.lead], gap.start, gap.stop)]
        return [clip for clip in near if gap.start <= clip.start and clip.stop <= gap.stop]

    @cached_property
    def _clipped(self) -> list[Spans]:
        return [as_spans((clip.start, clip.stop) for clip in own) for own in self.clips]

    @property
    def _asked_for(self) -> list[Spans]:
        derived = [(fill.gap.start, fill.gap.stop, fill.gap.lead) for fill in self.derived]
        rows = np.array(derived, np.int64).reshape(-1, 3)
        return [union(own, rows[rows[:, 2] == lead, :2]) for lead, own in enumerate(self.wanted)]

    def _with_damage_found(self, recording: Recording | None, marks: Spans) -> "Request":
        """With what a recording tells: its earlier fills, other channels, damage and limb leads.

        The detector reads all but what was held or marked, since beats may show through noise.
        A fill draws on no damage at all.
        """
        kinds = tuple(lead.kind.name for lead in self.leads)
        recording = recording or Recording(self.signal, self.fs, kinds=kinds)
        count, guides = len(self.leads), guides_of(recording, self.leads)
        leads = [*map(_less, self.leads, _spans(recording.filled, recording.signal)), *guides]
        suspects = [*map(recording.suspect_spans, range(count)), *([] for _ in guides)]

        held = [union(_held(found, self.fs), marks) for found in suspects]
        finder = finder_of(list(map(_less, leads, held)), self.options.max_gap_s)
        damage = [
            _with_marks(found, marks, lead.missing)
            for found, lead in zip(finder.damage(suspects), leads, strict=True)
        ]

        damaged = [as_spans(span[:2] for span in found) for found in damage]
        request = replace(
            self,
            leads=list(map(_less, leads, damaged)),
            finder=finder,
            damaged=damaged,
            damage=[Damage(lead, *span) for lead in range(count) for span in damage[lead]],
        )
        return request._replacing(damage[:count])._deriving(recording)

    def _replacing(self, damage: Sequence[Sequence[Found]]) -> "Request":
        """With the damage that the options name among the `wanted`."""
        causes = {"marked", *SUSPECT * bool(self.options.fill_suspect)}
        causes |= {*ARTEFACTS * bool(self.options.fill_artefacts)}
        wanted, clips = [NO_SPANS] * len(self.leads), []
        for number, (lead, own) in enumerate(zip(self.leads, damage, strict=False)):
            opened = [
                span for span in own if span[2] in causes and span[1] - span[0] <= self._longest
            ]
            missing = without(lead.missing, self.damaged[number])
            wanted[number] = union(missing, as_spans(span[:2] for span in opened))
            bounds = (
                Clip.of(lead, start, stop) for start, stop, cause in opened if cause == "clipped"
            )
            clips.append([clip for clip in bounds if clip])
        return replace(self, wanted=wanted, clips=clips)

    def _deriving(self, recording: Recording) -> "Request":
        """With the limb leads that follow from others `derived`, and no longer `wanted`."""
        leads, wanted, count = list(self.leads), list(self.wanted), len(recording.leads)
        allowed = [own[lengths_of(own) <= self._longest] for own in wanted[:count]]
        derived = derive(leads[:count], recording.leads, recording.units, allowed)
        for number in {fill.gap.lead for fill in derived}:
            own = [fill for fill in derived if fill.gap.lead == number]
            leads[number] = leads[number].with_values(
                [fill for fill in own if fill.gap.verdict == "reliable"]
            )
            wanted[number] = without(
                wanted[number], as_spans((fill.gap.start, fill.gap.stop) for fill in own)
            )
        return replace(self, leads=leads, wanted=wanted, derived=derived)

    @property
    def _longest(self) -> float:
        limit = self.options.max_gap_s
        return np.inf if limit is None else longest_gap(limit, self.fs)


def finder_of(leads: Sequence[Lead], max_gap_s: float | None = None) -> BeatFinder:
    """A stream's leads keep what the detector has read in their `memo`."""
    readers = {
        number: Reader(
            lead.signal,
            lead.fs,
            lead.kind,
            lead.withheld,
            lead.origin,
            cache=(lead.memo or {}).get("read", {}),
        )
        for number, lead in enumerate(leads)
        if lead.kind.beats
    }
    return BeatFinder(readers, max_gap_s)


def fills_in(lead: int, wanted: Spans, fills: Sequence[Fill], missing: Spans) -> list[Fill]:
    """A lead's fills, cut to the `wanted` spans; and what they leave of the `missing`, as open."""
    done = as_spans((fill.gap.start, fill.gap.stop) for fill in fills)
    parts = [
        fill.within(*span)
        for fill, part in zip(fills, each_overlapping(wanted, done), strict=True)
        for span in wanted[part].tolist()
    ]
    parts += [Fill.left_open(lead, *span) for span in without(missing, done).tolist()]
    return sorted(parts, key=lambda fill: fill.gap.start)


def _held(suspects: Sequence[Found], fs: float) -> Spans:
    """Those that show nothing of the heart."""
    return as_spans(
        (start, stop)
        for start, stop, cause in suspects
        if cause != "clipped" or stop - start >= PEAK_S * fs
    )


def _less(lead: Lead, spans: Spans) -> Lead:
    return replace(lead, withheld=union(lead.withheld, spans))


def _with_marks(found: list[Found], marked: Spans, missing: Spans) -> list[Found]:
    """What the user marked is `marked`, whatever else it is, unless it is simply missing."""
    if not len(marked):
        return found
    spans = as_spans(span[:2] for span in found)
    own = without(marked, without(missing, spans))
    parts: list[Found] = [(start, stop, "marked") for start, stop in own.tolist()]
    for span, (_, _, cause) in zip(spans, found, strict=True):
        left = without(span[None], own[overlapping(own, *span)])
        parts += [(start, stop, cause) for start, stop in left.tolist()]
    return sorted(parts)


def _spans(mask: Mask, signal: Signal) -> list[Spans]:
    if np.shape(mask) != signal.shape:
        raise InputError(f"untrusted has the shape {np.shape(mask)}, but the signal {signal.shape}")
    columns = np.asarray(mask, dtype=bool).reshape(len(signal), -1).T
    return [find_spans(column.__getitem__, len(column)) for column in columns]
