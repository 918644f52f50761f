"""Does this reservoir meet the paper's conditions for this source?"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from reservoir_ebm.core.validation import check_float
from reservoir_ebm.dynamics.analysis.stability import jacobian, lyapunov_exponents, newton, spectrum
from reservoir_ebm.dynamics.analysis.synchrony import linearise, synchronisation_slope
from reservoir_ebm.dynamics.solvers.integrate import Solver, solve, time_grid
from reservoir_ebm.dynamics.systems.reservoirs import Reservoir, matrices
from reservoir_ebm.dynamics.systems.sources import Source
from reservoir_ebm.dynamics.tensors import eigenvalue_list, tensor
from reservoir_ebm.errors import InputError

_ROUND_OFF = 1e-12
_SEGMENTS = 100
_ORBIT_SOLVER = Solver(rtol=1e-6, atol=1e-8)


@dataclass(frozen=True)
class Condition:
    """`holds` is None if it could not be checked. `value` is the number that `detail` explains."""

    name: str
    holds: bool | None
    value: float | None
    detail: str

    def __str__(self) -> str:
        status = {True: "holds", False: "FAILS", None: "not checked"}[self.holds]
        return f"{self.name}: {status}. {self.detail}"


class Conditions(tuple[Condition, ...]):
    """True only if every condition was checked and holds."""

    @property
    def failed(self) -> list[str]:
        return list(dict.fromkeys(c.name for c in self if c.holds is False))

    def __bool__(self) -> bool:
        return all(condition.holds for condition in self)

    def __str__(self) -> str:
        return "\n".join(map(str, self))


def contraction_rate(reservoir: Reservoir, states: Any, observations: Any) -> float:
    """Theorem 2.9's δ: minus the top eigenvalue of sym DₓF, over every state and observation."""
    states = tensor(states, "states", width=reservoir.units).reshape(-1, reservoir.units)
    seen = tensor(observations, "observations", width=reservoir.inputs)
    _require_one(reservoir)
    slopes = (
        jacobian(lambda x, z=z: reservoir(x, z), states)  # type: ignore[misc]
        for z in seen.reshape(-1, reservoir.inputs)
    )
    return min(-float(torch.linalg.eigvalsh((s + s.mT) / 2).max()) for s in slopes)


def smoothness_margin(reservoir: Reservoir, exponents: Any) -> float:
    """Proposition 4.2: A's slowest rate less the source's fastest contraction. It must be above 0.

    `exponents` are the source's: eigenvalues at fixed points, or Lyapunov exponents. For a
    non-linear reservoir, which the proposition does not cover, δ stands in for the slowest rate.
    """
    guarantee = reservoir.guaranteed_contraction()
    if guarantee is None:
        raise InputError("this reservoir has no known rate; define its guaranteed_contraction")
    rates = eigenvalue_list(exponents, "exponents").real
    return guarantee.min().item() + min(rates.min().item(), 0.0)


def rank_ratio(A: Any, C: Any, eigenvalues: Any) -> float:
    """Theorem 4.8: σ_min/σ_max of the unit vectors along (A + λⱼI)⁻¹C. It is 0 if dependent.

    Several inputs are mixed into one at generic weights, which is enough for an embedding.
    """
    A, C = matrices(A, C)
    if A.ndim > 2:
        raise InputError(f"check one A and C at a time; got a batch of {tuple(A.shape[:-2])}")
    column = C @ torch.arange(1.0, C.shape[-1] + 1, dtype=C.dtype).sqrt()
    shifted = A + eigenvalue_list(eigenvalues, "eigenvalues")[:, None, None] * torch.eye(len(A))
    vectors = torch.linalg.solve_ex(shifted, column.to(shifted.dtype).expand(len(shifted), -1))[0]
    return _conditioning((vectors / vectors.norm(dim=-1, keepdim=True)).mT)


