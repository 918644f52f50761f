"""Heart rate and its variability, each with an interval that holds the truth nine times in ten.

Draws alone are too alike for that. So each repeat of the analysis takes another draw, moves the
limit between normal and ectopic, and hides as much again elsewhere.
"""

from statistics import NormalDist
from typing import TYPE_CHECKING

import numpy as np

from reservoir_ebm.analysis.beats import DRAWS, BeatSeries
from reservoir_ebm.analysis.figures import IN_FREQUENCY, IN_TIME, NEEDS, in_frequency, in_time
from reservoir_ebm.core.arrays import Array
from reservoir_ebm.core.spans import overlapping
from reservoir_ebm.core.validation import check_float
from reservoir_ebm.errors import InputError

if TYPE_CHECKING:
    import pandas as pd

FIGURES = IN_TIME + IN_FREQUENCY
SHORTEST_WINDOW_S = 10.0
MUDDLED = "the normal beats cannot be told, since most beats are ectopic or noise; try another lead"
UNLIKE_THE_FILL = 0.2  # in log length: such a drawn interval is an ectopic beat's
LIMITS = np.exp([NormalDist(0, 0.5).inv_cdf((n + 0.5) / DRAWS) for n in range(DRAWS)])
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
    """The `FIGURES`, and the spread of the repeats about them.

    Those in time rest on measured intervals alone. A spectrum needs an unbroken series, so it
    takes in the filled beats.
    """
    own = slice(*series.times.searchsorted([start_s, stop_s]))
    times, sure, odd = series.times[own], series.sure[own], series.oddness[1][own]
    intervals = series.intervals[own]
    if not len(times) or series.muddled(own):
        return (np.full(len(FIGURES), np.nan),) * 2
    breaks = series.breaks[overlapping(series.breaks, start_s, stop_s)].clip(start_s, stop_s)
    unseen = np.arange(len(sure)) < min(np.diff(breaks).sum() / (stop_s - start_s), 0.5) * len(sure)
    rng, repeats = np.random.default_rng(0), []
    for draw, limit in zip(series.drawn, LIMITS, strict=True):
        again = np.roll(sure & ~unseen, rng.integers(len(sure)))
        drawn = draw[slice(*draw.searchsorted([start_s, stop_s]))]
        repeats.append(
            np.r_[
                in_time(np.where(sure & again & (odd <= limit), intervals, np.nan)),
                in_frequency(drawn, _normal(series, drawn, own, limit)),
            ]
        )
    figures = np.r_[
        in_time(np.where(sure & (odd <= 1), intervals, np.nan)),
        in_frequency(times, np.where(odd <= 1, intervals, np.nan)),
    ]
    apart = np.ma.masked_invalid(np.log((np.array(repeats) + OFFSETS) / (figures + OFFSETS)))
    spread = np.sqrt((apart**2).mean(0).filled(np.nan))
    return np.where(np.isnan(spread), np.nan, figures), spread


def _normal(series: BeatSeries, drawn: Array, own: slice, limit: float) -> Array:
    """A draw's intervals, less those that lie where the fill's are odd, or are unlike them."""
    intervals = series.intervals_of(drawn)
    at = series.times[own].searchsorted(drawn - intervals / 2)
    odd, usual = (each[own].take(at, mode="clip") for each in (series.oddness[1], series.intervals))
    like = np.abs(np.log(intervals / usual)) < UNLIKE_THE_FILL
    return np.where((odd <= limit) & like, intervals, np.nan)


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
        "filled_beats": int(series.filled[own].sum()),
        "ectopic_beats": int((series.oddness[0][own] > 1).sum()),
    }
    for name, *values in zip(FIGURES, figures, lower, upper, strict=True):
        row |= dict(zip((name, f"{name}_lower", f"{name}_upper"), values, strict=True))
    empty = {name for name, value in zip(FIGURES, figures, strict=True) if np.isnan(value)}
    needs = "; ".join(f"{name} needs {NEEDS[name]}" for name in NEEDS if name in empty)
    row["reason"] = MUDDLED if series.muddled(own) else needs
    return row
