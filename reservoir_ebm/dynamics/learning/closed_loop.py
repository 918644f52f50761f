"""The learned system: a reservoir that is driven by its own readout."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from reservoir_ebm.core.validation import check_float
from reservoir_ebm.dynamics.analysis.stability import jacobian, newton, spectrum, value_and_jacobian
from reservoir_ebm.dynamics.learning.readouts import Readout
from reservoir_ebm.dynamics.solvers.integrate import BlowUpError, Solver, solve, time_grid
from reservoir_ebm.dynamics.solvers.sampled import drive_samples
from reservoir_ebm.dynamics.systems.reservoirs import LinearReservoir, Reservoir, require_linear
from reservoir_ebm.dynamics.tensors import tensor
from reservoir_ebm.errors import InputError

_FORECAST_SOLVER = Solver("dopri5", rtol=1e-8, atol=1e-12)
_LANDMARKS = 2000
_GUESSES = 100
_MAX_STRAY = 10  # How far a forecast may pass the training states, in widths of their range.


@dataclass(frozen=True, eq=False)
class FixedPoint:
    """`distance` is to the nearest training state, in standard deviations of the whitened states.

    The larger it is, the more the eigenvalues rest on extrapolation.
    """

    state: Tensor
    observation: Tensor
    eigenvalues: Tensor
    distance: float


@dataclass(frozen=True, eq=False)
class ClosedLoop:
    """Eq. 13: the vector field F(x, h(x)). `landmarks` are some of the states h was fitted on."""

    reservoir: Reservoir
    readout: Readout
    landmarks: Any

    def __post_init__(self) -> None:
        reads = (self.readout.features.units, self.readout.weights.shape[1])
        if self.reservoir.shape != reads:
            raise InputError(
                f"a readout from {reads[0]} units to {reads[1]} output(s) cannot close the loop "
                f"of a reservoir of shape {self.reservoir.shape}"
            )
        states = tensor(self.landmarks, "landmarks", width=reads[0]).detach().reshape(-1, reads[0])
        kept = torch.linspace(0, len(states) - 1, min(len(states), _LANDMARKS), dtype=torch.float64)
        object.__setattr__(self, "landmarks", states[kept.round().long()])

    def __call__(self, x: Tensor) -> Tensor:
        return self.reservoir(x, self.readout(x))

    def value_and_jacobian(self, x: Tensor) -> tuple[Tensor, Tensor]:
        if not isinstance(self.reservoir, LinearReservoir):
            return value_and_jacobian(self, x)
        z, slope = value_and_jacobian(self.readout, x)  # One backward pass an input, not a unit.
        return self.reservoir(x, z), self.reservoir.C @ slope - self.reservoir.A

    def observations(self, states: Tensor) -> Tensor:
        """The readout of a long path, in pieces, so that its features never fill the memory."""
        pieces = states.reshape(-1, states.shape[-1]).split(2000)
        return torch.cat([self.readout(piece) for piece in pieces]).reshape(*states.shape[:-1], -1)

    def jacobian(self, states: Any) -> Tensor:
        """`(..., units)` -> `(..., units, units)`."""
        return jacobian(self, tensor(states, "states", width=self.reservoir.units))

    def fixed_points(self, max_distance: float = 1.0) -> list[FixedPoint]:
        """The fixed points within `max_distance` of the training states, by rising observation.

        A readout can have fixed points that its source lacks; `estimate_fixed_points` sifts them.
        """
        max_distance = check_float("max_distance", max_distance, positive=True)
        order = self.readout(self.landmarks)[:, 0].argsort()
        roots, found = newton(self, self.landmarks[order[:: max(1, len(order) // _GUESSES)]])
        roots = roots[found]
        white = self.readout.whiten(roots).detach()
        distances = torch.cdist(white, self.readout.whiten(self.landmarks).detach()).amin(-1)
        kept: list[int] = []
        for index in (distances <= max_distance).nonzero().ravel().tolist():
            if ((white[kept] - white[index]).norm(dim=-1) > 1e-3).all():
                kept.append(index)
        points = [
            FixedPoint(x, self.readout(x), spectrum(self.jacobian(x)), distance)
            for x, distance in zip(roots[kept], distances[kept].tolist(), strict=True)
        ]
        return sorted(points, key=lambda point: point.observation[0].item())

    def forecast(
        self, history: Any, dt: float, duration: float, solver: Solver = _FORECAST_SOLVER
    ) -> Tensor:
        """The samples that follow `history`, `(time,)` or `(time, *batch, inputs)`, in its form."""
        history = tensor(history, "the history")
        start, times = self.synchronise(history, dt), time_grid(duration, dt)
        low, high = self.landmarks.aminmax(dim=0)
        bound = max(start.abs().max(), self.landmarks.abs().max()) + _MAX_STRAY * (high - low).max()
        try:
            path = solve(self, start, times, solver, bound=bound.item())[1:]
        except BlowUpError as error:
            raise BlowUpError(
                "the forecast blew up, or ran far outside the training data; fit again with more "
                "jitter or a larger ridge, or shorten a fixed-step solver's step"
            ) from error
        future = self.observations(path)
        return future.squeeze(-1) if history.ndim == 1 else future

    def synchronise(self, history: Any, dt: float) -> Tensor:
        """The state at the last sample of `history`."""
        reservoir = require_linear(self.reservoir, "synchronising with samples")
        states = drive_samples(reservoir, history, dt)
        if (len(states) - 1) * dt < reservoir.memory / 4:
            raise InputError(
                f"the history lasts {(len(states) - 1) * dt:g}, too short for the reservoir to "
                f"synchronise; give {reservoir.memory / 4:.3g} at least, or {reservoir.memory:.3g} "
                "for full accuracy"
            )
        return states[-1]


def valid_time(forecast: Any, truth: Any, dt: float, tolerance: float) -> Tensor:
    """How long each forecast, `(time, *batch, inputs)`, stays within `tolerance` of the truth."""
    forecast, truth = tensor(forecast, "the forecast"), tensor(truth, "the truth")
    if forecast.shape != truth.shape:
        raise InputError(
            f"the forecast, {tuple(forecast.shape)}, and the truth, {tuple(truth.shape)}, "
            "must have the same shape"
        )
    error = (forecast - truth).abs() if truth.ndim == 1 else (forecast - truth).norm(dim=-1)
    close = (error < check_float("tolerance", tolerance, positive=True)).double()
    return close.cumprod(0).sum(0) * check_float("dt", dt, positive=True)
