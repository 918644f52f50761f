"""Choosing a sampled loop's settings by forecasts of the series' last quarter, and testing them."""

import logging
import math
from dataclasses import dataclass, replace
from functools import cache, reduce
from itertools import pairwise
from typing import Any

import numpy as np
import torch
from scipy.signal import periodogram
from torch import Tensor

from reservoir_ebm.core.validation import check_float, check_int
from reservoir_ebm.dynamics.learning.features import Features, PolynomialFeatures, RandomFeatures
from reservoir_ebm.dynamics.learning.sampled_fit import fit_sampled_loop, fit_through_noise
from reservoir_ebm.dynamics.learning.sampled_loop import Choice, SampledLoop
from reservoir_ebm.dynamics.learning.series import Joined, as_batches, known, known_samples
from reservoir_ebm.dynamics.solvers.sampled import drive_held
from reservoir_ebm.dynamics.systems.reservoirs import (
    LeakyReservoir,
    LinearReservoir,
    geometric_reservoir,
    resonant_reservoir,
    tanh_reservoir,
)
from reservoir_ebm.errors import InputError

MAX_INPUTS = 32
MAX_SAMPLES = 200_000  # Of a longer series, only the last so many are used.
_LEAST_STRETCH = 50
_MAX_UNITS = 128
_MAX_OUTPUTS = 1024
_MAX_FILTERED = 32  # Outputs; the filter's cost grows with their square.
_MAX_TANH_UNITS, _MAX_TANH_SAMPLES = 500, 20_000  # It is driven one sample at a time.
_PARTS = 4
_FORECASTS = 48
_VALID = 0.4  # In standard deviations.

# Times, in periods of the series.
_HISTORY = 10
_FILTERED = 8
_SCORED = 8
_REPORTED = 4
_TESTED = 64
_BRIDGED = 0.1
_SHORTEST_RUN = 16

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Design:
    """Times are in periods and rates in 1/period, `units` are for each input, and `jitter` is a
    multiple of the one-step error. A setting that is zero is not used, and so never moves."""

    reservoir: str
    slowest: float
    scale: float
    ridge: float
    fastest: float = 0
    units: float = 0
    block: float = 0
    jitter: float = 0
    doubt: float = 0
    neurons: float = 300


_EXACT = Design("geometric", 10, 1.3, 1e-17, fastest=90, units=12, block=0.015, jitter=40)
_NOISY = Design("geometric", 3, 1.3, 1e-6, fastest=30, units=10, block=0.1, jitter=1)
_RHYTHM = Design("resonant", 0.5, 1.5, 1e-2, fastest=30, units=32, block=4, jitter=1)
_KALMAN = Design("geometric", 3.5, 1.5, 1e-6, fastest=30, units=10, block=0.03, doubt=5e-3)
_TANH = Design("tanh", 12, 0.7, 1e-5)
_MOVES = {
    "slowest": 1.7,
    "block": 3.0,
    "scale": 1.7,
    "ridge": 5.0,
    "jitter": 4.0,
    "doubt": 5.0,
    "fastest": 2.0,
    "units": 1.5,
}
_KALMAN_MOVES = ("slowest", "scale", "doubt")
_MOST_MOVES = 3  # Of one setting.
_MOVE_GAIN = 0.04  # In log error: a smaller one is likely to be chance.
_WIDTH_GAIN = 0.1  # A wider readout must earn its far higher cost.
_WIDTHS = {300: list(_MOVES), 750: ["jitter", "scale"], 2000: []}  # And what is moved at each.


