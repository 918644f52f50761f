"""Hide samples of intact recordings, have them filled, and compare. `docs/evaluation.md` defines
the columns."""

import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import repeat

import numpy as np

from reservoir_ebm.core.arrays import Array, Indices, Mask, Spans
from reservoir_ebm.core.gaps import Fill
from reservoir_ebm.core.resampling import interpolate_linear
from reservoir_ebm.core.spans import spans_of
from reservoir_ebm.datasets.segments import Segment
from reservoir_ebm.errors import InputError
from reservoir_ebm.evaluation.baselines import BASELINES
from reservoir_ebm.evaluation.metrics import auroc, gap_errors, right_fills
from reservoir_ebm.evaluation.scenarios import hidden_samples
from reservoir_ebm.signals.ecg.beats import find_beats, unmatched
from reservoir_ebm.zoo import load

STREAM_CHUNK_S = 0.5
HONESTY = "coverage", "width", "auroc", "auroc_within", "reliable", "right_if_reliable"

# (samples, leads) with NaN in the first lead, and the rate -> that lead filled, and its fills.
Filler = Callable[[Array, float], tuple[Array, list[Fill]]]


@dataclass(frozen=True)
class Trial:
    """One segment with samples of its first lead hidden."""

    segment: Segment
    beats: Indices
    hidden: Mask

    @cached_property
    def gaps(self) -> Spans:
        return spans_of(self.hidden)

    @cached_property
    def baselines(self) -> dict[str, Array]:
        return {
            name: fill(self.damaged()[:, 0], self.segment.fs) for name, fill in BASELINES.items()
        }

    def damaged(self) -> Array:
        leads = self.segment.leads.copy()
        leads[self.hidden, 0] = np.nan
        return leads

    def error(self, filled: Array) -> float:
        return float(np.abs(filled - self.segment.signal)[self.hidden].mean())

    def beat_counts(self, filled: Array) -> list[int]:
        """Hidden beats, those lost, beats found in gaps, and those made up."""
        found, fs = find_beats(filled, self.segment.fs), self.segment.fs
        lost, added = unmatched(self.beats, found, fs), unmatched(found, self.beats, fs)
        return [int(self.hidden[each].sum()) for each in (self.beats, lost, found, added)]


def filler(name: str, stream: bool = False) -> Filler:
    """A baseline by name, or whatever `load` takes. With `stream`, a model gets a live signal."""
    if name in BASELINES:
        return lambda leads, fs: (BASELINES[name](leads[:, 0], fs), [])
    model = load(name)

    def fill(leads: Array, fs: float) -> tuple[Array, list[Fill]]:
        if stream:
            live, step = model.stream(fs), round(STREAM_CHUNK_S * fs)
            parts = [live.push(leads[at : at + step]) for at in range(0, len(leads), step)]
            parts.append(live.close())
        else:
            parts = [model.impute(leads, fs)]
        fills = [fill for part in parts for fill in part.fills if fill.gap.lead == 0]
        return np.concatenate([part.signal[:, 0] for part in parts]), fills

    return fill


def trials(
    segments: Sequence[Segment], scenario: str, seed: int = 0, other_leads: bool = False
) -> Iterator[Trial]:
    """What a segment already lacks in its first lead is bridged, and is never scored as truth."""
    for index, segment in enumerate(segments):
        leads = segment.leads[:, : None if other_leads else 1].copy()
        leads[:, 0] = interpolate_linear(segment.signal)
        beats, rng = find_beats(leads[:, 0], segment.fs), np.random.default_rng([seed, index])
        hidden = hidden_samples(scenario, len(leads), segment.fs, beats, rng)
        hidden &= ~np.isnan(segment.signal)
        if not hidden.any() or not len(beats):
            raise InputError(f"record {segment.name} is too short for {scenario}, or has no beats")
        yield Trial(replace(segment, leads=leads), beats, hidden)


def score(fill: Filler, cases: Sequence[Trial]) -> dict[str, float]:
    """One row of the scorecard. A gap left open counts as a line, outside its interval."""
    began = time.perf_counter()
    results = [fill(case.damaged(), case.segment.fs) for case in cases]
    spent = time.perf_counter() - began
    still_open = sum(np.isnan(filled).sum() for filled, _ in results)
    results = [(interpolate_linear(filled), fills) for filled, fills in results]
    pairs = [(case, filled) for case, (filled, _) in zip(cases, results, strict=True)]
    row = {"mae": _geometric_mean([case.error(filled) for case, filled in pairs])}
    for name in BASELINES:
        row[f"vs_{name}"] = row["mae"] / _geometric_mean(
            [c.error(c.baselines[name]) for c in cases]
        )
    row["beat_f1"] = _f1([case.beat_counts(filled) for case, filled in pairs])
    row["template_f1"] = _f1([case.beat_counts(case.baselines["template"]) for case in cases])
    judged = all(fills for _, fills in results)
    row |= dict(zip(HONESTY, _honesty(cases, results) if judged else repeat(np.nan), strict=False))
    row["left_open"] = float(still_open / sum(case.hidden.sum() for case in cases))
    return row | {"x_realtime": sum(case.segment.seconds for case in cases) / spent}


def _honesty(cases: Sequence[Trial], results: Sequence[tuple[Array, list[Fill]]]) -> list[float]:
    """The columns of `HONESTY`, which a baseline lacks."""
    coverages, widths, errors, risks, verdicts, rights = [], [], [], [], [], []
    for case, (filled, fills) in zip(cases, results, strict=True):
        truth = case.segment.signal
        lower, upper = (
            np.concatenate(x) for x in zip(*((f.lower, f.upper) for f in fills), strict=True)
        )
        coverages.append(np.mean((lower <= truth[case.hidden]) & (truth[case.hidden] <= upper)))
        widths.append(_mean((upper - lower)[~np.isnan(upper)]) / case.error(filled))
        errors.append(gap_errors(filled, truth, case.gaps))
        risks.append(np.nan_to_num([fill.gap.expected_error for fill in fills], nan=np.inf))
        verdicts += [fill.gap.verdict == "reliable" for fill in fills]
        rights += right_fills(filled, truth, case.segment.fs, case.gaps).tolist()
    within = np.array(list(map(auroc, errors, risks)))
    return [
        float(np.mean(coverages)),
        float(np.median(widths)),
        auroc(np.concatenate(errors), np.concatenate(risks)),
        _mean(within[np.isfinite(within)]),
        float(np.mean(verdicts)),
        _mean(np.array(rights)[verdicts]),
    ]


def _mean(values: np.ndarray) -> float:
    return float(values.mean()) if len(values) else float("nan")


def _geometric_mean(values: Sequence[float]) -> float:
    return float(np.exp(np.log(np.maximum(values, 1e-12)).mean()))


def _f1(counts: Sequence[Sequence[int]]) -> float:
    hidden, lost, found, added = np.sum(counts, axis=0)
    if lost == hidden or added == found:
        return 0.0
    return float(2 / (hidden / (hidden - lost) + found / (found - added)))
