"""The generalised synchronisation f: its closed form, its PDE, and its derivative at rest."""

from typing import Any

import torch
from torch import Tensor

from reservoir_ebm.dynamics.analysis.stability import find_fixed_point, jacobian, value_and_jacobian
from reservoir_ebm.dynamics.solvers.integrate import BlowUpError, solve
from reservoir_ebm.dynamics.systems.reservoirs import LinearReservoir, Reservoir, require_linear
from reservoir_ebm.dynamics.systems.sources import Source
from reservoir_ebm.dynamics.tensors import Field, batch_shape, matvec, tensor
from reservoir_ebm.errors import InputError


def synchronisation(source: Source, reservoir: LinearReservoir, points: Any) -> Tensor:
    """Proposition 4.1: f(m) = ∫ exp(-Aτ) C ω(φ^-τ m) dτ. `(..., dim)` -> `(..., units)`.

    The integral is cut at the reservoir's memory, by which the integrand must have faded.
    """
    reservoir = require_linear(reservoir, "the closed-form synchronisation")
    points = tensor(points, "points", width=source.dim)
    tensor(source.observe(points), "the source's observation", width=reservoir.inputs)
    batch = batch_shape(points=points.shape[:-1], reservoir=reservoir.batch)
    end, widths = reservoir.memory, [1, source.dim, reservoir.units]

    def field(joint: Tensor) -> Tensor:
        clock, past, _ = torch.split(joint, widths, -1)
        kernel = torch.linalg.matrix_exp(-reservoir.A * clock.detach().max()) @ reservoir.C
        integrand = matvec(kernel, source.observe(past))
        return torch.cat([torch.ones_like(clock), -source.field(past), integrand], -1)

    start = torch.nn.functional.pad(points.expand(*batch, -1), (1, reservoir.units))
    advice = "use points on the attractor, or a reservoir with faster rates"
    try:
        last = solve(field, start, [0.0, end])[-1]
    except BlowUpError:
        raise BlowUpError(f"the backward flow blows up before τ = {end:.3g}; {advice}") from None
    opening, closing = (field(y)[..., -reservoir.units :].abs().max() for y in (start, last))
    value = last[..., -reservoir.units :]
    if closing > 1e-6 * (opening + reservoir.slowest_rate * value.abs().max()):
        raise InputError(f"the integral for f has not converged by τ = {end:.3g}; {advice}")
    return value


def pde_residual(f: Field, source: Source, reservoir: Reservoir, points: Any) -> Tensor:
    """Theorem 2.8: Df·V - F(f, ω), `(..., units)`, which is zero where `f` is a synchronisation."""
    points = tensor(points, "points", width=source.dim)
    seen = tensor(source.observe(points), "the source's observation", width=reservoir.inputs)
    points = points.expand(*batch_shape(points=points.shape[:-1], reservoir=reservoir.batch), -1)
    value, slope = value_and_jacobian(f, points)
    value = tensor(value, "f's output", width=reservoir.units)
    return matvec(tensor(slope, "Df"), source.field(points)) - reservoir(value, seen)


def linearise(reservoir: Reservoir, observation: Tensor) -> tuple[Tensor, Tensor]:
    """§4.2: A = -DₓF and C = D_zF, at the state where a constant `observation` holds it."""
    state = find_fixed_point(
        lambda x: reservoir(x, observation), reservoir.initial_state(observation)
    )
    A = -jacobian(lambda x: reservoir(x, observation), state)
    return A, jacobian(lambda z: reservoir(state, z), observation)


def synchronisation_slope(source: Source, reservoir: Reservoir, fixed_point: Any) -> Tensor:
    """Df at a fixed point, `(units, dim)`. There the PDE becomes A Df + Df J = C Dω."""
    point = tensor(fixed_point, "the fixed point", width=source.dim)
    A, C = linearise(reservoir, source.observe(point))
    J = jacobian(source.field, point).mT.contiguous()
    units, dim = torch.eye(len(A), dtype=A.dtype), torch.eye(len(J), dtype=A.dtype)
    operator = torch.kron(A.contiguous(), dim) + torch.kron(units, J)
    slope, singular = torch.linalg.solve_ex(operator, (C @ jacobian(source.observe, point)).ravel())
    if singular:
        raise InputError("a rate of the reservoir equals a contraction rate of the source")
    return torch.reshape(slope, (len(A), len(J)))
