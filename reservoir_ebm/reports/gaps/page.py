"""A gap report as one offline HTML page: plain SVG, no script, and nothing about the patient."""

from bisect import bisect_left, bisect_right
from dataclasses import dataclass
from importlib.resources import files
from typing import Any

import jinja2
import numpy as np

from reservoir_ebm.core.arrays import Signal, Spans
from reservoir_ebm.core.gaps import Fill
from reservoir_ebm.core.spans import as_spans, spans_of
from reservoir_ebm.evaluation.gap_report import Finding, GapReport, earlier_fills
from reservoir_ebm.imputation import plot
from reservoir_ebm.recordings import Recording
from reservoir_ebm.reports.gaps.labels import lead_labels, unit_labels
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


@dataclass(frozen=True)
class _Span:
    start: int
    stop: int
    kind: str  # a verdict, or "earlier"
    fill: Fill | None = None


def render_page(report: GapReport, model: str) -> str:
    """The page, for a report that the named model made."""
    recording = report.recording
    spans, labels = _spans(report), lead_labels(recording)
    lost = [as_spans((span.start, span.stop) for span in own) for own in spans]
    scale = [
        plot.usual_height(column, recording.fs, own)
        for column, own in zip(recording.signal.T, lost, strict=True)
    ]
    ranked = sorted(
        report.findings,
        key=lambda f: plot.distrust(f.verdict, f.expected_error / scale[f.lead], f.stop - f.start),
    )
    folder = files(__package__) / "templates"
    environment = jinja2.Environment(autoescape=True, trim_blocks=True, lstrip_blocks=True)
    environment.filters.update(clock=_clock, lasting=_lasting, amount=_amount)
    return environment.from_string((folder / "gap_report.html.jinja").read_text("utf-8")).render(
        style=(folder / "gap_report.css").read_text("utf-8"),
        colours=plot.COLOURS | {"measured": plot.MEASURED, "quality": plot.QUALITY},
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
        earlier=sum(span.kind == "earlier" for some in spans for span in some),
        overviews=[
            _overview(recording, n, ranked, spans[n], lost[n], scale[n]) for n in range(len(labels))
        ],
        cards=(_card(recording, f, spans[f.lead], scale[f.lead]) for f in ranked[:MAX_DRAWN]),
        undrawn=len(ranked[MAX_DRAWN:]),
        box=f"0 0 {WIDTH} {HEIGHT}",
    )


def _spans(report: GapReport) -> list[list[_Span]]:
    """For each lead, in order, every span that is not plain measurement."""
    fills = {(fill.gap.lead, fill.gap.start): fill for fill in report.fills}
    spans: list[list[_Span]] = [[] for _ in report.recording.leads]
    for f in report.findings:
        spans[f.lead].append(_Span(f.start, f.stop, f.verdict, fills.get((f.lead, f.start))))
    for lead, start, stop in earlier_fills(report.recording):
        spans[lead].append(_Span(start, stop, "earlier"))
    return [sorted(some, key=lambda span: span.start) for some in spans]


def _overview(
    recording: Recording,
    lead: int,
    ranked: list[Finding],
    spans: list[_Span],
    lost: Spans,
    height: float,
) -> dict[str, Any]:
    size = len(recording.signal)
    at, values, low, high = plot.outline(recording.signal[:, lead], lost, height)
    shares = plot.quality(lost, size)
    steps = np.repeat(np.linspace(0, WIDTH, len(shares) + 1), 2)
    # Many gaps may share a pixel. It shows, and links to, the least trusted of them.
    marks: dict[int, dict[str, Any]] = {}
    own = [
        (rank + 1, f.start, f.stop, f.verdict) for rank, f in enumerate(ranked) if f.lead == lead
    ]
    own += [(0, span.start, span.stop, span.kind) for span in spans if span.kind == "earlier"]
    for rank, start, stop, kind in own:
        x, width = start * WIDTH / size, max((stop - start) * WIDTH / size, 2)
        mark = {"x": round(x, 1), "width": round(width, 1), "kind": kind}
        marks.setdefault(int(x), mark | {"rank": rank if rank <= MAX_DRAWN else 0})
    return {
        "trace": _path(at * WIDTH / size, _y(values, low, high)),
        "quality": _polyline(steps, HEIGHT * np.r_[1, 1 - np.repeat(shares, 2), 1]) + "z",
        "share": float(shares.mean()),
        "marks": [*marks.values()][::-1],
    }


