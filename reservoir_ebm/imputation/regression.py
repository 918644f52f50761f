"""Filling a channel that has no beats, as an EEG's, from the others of its kind.

It is regressed on their values and slopes, on the signal nearest the gap, and what that leaves at
the gap's edges is carried into it.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from reservoir_ebm.core.arrays import Array
from reservoir_ebm.heads.strip import MEASURED
from reservoir_ebm.imputation.beatwise.baseline import across
from reservoir_ebm.imputation.beatwise.excerpt import Excerpt
from reservoir_ebm.imputation.beatwise.fill import Z_95, BeatFill
from reservoir_ebm.imputation.beatwise.signs import Signs

REACH_S, NEAR_S = 30.0, 4.0  # it learns from this far; a sample this near has half the weight
LEAST_S = 2.0
FIT_FS, LAG_S, DRIFT_S = 125.0, 0.012, 0.2
RIDGE = 1e-8  # a common reference makes one channel the exact sum of the others
ALIVE = (0.2, 4.0)  # a channel's spread in the gap, over its usual, for it to be believed
LEAST_EXPLAINED = 0.3
MOST_CHANNELS = 32


def regress(excerpt: Excerpt, lead: int, start: int, stop: int) -> BeatFill | None:
    """None if the channels that are measured and alive through the gap say little of this one."""
    fs, reach = excerpt.fs, round(REACH_S * excerpt.fs)
    near = slice(max(start - reach, 0), stop + reach)
    values, measured = excerpt.values[:, near], excerpt.source[:, near] == MEASURED
    gap, half = slice(start - near.start, stop - near.start), round(DRIFT_S * fs)
    others = np.flatnonzero(
        measured[:, gap].all(1) & (measured.mean(1) > measured[lead].mean() / 2)
    )
    whole = measured[np.r_[lead, others]].all(0)
    changes = values[np.r_[lead, others]] - _shifted(
        values[np.r_[lead, others]], -half
    )  # with no drift
    lags = np.array([-1, 0, 1]) * max(1, round(LAG_S * fs))
    rows = np.flatnonzero(whole & _shifted(whole, -half))[half :: max(1, round(fs / FIT_FS))]
    if not len(others) or len(rows) < LEAST_S * min(fs, FIT_FS):
        return None
    roughness = np.diff(values[others])
    spread = roughness[:, max(gap.start - half, 0) : gap.stop].std(1) / (roughness.std(1) + 1e-12)
    alive = np.flatnonzero((spread > ALIVE[0]) & (spread < ALIVE[1]))
    closeness = np.abs(changes[1:, rows] @ changes[0, rows]) / (
        np.linalg.norm(changes[1:, rows], axis=1) + 1e-12
    )
    alive = alive[np.argsort(-closeness[alive])[:MOST_CHANNELS]]
    if not len(alive):
        return None

    design = (
        changes[1 + alive].take(rows + lags[:, None], axis=1, mode="clip").reshape(-1, len(rows))
    )
    weights = 1 / (1 + np.maximum(gap.start - rows, rows - gap.stop) / (NEAR_S * fs))
    gains, explained = _ridge(design, changes[0, rows], weights)
    if explained < LEAST_EXPLAINED:
        return None
    by_lag = gains.reshape(len(alive), -1).T @ values[others[alive]]
    predicted = np.sum([_shifted(row, lag) for row, lag in zip(by_lag, lags, strict=True)], 0)
    known = measured[np.r_[lead, others[alive]]].all(0)
    ((level, deviation, size),) = across(
        (values[lead] - predicted).astype(np.float32), known, np.array([[gap.start, gap.stop]]), fs
    )
    fill = predicted[gap] + level
    width = Z_95 * np.hypot(deviation, np.sqrt(1 - explained) * changes[0, rows].std())
    signs = Signs(guided=1.0, akin=1.0, cost=1 - explained, donors=len(alive), wander=size)
    return BeatFill(fill, fill, width, width, deviation, np.empty((0, len(fill))), signs)


def _ridge(design: Array, target: Array, weights: Array) -> tuple[Array, float]:
    """The gains, and the share of the target's weighted power that they explain."""
    weighted = design * weights
    gram, cross = weighted @ design.T, weighted @ target
    gains = np.linalg.solve(gram + np.diag(RIDGE * gram.diagonal() + 1e-12), cross).astype(
        np.float64
    )
    return gains, min(float(gains @ cross / (weights @ target**2 + 1e-12)), 1.0)


def _shifted(rows: NDArray[Any], lag: int) -> NDArray[Any]:
    return rows.take(np.arange(rows.shape[-1]) + lag, axis=-1, mode="clip")
