"""How a fill is measured against the hidden truth."""

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.stats import mannwhitneyu
from sleepecg import detect_heartbeats

from reservoir_ebm.heads.strip import Array, bridge
from reservoir_ebm.imputation.calibration import RIGHT_ERROR
from reservoir_ebm.spans import Spans

Beats = NDArray[np.int64]

BEAT_TOLERANCE_S = 0.05
QRS_HALF_S = 0.06


def find_beats(signal: Array, fs: float) -> Beats:
    """The R peaks that sleepecg's detector finds; none in a flat or very short signal."""
    signal = bridge(signal)
    changes = np.flatnonzero(np.diff(signal))
    if not len(changes) or len(signal) - changes[0] < 2.2 * fs:  # it learns its thresholds on 2 s
        return np.zeros(0, dtype=np.int64)
    return detect_heartbeats(signal, fs)


def qrs_height(signal: Array, fs: float, beats: Beats) -> float:
    """The median, over beats, of the signal's range around the beat."""
    half = round(QRS_HALF_S * fs)
    waves = signal.take(beats[:, None] + np.arange(-half, half + 1), mode="clip")
    return float(np.nanmedian(np.ptp(waves, axis=1))) if len(beats) else float(np.ptp(signal))


def unmatched(beats: Beats, others: Beats, fs: float) -> Beats:
    """The beats that have none of the others near them."""
    tolerance = BEAT_TOLERANCE_S * fs
    first = np.searchsorted(others, beats - tolerance)
    return beats[first == np.searchsorted(others, beats + tolerance, side="right")]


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
