"""Draw the gaps of a recording, least trusted first. The HTML report shares order and colours."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from reservoir_ebm.core.arrays import Signal
from reservoir_ebm.core.gaps import Fill
from reservoir_ebm.errors import InputError

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


MEASURED = "#222b36"
# From least to most trusted. Okabe and Ito's colours, which the colour-blind can tell apart.
COLOURS = {"left_open": "#7a828c", "uncertain": "#d55e00", "kept": "#a9488a", "reliable": "#0072b2"}
CONTEXT_S = 1.5
OVERVIEW_COLUMNS = 1000


def heights(signal: Signal) -> Signal:
    """(samples, leads) -> (leads,): each lead's usual range, to compare errors across leads."""
    spread = signal[:: len(signal) // 100_000 + 1]
    columns = [column[~np.isnan(column)] for column in spread.T]
    return np.array([(np.ptp(np.percentile(c, [1, 99])) if len(c) else 0) or 1.0 for c in columns])


def distrust(verdict: str, relative_error: float, samples: int) -> tuple[int, float, int]:
    """Sorts the least trusted first: by verdict, then by expected error, then by length."""
    return list(COLOURS).index(verdict), -float(np.nan_to_num(relative_error)), -samples


def context(start: int, stop: int, fs: float, size: int, context_s: float = CONTEXT_S) -> slice:
    """The samples to draw for one gap."""
    margin = max(round(context_s * fs), (stop - start) // 4)
    return slice(max(0, start - margin), min(size, stop + margin))


def envelope(values: Signal, columns: int) -> tuple[Signal, Signal]:
    """At most two points a column, the least and the greatest, so that no peak is lost."""
    if len(values) <= 2 * columns:
        return np.arange(len(values), dtype=np.float64), values
    edges = np.linspace(0, len(values), columns, endpoint=False).astype(np.int64)
    low, high = np.fmin.reduceat(values, edges), np.fmax.reduceat(values, edges)
    falling = values[edges] > values[np.append(edges[1:], len(values)) - 1]
    pairs = np.column_stack([np.where(falling, high, low), np.where(falling, low, high)])
    return (edges[:, None] + np.array([0, 0.5]) * len(values) / columns).ravel(), pairs.ravel()


def plot_fills(
    signal: Signal,
    fs: float,
    fills: Sequence[Fill],
    *,
    gaps: int = 6,
    context_s: float = CONTEXT_S,
    leads: Sequence[str] | None = None,
    unit: str = "",
) -> "Figure":
    """An overview of each lead of a filled `signal`, then the `gaps` least trusted gaps."""
    import matplotlib.pyplot as plt

    columns = signal.reshape(len(signal), -1)
    labels = list(leads or (f"lead {n}" for n in range(columns.shape[1])))
    if len(labels) != columns.shape[1] or gaps < 0 or not context_s > 0:
        raise InputError("plot needs one name a lead, gaps of 0 or more, and context_s above 0")
    scale = heights(columns)
    shown = sorted(
        fills,
        key=lambda f: distrust(
            f.gap.verdict, f.gap.expected_error / scale[f.gap.lead], len(f.values)
        ),
    )[:gaps]
    rows = [1.0] * len(labels) + [1.9] * -(-len(shown) // 2)
    figure = plt.figure(figsize=(11, sum(rows) + 0.8), layout="constrained")
    if "inline" in plt.get_backend():
        plt.close(figure)  # or a notebook shows it twice: as pyplot's, and as the cell's value
    grid = figure.add_gridspec(len(rows), 2, height_ratios=rows)
    by_lead = [[fill for fill in fills if fill.gap.lead == n] for n in range(len(labels))]
    for lead, label in enumerate(labels):
        axes = figure.add_subplot(grid[lead, :])
        _overview(axes, columns[:, lead], fs, by_lead[lead])
        axes.set_ylabel(label, parse_math=False)
    for n, fill in enumerate(shown):
        axes = figure.add_subplot(grid[len(labels) + n // 2, n % 2])
        gap = fill.gap
        window = context(gap.start, gap.stop, fs, len(columns), context_s)
        _close_up(axes, columns[:, gap.lead], fs, by_lead[gap.lead], window)
        title = f"{labels[gap.lead]}: {len(fill.values) / fs:.3g} s, "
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


def _overview(axes: "Axes", values: Signal, fs: float, fills: list[Fill]) -> None:
    at, points = envelope(values, OVERVIEW_COLUMNS)
    axes.plot(at / fs, points, color=MEASURED, linewidth=0.4)
    for verdict, colour in reversed(COLOURS.items()):
        spans = [(f.gap.start / fs, len(f.values) / fs) for f in fills if f.gap.verdict == verdict]
        axes.broken_barh(
            spans, (0, 1), transform=axes.get_xaxis_transform(), color=colour, alpha=0.7, zorder=3
        )
    axes.set_xlim(0, len(values) / fs)


def _close_up(axes: "Axes", values: Signal, fs: float, fills: list[Fill], window: slice) -> None:
    measured = values[window].astype(np.float64)
    for fill in fills:
        start, stop = max(fill.gap.start, window.start), min(fill.gap.stop, window.stop)
        if start >= stop:
            continue
        colour = COLOURS[fill.gap.verdict]
        measured[start - window.start : stop - window.start] = np.nan
        axes.axvspan((start - 1) / fs, stop / fs, color=colour, alpha=0.08, linewidth=0)
        if fill.gap.verdict != "left_open":
            own = slice(start - fill.gap.start, stop - fill.gap.start)
            times = np.arange(start, stop) / fs
            axes.fill_between(
                times, fill.lower[own], fill.upper[own], color=colour, alpha=0.25, linewidth=0
            )
            joined = np.arange(max(start - 1, 0), min(stop + 1, len(values)))
            axes.plot(joined / fs, values[joined], color=colour, linewidth=1.2, dashes=(3, 1))
    at, points = envelope(measured, 2 * OVERVIEW_COLUMNS)
    axes.plot((window.start + at) / fs, points, color=MEASURED, linewidth=0.9)
    axes.set_xlim(window.start / fs, window.stop / fs)


def _legend(figure: "Figure") -> None:
    from matplotlib.lines import Line2D
    from matplotlib.patches import Patch

    entries = [
        Line2D([], [], color=MEASURED, label="measured"),
        Line2D([], [], color=COLOURS["reliable"], dashes=(3, 1), label="filled, reliable"),
        Line2D([], [], color=COLOURS["uncertain"], dashes=(3, 1), label="filled, uncertain"),
        Patch(color=COLOURS["reliable"], alpha=0.25, label="90% interval"),
        Patch(color=COLOURS["left_open"], alpha=0.25, label="left open"),
    ]
    figure.legend(handles=entries, loc="outside upper center", ncols=5, frameon=False, fontsize=9)
