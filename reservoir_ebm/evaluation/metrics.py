"""How a fill is measured against the hidden truth."""

from collections.abc import Sequence

import numpy as np
import scipy  # which loads its slow `stats` on first use
from numpy.typing import ArrayLike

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
    in_order = scipy.stats.mannwhitneyu(risks[hard], risks[~hard]).statistic
    return float(in_order / hard.sum() / (~hard).sum())


def geometric_mean(values: Array, patients: Sequence[str]) -> tuple[float, float, float]:
    """Of records' values, with the ends of its interval; those are NaN for a single patient."""
    logs, labels = np.log(values), np.unique(patients, return_inverse=True)[1]
    reach = np.nan
    if labels.any():
        left_out = (logs.sum() - np.bincount(labels, logs)) / (len(logs) - np.bincount(labels))
        reach = half_width(left_out)
    mean, low, high = np.exp(logs.mean() + np.array([0, -reach, reach])).tolist()
    return mean, low, high


def half_width(left_out: Array, *seeds: Array) -> float:
    """Of the interval of a figure, from its values with each patient `left_out` in turn.

    The variance is the jackknife's, plus that of each mean over `seeds`. Student's t has Welch and
    Satterthwaite's degrees of freedom, to which seeds add; but they may not make it narrower.
    """
    jackknife = ((len(left_out) - 1) * float(left_out.var()), len(left_out) - 1)
    between = [(some.var(ddof=1) / len(some), len(some) - 1) for some in seeds if len(some) > 1]
    return max(_welch([jackknife, *between]), _welch([jackknife]))


def mean_of_numbers(values: ArrayLike) -> float:
    """Of those that are numbers; NaN if there is none."""
    numbers = np.asarray(values, float)[~np.isnan(values)]
    return float(numbers.mean()) if len(numbers) else np.nan


def _welch(parts: Sequence[tuple[float, int]]) -> float:
    """From variances and their degrees of freedom."""
    total = sum(variance for variance, _ in parts)
    if not total > 0:
        return total  # zero or NaN
    freedom = 1 / sum((variance / total) ** 2 / count for variance, count in parts if variance)
    return float(scipy.stats.t.ppf((1 + LEVEL) / 2, freedom) * np.sqrt(total))
