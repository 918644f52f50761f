"""Reservoirs driven by evenly spaced samples: by the exact exponential step, if they are linear."""

import math
from functools import partial
from itertools import accumulate
from typing import Any

import numpy as np
import torch
from numpy.polynomial import polynomial
from scipy.special import factorial
from torch import Tensor

from reservoir_ebm.core.validation import check_float
from reservoir_ebm.dynamics.solvers.integrate import Solver, solve
from reservoir_ebm.dynamics.systems.reservoirs import (
    LeakyReservoir,
    LinearReservoir,
    Reservoir,
    require_linear,
)
from reservoir_ebm.dynamics.tensors import matvec, tensor
from reservoir_ebm.errors import InputError

DEGREE = 7  # A far higher one would magnify noise at the ends of a series.
_SOLVER = Solver(rtol=1e-10, atol=1e-12)
_SETTLED = 1e-12


def as_series(values: Any, inputs: int | None, *, gaps: bool = False) -> Tensor:
    """`(time,)` or `(time, *batch, inputs)`, checked, in the second form."""
    series = tensor(values, "the series", gaps=gaps)
    series = series.reshape(-1, 1) if series.ndim < 2 else series
    if inputs not in (None, series.shape[-1]):
        raise InputError(
            f"the series has shape {tuple(series.shape)}, but must have {inputs} "
            f"input(s); give (time, {inputs}), or (time, runs, {inputs}) for several runs"
        )
    return series


def drive_samples(reservoir: Reservoir, series: Any, dt: float, *, state: Any = None) -> Tensor:
    """The states, `(time, *batch, units)`, that `series` drives the reservoir through.

    x[k+1] = exp(-A dt) x[k] + ∫ exp(-A (dt - s)) C p(s) ds, exactly, where p is the polynomial of
    degree 7 through the samples nearest to the step. A state thus depends on up to three later
    samples (six at the very start); to forecast, pass only the past.
    A non-linear reservoir is driven by the same p, on torchdiffeq.
    """
    series, dt = as_series(series, reservoir.inputs), check_float("dt", dt, positive=True)
    if len(series) <= DEGREE:
        raise InputError(
            f"the series has {len(series)} sample(s) along its first axis, which is time; "
            f"interpolation of degree {DEGREE} needs {DEGREE + 1}"
        )
    state = reservoir.start(series[0], state)
    series = series.movedim(0, -2).expand(*state.shape[:-1], -1, -1).movedim(-2, 0)

    windows, ends = series.unfold(0, DEGREE + 1, 1), DEGREE // 2
    # The steps at each place in their window: off-centre only at the ends.
    placed = [windows[:1]] * ends + [windows] + [windows[-1:]] * ends
    steps = [(used, _derivatives(place)) for place, used in enumerate(placed)]
    if not isinstance(reservoir, LinearReservoir):
        return _integrate(reservoir, torch.cat([used @ D.T for used, D in steps]), dt, state)
    decay, moments = _step_operators(reservoir, dt, DEGREE)
    kicks = [matvec((moments @ D).flatten(-2), used.flatten(-2)) for used, D in steps]
    return _accumulate(decay, torch.cat([state[None], *kicks]))


def held_operators(reservoir: Reservoir, dt: float) -> tuple[Tensor, Tensor]:
    """exp(-A dt), and G, `(units, inputs)`: the response to an input that is held for `dt`."""
    decay, moments = _step_operators(require_linear(reservoir, "the exact step"), dt, 0)
    return decay, moments[..., 0]


def held_step(reservoir: LeakyReservoir, x: Tensor, z: Tensor, dt: float) -> Tensor:
    """The exponential Euler step, which makes a leaky reservoir an echo state network."""
    return x - math.expm1(-reservoir.leak * dt) / reservoir.leak * reservoir(x, z)


