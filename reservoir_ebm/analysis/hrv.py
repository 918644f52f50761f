"""A row of heart rate and its variability for each period, with intervals and a verdict."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from reservoir_ebm.analysis.beats import Beats
from reservoir_ebm.analysis.calibration import shipped
from reservoir_ebm.analysis.figures import FIGURES, NEEDS, OFFSETS, Estimate, seconds_in
from reservoir_ebm.analysis.periods import Events, check_window, given_conditions, windows
from reservoir_ebm.core.arrays import Array, Mask
from reservoir_ebm.recordings.events import Event

ENDS = ("", "_lower", "_upper")
FIBRILLATING = 0.1  # the share of beats from which atrial fibrillation is named
WIDEST = np.array([1.5, 1.5, 9, 9, np.inf, 9, 9, 81, 81, 81])  # upper over lower; it says nothing
NOTABLE = 0.02  # the share of a period, or the risk, that a reason mentions


def hrv(
    beats: pd.DataFrame | ArrayLike, window_s: float | None = None, events: Events = None
) -> pd.DataFrame:
    """Heart rate and its variability with 90% intervals, and a `verdict` with its `reason`.

    `beats` is the table of `find_beats`, edited or not, or the beats' times in seconds. There is
    one row, or one for each of the `events` that last, or one for each window of those.
    `events` is a file that `--events` takes, such a table, or rows `(start_s, stop_s, condition)`.
    """
    conditions = [] if events is None else given_conditions(events)
    return pd.DataFrame(rows_of(Beats.of(beats), window_s, conditions))


def rows_of(
    beats: Beats, window_s: float | None, conditions: Sequence[Event]
) -> list[dict[str, Any]]:
    check_window(window_s)
    periods = conditions or [Event(beats.start_s, beats.stop_s, "")]
    return [_row(beats, window) for period in periods for window in windows(period, window_s)]


def _row(whole: Beats, period: Event) -> dict[str, Any]:
    start_s, stop_s, condition = period
    beats, calibration = whole.between(start_s, stop_s), shipped(whole.source)
    estimate = Estimate.of(whole, start_s, stop_s)
    bounds = calibration.bounds(estimate.values, estimate.signs)
    vague = bounds[1] + OFFSETS > WIDEST * (bounds[0] + OFFSETS)
    figures = np.where(vague, np.nan, [estimate.values, *bounds])
    risks = calibration.risks(figures[0], estimate.signs)
    sure = risks.sum() <= calibration.allowed
    recorded_s = max(min(stop_s, whole.stop_s) - max(start_s, whole.start_s), 0)
    measured_s = max(recorded_s - seconds_in(whole.unmeasured, start_s, stop_s), 0)
    judged = beats.trusted > 0.5  # noise is irregular too
    fibrillating = int(np.sum(beats.atrial_fibrillation[judged] > 0.5)) / max(len(judged), 1)
    arrest_s = seconds_in(whole.fibrillating, start_s, stop_s)
    row: dict[str, Any] = {
        "lead": whole.lead,
        "condition": condition,
        "start_s": start_s,
        "stop_s": stop_s,
        "verdict": "uncertain",
        "measured_share": measured_s / (stop_s - start_s or 1),
        "nn_share": estimate.nn_share,
        "beats": len(beats.times),
        "filled_beats": int((~beats.seen).sum()),
        "ectopic_beats": int(beats.ectopic.sum()),
    }
    for name, values in _with_derived(figures):
        row |= {name + end: float(value) for end, value in zip(ENDS, values, strict=True)}

    reasons = [f"atrial fibrillation in {fibrillating:.0%} of the beats"] * (
        fibrillating >= FIBRILLATING
    )
    reasons += [f"ventricular fibrillation or flutter for {arrest_s:.0f} s"] * (arrest_s >= 1)
    if recorded_s < (1 - NOTABLE) * (stop_s - start_s):
        reasons.append(f"only {recorded_s:.0f} s of it lie within the recording")
    if not sure:
        reasons += _doubts(
            row, risks > max(calibration.allowed / 2, NOTABLE), whole.source == "pulse"
        )
    row["verdict"] = "uncertain" if reasons or not sure else "reliable"
    empty = [name for name, value in zip(FIGURES, estimate.values, strict=True) if np.isnan(value)]
    reasons += [f"{name} needs {needs}" for name, needs in NEEDS.items() if name in empty][:1]
    reasons += [f"too unsure to give: {', '.join(np.array(FIGURES)[vague])}"] * bool(vague.any())
    return row | {"reason": "; ".join(reasons)}


def _with_derived(figures: Array) -> Iterator[tuple[str, Array]]:
    """Each figure with its bounds, and after it those that follow from it."""
    for name, values in zip(FIGURES, figures.T, strict=True):
        yield name, values
        if name == "rmssd_ms":
            yield "ln_rmssd", np.log(np.where(values > 0, values, np.nan))
        if name == "lf_hf":
            yield "lf_nu", 100 * values / (1 + values)
            yield "hf_nu", 100 / (1 + values[[0, 2, 1]])


def _doubts(row: dict[str, Any], risky: Mask, is_pulse: bool) -> list[str]:
    """Which of the rate and RMSSD are given but may be off, and what is amiss."""
    off = np.array(["the rate may be over 2% off", "RMSSD may be over 10% off"])[risky]
    shares = {
        "of the time is not measured": 1 - row["measured_share"],
        "of the beats are ectopic": row["ectopic_beats"] / max(row["beats"], 1),
        "of the intervals are left out": (1 - row["nn_share"]) * bool(row["beats"]),
    }
    causes = [f"{share:.0%} {what}" for what, share in shares.items() if share >= NOTABLE]
    return [*off.tolist(), *causes, *["a pulse times a beat less well than an ECG"] * is_pulse]
