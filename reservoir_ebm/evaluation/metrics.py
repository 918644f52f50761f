"""How a fill is measured against the hidden truth."""

import numpy as np
from numpy.typing import ArrayLike
from scipy.stats import mannwhitneyu

from reservoir_ebm.core.arrays import Array, Signal, Spans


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


def mean_of_numbers(values: ArrayLike) -> float:
    """Of those that are numbers; NaN if there is none."""
    numbers = np.asarray(values, float)[~np.isnan(values)]
    return float(numbers.mean()) if len(numbers) else np.nan
