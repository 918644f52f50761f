"""A gap report as one offline HTML page: plain SVG, no script, and nothing about the patient."""

from typing import Any

import numpy as np

from reservoir_ebm.core.arrays import Signal
from reservoir_ebm.core.findings import Finding
from reservoir_ebm.imputation import drawing
from reservoir_ebm.imputation.drawing import LeadDrawing, Stretch
from reservoir_ebm.imputation.gap_report import GapReport, earlier_fills
from reservoir_ebm.reports.gaps.labels import lead_labels, unit_labels
from reservoir_ebm.reports.pages import band, path, polyline, render
from reservoir_ebm.signals.kind import KindName
from reservoir_ebm.signals.kinds import KINDS

MAX_DRAWN = 5000
WIDTH, HEIGHT = 1000, 300  # of every drawing, in its own units
CARD_COLUMNS = 200
MEANINGS = {
    "left_open": "Still missing: too long, or too little signal around it.",
    "uncertain": "Filled, but its beats may be wrong or invented.",
    "kept": "Damaged, and left as it is. A real pause is flat too.",
    "reliable": "Filled, and probably close to what was lost. Still not a measurement.",
}


def render_page(report: GapReport, model: str) -> str:
    """The page, for a report that the named model made."""
    recording = report.recording
    leads, labels = _leads(report), lead_labels(recording)
    ranked = sorted(
        report.findings,
        key=lambda f: leads[f.lead].distrust(f.verdict, f.expected_error, f.stop - f.start),
    )
    return render(
        "gap_report",
        colours=drawing.COLOURS | {"measured": drawing.MEASURED, "quality": drawing.QUALITY},
        meanings=MEANINGS,
        report=report,
        counts=report.counts(),
        model=model,
        fs=recording.fs,
        seconds=len(recording.signal) / recording.fs,
        ticks=_ticks(len(recording.signal) / recording.fs),
        labels=labels,
        kinds=[kind.upper() if len(kind) == 3 else kind for kind in dict.fromkeys(recording.kinds)],
        units=unit_labels(recording),
        earlier=sum(stretch.kind == "earlier" for lead in leads for stretch in lead.stretches),
        overviews=[_overview(lead, n, ranked) for n, lead in enumerate(leads)],
        cards=(_card(leads[f.lead], f, recording.kinds[f.lead]) for f in ranked[:MAX_DRAWN]),
        undrawn=len(ranked[MAX_DRAWN:]),
        box=f"0 0 {WIDTH} {HEIGHT}",
        clock=_clock,
        lasting=_lasting,
        amount=_amount,
    )


def _leads(report: GapReport) -> list[LeadDrawing]:
    recording = report.recording
    fills = {(fill.gap.lead, fill.gap.start): fill for fill in report.fills}
    stretches: list[list[Stretch]] = [[] for _ in recording.leads]
    for f in report.findings:
        stretches[f.lead].append(Stretch(f.start, f.stop, f.verdict, fills.get((f.lead, f.start))))
    for lead, start, stop in earlier_fills(recording):
        stretches[lead].append(Stretch(start, stop, "earlier"))
    return [
        LeadDrawing(recording.signal[:, n], recording.fs, some) for n, some in enumerate(stretches)
    ]


def _overview(lead: LeadDrawing, n: int, ranked: list[Finding]) -> dict[str, Any]:
    size, (at, values, limits) = len(lead.values), lead.overview()
    shares = drawing.quality(lead.lost, size)
    steps = np.repeat(np.linspace(0, WIDTH, len(shares) + 1), 2)
    # Many gaps may share a pixel. It shows, and links to, the least trusted of them.
    marks: dict[int, dict[str, Any]] = {}
    ranks = [(rank + 1, f.start, f.stop, f.verdict) for rank, f in enumerate(ranked) if f.lead == n]
    ranks += [(0, *stretch[:3]) for stretch in lead.stretches if stretch.kind == "earlier"]
    for rank, start, stop, kind in ranks:
        x, width = start * WIDTH / size, max((stop - start) * WIDTH / size, 2)
        mark = {"x": round(x, 1), "width": round(width, 1), "kind": kind}
        marks.setdefault(int(x), mark | {"rank": rank if rank <= MAX_DRAWN else 0})
    return {
        "trace": path(at * WIDTH / size, _y(values, *limits)),
        "quality": polyline(steps, HEIGHT * np.r_[1, 1 - np.repeat(shares, 2), 1]) + "z",
        "share": float(shares.mean()),
        "marks": [*marks.values()][::-1],
    }


def _card(lead: LeadDrawing, finding: Finding, kind: KindName) -> dict[str, Any]:
    view = lead.close_up(finding.start, finding.stop, drawing.CONTEXT_S * KINDS[kind].slowness)
    window, size, (low, high) = view.window, len(view.measured), view.limits

    def points(values: Signal) -> tuple[Signal, Signal]:
        at, some = drawing.envelope(values, CARD_COLUMNS)
        return at * WIDTH / size, _y(some, low, high)

    return {
        "finding": finding,
        "from_s": window.start / lead.fs,
        "to_s": window.stop / lead.fs,
        "range": high - low,
        "x": round((finding.start - window.start - 0.5) * WIDTH / size),
        "width": max(round((finding.stop - finding.start) * WIDTH / size), 3),
        "measured": path(*points(view.measured)),
        "replaced": path(*points(view.replaced)),
        "lines": {kind: path(*points(values)) for kind, values in view.lines.items()},
        "bands": {kind: band(*points(a), points(b)[1]) for kind, (a, b) in view.bands.items()},
    }


def _y(values: Signal, low: float, high: float) -> Signal:
    share = (values - low) / (high - low) if high > low else values * 0 + 0.5
    return HEIGHT * np.clip(0.95 - 0.9 * share, -0.03, 1.03)


def _ticks(seconds: float) -> list[float]:
    round_steps = (1, 2, 5, 10, 30, 60, 120, 300, 600, 1800, 3600, 10800, 21600, 86400, 172800)
    step = next((step for step in round_steps if seconds / step <= 9), 604800)
    return [float(at) for at in range(0, int(0.95 * seconds) + 1, step)]


def _clock(seconds: float, decimals: int = 0) -> str:
    """Time from the start of the recording, such as 1:02:03.5."""
    minutes, rest = divmod(round(seconds, decimals), 60)
    hours, minutes = divmod(int(minutes), 60)
    tail = f"{rest:0{decimals + 3 if decimals else 2}.{decimals}f}"
    return f"{hours}:{minutes:02}:{tail}" if hours else f"{minutes}:{tail}"


def _lasting(seconds: float) -> str:
    for unit, size, up_to in (("ms", 0.001, 0.1), ("s", 1, 120), ("min", 60, 7200)):
        if 0 < seconds < up_to:
            return f"{seconds / size:.3g} {unit}"
    return f"{seconds / 3600:.3g} h" if seconds else "0 s"


def _amount(value: float) -> str:
    return np.format_float_positional(value, precision=2, fractional=False, trim="-")
