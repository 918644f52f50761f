"""The closed loop as a map: the readout gives the next samples, and these drive the reservoir."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor

from reservoir_ebm.core.seeds import random_stream
from reservoir_ebm.core.validation import check_float, check_int
from reservoir_ebm.dynamics.analysis.stability import growth_rates, value_and_jacobian
from reservoir_ebm.dynamics.learning.features import Features, count_of, require_matching
from reservoir_ebm.dynamics.learning.readouts import Readout, fit_readout
from reservoir_ebm.dynamics.learning.series import (
    Joined,
    as_batches,
    bounds,
    known_samples,
    out_of_bounds,
)
from reservoir_ebm.dynamics.solvers.integrate import BlowUpError, time_grid
from reservoir_ebm.dynamics.solvers.sampled import as_series, drive_held, held_step
from reservoir_ebm.dynamics.systems.reservoirs import LinearReservoir, require_linear
from reservoir_ebm.dynamics.tensors import tensor
from reservoir_ebm.errors import InputError

_WHITENING = 0.5  # Full whitening would spend the neurons on directions that hardly move.
STATES_PER_WEIGHT = 7
_LEAST_STATES = 3000
JITTER_PER_ERROR = 30.0  # With too little, the loop's errors take it where it was never fitted.
_SAME_STEP = 1e-6
_STEPS_AT_ONCE = 2000


@dataclass(frozen=True)
class Choice:
    """What `embed` chose, and how it did on the part of the series that was held out.

    `horizon` is the median time for which forecasts, `tested` long, stayed within 0.4 standard
    deviations. `error` is their median RMS error over the first `lead`, as a fraction of that of
    holding the mean.
    """

    settings: str
    horizon: float
    tested: float
    error: float
    lead: float

    def __str__(self) -> str:
        extent = "all" if self.horizon >= self.tested else f"{self.horizon:.3g}"
        return (
            f"Chose {self.settings}.\n"
            f"Held-out forecasts were valid for {extent} of their {self.tested:.3g} time units.\n"
            f"Over the first {self.lead:.3g}, their error was {self.error:.2g} of the mean's."
        )


@dataclass(frozen=True, eq=False)
class SampledLoop:
    """(z[k+1], ..., z[k+block]) = h(x[k]), and x[k] = exp(-A dt) x[k-1] + G z[k].

    G is the reservoir's exact response to an input held for `dt`. Samples are kept within
    `bounds`, `(2, inputs)`, and the reservoir is stable, so the loop cannot blow up. A history
    needs `washout` samples that are unbroken but for gaps of up to `bridged`.
    """

    reservoir: LinearReservoir
    readout: Readout
    dt: float
    bounds: Tensor
    washout: int
    bridged: int = 0
    jitter: float = 0.0
    choice: Choice | None = None

    def __repr__(self) -> str:
        size = f"SampledLoop({self.reservoir.units} units, block {self.block}, dt {self.dt:g})"
        return size if self.choice is None else f"{size}\n{self.choice}"

    @property
    def block(self) -> int:
        """How many samples the readout gives at once."""
        return self.readout.weights.shape[1] // self.reservoir.inputs

    def __call__(self, x: Tensor) -> Tensor:
        """The state one block later."""
        return self._step(x, self._read(x))

    def forecast(self, history: Any, dt: float, duration: float) -> Tensor:
        """The samples that follow `history`, `(time,)` or `(time, *batch, inputs)`, in its form."""
        history = tensor(history, "the history", gaps=True)
        future = self.run(self.synchronise(history, dt), len(time_grid(duration, dt)) - 1)
        return future.squeeze(-1) if history.ndim == 1 else future

    def run(self, state: Tensor, count: int) -> Tensor:
        """The `count` samples that follow a state: `(..., units)` -> `(count, ..., inputs)`."""
        blocks = [samples for _, samples in self._steps(state, math.ceil(count / self.block))]
        return torch.cat(blocks, -2).movedim(-2, 0)[:count]

    def synchronise(self, history: Any, dt: float) -> Tensor:
        """The state at the end of `history`. The loop's own forecasts carry it over late gaps."""
        if abs(check_float("dt", dt, positive=True) / self.dt - 1) > _SAME_STEP:
            raise InputError(
                f"this model steps by dt {self.dt:g}; resample the history from {dt:g}"
            )
        history = as_series(history, self.reservoir.inputs, gaps=True)
        runs = history.reshape(len(history), -1, 1, history.shape[-1]).unbind(1)
        states = torch.stack([self._synchronise(Joined.of([run], self.bridged)) for run in runs])
        return states.reshape(*history.shape[1:-1], -1)

    @torch.no_grad()
    def free_run(self, history: Any, dt: float, duration: float) -> tuple[Tensor, Tensor]:
        """A long forecast, `(time, *batch, inputs)`, and the loop's Lyapunov exponents along it."""
        steps = math.ceil((len(time_grid(duration, dt)) - 1) / self.block)
        states, blocks = zip(*self._steps(self.synchronise(history, dt), steps), strict=True)
        path = torch.cat(blocks, -2).movedim(-2, 0)
        if out_of_bounds(path, self.bounds):
            raise BlowUpError(
                "the free run left the training data's range, so its exponents would mean nothing; "
                "fit again with more jitter"
            )
        decay, gain = self._operators
        maps = (
            decay + gain @ value_and_jacobian(self.readout, piece)[1]
            for piece in torch.stack(states).split(_STEPS_AT_ONCE)
        )
        return path, growth_rates(maps, self.block * self.dt)

    def _synchronise(self, history: Joined) -> Tensor:
        ends = np.arange(len(history.age) - 1, -1, -self.block)
        ends = ends[history.age[ends] >= self.washout]
        if not len(ends):
            raise InputError(
                "the history is too short for the reservoir to synchronise; end it with "
                f"{self.washout} samples ({self.washout * self.dt:.3g} time units) that have no gap"
            )
        end = ends[0] + 1
        past = history.drive[max(0, end - math.ceil(self.reservoir.memory / self.dt) - 1) : end]
        low, high = self.bounds
        if ((past < low) | (past > high))[-self.washout :].all(0).any():
            raise InputError(
                "the history lies outside the range that the model learned, "
                f"{low.tolist()} to {high.tolist()}; give it in the same unit, or embed it"
            )
        state = drive_held(self.reservoir, past, self.dt)[-1]
        for measured in history.samples[end:].reshape(-1, self.block, self.reservoir.inputs):
            state = self._step(state, torch.where(measured.isnan(), self._read(state), measured))
        return state

    def _steps(self, state: Tensor, count: int) -> Iterator[tuple[Tensor, Tensor]]:
        for _ in range(count):
            samples = self._read(state)
            yield state, samples
            state = self._step(state, samples)

    def _read(self, state: Tensor) -> Tensor:
        """`(..., block, inputs)`."""
        return self.readout(state).unflatten(-1, (-1, self.reservoir.inputs)).clamp(*self._limits)

    def _step(self, state: Tensor, samples: Tensor) -> Tensor:
        decay, gain = self._operators
        return state @ decay.mT + samples.flatten(-2) @ gain.mT

    @cached_property
    def _limits(self) -> tuple[Tensor, Tensor]:
        return self.bounds[0], self.bounds[1]

    @cached_property
    def _operators(self) -> tuple[Tensor, Tensor]:
        """How the state, and each sample of a block, enter the state one block later."""
        decay, gain = held_step(self.reservoir, self.dt)
        gains = [gain]
        while len(gains) < self.block:
            gains.append(decay @ gains[-1])
        return torch.linalg.matrix_power(decay, self.block), torch.cat(gains[::-1], -1)


