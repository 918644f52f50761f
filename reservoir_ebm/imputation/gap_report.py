"""Fill a recording as its file asks to be filled, and account for every gap and suspect stretch."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from reservoir_ebm.core.findings import Damage, Finding, findings_of
from reservoir_ebm.core.gaps import Fill
from reservoir_ebm.core.spans import find_spans
from reservoir_ebm.recordings import Recording

if TYPE_CHECKING:
    from reservoir_ebm.imputation.imputer import Imputer


@dataclass(frozen=True, eq=False)
class GapReport:
    """`findings` are by lead and then time. `fills` are those to write, with no gap left open."""

    recording: Recording
    findings: list[Finding] = field(repr=False)
    fills: list[Fill] = field(repr=False)

    @classmethod
    def of(
        cls, recording: Recording, damage: Sequence[Damage], fills: Sequence[Fill]
    ) -> "GapReport":
        filled = [fill for fill in fills if fill.gap.verdict != "left_open"]
        return cls(recording, findings_of(damage, fills), filled)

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
    progress: Callable[[int, int], None] | None = None,
    **options: Any,
) -> GapReport:
    """As `model.impute(recording)`, with no copy of the signal, and with the findings listed."""
    from reservoir_ebm.imputation.request import Request  # it brings PyTorch

    request = Request.of(recording, None, **options)
    return GapReport.of(recording, request.damage or (), model.fills(request, progress)[0])


def earlier_fills(recording: Recording) -> list[tuple[int, int, int]]:
    """`(lead, start, stop)` of each span that the file already marks as filled."""
    return [
        (lead, start, stop)
        for lead, mask in enumerate(recording.filled.T)
        for start, stop in find_spans(mask.__getitem__, len(mask)).tolist()
    ]
