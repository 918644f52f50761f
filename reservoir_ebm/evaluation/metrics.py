"""How a fill is measured against the hidden truth."""

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.stats import mannwhitneyu

from reservoir_ebm.core.arrays import Array, Spans
from reservoir_ebm.imputation.calibration.verdicts import RIGHT_ERROR
from reservoir_ebm.signals.ecg.beats import BEAT_TOLERANCE_S, find_beats, qrs_height, unmatched


def gap_errors(filled: Array, truth: Array, gaps: Spans) -> Array:
    """The mean absolute error in each gap."""
    return np.array([np.abs(filled[a:b] - truth[a:b]).mean() for a, b in gaps])


def right_fills(filled: Array, truth: Array, fs: float, gaps: Spans) -> NDArray[np.bool_]:
    """Per gap: is the error at most a tenth of the QRS height, with no beat added or lost?"""
    beats, found = find_beats(truth, fs), find_beats(filled, fs)
    slips = np.sort(np.r_[unmatched(beats, found, fs), unmatched(found, beats, fs)])
    first, last = np.searchsorted(slips, gaps + np.array([-1, 1]) * BEAT_TOLERANCE_S * fs).T
    close = gap_errors(filled, truth, gaps) <= RIGHT_ERROR * qrs_height(truth, fs, beats)
    return close & (first == last)


def auroc(errors: ArrayLike, risks: ArrayLike) -> float:
    """How well the risks pick out the worst quarter of the errors; NaN if there is no such."""
    errors, risks = np.asarray(errors), np.asarray(risks)
    hard = errors > np.quantile(errors, 0.75)
    if not hard.any():
        return float("nan")
    return float(mannwhitneyu(risks[hard], risks[~hard]).statistic / hard.sum() / (~hard).sum())


def mean_of_numbers(values: ArrayLike) -> float:
    """Of those that are numbers; NaN if there is none."""
    numbers = np.asarray(values, float)[~np.isnan(values)]
    return float(numbers.mean()) if len(numbers) else np.nan
