"""What a beat detector makes of filled leads, against what it makes of the truth."""

from collections.abc import Sequence

import numpy as np

from reservoir_ebm.core.arrays import Indices, Mask
from reservoir_ebm.evaluation.hrv import rate_and_rmssd
from reservoir_ebm.evaluation.metrics import mean_of_numbers
from reservoir_ebm.evaluation.trial import Outcome, Trial
from reservoir_ebm.signals.kind import BEAT_TOLERANCE_S, unmatched

PAUSE = 1.5  # times the longest true interval across the same gap


def rhythm_metrics(outcomes: Sequence[Outcome]) -> dict[str, float]:
    faults, rmssd_errors, agreements = [], [], []
    for outcome in outcomes:
        trial = outcome.trial
        for shown, true in zip(
            _across(outcome.beats, trial), _across(trial.beats, trial), strict=True
        ):
            if len(shown) > 1 and len(true) > 1:
                faults.append(
                    (np.diff(shown).max() > PAUSE * np.diff(true).max(), len(shown) == len(true))
                )
        found, dropped, true_ms = (
            rate_and_rmssd(beats, trial.fs, hidden)[1]
            for beats, hidden in (
                (outcome.beats, None),
                (trial.beats, trial.hidden),
                (trial.beats, None),
            )
        )
        rmssd_errors.append(np.abs([found - true_ms, dropped - true_ms]))
        if trial.others == "lost" and outcome.result.signal.shape[1] > 1:
            second, true_second = (
                trial.given[1].find_beats(each[:, 1], trial.fs)
                for each in (outcome.result.signal, trial.leads)
            )
            agreements += _same(outcome.beats, second, trial)[
                _same(trial.beats, true_second, trial)
            ].tolist()
    pauses, counts = np.reshape(faults, (-1, 2)).T
    metrics = {
        "beat_f1": beat_f1(outcomes),
        "template_f1": beat_f1([each.trial.baselines["template"] for each in outcomes]),
        "false_pause": mean_of_numbers(pauses),
        "count_right": mean_of_numbers(counts),
        **dict(
            zip(
                ("rmssd_ms", "dropped_ms"),
                map(mean_of_numbers, np.transpose(rmssd_errors)),
                strict=True,
            )
        ),
    }
    lost_together = outcomes[0].trial.others == "lost"
    return metrics | ({"leads_agree": mean_of_numbers(agreements)} if lost_together else {})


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


def _across(beats: Indices, trial: Trial) -> list[Indices]:
    """For each gap, from the last beat before it to the first one after it."""
    ends = np.searchsorted(beats, trial.gaps + np.array([-1, 1]) * BEAT_TOLERANCE_S * trial.fs)
    return [beats[max(first - 1, 0) : last + 1] for first, last in ends.tolist()]


def _same(one: Indices, other: Indices, trial: Trial) -> Mask:
    """For each gap, whether two leads show the same beats across it."""
    pairs = zip(_across(one, trial), _across(other, trial), strict=True)
    tolerance = BEAT_TOLERANCE_S * trial.fs
    return np.array([len(a) == len(b) and (np.abs(a - b) <= tolerance).all() for a, b in pairs])