def fit_sampled_loop(
    series: Any,
    dt: float,
    reservoir: LinearReservoir,
    features: Features,
    *,
    block: int = 1,
    washout: float | None = None,
    ridge: float = 1e-17,
    jitter: float | None = None,
    jitter_per_error: float = JITTER_PER_ERROR,
    seed: int = 0,
) -> SampledLoop:
    """Learn to read the next `block` samples from the reservoir's state.

    The series and `jitter` are as for `embed`. By default, `jitter` is `jitter_per_error` times the
    one-step error of a fit without it, and `washout` lasts until the past has faded to `ridge`.
    Seven states for each weight, or 3000 if that is more, are drawn from the series and fitted.
    """
    reservoir = require_linear(reservoir, "a sampled loop")
    require_matching(reservoir, features)
    if washout is not None:
        check_float("washout", washout)
    if jitter is not None:
        check_float("jitter", jitter)
    return fit_joined(
        Joined.of(as_batches(series, reservoir.inputs)),
        check_float("dt", dt, positive=True),
        reservoir,
        features,
        block=check_int("block", block, 1),
        washout=washout,
        ridge=check_float("ridge", ridge, positive=True),
        jitter=jitter,
        jitter_per_error=check_float("jitter_per_error", jitter_per_error),
        seed=seed,
    )


def fit_joined(
    series: Joined,
    dt: float,
    reservoir: LinearReservoir,
    features: Features,
    *,
    block: int,
    ridge: float,
    seed: int,
    washout: float | None = None,
    jitter: float | None = None,
    jitter_per_error: float = JITTER_PER_ERROR,
) -> SampledLoop:
    """`fit_sampled_loop`, on runs that are joined and settings that are checked."""
    if washout is None:
        washout = min(reservoir.memory, max(1, -math.log(ridge)) / reservoir.slowest_rate)
    behind = max(1, round(washout / dt))
    origins = series.origins(behind, block)
    if not len(origins):
        raise InputError(
            f"the longest unbroken stretch has {series.age.max()} samples, and the washout and one "
            f"block take {behind + block}; give a longer series, or a reservoir with faster rates"
        )
    random = random_stream(seed, "sampled loop")
    origins = random.permutation(origins)
    origins = origins[: max(_LEAST_STATES, STATES_PER_WEIGHT * count_of(features))]
    targets = series.drive[origins[:, None] + np.arange(1, block + 1)]
    samples = known_samples([series.samples])
    noise = samples.std(0) * torch.from_numpy(random.normal(size=series.drive.shape))

    def fit(level: float, ahead: Tensor) -> tuple[Tensor, Readout]:
        states = drive_held(reservoir, series.drive + level * noise, dt)[origins]
        return states, fit_readout(states, ahead, features, ridge=ridge, whiten=_WHITENING)

    if jitter is None:
        states, pilot = fit(0.0, targets[:, 0])
        errors = pilot(states[:_LEAST_STATES]) - targets[:_LEAST_STATES, 0]
        jitter = jitter_per_error * (errors.std(0) / samples.std(0)).nan_to_num(0, 0).max().item()
    readout = fit(jitter, targets.flatten(1))[1]
    return SampledLoop(reservoir, readout, dt, bounds(samples), behind, jitter=float(jitter))
