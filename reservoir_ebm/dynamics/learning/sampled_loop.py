"""The closed loop as a map: the readout gives the next samples, and these drive the reservoir."""

import math
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import linear

from reservoir_ebm.core.bounds import out_of_bounds
from reservoir_ebm.core.validation import check_float
from reservoir_ebm.dynamics.analysis.stability import growth_rates, value_and_jacobian
from reservoir_ebm.dynamics.learning.features import RandomFeatures
from reservoir_ebm.dynamics.learning.kalman import Filter
from reservoir_ebm.dynamics.learning.loop import FreeRun, Loop
from reservoir_ebm.dynamics.learning.readouts import Readout
from reservoir_ebm.dynamics.learning.series import Joined
from reservoir_ebm.dynamics.solvers.integrate import BlowUpError
from reservoir_ebm.dynamics.solvers.sampled import as_series, drive_held, held_operators, held_step
from reservoir_ebm.dynamics.systems.reservoirs import LeakyReservoir, LinearReservoir
from reservoir_ebm.errors import InputError

_SAME_STEP = 1e-6
_SLOPES_AT_ONCE = 10**6
_WASHOUTS = 8  # Of a history, the most that drive the reservoir.
_OUTLIERS = 0.1  # The share of a history's last samples that may lie out of bounds.
_LEAST_FITS = 3
_SPREAD = 3  # In standard deviations.
_TRUSTED = 1 / 3  # The largest spread, as a share of the first exponent.


