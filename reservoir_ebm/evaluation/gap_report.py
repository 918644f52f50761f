"""Fill a recording as its file asks to be filled, and account for every gap and suspect stretch."""

import math
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np

from reservoir_ebm.core.arrays import Mask
from reservoir_ebm.core.gaps import MAX_GAP_S, Fill
from reservoir_ebm.core.spans import find_spans, spans_of
from reservoir_ebm.recordings import Recording

if TYPE_CHECKING:
    from reservoir_ebm.imputation.imputer import Imputer


@dataclass(frozen=True, order=True)
class Finding:
    """A gap or a suspect stretch. `cause` is missing, flat or clipped; `verdict` may be `kept`."""

    lead: int
    start: int
    stop: int
    cause: str
    verdict: str
    expected_error: float = math.nan
    energy: float = math.nan


@dataclass(frozen=True, eq=False)
class GapReport:
    """`findings` are by lead and then time. `fills` are those to write, with no gap left open."""

    recording: Recording
    findings: list[Finding] = field(repr=False)
    fills: list[Fill] = field(repr=False)

    def counts(self) -> Counter[str]:
        """Findings by verdict."""
        return Counter(finding.verdict for finding in self.findings)

    def seconds(self, *verdicts: str) -> float:
        """The length of the findings with these verdicts, summed over leads."""
        lengths = (f.stop - f.start for f in self.findings if f.verdict in verdicts)
        return sum(lengths) / self.recording.fs


def fill_recording(
    recording: Recording,
    model: "Imputer",
    *,
    max_gap_s: float = MAX_GAP_S,
    fill_suspect: bool = False,
    progress: Callable[[int, int], None] | None = None,
) -> GapReport:
    """Fill what the file lacks; flat and clipped stretches too, but only with `fill_suspect`.

    Neither those nor earlier fills inform a fill. To save a copy of a long signal, its suspect
    samples are changed during the call and put back, so no other thread may be reading it.
    """
    count, longest = len(recording.leads), round(max_gap_s * recording.fs)
    suspects = [
        Finding(n, *span, "kept") for n in range(count) for span in recording.suspect_spans(n)
    ]
    opened = [s for s in suspects if fill_suspect and s.stop - s.start <= longest]
    with _opening(recording, suspects, opened):
        fills = model.fill_gaps(
            recording.signal,
            recording.fs,
            max_gap_s=max_gap_s,
            untrusted=_untrusted(recording, suspects),
            progress=progress,
        )
    findings, replaced = [], set()
    waiting = iter(opened)
    suspect = next(waiting, None)
    for gap in (fill.gap for fill in fills):
        inside = []
        while suspect and (suspect.lead, suspect.stop) <= (gap.lead, gap.stop):
            inside.append(suspect)
            suspect = next(waiting, None)
        if gap.verdict != "left_open":
            replaced.update(inside)
            cause = inside[0].cause if inside else "missing"
            error, energy = float(gap.expected_error), float(gap.energy)
            findings.append(
                Finding(gap.lead, gap.start, gap.stop, cause, gap.verdict, error, energy)
            )
            continue
        still_open = spans_of(~recording.suspect[gap.start : gap.stop, gap.lead]) + gap.start
        findings += [
            Finding(gap.lead, a, b, "missing", "left_open") for a, b in still_open.tolist()
        ]
    findings += [suspect for suspect in suspects if suspect not in replaced]
    return GapReport(
        recording, sorted(findings), [f for f in fills if f.gap.verdict != "left_open"]
    )


def earlier_fills(recording: Recording) -> list[tuple[int, int, int]]:
    """`(lead, start, stop)` of each span that the file already marks as filled."""
    return [
        (lead, start, stop)
        for lead, mask in enumerate(recording.filled.T)
        for start, stop in find_spans(mask.__getitem__, len(mask)).tolist()
    ]


def _untrusted(recording: Recording, suspects: list[Finding]) -> Mask | None:
    spans = earlier_fills(recording) + [(s.lead, s.start, s.stop) for s in suspects]
    if not spans:
        return None
    # Set span by span: the pages of zeros that are never written take no memory.
    mask = np.zeros(recording.signal.shape, dtype=bool, order="F")
    for lead, start, stop in spans:
        mask[start:stop, lead] = True
    return mask


@contextmanager
def _opening(
    recording: Recording, suspects: list[Finding], opened: list[Finding]
) -> Iterator[None]:
    """Make gaps of the `opened` suspects, and of no other: WFDB's clipped samples can be NaN."""
    to_open, saved = set(opened), []
    try:
        for suspect in suspects:
            view = recording.signal[suspect.start : suspect.stop, suspect.lead]
            if suspect in to_open or np.isnan(view).any():
                saved.append((view, view.copy()))
                view[:] = np.nan if suspect in to_open else 0
        yield
    finally:
        for view, values in saved:
            view[:] = values
