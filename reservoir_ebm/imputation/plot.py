"""Draw the gaps of a recording, least trusted first. The HTML report shares order and colours."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from reservoir_ebm.core.arrays import Array, Signal, Spans
from reservoir_ebm.core.gaps import Fill
from reservoir_ebm.core.spans import as_spans, mask_of, overlapping, union, without
from reservoir_ebm.errors import InputError

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

    from reservoir_ebm.damage.finder import Damage

MEASURED = "#222b36"
# From least to most trusted. Okabe and Ito's colours, which the colour-blind can tell apart.
COLOURS = {"left_open": "#7a828c", "uncertain": "#d55e00", "kept": "#a9488a", "reliable": "#0072b2"}
CONTEXT_S = 1.5
OVERVIEW_COLUMNS, QUALITY_COLUMNS = 1000, 60
QUALITY = "#8fb9a0"
BLOCK_S, BLOCKS = 5.0, 200  # a block holds a beat or a breath; so many give the usual height
BULK, REACH = 2.0, 1.25  # usual heights: the most that the bulk strays, and what shows beyond it


def usual_height(values: Signal, fs: float, damaged: Spans) -> float:
    """A lead's median range over a few seconds, which no artefact sways."""
    block, ranges = round(BLOCK_S * fs), []
    for start in range(0, len(values), block * (len(values) // (block * BLOCKS) + 1)):
        part = values[start : start + block]
        own = damaged[overlapping(damaged, start, start + block)]
        part = part[~np.isnan(part) & ~mask_of(own - start, len(part))]
        ranges += [np.ptp(part)] if len(part) else []
    return float(np.median(ranges) or max(ranges) or 1.0) if ranges else 1.0


def view(values: Signal, height: float, trusted: Signal | None = None) -> tuple[float, float]:
    """The limits of a drawing: all of the `values`, but for what would dwarf the signal.

    `trusted` is the same with NaN in place of the damage.
    """
    if trusted is None or np.isnan(trusted).all():
        trusted = values
    if np.isnan(trusted).all():
        return 0.0, 1.0
    sides, (first, middle, last) = np.array([-1, 1]), np.nanquantile(trusted, [0.1, 0.5, 0.9])
    low, high = np.clip([first, last], *(middle + BULK * height * sides)) + REACH * height * sides
    return float(max(np.nanmin(values), low)), float(min(np.nanmax(values), high))


def quality(lost: Spans, size: int) -> Array:
    """The share of each stretch of a lead that is measured and undamaged."""
    edges = np.concatenate([[0], union(lost).ravel(), [size]])
    sound = np.r_[0, np.cumsum(np.diff(edges) * (np.arange(len(edges) - 1) % 2 == 0))]
    places = np.linspace(0, size, QUALITY_COLUMNS + 1)
    return np.diff(np.interp(places, edges, sound)) / np.diff(places)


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
    by_lead = [[fill for fill in fills if fill.gap.lead == n] for n in range(len(labels))]
    filled = [as_spans((fill.gap.start, fill.gap.stop) for fill in own) for own in by_lead]
    kept = [
        without(as_spans((each.start, each.stop) for each in damage if each.lead == n), own)
        for n, own in enumerate(filled)
    ]
    scale = [usual_height(column, fs, own) for column, own in zip(columns.T, kept, strict=True)]
    shown = sorted(
        fills,
        key=lambda f: distrust(
            f.gap.verdict, f.gap.expected_error / scale[f.gap.lead], len(f.values)
        ),
    )[:gaps]
    rows = [1.3] * len(labels) + [1.9] * -(-len(shown) // 2)
    figure = plt.figure(figsize=(11, sum(rows) + 0.8), layout="constrained")
    if "inline" in plt.get_backend():
        plt.close(figure)  # or a notebook shows it twice: as pyplot's, and as the cell's value
    grid = figure.add_gridspec(len(rows), 2, height_ratios=rows)
    for lead, label in enumerate(labels):
        axes = figure.add_subplot(grid[lead, :])
        _overview(axes, columns[:, lead], fs, by_lead[lead], kept[lead], scale[lead])
        _quality(axes, quality(union(filled[lead], kept[lead]), len(columns)))
        axes.set_ylabel(label, parse_math=False)
    for n, fill in enumerate(shown):
        axes = figure.add_subplot(grid[len(labels) + n // 2, n % 2])
        gap = fill.gap
        window = context(gap.start, gap.stop, fs, len(columns), context_s)
        _close_up(
            axes,
            columns[:, gap.lead],
            fs,
            by_lead[gap.lead],
            kept[gap.lead],
            window,
            scale[gap.lead],
        )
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


def outline(values: Signal, damaged: Spans, height: float) -> tuple[Signal, Signal, float, float]:
    """The `envelope` of a whole lead, and the limits within which to draw it."""
    at, points = envelope(values, OVERVIEW_COLUMNS)
    reach = len(values) / OVERVIEW_COLUMNS
    hurt = damaged[:, 1].searchsorted(at - reach) < damaged[:, 0].searchsorted(at + reach)
    sound = points[~np.isnan(points) & ~hurt]
    drift = float(np.ptp(np.quantile(sound, [0.1, 0.9]))) if len(sound) else 0.0
    return at, points, *view(points, max(height, drift) / 2, np.where(hurt, np.nan, points))


def _set_view(axes: "Axes", low: float, high: float) -> None:
    if high > low:
        axes.set_ylim(low - 0.05 * (high - low), high + 0.05 * (high - low))


def _quality(axes: "Axes", shares: Array) -> None:
    strip = axes.inset_axes((0, 1.02, 1, 0.2), xlim=(0, len(shares)), ylim=(0, 1))
    strip.stairs(shares, fill=True, color=QUALITY)
    strip.set_axis_off()


def _overview(
    axes: "Axes", values: Signal, fs: float, fills: list[Fill], kept: Spans, height: float
) -> None:
    at, points, low, high = outline(values, kept, height)
    _set_view(axes, low, high)
    axes.plot(at / fs, points, color=MEASURED, linewidth=0.4)
    for verdict, colour in reversed(COLOURS.items()):
        spans = [(f.gap.start / fs, len(f.values) / fs) for f in fills if f.gap.verdict == verdict]
        spans += [(a / fs, (b - a) / fs) for a, b in kept.tolist() if verdict == "kept"]
        axes.broken_barh(
            spans, (0, 1), transform=axes.get_xaxis_transform(), color=colour, alpha=0.55, zorder=3
        )
    axes.set_xlim(0, len(values) / fs)


def _close_up(
    axes: "Axes",
    values: Signal,
    fs: float,
    fills: list[Fill],
    kept: Spans,
    window: slice,
    height: float,
) -> None:
    measured = values[window].astype(np.float64)
    hurt = mask_of(kept[overlapping(kept, window.start, window.stop)] - window.start, len(measured))
    if hurt.any():
        at, points = envelope(np.where(hurt, measured, np.nan), 2 * OVERVIEW_COLUMNS)
        axes.plot((window.start + at) / fs, points, color=COLOURS["kept"], linewidth=0.9)
    measured[hurt] = np.nan
    drawn, trusted = [values[window]], measured.copy()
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
            drawn += [fill.lower[own], fill.upper[own]]
            joined = np.arange(max(start - 1, 0), min(stop + 1, len(values)))
            axes.plot(joined / fs, values[joined], color=colour, linewidth=1.2, dashes=(3, 1))
    at, points = envelope(measured, 2 * OVERVIEW_COLUMNS)
    axes.plot((window.start + at) / fs, points, color=MEASURED, linewidth=0.9)
    axes.set_xlim(window.start / fs, window.stop / fs)
    _set_view(axes, *view(np.concatenate(drawn), height, trusted))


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