@dataclass(frozen=True)
class Choice:
    """What `embed` chose, and how it forecast parts of the series that were held out.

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
class SampledLoop(Loop):
    """(z[k+1], ..., z[k+block]) = h(x[k]), and each z drives the reservoir for `dt`.

    Samples are kept within `bounds`, `(2, inputs)`, so the loop cannot blow up. A history needs
    `washout` samples that are unbroken but for gaps of up to `bridged`. A `filter` takes the noise
    out of it. `siblings` are the same design, fitted on parts of the series.
    """

    reservoir: LinearReservoir | LeakyReservoir
    readout: Readout
    dt: float
    bounds: Tensor
    washout: int
    bridged: int = 0
    jitter: float = 0.0
    choice: Choice | None = None
    filter: Filter | None = None
    siblings: tuple["SampledLoop", ...] = ()

    def __repr__(self) -> str:
        size = f"SampledLoop({self.reservoir.units} units, block {self.block}, dt {self.dt:g})"
        return size if self.choice is None else f"{size}\n{self.choice}"

    @property
    def block(self) -> int:
        """How many samples the readout gives at once."""
        return int(self.readout.weights.shape[1]) // self.reservoir.inputs

    def __call__(self, x: Tensor) -> Tensor:
        """The state one block later."""
        return self._step(x, self._read(x))

    def trace(self, state: Tensor, dt: float, count: int) -> tuple[Tensor, Tensor]:
        states, blocks = [], []
        for _ in range(math.ceil(count / self.block)):
            states.append(state)
            blocks.append(self._read(state))
            state = self._step(state, blocks[-1])
        samples = torch.unflatten(torch.cat(blocks, -1), -1, (-1, self.reservoir.inputs))
        return torch.stack(states), samples.movedim(-2, 0)[:count]

    @torch.no_grad()
    def free_run(self, history: Any, dt: float, duration: float) -> FreeRun:
        """With siblings, the exponents are the mean of theirs and this loop's, and have a spread.

        One is withheld, with all below it, if its spread is wide, or if it is a contraction, in
        which the fits err alike. So is a first that is too small to explain why forecasts failed.
        """
        path, exponents, by_length = self._run_free(history, dt, duration)
        if not self.choice or not self.siblings:
            return FreeRun(path, exponents)
        fits = [exponents]
        for sibling in self.siblings:
            with suppress(InputError):
                fits.append(sibling._run_free(history, dt, duration)[1])
        count = min(fit.shape[-1] for fit in fits)
        every = torch.stack([fit[..., :count] for fit in fits])
        mean, by_fit = every.mean(0), every.std(0, correction=int(len(fits) > 1))
        spread, first = _SPREAD * torch.maximum(by_fit, by_length[..., :count]), mean[..., :1]
        unseen = 1 / self.choice.tested  # A rate too slow to have shown in the tests.
        trusted = (spread <= _TRUSTED * first.clamp(min=unseen)) & (mean + spread > -unseen)
        trusted &= (first * self.choice.horizon >= 1) | (self.choice.horizon >= self.choice.tested)
        trusted = trusted.cummin(-1).values & (len(fits) >= _LEAST_FITS)
        run = FreeRun(path, mean.where(trusted, torch.nan))
        run.spread = spread.where(trusted, torch.nan)
        return run

    def synchronise(self, history: Any, dt: float) -> Tensor:
        """The loop's own forecasts carry it over the history's late gaps."""
        if abs(check_float("dt", dt, positive=True) / self.dt - 1) > _SAME_STEP:
            raise InputError(
                f"this model steps by dt {self.dt:g}; resample the history from {dt:g}"
            )
        history = as_series(history, self.reservoir.inputs, gaps=True)
        runs = history.reshape(len(history), -1, 1, history.shape[-1]).unbind(1)
        starts, rests = zip(
            *(self._start(Joined.of([run], self.bridged)) for run in runs), strict=True
        )
        if len({len(rest) for rest in rests}) == 1:  # Then all at once, which is far quicker.
            states = self.follow(torch.stack(starts), torch.stack(rests))
        else:
            states = torch.stack(list(map(self.follow, starts, rests)))
        return states.reshape(*history.shape[1:-1], -1)

    def follow(self, state: Tensor, samples: Tensor) -> Tensor:
        """The state after these `samples`, `(..., time, inputs)`: whole blocks, with gaps."""
        if self.filter and samples.numel():
            return self.smooth(state, samples)[0][-1]
        for block in self.blocks(samples):
            state = self._step(state, torch.where(block.isnan(), self._read(state), block))
        return state

    def smooth(self, state: Tensor, samples: Tensor) -> tuple[Tensor, Tensor]:
        """The filter's states and blocks. Its readout is of cosines, whose slope is known."""
        readout, cosines = self.readout, self.readout.features
        assert self.filter and isinstance(cosines, RandomFeatures) and cosines.activation == "cos"
        (offset,), slopes, outer = readout.weights.tensor_split([1, 1 + cosines.units])
        inner, affine = cosines.weights @ readout.whitening.T, (readout.whitening @ slopes).T
        by_neuron, (low, high) = (outer[:, :, None] * inner[:, None]).flatten(1), self._limits

        def read(x: Tensor) -> tuple[Tensor, Tensor]:
            angles = linear(x := x - readout.mean, inner, cosines.biases)
            z = linear(x, affine, offset) + angles.cos() @ outer
            H, bounded = affine - (angles.sin() @ by_neuron).view(*z.shape, -1), z.clamp(low, high)
            return bounded, H * (bounded == z).unsqueeze(-1)

        return self.filter.smooth(read, *self._operators, state, self.blocks(samples))

    def blocks(self, samples: Tensor) -> Tensor:
        """`(..., time, inputs)` -> `(steps, ..., block · inputs)`."""
        return torch.unflatten(samples, -2, (-1, self.block)).flatten(-2).movedim(-2, 0)

    def _run_free(self, history: Any, dt: float, duration: float) -> tuple[Tensor, Tensor, Tensor]:
        """The path, the exponents, and their standard error."""
        states, path = self._run(history, dt, duration)
        if out_of_bounds(path, self.bounds).any():
            raise BlowUpError(
                "the free run left the training data's range, so its exponents would mean nothing; "
                "fit again with more jitter"
            )
        pieces = states.split(1 + _SLOPES_AT_ONCE // (states[0].numel() * self.reservoir.units))
        return path, *growth_rates(map(self._tangent_maps, pieces), self.block * dt)

    def _start(self, history: Joined) -> tuple[Tensor, Tensor]:
        """A state that unbroken samples have driven, and the samples left to `follow`."""
        ends = np.arange(len(history.age), 0, -self.block)
        ends = ends[history.age[ends - 1] >= self.washout]
        if not len(ends):
            raise InputError(
                "the history is too short for the reservoir to synchronise; end it with "
                f"{self.washout} samples ({self.washout * self.dt:.3g} time units) that have no gap"
            )
        low, high = self.bounds
        recent = history.drive[ends[0] - self.washout : ends[0]]
        if ((recent < low) | (recent > high)).double().mean(0).max() > _OUTLIERS:
            raise InputError(
                "the history lies outside the range that the model learned, "
                f"{low.tolist()} to {high.tolist()}; give it in the same unit, or embed it"
            )
        end = ends[ends >= ends[0] - (self.filter.window if self.filter else 0)][-1]
        remembered = min(self.reservoir.memory / self.dt, _WASHOUTS * self.washout)
        past = history.drive[max(0, end - math.ceil(remembered) - 1) : end]
        return drive_held(self.reservoir, past, self.dt)[-1], history.samples[end:]

    def _read(self, state: Tensor) -> Tensor:
        """`(..., block · inputs)`."""
        return self.readout(state).clamp(*self._limits)

    def _step(self, state: Tensor, samples: Tensor) -> Tensor:
        if isinstance(self.reservoir, LeakyReservoir):
            return held_step(self.reservoir, state, samples, self.dt)
        decay, gain = self._operators
        return state @ decay.mT + samples @ gain.mT

    def _tangent_maps(self, states: Tensor) -> Tensor:
        samples, slope = value_and_jacobian(self.readout, states)
        if isinstance(self.reservoir, LinearReservoir):
            decay, gain = self._operators
            return decay + gain @ slope
        A, C, leak = self.reservoir.A, self.reservoir.C, self.reservoir.leak
        kept, tanh = math.exp(-leak * self.dt), self.reservoir(states, samples) + leak * states
        gains = (1 - kept) / leak * (1 - tanh.square())
        maps: Tensor = kept * torch.eye(len(A), dtype=A.dtype) + gains[..., None] * (A + C @ slope)
        return maps

    @cached_property
    def _limits(self) -> tuple[Tensor, ...]:
        return self.bounds.repeat(1, self.block).unbind()

    @cached_property
    def _operators(self) -> tuple[Tensor, Tensor]:
        """How the state, and each sample of a block, enter a linear reservoir one block later."""
        decay, gain = held_operators(self.reservoir, self.dt)
        gains = [gain]
        while len(gains) < self.block:
            gains.append(decay @ gains[-1])
        return torch.linalg.matrix_power(decay, self.block), torch.cat(gains[::-1], -1)
