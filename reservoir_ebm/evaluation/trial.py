"""The one way in which fills are judged: hide measured samples, fill them, and compare."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np

from reservoir_ebm.core.arrays import Array, Indices, Mask, Signal, Spans
from reservoir_ebm.core.gaps import Fill
from reservoir_ebm.core.resampling import interpolate_linear
from reservoir_ebm.core.spans import spans_of
from reservoir_ebm.evaluation.baselines import BASELINES
from reservoir_ebm.evaluation.metrics import gap_errors, right_fills
from reservoir_ebm.imputation.result import Imputation
from reservoir_ebm.signals.ecg.beats import find_beats

Filler = Callable[[Array, float], Imputation]  # (samples, leads) with NaN, and the rate
Others = Literal["none", "intact", "lost"]


@dataclass(frozen=True, eq=False)
class Trial:
    """`leads` (samples, leads) with `hidden` samples in the first, which is the one scored.

    The other leads are not given, are given intact, or lose the same samples.
    """

    leads: Array
    fs: float
    hidden: Mask
    others: Others = "none"

    @cached_property
    def truth(self) -> Array:
        return interpolate_linear(self.leads[:, 0])

    @cached_property
    def beats(self) -> Indices:
        return find_beats(self.truth, self.fs)

    @cached_property
    def gaps(self) -> Spans:
        return spans_of(self.hidden)

    @cached_property
    def baselines(self) -> dict[str, "Outcome"]:
        return {name: self.run(baseline(name)) for name in BASELINES}

    def damaged(self) -> Array:
        """All that a filler may see."""
        leads = self.leads[:, : 1 if self.others == "none" else None].copy()
        leads[self.hidden, : None if self.others == "lost" else 1] = np.nan
        return leads

    def run(self, fill: Filler) -> "Outcome":
        return Outcome(self, fill(self.damaged(), self.fs))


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
        return find_beats(self.filled, self.trial.fs)

    @cached_property
    def fills(self) -> list[Fill]:
        """Of the hidden gaps. A baseline's have no interval and no verdict, as if left open."""
        own = {fill.gap.start: fill for fill in self.result.fills if fill.gap.lead == 0}
        return [own.get(gap[0]) or Fill.left_open(0, *gap) for gap in self.trial.gaps.tolist()]

    @cached_property
    def errors(self) -> Array:
        return gap_errors(self.filled, self.trial.truth, self.trial.gaps)

    @cached_property
    def expected_errors(self) -> Array:
        return np.array([fill.gap.expected_error for fill in self.fills])

    @cached_property
    def right(self) -> Mask:
        return right_fills(self.filled, self.trial.truth, self.trial.fs, self.trial.gaps)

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
        return (self.interval[0] <= truth) & (truth <= self.interval[1])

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
    return lambda leads, fs: Imputation(BASELINES[name](leads[:, 0], fs)[:, None], fs, [])
