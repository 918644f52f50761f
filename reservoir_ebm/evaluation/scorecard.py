"""One row of figures for a filler on a set of trials. `docs/evaluation.md` defines the columns."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from reservoir_ebm.core.arrays import Array
from reservoir_ebm.core.resampling import interpolate_linear
from reservoir_ebm.core.spans import lengths_of, mask_of, samples_in, spans_of
from reservoir_ebm.datasets.segments import Segment
from reservoir_ebm.errors import InputError
from reservoir_ebm.evaluation.baselines import BASELINES
from reservoir_ebm.evaluation.metrics import auroc, geometric_mean, mean_of_numbers
from reservoir_ebm.evaluation.rhythm import rhythm_metrics
from reservoir_ebm.evaluation.scenarios import hidden_samples
from reservoir_ebm.evaluation.trial import Others, Outcome, Trial

LEAST_ERROR = 1e-12  # so that a perfect fill has a logarithm


def trials(
    segments: Sequence[Segment], scenario: str, seed: int = 0, others: Others = "none"
) -> Iterator[Trial]:
    """What a segment already lacks in its first lead is bridged, and is never scored as truth.

    A bridge gives its ends away. So inside a gap there is none, and at its edge the gap yields.
    """
    for index, segment in enumerate(segments):
        leads = np.c_[interpolate_linear(segment.signal), segment.leads[:, 1:]]
        beats = segment.kind.find_beats(leads[:, 0], segment.fs)
        rng = np.random.default_rng([seed, index])
        hidden = hidden_samples(scenario, len(leads), segment.fs, beats, rng)
        bridges = spans_of(lacking := np.isnan(segment.signal)) + np.array([-1, 1])
        within = samples_in(spans_of(hidden), *bridges.T) == lengths_of(bridges)
        hidden &= ~mask_of(bridges[~within], len(leads))
        leads[hidden & lacking, 0] = np.nan
        hidden &= ~lacking
        if not hidden.any() or (
            not len(beats) and (segment.kind.beats or scenario.startswith("qrs"))
        ):
            raise InputError(f"record {segment.name} is too short for {scenario}, or has no beats")
        yield Trial(leads, segment.fs, hidden, others, segment.kinds)


def score(outcomes: Sequence[Outcome], patients: Sequence[str], spent_s: float) -> dict[str, float]:
    """`patients` has each outcome's, and `spent_s` is the time that filling them all took."""
    trials = [outcome.trial for outcome in outcomes]
    still_open = [np.isnan(each.result.signal[each.trial.hidden, 0]) for each in outcomes]
    row: dict[str, float] = {}
    intervals: dict[str, float] = {}
    for name, values in _errors(outcomes).items():
        row[name], low, high = geometric_mean(values, patients)
        if not name.startswith("estimate"):
            intervals |= {f"{name}_low": low, f"{name}_high": high}
    return {
        **row,
        "explained": float(np.mean([outcome.explained() for outcome in outcomes])),
        **(rhythm_metrics(outcomes) if trials[0].given[0].beats else {}),
        **_uncertainty_metrics(outcomes),
        "left_open": mean_of_numbers(np.concatenate(still_open)),
        "x_realtime": sum(len(trial.leads) / trial.fs for trial in trials) / spent_s,
        **intervals,
    }


def _errors(outcomes: Sequence[Outcome]) -> dict[str, Array]:
    """For each record: the fill's and the estimate's error, and those over the baselines'."""

    def positive(errors: Iterable[float]) -> Array:
        return np.array([max(error, LEAST_ERROR) for error in errors])

    mae = positive(outcome.mae() for outcome in outcomes)
    estimate = positive(outcome.mae(outcome.result.estimate[:, 0]) for outcome in outcomes)
    rivals = {
        name: positive(outcome.trial.baselines[name].mae() for outcome in outcomes)
        for name in BASELINES
    }
    return {
        "mae": mae,
        **{f"vs_{name}": mae / error for name, error in rivals.items()},
        "estimate_mae": estimate,
        "estimate": estimate / rivals["template"],
    }


def _uncertainty_metrics(outcomes: Sequence[Outcome]) -> dict[str, float]:
    """All NaN for a baseline, which gives no interval."""
    errors = [each.errors for each in outcomes]
    risks = [np.nan_to_num(each.expected_errors, nan=np.inf) for each in outcomes]
    widths = [mean_of_numbers(np.diff(each.interval, axis=0)) / each.mae() for each in outcomes]
    reliable = np.concatenate([each.reliable for each in outcomes])
    metrics = {
        "coverage": mean_of_numbers([each.covered.mean() for each in outcomes]),
        "width": float(np.median(widths)),
        "auroc": auroc(np.concatenate(errors), np.concatenate(risks)),
        "auroc_within": mean_of_numbers(list(map(auroc, errors, risks))),
        "reliable": mean_of_numbers(reliable),
        "right_if_reliable": mean_of_numbers(
            np.concatenate([each.right for each in outcomes])[reliable]
        ),
    }
    judged = all(each.result.fills for each in outcomes)
    return metrics if judged else dict.fromkeys(metrics, np.nan)
