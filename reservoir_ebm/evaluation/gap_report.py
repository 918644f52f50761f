"""Fill a recording as its file asks to be filled, and account for every gap and suspect stretch."""

import math
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from reservoir_ebm.core.gaps import Fill
from reservoir_ebm.core.spans import as_spans, find_spans, overlapping, without
from reservoir_ebm.recordings import Recording

if TYPE_CHECKING:
    from reservoir_ebm.damage.finder import Damage
    from reservoir_ebm.imputation.imputer import Imputer


@dataclass(frozen=True, order=True)
class Finding:
    """A gap or a damaged stretch. `cause` is `missing` or a `Damage`'s; `verdict` may be `kept`."""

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

    @classmethod
    def of(
        cls, recording: Recording, damage: Sequence["Damage"], fills: Sequence[Fill]
    ) -> "GapReport":
        findings = []
        for lead in range(len(recording.leads)):
            suspects = [(d.start, d.stop, d.cause) for d in damage if d.lead == lead]
            spans = as_spans(each[:2] for each in suspects)
            own = [fill.gap for fill in fills if fill.gap.lead == lead]
            for gap in own:
                inside = suspects[overlapping(spans, gap.start, gap.stop)]
                cause = inside[0][2] if inside else "missing"
                error, energy = float(gap.expected_error), float(gap.energy)
                findings.append(
                    Finding(lead, gap.start, gap.stop, cause, gap.verdict, error, energy)
                )
            done = as_spans((gap.start, gap.stop) for gap in own)
            for start, stop in without(spans, done).tolist():
                for first, last, cause in suspects[overlapping(spans, start, stop)]:
                    findings.append(
                        Finding(lead, max(first, start), min(last, stop), cause, "kept")
                    )
        return cls(recording, sorted(findings), [f for f in fills if f.gap.verdict != "left_open"])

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
    max_gap_s: float | None = None,
    fill_suspect: bool = False,
    progress: Callable[[int, int], None] | None = None,
    fill_artefacts: bool = False,
    marked: Sequence[tuple[float, float]] = (),
) -> GapReport:
    """As `model.impute(recording)`, with no copy of the signal, and with the findings listed."""
    from reservoir_ebm.imputation.request import Request  # it brings PyTorch

    request = Request.of(
        recording, None, max_gap_s, fill_suspect, fill_artefacts=fill_artefacts, marked=marked
    )
    fills = model.fills(request, progress)
    return GapReport.of(recording, request.damage or (), fills)


def earlier_fills(recording: Recording) -> list[tuple[int, int, int]]:
    """`(lead, start, stop)` of each span that the file already marks as filled."""
    return [
        (lead, start, stop)
        for lead, mask in enumerate(recording.filled.T)
        for start, stop in find_spans(mask.__getitem__, len(mask)).tolist()
    ]