@torch.no_grad()
def choose_loop(series: Any, dt: float, seed: int = 0) -> SampledLoop:
    """Take the best first design, move each setting while that helps, then widen the readout.

    Each design is fitted on the first three quarters of the samples, and forecasts the last. The
    winner is fitted again on all of them, and that fit is kept unless it has become less stable.
    Its siblings each leave out one of the other quarters, and their forecasts of it choose nothing.
    """
    trials = _Trials(series, check_float("dt", dt, positive=True))
    *others, last = trials.parts
    fitted = cache(lambda design: trials.fit(design, check_int("seed", seed, 0), last))

    @cache
    def score(design: Design) -> float:
        try:
            return trials.score(fitted(design))
        except InputError:  # The series is too short or too large for this design.
            return math.inf

    def climb(design: Design, name: str) -> Design:
        for factor in (_MOVES[name], 1 / _MOVES[name]):
            for _ in range(_MOST_MOVES):
                moved = replace(design, **{name: getattr(design, name) * factor})
                if not score(moved) < score(design) - _MOVE_GAIN:
                    break
                design = moved
        return design

    best = min(_EXACT, _NOISY, _RHYTHM, key=score)
    if best != _EXACT:  # These two take far longer.
        best = min(best, _KALMAN, _TANH, key=score)
    for neurons, names in _WIDTHS.items():
        wider = replace(best, neurons=neurons)
        if wider != best and not score(wider) < score(best) - _WIDTH_GAIN:
            break
        best = reduce(climb, [n for n in names if n in _KALMAN_MOVES or not best.doubt], wider)
    model = min(trials.fit(best, seed), fitted(best), key=trials.score)
    siblings = tuple(trials.fit(best, seed, part) for part in others)
    choice = Choice(_describe(model, best), *trials.assess(siblings))
    log.info("%s", choice)
    return replace(model, choice=choice, siblings=siblings)