def drive_held(reservoir: Reservoir, series: Tensor, dt: float) -> Tensor:
    """The states if each sample is held for the `dt` up to it. None depends on a later sample."""
    rest = reservoir.initial_state(series[0])
    if isinstance(reservoir, LeakyReservoir):
        step = partial(held_step, reservoir, dt=dt)
        return torch.stack(list(accumulate(series[1:], step, initial=rest)))
    decay, gain = held_operators(reservoir, dt)
    return _accumulate(decay, torch.cat([rest[None], matvec(gain, series[1:])]))


def _integrate(reservoir: Reservoir, derivatives: Tensor, dt: float, state: Tensor) -> Tensor:
    """The states under an input with these `derivatives` at each step: `(steps, ..., inputs, j)`.

    The solver is slow for each step but not for each member of a batch, so the series is cut into
    pieces that run side by side. Each pass starts a piece where the one before it last ended. That
    is exact after as many passes as pieces, and settles far sooner if the reservoir forgets.
    """
    steps, terms = len(derivatives), torch.arange(derivatives.shape[-1])
    length = math.isqrt(steps)
    padding = derivatives.new_zeros(-steps % length, *derivatives.shape[1:])
    padding[..., 0] = derivatives[-1].detach()[..., 0]
    taylor = torch.cat([derivatives, padding]) / torch.from_numpy(factorial(terms))
    taylor = torch.unflatten(taylor, 0, (-1, length))

    def advance(x: Tensor, coefficients: Tensor) -> Tensor:
        def field(joint: Tensor) -> Tensor:
            clock = joint[..., :1]
            z = coefficients @ clock.detach().max() ** terms
            return torch.cat([torch.ones_like(clock), dt * reservoir(joint[..., 1:], z)], -1)

        return solve(field, torch.nn.functional.pad(x, (1, 0)), [0, 1], _SOLVER)[-1, ..., 1:]

    starts = state.expand(len(taylor), *state.shape)
    for _ in taylor:
        path = torch.stack(list(accumulate(taylor.unbind(1), advance, initial=starts))[1:], 1)
        previous, starts = starts, torch.cat([state[None], path[:-1, -1]])
        if (starts - previous).abs().max() <= _SETTLED * path.abs().max():
            break
    return torch.cat([state[None], path.flatten(0, 1)[:steps]])


def _step_operators(reservoir: LinearReservoir, dt: float, degree: int) -> tuple[Tensor, Tensor]:
    """exp(-A dt), and the response to each sʲ/j! with s in steps: `(..., units, inputs, j)`.

    Both are blocks of one matrix exponential: that of the reservoir fed by chains of integrators.
    """
    units, inputs, terms = reservoir.units, reservoir.inputs, degree + 1
    size = units + inputs * terms
    joint = reservoir.A.new_zeros(*reservoir.batch, size, size)
    scale = reservoir.C.detach().abs().max().item() or 1.0
    joint[..., :units, :units] = -reservoir.A * dt
    joint[..., :units, units::terms] = reservoir.C / scale
    joint[..., units:, units:] = torch.from_numpy(np.kron(np.eye(inputs), np.eye(terms, k=1)))
    top = torch.linalg.matrix_exp(joint)[..., :units, :]
    return top[..., :units], dt * scale * top[..., units:].unflatten(-1, (inputs, terms))


def _derivatives(place: int) -> Tensor:
    """Entry (j, i) is the j-th derivative, at node `place`, of node i's Lagrange polynomial."""
    orders = np.arange(DEGREE + 1)
    products = [polynomial.polyfromroots(np.delete(orders, i) - place) for i in orders]
    basis = [p / polynomial.polyval(i - place, p) for i, p in enumerate(products)]
    return torch.from_numpy((np.array(basis) * factorial(orders)).T)


def _accumulate(decay: Tensor, kicks: Tensor) -> Tensor:
    """x[k] = decay x[k-1] + kicks[k], by doubling the span summed until the past has faded."""
    span = 1
    while span < len(kicks) and decay.abs().max() > 1e-20:
        kicks = torch.cat([kicks[:span], kicks[span:] + matvec(decay, kicks[:-span])])
        decay, span = decay @ decay, 2 * span
    return kicks
