"""The report's pictures: errors, trends, and the paper's Figures 1 to 3."""

from collections.abc import Sequence
from textwrap import fill
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import NullLocator

from reservoir_ebm.reports.sweep.settings import Setting
from reservoir_ebm.runs.examples import KEYS, LINE, MODEL, TRUTH, draw_example

STYLE: Any = {
    "font.size": 9,
    "axes.titlesize": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
    "text.parse_math": False,
    "savefig.dpi": 110,
}
WIDTH = 10.0
UNITS_SHOWN = 10
MOST_LINES = 10  # in a legend; there are no more colours


def in_unit(name: str, unit: str) -> str:
    return f"{name} ({unit})" if unit else name


def _titles(unit: str) -> dict[str, str]:
    return {
        "mae": in_unit("MAE", unit),
        "ratio": "MAE over the straight line's",
        "auroc": "AUROC for hard windows",
    }


def errors(rows: pd.DataFrame, unit: str) -> Figure:
    """One task's settings and baselines, each metric with its interval."""
    labels = [fill(label, 46) for label in rows.setting]
    height = 0.8 + len(rows) * (0.1 + 0.15 * max(label.count("\n") + 1 for label in labels))
    figure = Figure((WIDTH, height), layout="constrained")
    panels = figure.subplots(1, 3, sharey=True)
    for axes, (name, title), par in zip(panels, _titles(unit).items(), (0, 1, 0.5), strict=True):
        colours = np.where(rows.baseline, LINE, MODEL)
        axes.hlines(rows.index, rows[f"{name}_low"], rows[f"{name}_high"], colours, lw=1.5)
        axes.scatter(rows[name], rows.index, 22, colours)
        axes.axvline(par, color="0.6", lw=0.8, ls="--" if par else "", zorder=0)
        axes.grid(axis="y", color="0.93")
        axes.set(xlabel=title, axisbelow=True)
    panels[2].scatter(rows.auroc_scale, rows.index, 22, LINE, marker="x", lw=1, zorder=3)
    panels[0].set_xlim(left=0)
    panels[1].set_xlim(left=0)
    panels[0].set_yticks(rows.index, labels)
    panels[0].set_ylim(len(rows) - 0.5, -0.5)
    return figure


def trends(rows: pd.DataFrame, keys: Sequence[str], varied: Sequence[str], unit: str) -> Figure:
    """Errors against each number that was varied. A line joins settings that differ only in it."""
    figure = Figure((WIDTH, 2.8 * len(keys)), layout="constrained")
    for key, panels in zip(keys, figure.subplots(len(keys), 2, squeeze=False), strict=True):
        known = rows.assign(x=pd.to_numeric(rows[key], errors="coerce")).dropna(subset="x")
        others = [other for other in varied if other != key and known[other].map(str).nunique() > 1]
        names = [" ".join(f"{o}={row[o]}" for o in others) for _, row in known.iterrows()]
        joined = len(set(names)) < len(names)
        lines = known.sort_values("x").groupby(pd.Series(names if joined else "", known.index))
        low, high = known.x.min(), known.x.max()
        wide = 0 < 8 * low <= high
        style = {"fmt": "o-" if joined else "o", "ms": 4, "elinewidth": 0.6}
        for axes, (name, title) in zip(panels, _titles(unit).items(), strict=False):
            for at, (label, line) in enumerate(lines):
                bars = [line[name] - line[f"{name}_low"], line[f"{name}_high"] - line[name]]
                aside = 0.06 * ((at + 0.5) / lines.ngroups - 0.5)  # so that no bar hides another
                x = line.x * (high / low) ** aside if wide else line.x + (high - low) * aside
                axes.errorbar(x, line[name], bars, label=label, **style)
            axes.set(xlabel=key, ylabel=title)
            _ticks(axes, np.unique(known.x), wide)
        panels[1].axhline(1, color="0.6", lw=0.8, ls="--", zorder=0)
        if 1 < lines.ngroups <= MOST_LINES:
            panels[1].legend(fontsize=7, loc="upper left", bbox_to_anchor=(1, 1))
    return figure


