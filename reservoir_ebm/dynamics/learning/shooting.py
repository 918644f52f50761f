"""Fitting a closed loop's free runs to noisy samples, by multiple shooting.

Noise in the samples is in the states too, which biases least squares from states to samples. A free
run takes no samples in, so its misfit is the noise alone, and least squares on that has no such
bias. The unknowns are the readout's weights and the first state of each piece of the series.
"""

import math
from dataclasses import replace

import torch
from torch import Tensor

from reservoir_ebm.core.bounds import bounds_of
from reservoir_ebm.dynamics.analysis.stability import value_and_jacobian
from reservoir_ebm.dynamics.learning.closed_loop import ClosedLoop
from reservoir_ebm.dynamics.learning.features import PolynomialFeatures, count_of
from reservoir_ebm.dynamics.learning.readouts import fit_readout
from reservoir_ebm.dynamics.solvers.integrate import Solver, solve
from reservoir_ebm.dynamics.systems.reservoirs import LinearReservoir, require_linear
from reservoir_ebm.errors import InputError

_SHORTER = 4
_LIFTING_RIDGE = 1e-10
_ITERATIONS = 25
_SETTLED = 1e-3  # The relative fall in misfit at which to stop.
_DAMPING = 0.1
_MAX_SLOPES = 10**8


@torch.no_grad()
def fit_free_runs(
    model: ClosedLoop, states: list[Tensor], samples: list[Tensor], dt: float, length: int
) -> ClosedLoop:
    """Refine `model` on pieces of `length` samples, cut from batches `(time, runs, width)`."""
    reservoir = require_linear(model.reservoir, "fitting over a span")
    length = min(length, max(map(len, samples)))
    if length < (least := 2 * _SHORTER * model.reservoir.units):
        raise InputError(f"span covers {length} samples, and must cover {least} or more")
    weights = count_of(model.readout.features) * model.reservoir.inputs
    if sum(batch.numel() for batch in samples) * weights > _MAX_SLOPES:
        raise InputError(
            f"with span, samples times weights may be {_MAX_SLOPES:.0e} at most; "
            "give a shorter series, or use fewer features"
        )
    part = length // _SHORTER
    driven, pieces = (_pieces(each, _SHORTER * part) for each in (states, samples))
    short = _Shooting(reservoir, _pieces([pieces], part), dt)
    whole, starts = _Shooting(reservoir, pieces, dt), _pieces([driven], part)[0]

    def lengthen(guess: ClosedLoop) -> tuple[ClosedLoop, Tensor, Tensor]:
        guess, path, _ = short.fit(guess, starts, _SHORTER * _ITERATIONS)
        return whole.fit(guess, path[0, : pieces.shape[1]])

    # The misfit has false minima, so lead up to it: from short pieces, and from an affine readout
    # unless the system is too far from linear for that.
    x, z = (torch.cat([batch.flatten(0, 1) for batch in each]) for each in (states, samples))
    affine = replace(model, readout=fit_readout(x, z, PolynomialFeatures(model.reservoir.units, 1)))
    affine, path, residual = lengthen(affine)
    if residual.square().mean() > short.run(model, starts)[1].square().mean():
        return lengthen(model)[0]
    readout = fit_readout(path, affine.readout(path), model.readout.features, ridge=_LIFTING_RIDGE)
    return whole.fit(ClosedLoop(model.reservoir, readout, path), path[0])[0]


def _pieces(batches: list[Tensor], length: int) -> Tensor:
    """`(length, pieces, width)`."""
    cut = [
        batch.unfold(0, length, length).flatten(0, 1) for batch in batches if len(batch) >= length
    ]
    return torch.cat(cut).movedim(-1, 0)