class _Trials:
    """A series, in `parts` that can be left out of a fit, and forecast by it."""

    def __init__(self, series: Any, dt: float) -> None:
        batches = as_batches(series)
        if (inputs := batches[0].shape[-1]) > MAX_INPUTS:
            raise InputError(
                f"the series has {inputs} columns, and {MAX_INPUTS} is the most; time must be its "
                "first axis, as in (time, inputs), (time, runs, inputs) or a list of runs"
            )
        self.dt, self.inputs = dt, inputs
        self.series, self.period, self.bridged = _prepare(batches)
        samples = known_samples([self.series.samples])
        self.mean = samples.mean(0)
        self.deviation = torch.where(samples.std(0) > 0, samples.std(0), 1.0)
        usable = self.series.origins(self.count(_HISTORY), self.count(1))
        edges = [*usable[np.arange(_PARTS) * len(usable) // _PARTS], len(self.series.age)]
        self.parts = [slice(*ends) for ends in pairwise(edges)]
        for part in self.parts:
            rest = known_samples([self.series.without(part).samples])
            if (rest == rest[:1]).all():
                raise InputError("the series is flat but for one quarter; give only that part")

    def count(self, periods: float) -> int:
        return max(1, round(periods * self.period))

    def fit(self, design: Design, seed: int, left_out: slice = slice(0, 0)) -> SampledLoop:
        series = self.series.without(left_out)
        block = min(self.count(min(design.block, _SCORED)), _MAX_OUTPUTS // self.inputs)
        if design.doubt and block * self.inputs > _MAX_FILTERED:
            raise InputError("too many outputs to filter")
        states = len(series.origins(self.count(_HISTORY), block))
        neurons = max(1, min(round(design.neurons), states // 3))
        model = fit_sampled_loop(
            series,
            self.dt,
            *self._parts(design, neurons, seed),
            block=block,
            washout=self.count(_HISTORY / 2) * self.dt if design.reservoir == "tanh" else None,
            ridge=design.ridge / math.sqrt(design.doubt or 1),
            jitter=None if design.jitter else 0,
            jitter_per_error=design.jitter,
            seed=seed,
        )
        if design.doubt:
            model = fit_through_noise(
                model, series, window=self.count(_FILTERED), doubt=design.doubt, ridge=design.ridge
            )
        return replace(model, bridged=self.bridged)

    def score(self, model: SampledLoop) -> float:
        """The mean log RMS error up to leads that double. Logs keep artefacts from deciding it."""
        errors, _ = self._errors(model, self.parts[-1], _SCORED)
        leads = {max(1, len(errors) >> halvings) for halvings in range(5)}
        squares = torch.stack([errors[:lead].square().nanmean((0, 2)) for lead in leads])
        return (squares + torch.finfo(squares.dtype).eps ** 2).log().nanmean().item() / 2

    def assess(self, siblings: tuple[SampledLoop, ...]) -> tuple[float, float, float, float]:
        """`Choice`'s horizon, tested, error and lead.

        The horizon is Kaplan and Meier's median, in which a forecast counts for as long as it has
        samples to be checked against.
        """
        tests = [self._errors(*pair, _TESTED) for pair in zip(siblings, self.parts, strict=False)]
        tested = min(len(errors) for errors, _ in tests)
        errors, of_mean = torch.cat([torch.stack(test)[:, :tested] for test in tests], 2).square()
        wrong = errors.mean(-1) >= _VALID**2
        at_risk = (wrong.cumsum(0) == wrong) & ~errors.isnan().any(-1)
        hazard = (wrong & at_risk).sum(1) / at_risk.sum(1).clamp(min=1)
        horizon = int(((1 - hazard).cumprod(0) > 1 / 2).sum())
        lead = min(tested, self.count(_REPORTED))
        ratio = (errors[:lead].nansum((0, 2)) / of_mean[:lead].nansum((0, 2))).sqrt()
        return horizon * self.dt, tested * self.dt, ratio.nanmedian().item(), lead * self.dt

    def _parts(
        self, design: Design, neurons: int, seed: int
    ) -> tuple[LinearReservoir | LeakyReservoir, Features]:
        """The reservoir, for samples in their own unit, and the features."""
        rate, inputs = 1 / (self.period * self.dt), self.inputs
        if design.reservoir == "tanh":
            if len(self.series.age) > _MAX_TANH_SAMPLES:
                raise InputError("too many samples for a tanh reservoir")
            units, leak = min(neurons, _MAX_TANH_UNITS), design.slowest * rate
            net = tanh_reservoir(units, leak, scale=design.scale, inputs=inputs, seed=seed)
            C = net.C / self.deviation
            return replace(net, C=C, bias=net.bias - C @ self.mean), PolynomialFeatures(units, 1)
        units = 2 * max(1, round(min(design.units, _MAX_UNITS / inputs) / 2)) * inputs
        draw = resonant_reservoir if design.reservoir == "resonant" else geometric_reservoir
        drawn = draw(units, design.slowest * rate, design.fastest * rate, inputs=inputs, seed=seed)
        gain = drawn.C if design.reservoir == "resonant" else drawn.A @ drawn.C
        cosines = RandomFeatures.draw(
            units, neurons, scale=design.scale, activation="cos", seed=seed
        )
        return LinearReservoir(drawn.A, gain / self.deviation), cosines

    def _errors(self, model: SampledLoop, part: slice, periods: float) -> tuple[Tensor, Tensor]:
        """Of forecasts in `part`, and of the mean: `(lead, forecasts, inputs)`, in deviations.

        They are NaN past the end of the part or of the run. No origin is in a bridged gap, where
        the drive is drawn to a sample that is yet to come.
        """
        series = self.series.without(slice(part.stop, len(self.series.age)))
        origins = series.origins(self.count(_HISTORY), 1)
        origins = origins[(origins >= part.start) & known(series.samples)[origins]]
        origins = origins[:: math.ceil(len(origins) / _FORECASTS)]
        truth = series.following(origins, self.count(periods)).transpose(0, 1)
        truth = truth[: int((~truth.isnan()).any((1, 2)).nonzero().max()) + 1]

        window = model.filter.window if model.filter else 0
        state = drive_held(model.reservoir, series.drive[: part.stop], self.dt)[origins - window]
        state = model.follow(state, series.following(origins - window, window))
        forecast = model.trace(state, self.dt, len(truth))[1]
        return (forecast - truth) / self.deviation, (self.mean - truth) / self.deviation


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
    parts = f"a {design.reservoir} reservoir of {model.reservoir.units} units with "
    if isinstance(model.reservoir, LeakyReservoir):
        parts += f"leak {model.reservoir.leak:.3g} and input scale {design.scale:.2g}"
    else:
        rates = torch.linalg.eigvals(model.reservoir.A).abs()
        neurons = len(model.readout.weights) - model.reservoir.units - 1
        parts += f"rates from {rates.min():.3g} to {rates.max():.3g}, "
        parts += f"{neurons} cosine neurons of scale {design.scale:.2g}"
    parts += ", a Kalman filter" * bool(model.filter)
    return f"{parts}, block {model.block}, jitter {model.jitter:.1g} and ridge {design.ridge:.1g}"
