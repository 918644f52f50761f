"""Heart rate and its variability, each with an interval that holds the truth nine times in ten.

Each repeat of the analysis leaves out as many intervals again, elsewhere.
"""

from typing import TYPE_CHECKING

import numpy as np

from reservoir_ebm.analysis.figures import IN_FREQUENCY, IN_TIME, NEEDS, in_frequency, in_time
from reservoir_ebm.beats.series import BeatSeries
from reservoir_ebm.core.arrays import Array, Mask
from reservoir_ebm.core.validation import check_float
from reservoir_ebm.errors import InputError

if TYPE_CHECKING:
    import pandas as pd

FIGURES = IN_TIME + IN_FREQUENCY
SHORTEST_WINDOW_S = 10.0
# On the log of each figure plus its offset, the interval reaches hypot(WIDER * spread, LEAST) each
# way. These are a little above what `scripts/score_hrv.py --fit` gives on training records.
OFFSETS = np.array([0, 0.1, 0.1, 5, 0.1, 0.1, 0.01])
WIDER = np.array([3.0, 1.6, 1.6, 1.8, 2.0, 1.7, 1.7])
LEAST = np.array([0.002, 0.045, 0.035, 0.05, 0.13, 0.14, 0.17])


def hrv_table(series: BeatSeries, window_s: float | None = None) -> "pd.DataFrame":
    """One row, or one for each window. `reason` says why any figure is empty."""
    import pandas as pd

    if window_s is not None and check_float("window_s", window_s) < SHORTEST_WINDOW_S:
        raise InputError(f"a window must last {SHORTEST_WINDOW_S:g} s or more, not {window_s:g}")
    starts = np.arange(0, series.seconds - 1e-6, window_s or series.seconds).tolist()
    stops = [*starts[1:], series.seconds]
    return pd.DataFrame([_row(series, *window) for window in zip(starts, stops, strict=True)])


def estimate(series: BeatSeries, start_s: float, stop_s: float) -> tuple[Array, Array]:
    """The `FIGURES`, and the spread of the repeats about them."""
    own = slice(*series.times.searchsorted([start_s, stop_s]))
    times, nn, intervals = series.times[own], series.nn[own], series.intervals[own]

    def figures_of(counted: Mask) -> Array:
        normal = np.where(counted, intervals, np.nan)
        return np.r_[in_time(normal), in_frequency(times, normal)]

    rng, figures = np.random.default_rng(0), figures_of(nn)
    repeats = [figures_of(nn & np.roll(nn, rng.integers(len(nn) + 1))) for _ in series.drawn]
    apart = np.ma.masked_invalid(np.log((np.array(repeats) + OFFSETS) / (figures + OFFSETS)))
    spread = np.sqrt((apart**2).mean(0).filled(np.nan))
    return np.where(np.isnan(spread), np.nan, figures), spread


def _row(series: BeatSeries, start_s: float, stop_s: float) -> dict[str, float | str]:
    figures, spread = estimate(series, start_s, stop_s)
    factor = np.exp(np.hypot(WIDER * spread, LEAST))
    lower = np.maximum((figures + OFFSETS) / factor - OFFSETS, 0)
    upper = (figures + OFFSETS) * factor - OFFSETS
    upper[FIGURES.index("pnn50_percent")] = upper[FIGURES.index("pnn50_percent")].clip(max=100)
    own = slice(*series.times.searchsorted([start_s, stop_s]))
    row: dict[str, float | str] = {
        "start_s": start_s,
        "stop_s": stop_s,
        "measured_share": series.measured_share(start_s, stop_s),
        "beats": len(series.times[own]),
        "filled_beats": int((~series.seen[own]).sum()),
        "ectopic_beats": int(series.ectopic[own].sum()),
    }
    for name, *values in zip(FIGURES, figures, lower, upper, strict=True):
        row |= dict(zip((name, f"{name}_lower", f"{name}_upper"), values, strict=True))
    empty = {name for name, value in zip(FIGURES, figures, strict=True) if np.isnan(value)}
    needs = "; ".join(f"{name} needs {NEEDS[name]}" for name in NEEDS if name in empty)
    row["reason"] = needs
    return row