class _Shooting:
    """Levenberg-Marquardt on the misfit of free runs to `samples`, `(time, pieces, inputs)`."""

    def __init__(self, reservoir: LinearReservoir, samples: Tensor, dt: float) -> None:
        self.reservoir, self.samples, self.dt = reservoir, samples, dt
        self.low, self.high = bounds_of(samples)

    def fit(
        self, model: ClosedLoop, starts: Tensor, iterations: int = _ITERATIONS
    ) -> tuple[ClosedLoop, Tensor, Tensor]:
        """The best model, with its `run`."""
        path, residual = self.run(model, starts)
        damping, slopes = _DAMPING, None
        for _ in range(iterations):
            slopes = slopes or self._slopes(model, path)
            to_starts, to_weights = _damped_step(*slopes, residual, damping)
            weights = model.readout.weights + to_weights.view_as(model.readout.weights)
            trial = replace(model, readout=replace(model.readout, weights=weights))
            trial_path, trial_residual = self.run(trial, path[0] + to_starts)
            fall = 1 - trial_residual.square().sum() / residual.square().sum()
            if fall > 0:
                model, path, residual, slopes = trial, trial_path, trial_residual, None
            if fall.abs() < _SETTLED:
                break
            damping *= 1 / 3 if fall > 0 else 4
        return model, path, residual

    def run(self, model: ClosedLoop, starts: Tensor) -> tuple[Tensor, Tensor]:
        """The states, and the samples less the readout: `(pieces, time · inputs)`."""

        def read(x: Tensor) -> Tensor:  # Bounded, so that a poor trial cannot blow up.
            return model.readout(x).clamp(self.low, self.high)

        step = min(self.dt, 2 / self.reservoir.A.abs().sum(-1).max().item())
        times = self.dt * torch.arange(len(self.samples), dtype=torch.float64)
        path = solve(lambda x: self.reservoir(x, read(x)), starts, times, Solver("rk4", step=step))
        return path, (self.samples - read(path)).transpose(0, 1).flatten(1)

    def _slopes(self, model: ClosedLoop, path: Tensor) -> tuple[Tensor, Tensor]:
        """The readout's derivatives by first state and by weight: `(pieces, time · inputs, ...)`.

        The states' derivatives follow dS/dt = (C Dh - A) S + C ∂h/∂w, here by the trapezoid rule.
        """
        reservoir, readout = self.reservoir, model.readout
        units, identity = reservoir.units, torch.eye(reservoir.units, dtype=torch.float64)
        by_state = value_and_jacobian(readout, path)[1]
        half = self.dt / 2 * (reservoir.C @ by_state - reservoir.A)
        implicit = torch.linalg.inv(identity - half)
        outputs = torch.eye(reservoir.inputs, dtype=torch.float64)
        features = readout.features(readout.whiten(path))
        direct = torch.einsum("tpf,ij->tpifj", features, outputs).flatten(-2)
        direct = torch.nn.functional.pad(direct, (units, 0))
        tangent = torch.eye(units, direct.shape[-1], dtype=torch.float64)
        slopes = [direct[0] + by_state[0] @ tangent]
        for k in range(1, len(path)):
            push = self.dt / 2 * reservoir.C @ (direct[k - 1] + direct[k])
            tangent = implicit[k] @ (tangent + half[k - 1] @ tangent + push)
            slopes.append(direct[k] + by_state[k] @ tangent)
        both = torch.stack(slopes, 1).flatten(1, 2)
        return both[..., :units], both[..., units:]


def _damped_step(
    by_start: Tensor, by_weight: Tensor, residual: Tensor, damping: float
) -> tuple[Tensor, Tensor]:
    """The step (u, w) with the least |r - Uu - Ww|² + damping² (|Uu|² + Σ |Wᵢ wᵢ|²).

    Each piece has a u of its own, which is eliminated to leave a problem in w alone.
    """
    basis, triangle = torch.linalg.qr(by_start)
    both = torch.cat([by_weight, residual.unsqueeze(-1)], -1)
    explained = basis.mT @ both
    rows = both - (1 - damping / math.hypot(1, damping)) * basis @ explained
    penalty = damping * torch.diag(both.flatten(0, 1).norm(dim=0))[:-1]
    reduced = torch.linalg.qr(torch.cat([rows.flatten(0, 1), penalty]), mode="r").R[:-1]
    weights = torch.linalg.lstsq(reduced[:, :-1], reduced[:, -1:]).solution
    rest = (explained[..., -1:] - explained[..., :-1] @ weights) / (1 + damping**2)
    return torch.linalg.lstsq(triangle, rest).solution.squeeze(-1), weights
