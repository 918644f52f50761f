"""What a beat detector makes of filled leads, against what it makes of the truth."""

from collections.abc import Iterator, Sequence

import numpy as np

from reservoir_ebm.core.arrays import Array, Indices, Mask, Signal
from reservoir_ebm.evaluation.metrics import mean_of_numbers
from reservoir_ebm.evaluation.trial import Outcome, Trial
from reservoir_ebm.imputation.imputer import Imputer
from reservoir_ebm.signals.kind import BEAT_TOLERANCE_S, unmatched

PAUSE = 1.5  # times the longest true interval across the same gap
MEASURES = ("rate", "rmssd")
DRAWS = 20


def rhythm_metrics(outcomes: Sequence[Outcome]) -> dict[str, float]:
    """The scorecard's columns on beats."""
    pauses, counts = [], []
    for outcome in outcomes:
        for shown, true in _across(outcome.trial, outcome.beats, outcome.trial.beats):
            if len(shown) > 1 and len(true) > 1:
                pauses.append(np.diff(shown).max() > PAUSE * np.diff(true).max())
                counts.append(len(shown) == len(true))
    errors = [_hrv_errors(outcome) for outcome in outcomes]
    metrics = {
        "beat_f1": beat_f1(outcomes),
        "template_f1": beat_f1([outcome.trial.baselines["template"] for outcome in outcomes]),
        "false_pause": mean_of_numbers(pauses),
        "count_right": mean_of_numbers(counts),
        "rmssd_ms": mean_of_numbers([error["fill"][1] for error in errors]),
        "dropped_ms": mean_of_numbers([error["drop"][1] for error in errors]),
    }
    if outcomes[0].trial.others == "lost":
        metrics["leads_agree"] = mean_of_numbers(np.concatenate([*map(_leads_agree, outcomes)]))
    return metrics


def hrv_metrics(model: Imputer, trials: Sequence[Trial]) -> dict[str, float]:
    """Each method's mean absolute error in each measure; NaN if some record gives it none."""
    errors = [_hrv_errors(trial.run(model.impute), DRAWS) for trial in trials]
    return {
        f"{measure}_{method}": float(np.mean([error[method] for error in errors], axis=0)[at])
        for at, measure in enumerate(MEASURES)
        for method in errors[0]
    }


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


def beat_f1(outcomes: Sequence[Outcome]) -> float:
    counts = []
    for each in outcomes:
        true, shown, fs = each.trial.beats, each.beats, each.trial.fs
        sets = true, unmatched(true, shown, fs), shown, unmatched(shown, true, fs)
        counts.append([each.trial.hidden[beats].sum() for beats in sets])
    hidden, lost, found, added = np.sum(counts, axis=0)
    if lost == hidden or added == found:
        return 0.0
    return float(2 / (hidden / (hidden - lost) + found / (found - added)))


def _hrv_errors(outcome: Outcome, draws: int = 0) -> dict[str, Array]:
    """`drop` is given the true beats. `draws` is the median of each measure over so many."""
    trial, fs = outcome.trial, outcome.trial.fs
    estimates = {
        "drop": rate_and_rmssd(trial.beats, fs, trial.hidden),
        "template": rate_and_rmssd(trial.baselines["template"].beats, fs),
        "fill": rate_and_rmssd(outcome.beats, fs),
    }
    if draws:
        leads = outcome.result.sample(draws, seed=0)[..., 0]
        drawn = [rate_and_rmssd(trial.given[0].find_beats(lead, fs), fs) for lead in leads]
        estimates["draws"] = np.median(drawn, axis=0)
    truth = rate_and_rmssd(trial.beats, fs)
    return {method: np.abs(estimate - truth) for method, estimate in estimates.items()}


def _leads_agree(outcome: Outcome) -> Mask:
    """Whether two filled leads show the same beats, in each gap in which the true ones do."""
    trial, tolerance = outcome.trial, BEAT_TOLERANCE_S * outcome.trial.fs

    def same(first: Indices, leads: Signal) -> Mask:
        pairs = _across(trial, first, trial.given[1].find_beats(leads[:, 1], trial.fs))
        return np.array([len(a) == len(b) and (np.abs(a - b) <= tolerance).all() for a, b in pairs])

    if outcome.result.signal.shape[1] < 2:
        return np.zeros(0, bool)
    return same(outcome.beats, outcome.result.signal)[same(trial.beats, trial.leads)]


def _across(trial: Trial, *series: Indices) -> Iterator[list[Indices]]:
    """For each gap, each series of beats from the last before it to the first after it."""
    for ends in trial.gaps + np.array([-1, 1]) * BEAT_TOLERANCE_S * trial.fs:
        places = ((beats, *beats.searchsorted(ends)) for beats in series)
        yield [beats[max(first - 1, 0) : last + 1] for beats, first, last in places]
