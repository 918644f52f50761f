"""The one way in which fills are judged: hide measured samples, fill them, and compare."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, Protocol

import numpy as np
import pandas as pd

from reservoir_ebm.core.arrays import Array, Indices, Mask, Signal, Spans
from reservoir_ebm.core.gaps import Fill
from reservoir_ebm.core.resampling import interpolate_linear
from reservoir_ebm.core.spans import as_spans, each_overlapping, spans_of
from reservoir_ebm.evaluation.baselines import BASELINES
from reservoir_ebm.evaluation.metrics import gap_errors
from reservoir_ebm.imputation.result import Imputation
from reservoir_ebm.signals.kind import Kind, KindName
from reservoir_ebm.signals.kinds import kinds_named

Others = Literal["none", "intact", "lost", "pulse"]


class Filler(Protocol):
    def __call__(self, leads: Array, fs: float, /, *, kinds: Sequence[str] | None) -> Imputation:
        """`leads` is (samples, leads), with NaN."""


@dataclass(frozen=True, eq=False)
class Trial:
    """`leads` (samples, leads) with `hidden` samples in the first, which is the one scored.

    The other leads are not given, are given intact, or lose the same samples; with `pulse`, only
    those of another kind are given.
    """

    leads: Array
    fs: float
    hidden: Mask
    others: Others = "none"
    kinds: tuple[KindName, ...] = ()

    @cached_property
    def given(self) -> dict[int, Kind]:
        """The leads that a filler gets."""
        kinds = kinds_named(self.kinds or None, self.leads.shape[1])
        wanted = self.others != "none"
        return {
            lead: kind
            for lead, kind in enumerate(kinds)
            if lead == 0 or (wanted and not (self.others == "pulse" and kind is kinds[0]))
        }

    @cached_property
    def truth(self) -> Array:
        return interpolate_linear(self.leads[:, 0])

    @cached_property
    def beats(self) -> Indices:
        return self.given[0].find_beats(self.truth, self.fs)

    @cached_property
    def gaps(self) -> Spans:
        return spans_of(self.hidden)

    @cached_property
    def baselines(self) -> dict[str, "Outcome"]:
        return {name: self.run(baseline(name)) for name in BASELINES}

    def damaged(self) -> Array:
        """All that a filler may see."""
        leads = self.leads[:, list(self.given)]
        leads[self.hidden, : None if self.others == "lost" else 1] = np.nan
        return leads

    def run(self, fill: Filler) -> "Outcome":
        kinds = [kind.name for kind in self.given.values()]
        return Outcome(self, fill(self.damaged(), self.fs, kinds=kinds))


@dataclass(frozen=True, eq=False)
class Outcome:
    """A trial's result. A gap left open counts as a line, outside its interval.

    Arrays have one entry for each hidden gap, unless they say otherwise.
    """

    trial: Trial
    result: Imputation

    @cached_property
    def filled(self) -> Array:
        """(samples,): the first lead."""
        return interpolate_linear(self.result.signal[:, 0])

    @cached_property
    def beats(self) -> Indices:
        """Those that a detector finds in the filled lead."""
        return self.trial.given[0].find_beats(self.filled, self.trial.fs)

    @cached_property
    def fills(self) -> list[Fill]:
        """The first over each hidden gap. A baseline's have no verdict, as if left open."""
        own = [fill for fill in self.result.fills if fill.gap.lead == 0]
        spans, gaps = as_spans((fill.gap.start, fill.gap.stop) for fill in own), self.trial.gaps
        return [
            own[part][0] if own[part] else Fill.left_open(0, *gap)
            for gap, part in zip(gaps.tolist(), each_overlapping(spans, gaps), strict=True)
        ]

    @cached_property
    def errors(self) -> Array:
        return gap_errors(self.filled, self.trial.truth, self.trial.gaps)

    @cached_property
    def estimate_errors(self) -> Array:
        estimate = interpolate_linear(self.result.estimate[:, 0])
        return gap_errors(estimate, self.trial.truth, self.trial.gaps)

    @cached_property
    def expected_errors(self) -> Array:
        return np.array([fill.gap.expected_error for fill in self.fills])

    @cached_property
    def right(self) -> Mask:
        return self.trial.given[0].right(
            self.filled, self.trial.truth, self.trial.fs, self.trial.gaps
        )

    @cached_property
    def reliable(self) -> Mask:
        return np.array([fill.gap.verdict == "reliable" for fill in self.fills])

    @cached_property
    def interval(self) -> Signal:
        """(2, hidden samples): the lower and the upper end."""
        return np.stack([self.result.lower, self.result.upper])[:, self.trial.hidden, 0]

    @cached_property
    def covered(self) -> Mask:
        """(hidden samples,): whether the interval holds each."""
        truth = self.trial.truth[self.trial.hidden]
        return np.asarray((self.interval[0] <= truth) & (truth <= self.interval[1]))

    def table(self) -> pd.DataFrame:
        """A row for each hidden gap: its place, its error beside the baselines', and its doubt."""
        start, stop = self.trial.gaps.T
        rivals = {f"mae_{name}": rival.errors for name, rival in self.trial.baselines.items()}
        doubts = {"expected_error": self.expected_errors, "reliable": self.reliable}
        return pd.DataFrame({"start": start, "stop": stop, "mae": self.errors} | rivals | doubts)

    def explained(self) -> float:
        """The share of the hidden samples' variance that the fill explains; at least 0."""
        truth, filled = self.trial.truth[self.trial.hidden], self.filled[self.trial.hidden]
        return max(1 - float(np.mean((filled - truth) ** 2) / (truth.var() + 1e-12)), 0.0)

    def mae(self, filled: Signal | None = None) -> float:
        """Over all hidden samples, of the filled lead or of another completion."""
        filled = self.filled if filled is None else interpolate_linear(filled)
        return float(np.abs(filled - self.trial.truth)[self.trial.hidden].mean())


def baseline(name: str) -> Filler:
    """One of `BASELINES`, on the first lead."""
    return lambda leads, fs, kinds: Imputation(BASELINES[name](leads[:, 0], fs)[:, None], fs, [])
