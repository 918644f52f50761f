"""What filling does to heart rate and its variability, beside dropping the gaps."""

from collections.abc import Sequence

import numpy as np

from reservoir_ebm.core.arrays import Array, Indices, Mask
from reservoir_ebm.evaluation.trial import Trial
from reservoir_ebm.imputation.imputer import Imputer

MEASURES = ("rate", "rmssd")
DRAWS = 20


def rate_and_rmssd(beats: Indices, fs: float, hidden: Mask | None = None) -> Array:
    """Mean heart rate per minute, and RMSSD in ms. An interval that touches `hidden` is dropped."""
    intervals = np.diff(beats) / fs
    if hidden is not None:
        before = np.concatenate([[0], np.cumsum(hidden)])
        intervals[before[beats[1:] + 1] > before[beats[:-1]]] = np.nan
    steps = np.diff(intervals)
    if np.isnan(steps).all():
        return np.full(len(MEASURES), np.nan)
    return np.array([60 / np.nanmean(intervals), 1000 * np.sqrt(np.nanmean(steps**2))])


def hrv_metrics(model: Imputer, cases: Sequence[Trial]) -> dict[str, float]:
    """Each method's mean absolute error in each measure; NaN if some record gives it none.

    `drop` is given the true beats. `draws` is the median of the measure over `result.sample`.
    """
    errors: dict[str, list[Array]] = {}
    for case in cases:
        outcome, fs = case.run(model.impute), case.fs
        draws = outcome.result.sample(DRAWS, seed=0)
        drawn = [rate_and_rmssd(case.given[0].find_beats(each[:, 0], fs), fs) for each in draws]
        estimates = {
            "drop": rate_and_rmssd(case.beats, fs, case.hidden),
            "template": rate_and_rmssd(case.baselines["template"].beats, fs),
            "fill": rate_and_rmssd(outcome.beats, fs),
            "draws": np.median(drawn, axis=0),
        }
        for method, estimate in estimates.items():
            errors.setdefault(method, []).append(np.abs(estimate - rate_and_rmssd(case.beats, fs)))
    return {
        f"{measure}_{method}": float(np.mean(own, axis=0)[at])
        for at, measure in enumerate(MEASURES)
        for method, own in errors.items()
    }