def _ticks(axes: Axes, values: np.ndarray, wide: bool) -> None:
    """At the values, unless they crowd each other; on a log scale, if their range is `wide`."""
    if wide:
        axes.set_xscale("log")
        axes.xaxis.set_minor_locator(NullLocator())
    places = np.log(values) if wide else values
    if np.diff(places).min() < np.ptp(places) / 12:
        even = (np.geomspace if wide else np.linspace)(values[0], values[-1], 4)
        values = np.unique([float(f"{value:.2g}") for value in even])
    axes.set_xticks(values, [f"{value:.4g}" for value in values])


def reservoirs(settings: Sequence[Setting]) -> Figure:
    """Per reservoir: its input, its activity, and that activity's first three principal axes."""
    figure = Figure((WIDTH, 3.1 * len(settings)))
    margins: Any = {"left": 0.08, "right": 0.95, "bottom": 0.16, "top": 0.9, "wspace": 0.05}
    parts = figure.subfigures(len(settings), 1, squeeze=False)[:, 0]
    for part, setting in zip(parts, settings, strict=True):
        examples = setting.runs[0].examples
        states, steps = examples["states"].astype(float), np.arange(len(examples["states"]))
        grid = part.add_gridspec(2, 2, width_ratios=(2, 1), height_ratios=(1, 3), **margins)
        drive = part.add_subplot(grid[0, 0], ylabel="input", title=setting.label)
        drive.plot(examples["drive"], color=TRUTH, lw=1)
        drive.tick_params(labelbottom=False)
        activity = part.add_subplot(grid[1, 0], sharex=drive, xlabel="step", xlim=(0, len(steps)))
        if np.isin(states, (0, 1)).all():
            activity.scatter(*np.nonzero(states), s=1.5, c=TRUTH, marker="|", linewidths=0.8)
            activity.set_ylabel("neuron")
        else:
            shown = states[:, :: max(1, states.shape[1] // UNITS_SHOWN)][:, :UNITS_SHOWN]
            activity.plot(shown, lw=0.8)
            activity.set_ylabel(f"{shown.shape[1]} of {states.shape[1]} units")
        _manifold(part.add_subplot(grid[:, 1], projection="3d"), states)
    return figure


def _manifold(axes: Any, states: np.ndarray) -> None:
    scores, sizes, _ = np.linalg.svd(states - states.mean(0), full_matrices=False)
    path = np.zeros((3, len(states)))
    path[: len(sizes)] = (scores * sizes).T[:3]
    axes.plot(*path, color="0.7", lw=0.6)
    axes.scatter(*path, c=np.arange(len(states)), s=5, depthshade=False)
    held = np.square(sizes[:3]).sum() / (np.square(sizes).sum() or 1)
    axes.set_title(f"PCA: {held:.0%} of the variance")
    for number, axis in enumerate((axes.xaxis, axes.yaxis, axes.zaxis), 1):
        axis.set_ticklabels([])
        axis.set_label_text(f"PC{number}")
        axis.labelpad = -10


def fills(settings: Sequence[Setting]) -> Figure:
    """Per setting, its first seed's best, median and worst fill."""
    height = 1.75 * len(settings) + 0.7
    figure = Figure((WIDTH, height))
    figure.subplots_adjust(0.07, 0.45 / height, 0.99, 1 - 0.7 / height, 0.18, 0.55)
    grid = figure.subplots(len(settings), 3, squeeze=False)
    for row, setting in zip(grid, settings, strict=True):
        run = setting.runs[0]
        for axes, name in zip(row, ("best", "median", "worst"), strict=True):
            error = draw_example(axes, {key: run.examples[f"{name}_{key}"] for key in KEYS})
            axes.set_title(f"{name}: {error:.3g} {run.unit}", loc="right", color="0.35", pad=2)
        row[0].annotate(setting.label, (0, 1.17), xycoords="axes fraction", weight="bold")
        row[0].set_ylabel(run.unit)
    for axes in grid[-1]:
        axes.set_xlabel("seconds from the gap's start")
    figure.legend(*grid[0, 0].get_legend_handles_labels(), loc="upper right", ncols=5)
    return figure
