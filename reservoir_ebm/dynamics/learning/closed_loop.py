"""The learned system: a reservoir that is driven by its own readout."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from reservoir_ebm.core.validation import check_float
from reservoir_ebm.dynamics.analysis.stability import (
    jacobian,
    lyapunov_exponents,
    newton,
    spectrum,
    value_and_jacobian,
)
from reservoir_ebm.dynamics.learning.loop import FreeRun, Loop
from reservoir_ebm.dynamics.learning.readouts import Readout
from reservoir_ebm.dynamics.learning.series import known
from reservoir_ebm.dynamics.solvers.integrate import BlowUpError, Solver, solve, time_grid
from reservoir_ebm.dynamics.solvers.sampled import as_series, drive_samples
from reservoir_ebm.dynamics.systems.reservoirs import LinearReservoir, Reservoir
from reservoir_ebm.dynamics.tensors import tensor
from reservoir_ebm.errors import InputError

_FORECAST_SOLVER = Solver("dopri5", rtol=1e-8, atol=1e-12)
_LANDMARKS = 2000
_GUESSES = 100
_READ_AT_ONCE = 100
_SEGMENT = 20  # Samples of a free run to each tangent map.
_FORGOTTEN = 1e-3
_MAX_STRAY = 10  # How far a forecast may pass the training states, in widths of their range.


@dataclass(frozen=True, eq=False)
class FixedPoint:
    state: Tensor
    observation: Tensor
    eigenvalues: Tensor


@dataclass(frozen=True, eq=False)
class ClosedLoop(Loop):
    """Eq. 13: the vector field F(x, h(x)). `landmarks` are some of the states h was fitted on."""

    reservoir: Reservoir
    readout: Readout
    landmarks: Any
    solver: Solver = _FORECAST_SOLVER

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

    def jacobian(self, states: Any) -> Tensor:
        """`(..., units)` -> `(..., units, units)`."""
        return jacobian(self, tensor(states, "states", width=self.reservoir.units))

    def fixed_points(self, max_distance: float = 1.0) -> list[FixedPoint]:
        """The fixed points within `max_distance` of the training states, by rising observation.

        The distance is in standard deviations of the whitened states: the larger it is, the more
        the eigenvalues rest on extrapolation.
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
        points = [FixedPoint(x, self.readout(x), spectrum(self.jacobian(x))) for x in roots[kept]]
        return sorted(points, key=lambda point: point.observation[0].item())

    def trace(self, state: Tensor, dt: float, count: int) -> tuple[Tensor, Tensor]:
        low, high = self.landmarks.aminmax(dim=0)
        bound = max(state.abs().max(), self.landmarks.abs().max()) + _MAX_STRAY * (high - low).max()
        try:
            path = solve(self, state, time_grid(count * dt, dt), self.solver, bound=bound.item())
        except BlowUpError as error:
            raise BlowUpError(
                "the forecast blew up, or ran far outside the training data; fit again with more "
                "jitter or a larger ridge, or shorten a fixed-step solver's step"
            ) from error
        return path, torch.cat([self.readout(piece) for piece in path[1:].split(_READ_AT_ONCE)])

    @torch.no_grad()
    def free_run(self, history: Any, dt: float, duration: float) -> FreeRun:
        states, path = self._run(history, dt, duration)
        exponents = lyapunov_exponents(self, states[::_SEGMENT], _SEGMENT * dt, self.solver)
        return FreeRun(path, exponents)

    def synchronise(self, history: Any, dt: float) -> Tensor:
        """All of the history up to its last gap is unused."""
        history = as_series(history, self.reservoir.inputs, gaps=True)
        history = history[np.flatnonzero(~known(history)).max(initial=-1) + 1 :]
        lasts = (len(history) - 1) * check_float("dt", dt, positive=True)
        memory = self.reservoir.memory
        if lasts < 0 or lasts < memory / 4 < math.inf:
            needed = f"; give {memory / 4:.3g} at least, or {memory:.3g} for full accuracy"
            raise InputError(
                f"the history lasts {max(lasts, 0):g} without a gap, too short for the reservoir "
                f"to synchronise{needed if memory < math.inf else ''}"
            )
        state = drive_samples(self.reservoir, history, dt)[-1]
        if memory == math.inf:  # With no rate to go by, see whether it forgets.
            other = drive_samples(self.reservoir, history[len(history) // 4 :], dt)[-1]
            if (state - other).abs().max() > _FORGOTTEN * self.landmarks.std(0).max():
                raise InputError(
                    "the reservoir has not forgotten the history's start by its end; "
                    "give a longer history, or use a reservoir that contracts"
                )
        return state
