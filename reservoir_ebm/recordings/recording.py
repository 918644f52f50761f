"""The channels of a file that are to be filled, as users and models see them."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from reservoir_ebm.core.arrays import Mask, Signal
from reservoir_ebm.core.spans import find_spans
from reservoir_ebm.errors import InputError
from reservoir_ebm.recordings.contents import SUSPECT_STATUSES, Channel, FileContents, Mark
from reservoir_ebm.recordings.suspects import mark_suspects
from reservoir_ebm.signals.kind import KindName
from reservoir_ebm.signals.kinds import kinds_named


def _no_mask() -> Mask:
    return np.zeros(0, dtype=bool)


@dataclass(frozen=True, eq=False)
class Recording:
    """Leads at one rate. `signal`, `filled` and `suspect` are `(samples, leads)`.

    `signal` is in the file's unit, and NaN where the file has no sample. `filled` is true where
    the file marks a sample as one of our fills, and `suspect` where the signal is flat, clipped
    or marked as damaged. `source` holds the rest of the file, which `write` puts back. `kinds`
    says what each lead is; by default all are `ecg`.
    Only `signal` and `fs` are needed to make one from an array. Its suspect samples are then
    found as a file's are, unless `suspect` is given.
    """

    signal: Signal
    fs: float
    leads: tuple[str, ...] = ()
    units: tuple[str, ...] = ()
    filled: Mask = field(default_factory=_no_mask, repr=False)
    suspect: Mask = field(default_factory=_no_mask, repr=False)
    source: FileContents | None = field(default=None, repr=False)
    kinds: tuple[KindName, ...] = ()

    def __post_init__(self) -> None:
        signal = np.asarray(self.signal)
        if signal.ndim not in (1, 2) or not signal.size or signal.dtype.kind not in "fiu":
            raise InputError("a signal is an array of numbers: (samples,) or (samples, leads)")
        if not 0 < self.fs < np.inf:
            raise InputError(f"the rate must be a positive number of Hz, not {self.fs}")
        signal = signal.reshape(len(signal), -1)
        if signal.dtype not in (np.float32, np.float64):
            signal = signal.astype(np.float64)
        count = signal.shape[1]
        kinds = tuple(kind.name for kind in kinds_named(self.kinds or None, count))
        names = tuple(kind.upper() + str(n + 1) * (count > 1) for n, kind in enumerate(kinds))
        leads, units = tuple(self.leads) or names, tuple(self.units) or ("",) * count
        if not len(leads) == len(units) == count:
            raise InputError(f"a signal of shape {signal.shape} needs {count} names and units")
        settled = {"signal": signal, "fs": float(self.fs), "leads": leads, "units": units}
        settled["kinds"] = kinds
        find_suspects = not np.size(self.suspect)
        for name in ("filled", "suspect"):
            mask = np.asarray(getattr(self, name), dtype=bool)
            if mask.size and (mask.size != signal.size or len(mask) != len(signal)):
                raise InputError(f"`{name}` must have the signal's shape, {signal.shape}")
            settled[name] = (
                mask.reshape(signal.shape) if mask.size else np.zeros(signal.shape, bool, "F")
            )
        for name, value in settled.items():
            object.__setattr__(self, name, value)
        for lead, channel in enumerate(self._marked_leads if find_suspects else []):
            for mark in channel.marks:
                if mark.status in SUSPECT_STATUSES:
                    self.suspect[mark.start : mark.stop, lead] = True

    def suspect_spans(self, lead: int) -> list[tuple[int, int, str]]:
        """`(start, stop, cause)` of each suspect stretch in one column of `signal`."""
        mask, spans = self.suspect[:, lead], []
        for start, stop in find_spans(mask.__getitem__, len(mask)).tolist():
            reached = start  # what the caller flagged, and no mark explains, counts as flat
            for mark, here, _ in self._marked_leads[lead].marks_in(slice(start, stop)):
                if mark.status in SUSPECT_STATUSES and mark.status != "flat":
                    first, end = start + here.start, start + here.stop
                    spans += [(reached, first, "flat"), (first, end, mark.status)]
                    reached = end
            spans.append((reached, stop, "flat"))
        return [span for span in spans if span[0] < span[1]]

    @property
    def other_channels(self) -> list[Channel]:
        """The file's channels that are not in `signal`. `source.rate(channel)` gives a rate."""
        source = self.intact_source()
        return [c for n, c in enumerate(source.channels) if n not in source.leads] if source else []

    @cached_property
    def _marked_leads(self) -> list[Channel]:
        if source := self.intact_source():
            return [source.channels[n] for n in source.leads]
        channels = []
        for values, filled, kind in zip(self.signal.T, self.filled.T, self.kinds, strict=True):
            fills = find_spans(filled.__getitem__, len(filled)).tolist()
            marks = [Mark(start, stop, "uncertain") for start, stop in fills]
            channels.append(Channel("", "", values, marks=marks, stated_kind=kind))
            mark_suspects(channels[-1], self.fs)
        return channels

    def intact_source(self) -> FileContents | None:
        """`source`, unless the signal has since been cut, resampled or given other leads."""
        if self.source is None:
            return None
        first = self.source.channels[self.source.leads[0]]
        same_shape = self.signal.shape == (len(first.values), len(self.source.leads))
        return self.source if same_shape and self.fs == self.source.rate(first) else None