@torch.no_grad()
def check_conditions(source: Source, reservoir: Reservoir, *, duration: float = 10.0) -> Conditions:
    """Check contraction, smoothness and the embedding of the source's fixed points.

    Smoothness is judged at those points and along an orbit of `duration` from the source's start
    (0 for none), where the paper asks for it everywhere. Contraction uses the reservoir's own
    guarantee.
    """
    _require_one(reservoir)
    tensor(source.observe(source.start), "the source's observation", width=reservoir.inputs)
    points = _verified(source)
    spectra = [spectrum(jacobian(source.field, point)) for point in points]
    exponents = [values.real for values in spectra]
    if interval := check_float("duration", duration) / _SEGMENTS:
        orbit = solve(source.field, source.start, time_grid(duration, interval), _ORBIT_SOLVER)
        exponents.append(lyapunov_exponents(source.field, orbit, interval))
    conditions = [_contraction(reservoir), _smoothness(reservoir, exponents)]
    for point, eigenvalues in zip(points, spectra, strict=True):
        conditions.extend(_at_fixed_point(source, reservoir, point, eigenvalues))
    if not points:
        conditions.append(Condition("rank", None, None, "Theorem 4.8 needs the fixed points."))
    if len(points) > 1:
        seen = source.observe(torch.stack(points))
        gap = torch.pdist(seen).min().item()
        detail = f"The closest two fixed points are observed {gap:.4g} apart, and must differ."
        conditions.append(Condition("injective", gap > 1e-9 * seen.abs().max().item(), gap, detail))
    return Conditions(conditions)


def _require_one(reservoir: Reservoir) -> None:
    if reservoir.batch:
        raise InputError(f"check one reservoir at a time; got a batch of {reservoir.batch}")


def _verified(source: Source) -> list[Tensor]:
    """The fixed points, polished by Newton's method, so that a few typed digits are enough."""
    if (points := source.fixed_points) is None:
        return []
    polished, found = newton(source.field, points)
    wrong = ~found | ((polished - points).norm(dim=-1) > 1e-2 * (1 + points.norm(dim=-1)))
    if wrong.any():
        raise InputError(
            f"{points[wrong][0].tolist()} is not a fixed point of the source; "
            "find_fixed_point can locate one"
        )
    return list(polished)


def _contraction(reservoir: Reservoir) -> Condition:
    if (rate := reservoir.guaranteed_contraction()) is None:
        return Condition("contraction", None, None, "No bound is known; try contraction_rate.")
    detail = f"Theorem 2.9 needs δ > 0; δ = {rate:.4g} by the reservoir's closed-form bound."
    return Condition("contraction", rate.item() > _ROUND_OFF, rate.item(), detail)


def _smoothness(reservoir: Reservoir, exponents: list[Tensor]) -> Condition:
    guarantee = reservoir.guaranteed_contraction()
    if not exponents or guarantee is None:
        detail = "Proposition 4.2 needs a known contraction rate, and a fixed point or an orbit."
        return Condition("smoothness", None, None, detail)
    margin = smoothness_margin(reservoir, torch.cat(exponents))
    detail = (
        f"Proposition 4.2 needs the reservoir's slowest rate, {guarantee:.4g}, to be above "
        f"the source's fastest contraction, {guarantee - margin:.4g}."
    )
    return Condition("smoothness", margin > 0, margin, detail)


def _at_fixed_point(
    source: Source, reservoir: Reservoir, point: Tensor, eigenvalues: Tensor
) -> Iterator[Condition]:
    where = "At (" + ", ".join(f"{value:.4g}" for value in point.tolist()) + ")"
    try:
        A, C = linearise(reservoir, source.observe(point))
        slope = synchronisation_slope(source, reservoir, point)
    except InputError as error:
        yield Condition("rank", None, None, f"{where}, the reservoir has no slope: {error}.")
        return
    gaps = torch.pdist(torch.view_as_real(eigenvalues))
    if reservoir.units < source.dim:
        ratio, detail = 0.0, f"Theorem 4.8 needs {source.dim} units or more."
    elif (gaps <= 1e-7 * eigenvalues.abs().max()).any():
        ratio, detail = 0.0, "Theorem 4.8 needs distinct eigenvalues."
    else:
        ratio = rank_ratio(A, C, eigenvalues)
        detail = f"Theorem 4.8's vectors must be independent; σ_min/σ_max = {ratio:.2g}."
    yield Condition("rank", ratio > _ROUND_OFF, ratio, f"{where}, {detail}")
    seen = _conditioning(slope)
    detail = f"{where}, the observation must give Df full rank; σ_min/σ_max = {seen:.2g}."
    yield Condition("immersion", seen > _ROUND_OFF, seen, detail)


def _conditioning(columns: Tensor) -> float:
    if columns.shape[0] < columns.shape[1] or not columns.isfinite().all() or not columns.any():
        return 0.0
    singular = torch.linalg.svdvals(columns)
    return float(singular[-1] / singular[0])
