"""How a fill is measured against the hidden truth."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike
from scipy.stats import mannwhitneyu, t

from reservoir_ebm.core.arrays import Array, Signal, Spans

LEVEL = 0.95  # of every interval over patients


def gap_errors(filled: Signal, truth: Array, gaps: Spans) -> Array:
    """The mean absolute error in each gap."""
    return np.array([np.abs(filled[a:b] - truth[a:b]).mean() for a, b in gaps])


def auroc(errors: ArrayLike, risks: ArrayLike) -> float:
    """How well the risks pick out the worst quarter of the errors; NaN if there is no such."""
    errors, risks = np.asarray(errors), np.asarray(risks)
    hard = errors > np.quantile(errors, 0.75)
    if not hard.any():
        return float("nan")
    return float(mannwhitneyu(risks[hard], risks[~hard]).statistic / hard.sum() / (~hard).sum())


def geometric_mean(values: Array, patients: Sequence[str]) -> tuple[float, float, float]:
    """Of records' values, with the ends of its interval; those are NaN for a single patient.

    The variance is the jackknife's, leaving out one patient at a time, and the quantile Student's.
    """
    logs, labels = np.log(values), np.unique(patients, return_inverse=True)[1]
    half_width = np.nan
    if freedom := labels.max():
        left_out = (logs.sum() - np.bincount(labels, logs)) / (len(logs) - np.bincount(labels))
        half_width = t.ppf((1 + LEVEL) / 2, freedom) * np.sqrt(freedom * left_out.var())
    mean, low, high = np.exp(logs.mean() + np.array([0, -half_width, half_width])).tolist()
    return mean, low, high


def mean_of_numbers(values: ArrayLike) -> float:
    """Of those that are numbers; NaN if there is none."""
    numbers = np.asarray(values, float)[~np.isnan(values)]
    return float(numbers.mean()) if len(numbers) else np.nan
