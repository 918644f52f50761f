"""What is wrong with a recording, and what was done about it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from reservoir_ebm.core.gaps import Fill
from reservoir_ebm.core.spans import as_spans, overlapping, without

SUSPECT, ARTEFACTS = ("flat", "clipped"), ("lead_off", "artefact")  # causes of `Damage`


@dataclass(frozen=True, order=True)
class Damage:
    """Samples `start` up to but not including `stop` of one lead are there, but are no use.

    The `cause` is `flat`, `clipped`, `lead_off` (it varies but holds no heart), `artefact` (its
    waveform is drowned, though beats may show through), or `marked` (by the user).
    """

    lead: int
    start: int
    stop: int
    cause: str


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


def findings_of(damage: Sequence[Damage], fills: Sequence[Fill]) -> list[Finding]:
    """By lead and then time."""
    findings = []
    for lead in {span.lead for span in damage} | {fill.gap.lead for fill in fills}:
        damaged = [span for span in damage if span.lead == lead]
        spans = as_spans((span.start, span.stop) for span in damaged)
        gaps = [fill.gap for fill in fills if fill.gap.lead == lead]
        for gap in gaps:
            inside = damaged[overlapping(spans, gap.start, gap.stop)]
            cause = inside[0].cause if inside else "missing"
            error, energy = float(gap.expected_error), float(gap.energy)
            findings.append(Finding(lead, gap.start, gap.stop, cause, gap.verdict, error, energy))
        for start, stop in without(spans, as_spans((gap.start, gap.stop) for gap in gaps)).tolist():
            findings += [
                Finding(lead, max(span.start, start), min(span.stop, stop), span.cause, "kept")
                for span in damaged[overlapping(spans, start, stop)]
            ]
    return sorted(findings)
