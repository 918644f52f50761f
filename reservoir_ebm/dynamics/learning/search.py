"""Choosing a sampled loop's settings, by forecasts of the series' last part."""

import logging
import math
from dataclasses import dataclass, replace
from functools import cache, reduce
from typing import Any

import numpy as np
import torch
from scipy.signal import periodogram
from torch import Tensor

from reservoir_ebm.core.arrays import Indices
from reservoir_ebm.core.validation import check_float, check_int
from reservoir_ebm.dynamics.learning.closed_loop import valid_time
from reservoir_ebm.dynamics.learning.features import RandomFeatures
from reservoir_ebm.dynamics.learning.sampled_loop import Choice, SampledLoop, fit_joined
from reservoir_ebm.dynamics.learning.series import Joined, as_batches, known, known_samples
from reservoir_ebm.dynamics.solvers.sampled import drive_held
from reservoir_ebm.dynamics.systems.reservoirs import (
    LinearReservoir,
    geometric_reservoir,
    resonant_reservoir,
)
from reservoir_ebm.errors import InputError

MAX_INPUTS = 32
MAX_SAMPLES = 200_000  # Of a longer series, only the last so many are used.
_LEAST_STRETCH = 50
_MAX_UNITS = 128
_MAX_OUTPUTS = 1024
_FITTED_SHARE = 0.75
_FORECASTS = 48
_VALID = 0.4  # In standard deviations.

# Times, in periods of the series.
_HISTORY = 10
_SCORED = 8
_REPORTED = 4
_TESTED = 64
_BRIDGED = 0.1
_SHORTEST_RUN = 16

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Design:
    """Times are in periods and rates in 1/period, `units` are for each input, and `jitter` is a
    multiple of the one-step error."""

    resonant: bool
    units: float
    slowest: float
    fastest: float
    block: float
    scale: float
    ridge: float
    jitter: float
    neurons: float = 300


# For exact samples, for slightly noisy ones, and for a rhythm that is far from deterministic.
_STARTS = (
    Design(False, 12, slowest=10, fastest=90, block=0.015, scale=1.3, ridge=1e-17, jitter=40),
    Design(False, 10, slowest=3, fastest=30, block=0.1, scale=1.3, ridge=1e-6, jitter=1),
    Design(True, 32, slowest=0.5, fastest=30, block=4, scale=1.5, ridge=1e-2, jitter=1),
)
_MOVES = {
    "slowest": 1.7,
    "block": 3.0,
    "scale": 1.7,
    "ridge": 5.0,
    "jitter": 4.0,
    "fastest": 2.0,
    "units": 1.5,
}
_MOST_MOVES = 3  # Of one setting.
_MOVE_GAIN = 0.04  # In log error: a smaller one is likely to be chance.
_WIDTH_GAIN = 0.1  # A wider readout must earn its far higher cost.
_WIDTHS = {300: list(_MOVES), 750: ["jitter", "scale"], 2000: []}  # And what is moved at each.


@torch.no_grad()
def choose_loop(series: Any, dt: float, seed: int = 0) -> SampledLoop:
    """Take the best of three designs, move each setting while that helps, then widen the readout.

    Each design is fitted on the first three quarters of the samples, and forecasts the rest. The
    winner is fitted again on all of them, and that fit is kept unless it has become less stable.
    """
    trials = _Trials(series, check_float("dt", dt, positive=True), check_int("seed", seed, 0))
    fitted = cache(lambda design: trials.fit(design, trials.training))

    @cache
    def score(design: Design) -> float:
        try:
            return trials.score(fitted(design))
        except InputError:  # The series is too short for this design.
            return math.inf

    def climb(design: Design, name: str) -> Design:
        for factor in (_MOVES[name], 1 / _MOVES[name]):
            for _ in range(_MOST_MOVES):
                moved = replace(design, **{name: getattr(design, name) * factor})
                if not score(moved) < score(design) - _MOVE_GAIN:
                    break
                design = moved
        return design

    best = min(_STARTS, key=score)
    for neurons, names in _WIDTHS.items():
        wider = replace(best, neurons=neurons)
        if wider != best and not score(wider) < score(best) - _WIDTH_GAIN:
            break
        best = reduce(climb, names, wider)
    results = trials.assess(fitted(best))
    model = min(trials.fit(best, trials.series), fitted(best), key=trials.score)
    choice = Choice(_describe(model, best), *results)
    log.info("%s", choice)
    return replace(model, choice=choice)


