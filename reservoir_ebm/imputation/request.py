"""What a call asks for: which samples of which leads to fill, and which of the rest to believe."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from reservoir_ebm.core.arrays import Mask, Signal, Spans
from reservoir_ebm.core.gaps import MAX_GAP_S, Fill, Gap, longest_gap
from reservoir_ebm.core.spans import NO_SPANS, as_spans, find_spans, overlapping, union, without
from reservoir_ebm.errors import InputError
from reservoir_ebm.imputation.calibration.clipping import Clip
from reservoir_ebm.imputation.checks import checked_limit, checked_rate, checked_signal
from reservoir_ebm.imputation.guides import guides_of
from reservoir_ebm.imputation.lead import Lead
from reservoir_ebm.imputation.limb_leads import derive
from reservoir_ebm.recordings import Recording
from reservoir_ebm.signals.kinds import kinds_named


@dataclass(frozen=True)
class Request:
    """Each list has an entry for each lead: the signal's columns, then those that only inform them.

    `wanted` samples are for the model to fill. Those among them that are `suspects` stay as they
    are if it cannot. `derived` fills follow from other leads exactly, and need no model.
    """

    signal: Signal
    fs: float
    max_gap_s: float | None
    leads: list[Lead]
    wanted: list[Spans]
    suspects: list[Spans]
    clips: list[list[Clip]]
    derived: Sequence[Fill] = field(default_factory=list)

    @classmethod
    def of(
        cls,
        given: Recording | ArrayLike,
        fs: float | None,
        max_gap_s: float | None = None,
        fill_suspect: bool = False,
        untrusted: Mask | None = None,
        kinds: str | Sequence[str] | None = None,
    ) -> "Request":
        is_recording = isinstance(given, Recording)
        if isinstance(given, Recording) and fs not in (None, given.fs):
            raise InputError(f"the recording is at {given.fs:g} Hz; leave out fs")
        if fill_suspect and not is_recording:
            raise InputError("fill_suspect needs a recording; give Recording(signal, fs)")
        signal = checked_signal(given.signal if isinstance(given, Recording) else given)
        columns = signal.reshape(len(signal), -1).T
        if isinstance(given, Recording):
            fs, kinds = given.fs, given.kinds if kinds is None else kinds
        known = kinds_named(kinds, len(columns))
        fs = checked_rate(fs, known)
        withheld = [NO_SPANS] * len(columns) if untrusted is None else _spans(untrusted, signal)
        leads = [
            Lead(column, fs, own, kind)
            for column, own, kind in zip(columns, withheld, known, strict=True)
        ]
        missing, none = [lead.missing for lead in leads], [NO_SPANS] * len(leads)
        request = cls(
            signal, fs, checked_limit(max_gap_s), leads, missing, none, [[] for _ in leads]
        )
        return request._for(given, fill_suspect) if isinstance(given, Recording) else request

    def on(self, filled: Signal) -> "Request":
        """The same request, on its own result and not on an array that its caller may change."""
        columns = filled.reshape(len(filled), -1).T
        leads = [
            replace(lead, signal=column, withheld=union(lead.missing, lead.withheld))
            for column, lead in zip(columns, self.leads, strict=False)
        ]
        return replace(self, signal=filled, leads=leads + self.leads[len(leads) :])

    def clips_in(self, gap: Gap) -> list[Clip]:
        near = self.clips[gap.lead][overlapping(self._clipped[gap.lead], gap.start, gap.stop)]
        return [clip for clip in near if gap.start <= clip.start and clip.stop <= gap.stop]

    @cached_property
    def _clipped(self) -> list[Spans]:
        return [as_spans((clip.start, clip.stop) for clip in own) for own in self.clips]

    def _for(self, recording: Recording, fill_suspect: bool) -> "Request":
        """With what a recording knows: its earlier fills, its suspects, and its leads' names."""
        guides = guides_of(recording, self.leads)
        longest = self._longest(len(self.leads) + len(guides))
        leads, wanted, suspects, clips = [], [], [], []
        for index, earlier in enumerate(_spans(recording.filled, self.signal)):
            lead, found = self.leads[index], recording.suspect_spans(index)
            suspects.append(as_spans(each[:2] for each in found))
            opened = [each for each in found if fill_suspect and each[1] - each[0] <= longest]
            leads.append(replace(lead, withheld=union(lead.withheld, earlier, suspects[-1])))
            wanted.append(
                union(without(lead.missing, suspects[-1]), as_spans(each[:2] for each in opened))
            )
            bounds = (Clip.of(leads[-1], a, b) for a, b, cause in opened if cause == "clipped")
            clips.append([clip for clip in bounds if clip])
        allowed = [own[np.diff(own)[:, 0] <= longest] for own in wanted]
        derived = derive(leads, recording.leads, recording.units, allowed)
        for index in {fill.gap.lead for fill in derived}:
            own = [fill for fill in derived if fill.gap.lead == index]
            leads[index] = leads[index].with_values(
                [each for each in own if each.gap.verdict == "reliable"]
            )
            wanted[index] = without(wanted[index], as_spans((f.gap.start, f.gap.stop) for f in own))
        none = [NO_SPANS] * len(guides)
        return replace(
            self,
            leads=leads + guides,
            wanted=wanted + none,
            suspects=suspects + none,
            clips=clips,
            derived=derived,
        )

    def _longest(self, leads: int) -> float:
        """The most samples that could be filled."""
        if self.max_gap_s is None:
            return np.inf if leads > 1 else longest_gap(MAX_GAP_S, self.fs)
        return longest_gap(self.max_gap_s, self.fs)


def _spans(mask: Mask, signal: Signal) -> list[Spans]:
    if np.shape(mask) != signal.shape:
        raise InputError(f"untrusted has the shape {np.shape(mask)}, but the signal {signal.shape}")
    columns = np.asarray(mask, dtype=bool).reshape(len(signal), -1).T
    return [find_spans(column.__getitem__, len(column)) for column in columns]
