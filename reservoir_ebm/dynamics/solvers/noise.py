"""White noise: in a linear reservoir's observations (§7), and in the source itself."""

import math
from typing import Any

import torch
from torch import Tensor

from reservoir_ebm.core.seeds import random_stream
from reservoir_ebm.core.validation import check_float, check_int
from reservoir_ebm.dynamics.solvers.integrate import Solver, solve
from reservoir_ebm.dynamics.solvers.sampled import as_series
from reservoir_ebm.dynamics.systems.reservoirs import LinearReservoir, require_linear
from reservoir_ebm.dynamics.tensors import Field, matvec, tensor
from reservoir_ebm.errors import InputError


def stationary_covariance(reservoir: LinearReservoir, sigma: float) -> Tensor:
    """The S, `(..., units, units)`, with AS + SAᵀ = σ²CCᵀ. The paper's σ²A⁻¹ is a slip."""
    reservoir = require_linear(reservoir, "the stationary covariance")
    forcing = check_float("sigma", sigma) ** 2 * reservoir.C @ reservoir.C.mT
    # The Cayley transform turns it into S = M S Mᵀ + Q, whose series sums by repeated squaring.
    shift = math.sqrt(reservoir.slowest_rate * reservoir.A.abs().sum(-1).max().item())
    identity = torch.eye(reservoir.units, dtype=torch.float64)
    inverse = torch.linalg.inv(reservoir.A + shift * identity)
    power = identity - 2 * shift * inverse
    total: Tensor = 2 * shift * inverse @ forcing @ inverse.mT
    for _ in range(64):
        power, total = power @ power, total + power @ total @ power.mT
        if power.abs().max() < 1e-20:
            break
    return total


def drive_noisy(
    reservoir: LinearReservoir,
    series: Any,
    dt: float,
    sigma: float,
    *,
    paths: int = 1,
    stride: int = 1,
    seed: int = 0,
) -> Tensor:
    """Eq. 16, dX = -AX dt + C (ω dt + σ dW): every `stride`-th state, `(time, paths, units)`.

    `series` is ω without noise, `(time,)` or `(time, inputs)`. The step is the exponential
    midpoint rule, whose error is of order (rate · dt)².
    """
    reservoir = require_linear(reservoir, "a noisy drive")
    series, dt = as_series(series, reservoir.inputs), check_float("dt", dt, positive=True)
    if reservoir.batch or series.ndim > 2:
        raise InputError("give one reservoir and one series, with no batch axes")
    shape, stride = (check_int("paths", paths, 1), reservoir.inputs), check_int("stride", stride, 1)
    sigma, random = check_float("sigma", sigma), random_stream(seed, "white noise")
    half = torch.linalg.matrix_exp(-reservoir.A * dt / 2)
    decay, gain = half @ half, half @ reservoir.C
    states = [state := reservoir.initial_state(series[0]).expand(paths, -1)]
    for step, level in enumerate((series[1:] + series[:-1]) / 2, 1):
        wiener = torch.from_numpy(random.normal(0, math.sqrt(dt), shape))
        state = matvec(decay, state) + matvec(gain, level * dt + sigma * wiener)
        if step % stride == 0:
            states.append(state)
    return torch.stack(states)


def solve_noisy(field: Field, start: Any, times: Any, sigma: float, *, seed: int = 0) -> Tensor:
    """dm = field(m) dt + σ dW, from `start`, `(..., dim)`: `(time, ..., dim)`.

    Each step between `times` is a Runge-Kutta step of the field between two halves of its noise.
    """
    path, random = [tensor(start, "start")], random_stream(seed, "source noise")
    for dt in tensor(times, "times").diff().tolist():
        solver, spread = Solver("rk4", step=dt), check_float("sigma", sigma) * math.sqrt(dt / 2)
        before, after = torch.from_numpy(random.normal(0, spread, (2, *path[0].shape)))
        path.append(solve(field, path[-1] + before, [0, dt], solver)[-1] + after)
    return torch.stack(path)
