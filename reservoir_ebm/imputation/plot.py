"""Draw the gaps of a recording with Matplotlib, least trusted first."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from reservoir_ebm.core.arrays import Signal
from reservoir_ebm.core.gaps import Fill
from reservoir_ebm.core.spans import as_spans, without
from reservoir_ebm.errors import InputError
from reservoir_ebm.imputation import drawing
from reservoir_ebm.imputation.drawing import COLOURS, MEASURED, QUALITY, LeadDrawing, Stretch

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

    from reservoir_ebm.core.findings import Damage

CONTEXT_S = drawing.CONTEXT_S


def plot_fills(
    signal: Signal,
    fs: float,
    fills: Sequence[Fill],
    damage: Sequence["Damage"] = (),
    *,
    gaps: int = 6,
    context_s: float = CONTEXT_S,
    leads: Sequence[str] | None = None,
    unit: str = "",
) -> "Figure":
    """Each lead of a filled `signal`, its quality over time, and the least trusted `gaps`."""
    import matplotlib.pyplot as plt

    columns = signal.reshape(len(signal), -1)
    labels = list(leads or (f"lead {n}" for n in range(columns.shape[1])))
    if len(labels) != columns.shape[1] or gaps < 0 or not context_s > 0:
        raise InputError("plot needs one name a lead, gaps of 0 or more, and context_s above 0")
    drawn = []
    for n, column in enumerate(columns.T):
        gapped = [
            Stretch(f.gap.start, f.gap.stop, f.gap.verdict, f) for f in fills if f.gap.lead == n
        ]
        damaged = as_spans((span.start, span.stop) for span in damage if span.lead == n)
        kept = without(damaged, as_spans(stretch[:2] for stretch in gapped)).tolist()
        drawn.append(LeadDrawing(column, fs, gapped + [Stretch(a, b, "kept") for a, b in kept]))
    shown = sorted(
        (fill.gap for fill in fills),
        key=lambda g: drawn[g.lead].distrust(g.verdict, g.expected_error, g.stop - g.start),
    )[:gaps]
    rows = [1.3] * len(labels) + [1.9] * -(-len(shown) // 2)
    figure = plt.figure(figsize=(11, sum(rows) + 0.8), layout="constrained")
    if "inline" in plt.get_backend():
        plt.close(figure)  # or a notebook shows it twice: as pyplot's, and as the cell's value
    grid = figure.add_gridspec(len(rows), 2, height_ratios=rows)
    for lead, label in enumerate(labels):
        axes = figure.add_subplot(grid[lead, :])
        _overview(axes, drawn[lead])
        axes.set_ylabel(label, parse_math=False)
    for n, gap in enumerate(shown):
        axes = figure.add_subplot(grid[len(labels) + n // 2, n % 2])
        _close_up(axes, drawn[gap.lead].close_up(gap.start, gap.stop, context_s), fs)
        title = f"{labels[gap.lead]}: {(gap.stop - gap.start) / fs:.3g} s, "
        title += gap.verdict.replace("_", " ")
        if gap.verdict != "left_open":
            title += f", expected error {gap.expected_error:.2g} {unit}"
        axes.set_title(title, loc="left", fontsize=10, color=COLOURS[gap.verdict], parse_math=False)
    for axes in figure.axes:
        axes.spines[["top", "right"]].set_visible(False)
        axes.tick_params(labelsize=8)
        axes.ticklabel_format(useOffset=False, style="plain")
    figure.supxlabel("time (s)", fontsize=9)
    _legend(figure)
    return figure


def _set_view(axes: "Axes", low: float, high: float) -> None:
    if high > low:
        axes.set_ylim(low - 0.05 * (high - low), high + 0.05 * (high - low))


def _overview(axes: "Axes", lead: LeadDrawing) -> None:
    (at, points, limits), fs = lead.overview(), lead.fs
    axes.plot(at / fs, points, color=MEASURED, linewidth=0.4)
    for verdict, colour in reversed(COLOURS.items()):
        spans = [(a / fs, (b - a) / fs) for a, b, kind, _ in lead.stretches if kind == verdict]
        axes.broken_barh(
            spans, (0, 1), transform=axes.get_xaxis_transform(), color=colour, alpha=0.55, zorder=3
        )
    axes.set_xlim(0, len(lead.values) / fs)
    _set_view(axes, *limits)
    shares = drawing.quality(lead.lost, len(lead.values))
    strip = axes.inset_axes((0, 1.02, 1, 0.2), xlim=(0, len(shares)), ylim=(0, 1))
    strip.stairs(shares, fill=True, color=QUALITY)
    strip.set_axis_off()


def _close_up(axes: "Axes", view: drawing.CloseUp, fs: float) -> None:
    def points(values: Signal) -> tuple[Signal, Signal]:
        at, some = drawing.envelope(values, 2 * drawing.OVERVIEW_COLUMNS)
        return (view.window.start + at) / fs, some

    for start, stop, kind, _ in view.stretches:
        axes.axvspan((start - 1) / fs, stop / fs, color=COLOURS[kind], alpha=0.08, linewidth=0)
    for kind, (lower, upper) in view.bands.items():
        axes.fill_between(*points(lower), points(upper)[1], color=COLOURS[kind], alpha=0.25, lw=0)
    for kind, line in view.lines.items():
        style = "-" if kind == "kept" else (0, (3, 1))
        axes.plot(*points(line), color=COLOURS[kind], linewidth=1.1, linestyle=style)
    axes.plot(*points(view.measured), color=MEASURED, linewidth=0.9)
    axes.set_xlim(view.window.start / fs, view.window.stop / fs)
    _set_view(axes, *view.limits)


def _legend(figure: "Figure") -> None:
    from matplotlib.lines import Line2D
    from matplotlib.patches import Patch

    entries = [
        Line2D([], [], color=MEASURED, label="measured"),
        Line2D([], [], color=COLOURS["reliable"], dashes=(3, 1), label="filled, reliable"),
        Line2D([], [], color=COLOURS["uncertain"], dashes=(3, 1), label="filled, uncertain"),
        Patch(color=COLOURS["reliable"], alpha=0.25, label="90% interval"),
        Patch(color=COLOURS["left_open"], alpha=0.25, label="left open"),
        Line2D([], [], color=COLOURS["kept"], label="damaged, kept"),
        Patch(color=QUALITY, label="share measured"),
    ]
    figure.legend(handles=entries, loc="outside upper center", ncols=7, frameon=False, fontsize=8.5)
