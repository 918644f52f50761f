"""Source systems: a hidden vector field, and the function through which it is observed."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from reservoir_ebm.core.validation import check_float, check_int
from reservoir_ebm.dynamics.tensors import Field, evaluate, tensor
from reservoir_ebm.errors import InputError


def first_coordinate(points: Tensor) -> Tensor:
    return points[..., 0]


@dataclass(frozen=True, eq=False)
class Source:
    """dm/dt = field(m), seen through ω = observation(m).

    `field` maps `(..., dim)` to `(..., dim)`; `observation` maps it to `(...)` or `(..., inputs)`.
    `start` is a typical point, and `fixed_points`, `(count, dim)`, lists the known ones.
    """

    field: Field
    start: Any
    observation: Field = first_coordinate
    fixed_points: Any = None

    def __post_init__(self) -> None:
        start = tensor(self.start, "the source's start")
        if start.ndim != 1:
            raise InputError(f"the source's start must be one point; got {tuple(start.shape)}")
        object.__setattr__(self, "start", start)
        if self.fixed_points is not None:
            points = tensor(self.fixed_points, "fixed_points", width=self.dim)
            object.__setattr__(self, "fixed_points", points.reshape(-1, self.dim))
        probe = start.expand(self.dim + 1, self.dim + 2, -1).clone()
        if evaluate(self.field, probe, "the source's field").shape != probe.shape:
            raise InputError(f"the source's field must map (..., {self.dim}) to the same shape")
        seen = evaluate(self.observation, probe, "the source's observation").shape
        if seen[:2] != probe.shape[:2] or len(seen) > 3:
            raise InputError(
                f"the source's observation must map (..., {self.dim}) to (...) or (..., inputs); "
                "index coordinates as m[..., 0]"
            )

    @property
    def dim(self) -> int:
        return len(self.start)

    def observe(self, points: Tensor) -> Tensor:
        """`(..., dim)` -> `(..., inputs)`."""
        seen = self.observation(points)
        return seen if seen.ndim == points.ndim else seen.unsqueeze(-1)


def lorenz(
    sigma: float = 10.0, rho: float = 28.0, beta: float = 8 / 3, *, observed: Sequence[int] = (0,)
) -> Source:
    """Lorenz-63, seen in the coordinates `observed`. Its first fixed point is the paper's m*."""
    for name, value in {"sigma": sigma, "rho": rho, "beta": beta}.items():
        check_float(name, value, positive=True)
    linear = tensor([[-sigma, rho, 0], [sigma, -1, 0], [0, 0, -beta]], "the coefficients")
    times_xi = tensor([[0, 0, 0], [0, 0, 1], [0, -1, 0]], "the coefficients")

    def field(m: Tensor) -> Tensor:
        # (σ(υ - ξ), ξ(ρ - ζ) - υ, ξυ - βζ), in few operations: their count sets the solver's speed.
        return torch.addcmul(m @ linear, m[..., :1], m @ times_xi)

    side = math.sqrt(beta * max(rho - 1, 0))
    lobes = [[side, side, rho - 1], [-side, -side, rho - 1]] if rho > 1 else []
    columns = [check_int("each of observed", index, 0, 2) for index in observed]
    return Source(field, [-5.0, -7.0, 20.0], lambda m: m[..., columns], [*lobes, [0, 0, 0]])


def circle() -> Source:
    """Eq. 6, du/dt = -v and dv/dt = u, observed through u."""
    rotation = tensor([[0, 1], [-1, 0]], "the coefficients")
    return Source(lambda m: m @ rotation, [0.0, 1.0], fixed_points=[[0, 0]])


def rossler(a: float = 0.2, b: float = 0.2, c: float = 5.7) -> Source:
    """Rössler's system, observed through x. The first fixed point is the inner one."""
    for name, value in {"a": a, "b": b, "c": c}.items():
        check_float(name, value, positive=True)

    def field(m: Tensor) -> Tensor:
        x, y, z = m.unbind(-1)
        return torch.stack([-y - z, x + a * y, b + z * (x - c)], -1)

    gap = c**2 - 4 * a * b
    heights = [(c + sign * math.sqrt(gap)) / (2 * a) for sign in (-1, 1)] if gap > 0 else []
    return Source(field, [-6.0, 0.0, 0.02], fixed_points=[[a * z, -z, z] for z in heights] or None)
