"""The exact exponential step, for a linear reservoir driven by evenly spaced samples."""

from typing import Any

import numpy as np
import torch
from numpy.polynomial import polynomial
from scipy.special import factorial
from torch import Tensor

from reservoir_ebm.core.validation import check_float, check_int
from reservoir_ebm.dynamics.systems.reservoirs import LinearReservoir, require_linear
from reservoir_ebm.dynamics.tensors import batch_shape, matvec, tensor
from reservoir_ebm.errors import InputError

_MAX_DEGREE = 11  # Beyond it, interpolation at the ends of a series magnifies noise 50-fold.


def as_series(series: Any, inputs: int) -> Tensor:
    """`(time,)` or `(time, *batch, inputs)`, checked, in the second form."""
    series = tensor(series, "the series")
    series = series.reshape(-1, 1) if series.ndim < 2 else series
    if series.shape[-1] != inputs:
        raise InputError(
            f"the series has shape {tuple(series.shape)}, but the reservoir takes {inputs} "
            f"input(s); give (time, {inputs}), or (time, runs, {inputs}) for several runs"
        )
    return series


def drive_samples(
    reservoir: LinearReservoir, series: Any, dt: float, *, state: Any = None, degree: int = 7
) -> Tensor:
    """The states, `(time, *batch, units)`, that `series` drives the reservoir through.

    x[k+1] = exp(-A dt) x[k] + ∫ exp(-A (dt - s)) C p(s) ds, exactly, where p is the polynomial of
    `degree` through the samples nearest to the step. A state thus depends on up to `degree // 2`
    later samples (`degree - 1` at the very start); to forecast, pass only the past.
    """
    reservoir = require_linear(reservoir, "driving with samples")
    series, dt = as_series(series, reservoir.inputs), check_float("dt", dt, positive=True)
    check_int("the interpolation degree", degree, 1, _MAX_DEGREE)
    if len(series) <= degree:
        raise InputError(
            f"the series has {len(series)} sample(s) along its first axis, which is time; "
            f"interpolation of degree {degree} needs {degree + 1}"
        )
    batch_shape(series=series.shape[1:-1], reservoir=reservoir.batch)
    state = reservoir.initial_state(series[0]) if state is None else state
    state = tensor(state, "state", width=reservoir.units)
    batch = batch_shape(
        series=series.shape[1:-1], state=state.shape[:-1], reservoir=reservoir.batch
    )
    series = series.movedim(0, -2).expand(*batch, -1, -1).movedim(-2, 0)

    decay, moments = _step_operators(reservoir, dt, degree)
    windows = series.unfold(0, degree + 1, 1).flatten(-2)
    middle = (degree - 1) // 2
    kicks = [state.expand(1, *batch, -1)]
    for place in range(degree):  # The step's place in its window: off-centre only at the ends.
        used = windows if place == middle else windows[:1] if place < middle else windows[-1:]
        kicks.append(matvec((moments @ _derivatives(place, degree)).flatten(-2), used))
    return _accumulate(decay, torch.cat(kicks))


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


def _derivatives(place: int, degree: int) -> Tensor:
    """Entry (j, i) is the j-th derivative, at node `place`, of node i's Lagrange polynomial."""
    nodes = np.arange(degree + 1.0) - place
    others = [np.delete(nodes, i) for i in range(degree + 1)]
    basis = [
        polynomial.polyfromroots(o) / np.prod(n - o) for n, o in zip(nodes, others, strict=True)
    ]
    return torch.from_numpy((np.array(basis) * factorial(np.arange(degree + 1))).T)


def _accumulate(decay: Tensor, kicks: Tensor) -> Tensor:
    """x[k] = decay x[k-1] + kicks[k], by doubling the span summed until the past has faded."""
    span = 1
    while span < len(kicks) and decay.abs().max() > 1e-20:
        kicks = torch.cat([kicks[:span], kicks[span:] + matvec(decay, kicks[:-span])])
        decay, span = decay @ decay, 2 * span
    return kicks