def _card(
    recording: Recording, finding: Finding, spans: list[_Span], height: float
) -> dict[str, Any]:
    column = recording.signal[:, finding.lead]
    context_s = plot.CONTEXT_S * KINDS[recording.kinds[finding.lead]].slowness
    window = plot.context(finding.start, finding.stop, recording.fs, len(column), context_s)
    size = window.stop - window.start
    near = spans[
        bisect_right(spans, window.start, key=lambda span: span.stop) : bisect_left(
            spans, window.stop, key=lambda span: span.start
        )
    ]
    whole = column[window].copy()
    shown, lower, upper = (
        {kind: np.full_like(whole, np.nan) for kind in {s.kind for s in near} - {"left_open"}}
        for _ in range(3)
    )
    places = [slice(max(s.start - window.start, 0), min(s.stop - window.start, size)) for s in near]
    for span, here in zip(near, places, strict=True):
        if span.fill:
            own = slice(
                here.start + window.start - span.start, here.stop + window.start - span.start
            )
            whole[here] = span.fill.values[own]
            lower[span.kind][here], upper[span.kind][here] = (
                span.fill.lower[own],
                span.fill.upper[own],
            )
    measured = whole.copy()
    for span, here in zip(near, places, strict=True):
        measured[here] = np.nan
        if span.kind in shown:
            reach = span.kind != "kept"  # a fill is drawn one sample on, to meet the measured line
            joined = slice(max(here.start - reach, 0), here.stop + reach)
            shown[span.kind][joined] = whole[joined]
    low, high = plot.view(
        np.concatenate([whole, *lower.values(), *upper.values()]), height, measured
    )
    replaced = np.where(whole != column[window], column[window], np.nan)

    def points(values: Signal) -> tuple[Signal, Signal]:
        at, some = plot.envelope(values, CARD_COLUMNS)
        return at * WIDTH / size, _y(some, low, high)

    return {
        "finding": finding,
        "from_s": window.start / recording.fs,
        "to_s": window.stop / recording.fs,
        "range": high - low,
        "x": round((finding.start - window.start - 0.5) * WIDTH / size),
        "width": max(round((finding.stop - finding.start) * WIDTH / size), 3),
        "measured": _path(*points(measured)),
        "replaced": _path(*points(replaced)),
        "lines": {kind: _path(*points(values)) for kind, values in shown.items()},
        "bands": {kind: _band(*points(lower[kind]), *points(upper[kind])) for kind in shown},
    }


def _y(values: Signal, low: float, high: float) -> Signal:
    share = (values - low) / (high - low) if high > low else values * 0 + 0.5
    return HEIGHT * np.clip(0.95 - 0.9 * share, -0.03, 1.03)


def _runs(y: Signal) -> list[slice]:
    return [slice(start, stop) for start, stop in spans_of(~np.isnan(y)).tolist()]


def _polyline(x: Signal, y: Signal) -> str:
    """In whole steps from each point to the next, which are the shortest to write."""
    corners = np.rint(np.column_stack([x, y])).astype(int)
    moves = " ".join(map(str, np.diff(corners, axis=0).ravel().tolist())).replace(" -", "-")
    return f"M{corners[0, 0]} {corners[0, 1]}l{moves or '1 0'}"


def _path(x: Signal, y: Signal) -> str:
    return "".join(_polyline(x[run], y[run]) for run in _runs(y))


def _band(x: Signal, lower: Signal, _: Signal, upper: Signal) -> str:
    outlines = (
        (np.r_[x[run], x[run][::-1]], np.r_[lower[run], upper[run][::-1]])
        for run in _runs(lower + upper)
    )
    return "".join(_polyline(*outline) + "z" for outline in outlines)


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
