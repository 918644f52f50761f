"""What a call asks for: which samples of which leads to fill, and which of the rest to believe."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from reservoir_ebm.core.arrays import Mask, Signal, Spans
from reservoir_ebm.core.gaps import MAX_GAP_S, Fill, Gap, longest_gap
from reservoir_ebm.core.spans import NO_SPANS, as_spans, find_spans, overlapping, union, without
from reservoir_ebm.damage.finder import Channel, Damage, Found, find_damage
from reservoir_ebm.errors import InputError
from reservoir_ebm.imputation.calibration.clipping import Clip
from reservoir_ebm.imputation.checks import checked_limit, checked_rate, checked_signal
from reservoir_ebm.imputation.guides import guides_of
from reservoir_ebm.imputation.lead import Lead
from reservoir_ebm.imputation.limb_leads import derive
from reservoir_ebm.recordings import Recording
from reservoir_ebm.signals.kinds import kinds_named

SUSPECT, ARTEFACTS = ("flat", "clipped"), ("lead_off", "artefact")


@dataclass(frozen=True)
class Request:
    """Each list has an entry for each lead: the signal's columns, then those that only inform them.

    `wanted` samples are for the model to fill. Those among them that are `suspects` stay as they
    are if it cannot. `derived` fills follow from other leads exactly, and need no model.
    `damage` is looked for in a recording, and in an array only if some of it is to be replaced.
    """

    signal: Signal
    fs: float
    max_gap_s: float | None
    leads: list[Lead]
    wanted: list[Spans]
    suspects: list[Spans]
    clips: list[list[Clip]]
    derived: Sequence[Fill] = field(default_factory=list)
    damage: list[Damage] | None = None

    @classmethod
    def of(
        cls,
        given: Recording | ArrayLike,
        fs: float | None,
        max_gap_s: float | None = None,
        fill_suspect: bool = False,
        untrusted: Mask | None = None,
        kinds: str | Sequence[str] | None = None,
        fill_artefacts: bool = False,
        marked: Sequence[tuple[float, float]] = (),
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
        marks = _marks(marked, fs, len(signal))
        if not isinstance(given, Recording):
            if not fill_artefacts and not len(marks):
                return request
            given = Recording(signal, fs, kinds=tuple(kind.name for kind in known))
        replaced = {"marked", *(SUSPECT * bool(fill_suspect)), *(ARTEFACTS * bool(fill_artefacts))}
        return request._for(given, replaced, marks)

    def on(self, filled: Signal) -> "Request":
        """The same request, on its own result and not on an array that its caller may change."""
        columns = filled.reshape(len(filled), -1).T
        leads = [
            replace(lead, signal=column, withheld=union(lead.missing, lead.withheld))
            for column, lead in zip(columns, self.leads, strict=False)
        ]
        return replace(self, signal=filled, leads=leads + self.leads[len(leads) :])

    def clips_in(self, gap: Gap) -> list[Clip]:
        if not self.clips[gap.lead]:
            return []
        near = self.clips[gap.lead][overlapping(self._clipped[gap.lead], gap.start, gap.stop)]
        return [clip for clip in near if gap.start <= clip.start and clip.stop <= gap.stop]

    @cached_property
    def _clipped(self) -> list[Spans]:
        return [as_spans((clip.start, clip.stop) for clip in own) for own in self.clips]

    def _for(self, recording: Recording, replaced: set[str], marked: Spans) -> "Request":
        """With what a recording knows: its earlier fills, its damage, and its leads' names."""
        guides = guides_of(recording, self.leads)
        longest = self._longest(len(self.leads) + len(guides))
        earlier = _spans(recording.filled, recording.signal)
        channels = [
            Channel(lead.signal, lead.kind, recording.suspect_spans(index), earlier[index])
            for index, lead in enumerate(self.leads)
        ]
        channels += [Channel(each.signal, each.kind, [], each.withheld) for each in guides]
        damage = find_damage(channels, self.fs)
        for index, guide in enumerate(guides):
            spans = as_spans(each[:2] for each in damage[len(self.leads) + index])
            guides[index] = replace(guide, withheld=union(guide.withheld, spans, marked))
        leads, wanted, suspects, clips = [], [], [], []
        for index, lead in enumerate(self.leads):
            found = damage[index] = _with_marks(damage[index], marked, lead.missing)
            suspects.append(as_spans(each[:2] for each in found))
            opened = [
                each for each in found if each[2] in replaced and each[1] - each[0] <= longest
            ]
            leads.append(replace(lead, withheld=union(lead.withheld, earlier[index], suspects[-1])))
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
            damage=[Damage(n, *each) for n in range(len(leads)) for each in damage[n]],
        )

    def _longest(self, leads: int) -> float:
        """The most samples that could be filled."""
        if self.max_gap_s is None:
            return np.inf if leads > 1 else longest_gap(MAX_GAP_S, self.fs)
        return longest_gap(self.max_gap_s, self.fs)


def damage_in(
    given: Recording | ArrayLike, fs: float | None, kinds: str | Sequence[str] | None
) -> list[Damage]:
    """The damage that a call would find in a recording, or in an array taken as one."""
    request = Request.of(given, fs, kinds=kinds)
    if request.damage is not None:
        return request.damage
    names = tuple(lead.kind.name for lead in request.leads)
    return damage_in(Recording(request.signal, request.fs, kinds=names), None, None)


def _marks(marked: Sequence[tuple[float, float]], fs: float, size: int) -> Spans:
    """Seconds -> samples. A mark may run past the end, but must begin before it."""
    try:
        seconds = np.array([(start, stop) for start, stop in marked], float).reshape(-1, 2)
    except (TypeError, ValueError) as error:
        raise InputError("marked must be pairs of seconds, such as [(12.5, 15)]") from error
    for start, stop in seconds.tolist():
        if not 0 <= start < min(stop, size / fs):
            raise InputError(
                f"the mark from {start:g} to {stop:g} s must end after it begins, and begin "
                f"within the recording, which lasts {size / fs:g} s"
            )
    starts, stops = np.rint(np.minimum(seconds * fs, [size - 1, size])).astype(np.int64).T
    return union(np.c_[starts, np.maximum(stops, starts + 1)])


def _with_marks(found: list[Found], marked: Spans, missing: Spans) -> list[Found]:
    """What the user marked is `marked`, whatever else it is, unless it is simply missing."""
    if not len(marked):
        return found
    spans = as_spans(each[:2] for each in found)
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
