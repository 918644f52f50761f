"""Filling a signal as it arrives."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from reservoir_ebm.core.arrays import Array, Signal
from reservoir_ebm.core.gaps import MAX_GAP_S, Fill, insert_fills, longest_gap
from reservoir_ebm.core.spans import as_spans, spans_of
from reservoir_ebm.errors import InputError
from reservoir_ebm.imputation.checks import MAX_LEADS, checked_rate, checked_samples
from reservoir_ebm.imputation.engine import Engine
from reservoir_ebm.imputation.lead import CONTEXT_WITHIN_S, Lead
from reservoir_ebm.imputation.model import Model
from reservoir_ebm.imputation.request import fills_in, finder_of
from reservoir_ebm.imputation.result import Imputation
from reservoir_ebm.signals.kinds import kinds_named

DELAY_S = 1.0
EARLY_S = 0.5  # a gap that ended this long ago is filled along with one that is due


class Stream:
    """`push` takes the next samples and returns those that are now final; `close` the rest.

    Intact signal comes straight back. From the start of a gap it is held, until at most one
    second after the gap's end. A gap of over 5 s comes back as NaN, as soon as it is that long.
    Each result is an `Imputation`, which `numpy.concatenate` takes as it is, and lists the gaps
    that end in it. How the signal is cut into pushes does not change the fills.
    """

    def __init__(
        self, model: Model, fs: float | None, kinds: str | Sequence[str] | None = None
    ) -> None:
        known = kinds_named(kinds, 1 if kinds is None or isinstance(kinds, str) else len(kinds))
        fs = checked_rate(fs, known)
        self.model, self.fs, self._kind_names, self._kinds = model, fs, kinds, known
        self._delay, self._longest = int(DELAY_S * fs), longest_gap(MAX_GAP_S, fs)
        memory_s = (
            max(model.head.reach_s * max(kind.slowness for kind in known), CONTEXT_WITHIN_S)
            + MAX_GAP_S
            + DELAY_S
        )
        self._memory = round(memory_s * fs) + 2
        self._shape: tuple[int, ...] | None = None  # of one sample
        self._buffer: Signal = np.empty((0, 1))
        self._first = self._now = self._sent = 0  # the buffer's start, samples in, samples out
        self._open: dict[int, int] = {}  # lead -> the start of the gap that it is in
        self._waiting: list[tuple[int, int, int]] = []  # stop, start, lead
        self._unsent: list[Fill] = []
        self._recent: list[Fill] = []  # sent, and now context for the next gaps
        self._memos: dict[int, dict[str, Any]] = defaultdict(lambda: {"read": {}})  # by lead
        self._closed = False

    def push(self, samples: ArrayLike) -> Imputation:
        """`samples` is `(n,)` or `(n, leads)`, the same on every call, with NaN where missing."""
        chunk, sent = self._checked(samples), self._sent
        if (
            not (self._open or self._waiting)
            and 0 < len(chunk) <= self._delay
            and not np.isnan(chunk).any()
        ):
            self._store(chunk)
            self._sent = self._now
            return self._result([chunk], [], sent)
        parts, taken = [self._buffer[:0]], 0
        fills: list[Fill] = []
        while taken < len(chunk):
            # No gap can fall due inside a step, so each is filled from the same signal.
            due = min((stop for stop, _, _ in self._waiting), default=self._now) + self._delay
            step = chunk[taken : taken + due - self._now]
            taken += len(step)
            self._find_gaps(step)
            self._store(step)
            if self._waiting and min(self._waiting)[0] + self._delay <= self._now:
                self._fill(self._now - round(EARLY_S * self.fs))
            parts.append(self._release(fills))
        return self._result(parts, fills, sent)

    def close(self) -> Imputation:
        """Fill what is waiting, a gap at the very end too, and return the rest of the signal."""
        self._closed, sent = True, self._sent
        for lead in list(self._open):
            self._end_gap(lead, self._now)
        self._fill(self._now)
        fills: list[Fill] = []
        return self._result([self._release(fills)], fills, sent)

    def _checked(self, samples: ArrayLike) -> Signal:
        if self._closed:
            raise InputError("the stream is closed")
        chunk = checked_samples(np.atleast_1d(samples))
        if not len(chunk):
            return self._buffer[:0]
        if self._shape is None:
            leads = chunk[0].size
            if not 0 < leads <= MAX_LEADS:
                raise InputError(
                    f"the shape is {chunk.shape}; give (samples, leads), up to {MAX_LEADS}"
                )
            self._shape, self._kinds = chunk.shape[1:], kinds_named(self._kind_names, leads)
            self._buffer = np.empty((2 * self._memory, leads), chunk.dtype)
        if chunk.shape[1:] != self._shape:
            wanted = f"(samples, {self._shape[0]})" if self._shape else "(samples,)"
            raise InputError(f"the shape is {chunk.shape}, but this stream takes {wanted}")
        if chunk.itemsize > self._buffer.itemsize:
            self._buffer = self._buffer.astype(chunk.dtype)
        return chunk.reshape(len(chunk), -1)

    def _store(self, step: Signal) -> None:
        if self._now + len(step) - self._first > len(self._buffer):
            keep = min(self._now - self._memory, self._sent)
            kept = self._buffer[keep - self._first : self._now - self._first]
            self._buffer, self._first = np.concatenate([kept, np.empty_like(kept)]), keep
        self._buffer[self._now - self._first :][: len(step)] = step
        self._now += len(step)

    def _find_gaps(self, step: Signal) -> None:
        missing = np.isnan(step)
        for lead in range(step.shape[1]) if self._open or missing.any() else ():
            if lead in self._open and not missing[0, lead]:
                self._end_gap(lead, self._now)
            for start, stop in spans_of(missing[:, lead]).tolist():
                self._open.setdefault(lead, self._now + start)
                if stop < len(step):
                    self._end_gap(lead, self._now + stop)

    def _end_gap(self, lead: int, stop: int) -> None:
        start = self._open.pop(lead)
        if stop - start > self._longest:
            self._unsent.append(Fill.left_open(lead, start, stop))
        else:
            self._waiting.append((stop, start, lead))

    def _fill(self, until: int) -> None:
        """Fill the waiting gaps that ended by then, from the recent signal."""
        first = max(0, self._now - self._memory)
        recent = self._buffer[first - self._first : self._now - self._first]
        leads = [
            Lead(column, self.fs, kind=kind, origin=first, memo=self._memos[lead])
            for lead, (column, kind) in enumerate(zip(recent.T.copy(), self._kinds, strict=True))
        ]
        due = sorted(gap for gap in self._waiting if gap[0] <= until)
        self._waiting = [gap for gap in self._waiting if gap[0] > until]
        if not due:
            return
        gaps = [
            as_spans((a, b) for b, a, n in due if n == lead) - first for lead in range(len(leads))
        ]
        earlier: list[dict[int, Array]] = [{} for _ in leads]
        for fill in self._recent + self._unsent:
            if fill.gap.verdict != "left_open":
                earlier[fill.gap.lead][fill.gap.start - first] = fill.values
        model, finder = self.model, finder_of(leads)
        engine = Engine(
            model.reservoir, model.head, leads, finder, piece_s=len(recent), earlier=earlier
        )
        fills = [gap.fill for piece in engine.run(gaps, model.calibrated) for gap in piece]
        for reader in finder.leads.values():
            reader.forget()
        for lead, own in enumerate(gaps):
            done = sorted(
                (fill for fill in fills if fill.gap.lead == lead), key=lambda fill: fill.gap.start
            )
            self._unsent += [fill.moved(first) for fill in fills_in(lead, own, done, own)]

    def _release(self, reported: list[Fill]) -> Signal:
        """The samples that have become final; the gaps that end in them are added to `reported`."""
        held = [start for _, start, _ in self._waiting]
        held += [start for start in self._open.values() if self._now - start <= self._longest]
        sent, self._sent = self._sent, min(held, default=self._now)
        part = self._buffer[sent - self._first : self._sent - self._first]
        final = insert_fills(part, ((fill.gap, fill.values) for fill in self._unsent), sent)
        if done := [fill for fill in self._unsent if fill.gap.stop <= self._sent]:
            self._unsent = [fill for fill in self._unsent if fill.gap.stop > self._sent]
            oldest = self._now - self._memory
            self._recent = [fill for fill in self._recent + done if fill.gap.start > oldest]
            reported += done
        return final

    def _result(self, parts: list[Signal], fills: list[Fill], start: int) -> Imputation:
        signal = np.concatenate(parts, dtype=self._buffer.dtype).reshape(-1, *(self._shape or ()))
        fills.sort(key=lambda fill: (fill.gap.lead, fill.gap.start))
        return Imputation(signal, self.fs, fills, start)
