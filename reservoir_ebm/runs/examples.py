"""One fill as a run keeps it, and its picture, for TensorBoard and for the report."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.axes import Axes

KEYS = ("truth", "fill", "linear", "ar2", "gap", "fs")  # four curves, the gap in them, their rate
MODEL, LINE, AR2, TRUTH = "#d55e00", "#0072b2", "#009e73", "#333333"
AROUND_S = (0.15, 0.7)  # the least and the most that is drawn on each side of a gap


def draw_example(axes: Axes, example: Mapping[str, Any]) -> float:
    """Draw the fill beside the truth and the baselines, and return its mean absolute error."""
    (start, stop), truth = example["gap"], example["truth"]
    seconds = (np.arange(len(truth)) - start) / example["fs"]
    length = (stop - start) / example["fs"]
    around = np.clip(2 * length, *AROUND_S)
    near = (seconds > -around) & (seconds < length + around)
    gap = slice(max(start - 1, 0), stop + 1)
    axes.axvspan(seconds[gap][0], seconds[gap][-1], color="0.93", label="hidden")
    axes.plot(seconds[near], truth[near], color=TRUTH, lw=1, label="true")
    axes.plot(seconds[gap], example["fill"][gap], color=MODEL, lw=1.6, label="fill", zorder=3)
    axes.plot(seconds[gap], example["linear"][gap], "--", color=LINE, lw=1, label="straight line")
    axes.plot(seconds[gap], example["ar2"][gap], ":", color=AR2, lw=1.2, label="AR(2)")
    axes.locator_params(nbins=4)
    return float(np.abs(example["fill"] - truth)[start:stop].mean())
