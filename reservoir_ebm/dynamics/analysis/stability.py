"""Jacobians, fixed points and Lyapunov exponents of any vector field."""

from collections.abc import Iterable
from itertools import chain
from typing import Any

import torch
from torch import Tensor

from reservoir_ebm.core.validation import check_float
from reservoir_ebm.dynamics.solvers.integrate import Solver, solve
from reservoir_ebm.dynamics.tensors import Field, eigenvalue_list, evaluate, square, tensor
from reservoir_ebm.errors import InputError

_TANGENT_SOLVER = Solver("dopri5", rtol=1e-7, atol=1e-9)
_SEGMENTS_AT_ONCE = 256
_MOST_EXPONENTS = 128
_STRETCHES = 8


def value_and_jacobian(function: Field, points: Tensor) -> tuple[Tensor, Tensor]:
    """`(..., outputs)` and `(..., outputs, dim)`, by one backward pass for each output."""
    keep_graph = (
        torch.is_grad_enabled() and evaluate(function, points, "the function").requires_grad
    )
    with torch.enable_grad():
        points = points if keep_graph and points.requires_grad else points.detach().requires_grad_()
        value = evaluate(function, points, "the function")
        if not value.requires_grad:
            raise InputError("autograd cannot differentiate this function; write it with torch")
        rows = [
            torch.autograd.grad(
                output.sum(),
                points,
                retain_graph=True,
                create_graph=keep_graph,
                materialize_grads=True,
            )[0]
            for output in value.unbind(-1)
        ]
    return (value if keep_graph else value.detach()), torch.stack(rows, -2)


def jacobian(function: Field, points: Any) -> Tensor:
    """The derivative of `function` at each point: `(..., dim)` -> `(..., outputs, dim)`."""
    points = tensor(points, "points")
    return tensor(value_and_jacobian(function, points)[1], "the Jacobian")


def spectrum(matrix: Any) -> Tensor:
    """Eigenvalues by falling real part; of a conjugate pair, the upper one comes first."""
    values: Tensor = torch.linalg.eigvals(square(matrix, "the matrix"))
    values = values.gather(-1, values.imag.argsort(descending=True, stable=True))
    return values.gather(-1, values.real.argsort(descending=True, stable=True))


def eigenvalue_errors(learned: Any, true: Any) -> Tensor:
    """How far each true eigenvalue is from a learned one, none of which may serve twice."""
    learned, true = eigenvalue_list(learned, "learned"), eigenvalue_list(true, "true")
    if len(learned) < len(true):
        raise InputError(
            f"{len(learned)} unit(s) cannot show {len(true)} eigenvalues; "
            f"use a reservoir with {len(true)} or more"
        )
    distance = (true[:, None] - learned).abs()
    # Closest pairs first. Least total distance would let a far-off pair break up an exact one.
    partner: dict[int, int] = {}
    for index in distance.ravel().argsort(stable=True).tolist():
        row, column = divmod(index, len(learned))
        if row not in partner and column not in partner.values():
            partner[row] = column
    return torch.stack([distance[pair] for pair in sorted(partner.items())])


def newton(field: Field, guesses: Tensor, iterations: int = 40) -> tuple[Tensor, Tensor]:
    """Where Newton's method takes each guess, `(..., dim)`, and whether that is a root."""
    points = guesses
    for _ in range(iterations):
        value, slope = value_and_jacobian(field, points)
        step = torch.linalg.solve_ex(slope, value.unsqueeze(-1)).result.squeeze(-1)
        step = step.masked_fill((value == 0).all(-1, keepdim=True), 0.0)
        lost = ~step.isfinite().all(-1)
        points = points - step.masked_fill(lost.unsqueeze(-1), 0.0)
        size = step.abs().amax(-1) / (points.abs().amax(-1) + guesses.abs().max() + 1e-300)
        if (lost | (size < 1e-13)).all():
            break
    # Round-off in a readout with large weights keeps the steps well above 1e-13.
    return points, ~lost & (size < 1e-7)


def find_fixed_point(field: Field, guess: Any) -> Tensor:
    """The zero of `field` that Newton's method reaches from each `guess`, `(..., dim)`."""
    points, found = newton(field, tensor(guess, "the guess"))
    if not found.all():
        raise InputError("Newton's method found no fixed point from this guess; try a closer one")
    return points


@torch.no_grad()
def lyapunov_exponents(
    field: Field, orbit: Any, interval: float, solver: Solver = _TANGENT_SOLVER
) -> Tensor:
    """All exponents, largest first, along an `orbit`, `(time, *batch, dim)`, of `field`.

    The orbit's points are `interval` apart: at most about 20 over the fastest contraction rate,
    or that direction is lost in round-off. The tangent maps of all its segments are integrated
    as a batch, then chained by QR. The first tenth only lets the directions settle.
    A field that has a `value_and_jacobian` method is differentiated by that.
    """
    orbit = tensor(orbit, "the orbit")
    if orbit.ndim < 2 or len(orbit) < 10:
        raise InputError(
            f"the orbit must be (time, ..., dim), 10 points or more; got {tuple(orbit.shape)}"
        )
    dim, span = orbit.shape[-1], [0.0, check_float("interval", interval, positive=True)]
    identity = torch.eye(dim, dtype=torch.float64)
    linearise = getattr(field, "value_and_jacobian", lambda x: value_and_jacobian(field, x))

    def tangent_field(joint: Tensor) -> Tensor:
        value, slope = linearise(joint[..., 0])
        return torch.cat([value.unsqueeze(-1), slope @ joint[..., 1:]], -1)

    def tangent_maps(points: Tensor) -> Tensor:
        start = torch.cat([points.unsqueeze(-1), identity.expand(*points.shape, dim)], -1)
        return solve(tangent_field, start, span, solver)[-1, ..., 1:]

    rates, _ = growth_rates(map(tangent_maps, orbit[:-1].split(_SEGMENTS_AT_ONCE)), interval)
    if not rates.isfinite().all():
        raise InputError(f"a direction shrank to nothing in an interval of {interval}; shorten it")
    return rates


def growth_rates(tangent_maps: Iterable[Tensor], interval: float) -> tuple[Tensor, Tensor]:
    """The exponents, largest first, of a chain of maps that comes in pieces `(time, ..., n, n)`.

    With them comes their standard error, from how they vary between stretches of the chain.
    """
    frame, growth = None, []
    for tangent_map in chain.from_iterable(tangent_maps):
        if frame is None:  # A generic one: an axis may lie in an invariant subspace for good.
            entries = torch.arange(1.0, tangent_map.shape[-1] ** 2 + 1, dtype=torch.float64)
            frame = torch.linalg.qr(entries.square().sin().reshape(tangent_map.shape[-2:])).Q
            frame = frame[:, :_MOST_EXPONENTS]
        frame, triangle = torch.linalg.qr(tangent_map @ frame)
        growth.append(triangle.diagonal(dim1=-2, dim2=-1))
    rates = torch.stack(growth[len(growth) // 10 :]).abs().log() / interval
    stretches = torch.stack([part.mean(0) for part in rates.tensor_split(_STRETCHES)])
    exponents, order = rates.mean(0).sort(descending=True)
    return exponents, stretches.std(0).gather(-1, order) / _STRETCHES**0.5