class _Trials:
    """A series, split for fitting designs and scoring their forecasts."""

    def __init__(self, series: Any, dt: float, seed: int) -> None:
        batches = as_batches(series)
        if (inputs := batches[0].shape[-1]) > MAX_INPUTS:
            raise InputError(
                f"the series has {inputs} columns, and {MAX_INPUTS} is the most; time must be its "
                "first axis, as in (time, inputs), (time, runs, inputs) or a list of runs"
            )
        self.dt, self.seed, self.inputs = dt, seed, inputs
        self.series, self.period, self.bridged = _prepare(batches)
        samples = known_samples([self.series.samples])
        self.deviation = torch.where(samples.std(0) > 0, samples.std(0), 1.0)
        usable = self.series.origins(self.count(_HISTORY), self.count(1))
        self.training = self.series.head(usable[int(_FITTED_SHARE * len(usable))])
        early = known_samples([self.training.samples])
        if (early == early[:1]).all():
            raise InputError("the series is flat but for its last quarter; give only that part")
        self.mean = early.mean(0)

    def count(self, periods: float) -> int:
        return max(1, round(periods * self.period))

    def fit(self, design: Design, series: Joined) -> SampledLoop:
        time, inputs = self.period * self.dt, self.inputs
        units = 2 * max(1, round(min(design.units, _MAX_UNITS / inputs) / 2)) * inputs
        draw = resonant_reservoir if design.resonant else geometric_reservoir
        drawn = draw(
            units, design.slowest / time, design.fastest / time, inputs=inputs, seed=self.seed
        )
        gain = drawn.C if design.resonant else drawn.A @ drawn.C
        block = min(self.count(min(design.block, _SCORED)), _MAX_OUTPUTS // inputs)
        states = len(series.origins(self.count(_HISTORY), block))
        neurons = max(1, min(round(design.neurons), states // 3))
        model = fit_joined(
            series,
            self.dt,
            LinearReservoir(drawn.A, gain / self.deviation),
            RandomFeatures.draw(
                units, neurons, scale=design.scale, activation="cos", seed=self.seed
            ),
            block=block,
            ridge=design.ridge,
            jitter_per_error=design.jitter,
            seed=self.seed,
        )
        return replace(model, bridged=self.bridged)

    def score(self, model: SampledLoop) -> float:
        """The mean log RMS error up to leads that double. Logs keep artefacts from deciding it."""
        errors, _ = self._errors(model, _SCORED)
        leads = {max(1, len(errors) >> halvings) for halvings in range(3)}
        squares = torch.stack([errors[:lead].square().nanmean((0, 2)) for lead in leads])
        return (squares + torch.finfo(squares.dtype).eps ** 2).log().nanmean().item() / 2

    def assess(self, model: SampledLoop) -> tuple[float, float, float, float]:
        """`Choice`'s horizon, tested, error and lead."""
        errors = self._errors(model, _TESTED)[0].nan_to_num() / math.sqrt(self.inputs)
        valid = valid_time(errors, torch.zeros_like(errors), self.dt, _VALID).median().item()
        early, of_mean = self._errors(model, _REPORTED)
        ratio = (early.square().nansum((0, 2)) / of_mean.square().nansum((0, 2))).sqrt()
        return valid, len(errors) * self.dt, ratio.nanmedian().item(), len(early) * self.dt

    def _errors(self, model: SampledLoop, periods: float) -> tuple[Tensor, Tensor]:
        """Of held-out forecasts, and of the mean: `(lead, forecasts, inputs)`, in deviations."""
        origins, lead = self._held_out(self.count(periods))
        truth = self.series.following(origins, lead).transpose(0, 1)
        forecast = model.run(drive_held(model.reservoir, self.series.drive, self.dt)[origins], lead)
        return (forecast - truth) / self.deviation, (self.mean - truth) / self.deviation

    def _held_out(self, lead: int) -> tuple[Indices, int]:
        """Evenly spread origins, and the lead, shortened until enough of them have it.

        None is in a bridged gap, where the drive is drawn to a sample that is yet to come.
        """

        def origins(ahead: int) -> Indices:
            every = self.series.origins(self.count(_HISTORY), ahead)
            return every[(every >= len(self.training.age)) & known(self.series.samples)[every]]

        while len(origins(lead)) < len(origins(1)) / 3:
            lead = lead * 4 // 5
        found = origins(lead)
        return found[:: math.ceil(len(found) / _FORECASTS)], lead


def _prepare(batches: list[Tensor]) -> tuple[Joined, float, int]:
    """The series, its period in samples, and the longest gap that is drawn across.

    Gaps are bridged only if most samples would otherwise be too near one to be of use.
    """
    series = Joined.of(batches).tail(MAX_SAMPLES)
    period, bridged = _period(series), 0
    if (series.age > _SHORTEST_RUN * period).sum() < known(series.samples).sum() / 2:
        bridged = math.ceil(_BRIDGED * period)
        series = Joined.of(batches, bridged).tail(MAX_SAMPLES)
    if series.age.max() < _LEAST_STRETCH:
        raise InputError(
            f"the series' longest unbroken stretch has {series.age.max()} sample(s) along the "
            f"first axis, which is time; choosing the settings takes {_LEAST_STRETCH} or more"
        )
    typical = np.quantile(series.age[series.age > 0], 0.9)
    return series, min(period, max(typical, _LEAST_STRETCH) / _SHORTEST_RUN), bridged


def _period(series: Joined) -> float:
    """In samples: one over the median frequency of f·P(f), which drift hardly moves."""
    frequencies, power = periodogram(series.drive.numpy(), window="hann", axis=0)
    power = power[:, power.any(0)]
    weight = np.cumsum(frequencies * (power / power.sum(0)).sum(1))
    return 1 / max(frequencies[np.searchsorted(weight, weight[-1] / 2)], 1 / len(series.age))


def _describe(model: SampledLoop, design: Design) -> str:
    rates = torch.linalg.eigvals(model.reservoir.A).abs()
    kind = "resonant" if design.resonant else "geometric"
    neurons = len(model.readout.weights) - model.reservoir.units - 1
    return (
        f"a {kind} reservoir of {model.reservoir.units} units with rates from {rates.min():.3g} "
        f"to {rates.max():.3g}, {neurons} cosine neurons of scale {design.scale:.2g}, "
        f"block {model.block}, jitter {model.jitter:.1g} and ridge {design.ridge:.1g}"
    )
