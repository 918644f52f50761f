"""One row of figures for a filler on a set of trials. `docs/evaluation.md` defines the columns."""

import time
from collections.abc import Iterator, Sequence

import numpy as np

from reservoir_ebm.core.arrays import Array
from reservoir_ebm.core.resampling import interpolate_linear
from reservoir_ebm.core.spans import lengths_of, mask_of, samples_in, spans_of
from reservoir_ebm.datasets.segments import Segment
from reservoir_ebm.errors import InputError
from reservoir_ebm.evaluation.baselines import BASELINES
from reservoir_ebm.evaluation.metrics import auroc, mean_of_numbers
from reservoir_ebm.evaluation.rhythm import rhythm_metrics
from reservoir_ebm.evaluation.scenarios import hidden_samples
from reservoir_ebm.evaluation.trial import Filler, Others, Outcome, Trial, baseline
from reservoir_ebm.imputation.result import Imputation
from reservoir_ebm.zoo import load

STREAM_CHUNK_S = 0.5


def filler(name: str, stream: bool = False) -> Filler:
    """A baseline by name, or whatever `load` takes. With `stream`, a model gets a live signal."""
    if name in BASELINES:
        return baseline(name)
    model = load(name)

    def streamed(leads: Array, fs: float, kinds: Sequence[str] | None) -> Imputation:
        live, step = model.stream(fs, kinds), round(STREAM_CHUNK_S * fs)
        parts = [live.push(leads[at : at + step]) for at in range(0, len(leads), step)]
        parts.append(live.close())
        fills = [fill for part in parts for fill in part.fills]
        return Imputation(np.concatenate(parts), fs, fills)

    return streamed if stream else model.impute


def trials(
    segments: Sequence[Segment], scenario: str, seed: int = 0, others: Others = "none"
) -> Iterator[Trial]:
    """What a segment already lacks in its first lead is bridged, and is never scored as truth.

    A bridge gives its ends away. So inside a gap there is none, and at its edge the gap yields.
    """
    for index, segment in enumerate(segments):
        leads = np.c_[interpolate_linear(segment.signal), segment.leads[:, 1:]]
        beats, rng = (
            segment.kind.find_beats(leads[:, 0], segment.fs),
            np.random.default_rng([seed, index]),
        )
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


def score(fill: Filler, cases: Sequence[Trial]) -> dict[str, float]:
    began = time.perf_counter()
    outcomes = [case.run(fill) for case in cases]
    spent = time.perf_counter() - began
    still_open = [np.isnan(each.result.signal[each.trial.hidden, 0]) for each in outcomes]
    return {
        **_error_metrics(outcomes),
        **(rhythm_metrics(outcomes) if cases[0].given[0].beats else {}),
        **_uncertainty_metrics(outcomes),
        "left_open": mean_of_numbers(np.concatenate(still_open)),
        "x_realtime": sum(len(case.leads) / case.fs for case in cases) / spent,
    }


def _error_metrics(outcomes: Sequence[Outcome]) -> dict[str, float]:
    mae = _geometric_mean([each.mae() for each in outcomes])
    others = {
        name: _geometric_mean([each.trial.baselines[name].mae() for each in outcomes])
        for name in BASELINES
    }
    estimate = _geometric_mean([each.mae(each.result.estimate[:, 0]) for each in outcomes])
    ratios = {f"vs_{name}": mae / error for name, error in others.items()}
    explained = [each.explained() for each in outcomes]
    return {
        "mae": mae,
        **ratios,
        "estimate_mae": estimate,
        "estimate": estimate / others["template"],
        "explained": float(np.mean(explained)),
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


def _geometric_mean(values: Sequence[float]) -> float:
    return float(np.exp(np.log(np.maximum(values, 1e-12)).mean()))
