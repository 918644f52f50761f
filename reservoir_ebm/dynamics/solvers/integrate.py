"""Integration with torchdiffeq: in float64, at tight tolerances, and never silently NaN."""

import math
from bisect import bisect
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torchdiffeq import odeint

from reservoir_ebm.core.validation import check_choice, check_float, check_int
from reservoir_ebm.dynamics.systems.reservoirs import Reservoir
from reservoir_ebm.dynamics.systems.sources import Source
from reservoir_ebm.dynamics.tensors import Field, evaluate, tensor
from reservoir_ebm.errors import InputError

METHODS = ("dopri8", "dopri5", "rk4")
MAX_SAMPLES = 10_000_000
_MAX_GROWTH = 1e12
_PACE_WINDOW = 500


class BlowUpError(InputError):
    """A trajectory left every bound, or became too fast to follow."""


@dataclass(frozen=True)
class Solver:
    """`dopri8` and `dopri5` adapt their step to `rtol` and `atol`; `rk4` keeps to `step` or less.

    `max_steps` limits the adaptive steps, beyond one for each output time.
    """

    method: str = "dopri8"
    rtol: float = 1e-11
    atol: float = 1e-12
    step: float = 0.01
    max_steps: int = 200_000

    def __post_init__(self) -> None:
        check_choice("method", self.method, METHODS)
        for name in ("rtol", "atol", "step"):
            check_float(name, getattr(self, name), positive=True)
        check_int("max_steps", self.max_steps, 1)


PRECISE = Solver()


@dataclass(frozen=True, eq=False)
class Trajectory:
    """A source and its reservoir. But for `times`, each is `(time, *batch, width)`."""

    times: Tensor
    points: Tensor
    observations: Tensor
    states: Tensor


def time_grid(duration: float, dt: float) -> Tensor:
    """0, dt, 2 dt, ... up to the multiple of `dt` nearest to `duration`."""
    steps = check_float("duration", duration, positive=True) / check_float("dt", dt, positive=True)
    if not 0.5 < steps <= MAX_SAMPLES:
        raise InputError(
            f"a duration of {duration:g} at dt {dt:g} is {steps:.3g} steps; "
            f"change either to give between 1 and {MAX_SAMPLES:,}"
        )
    return torch.arange(round(steps) + 1, dtype=torch.float64) * dt


def solve(
    field: Field, start: Any, times: Any, solver: Solver = PRECISE, *, bound: float | None = None
) -> Tensor:
    """Integrate dy/dt = field(y) from `start`, `(..., dim)`, to give `(time, ..., dim)`.

    A coordinate larger than `bound`, by default 1e12 times the start, counts as a blow-up.
    """
    start, times = tensor(start, "start"), tensor(times, "times")
    if times.ndim != 1 or len(times) < 2 or (times.diff() <= 0).any():
        raise InputError("times must be two or more increasing numbers, the first being the start")
    slope = evaluate(field, start, "the field")
    if slope.shape != start.shape:
        raise InputError(
            f"the field maps a start of shape {tuple(start.shape)} to {tuple(slope.shape)}; "
            "the two must be the same"
        )
    if not slope.isfinite().all():
        raise BlowUpError("the field is NaN or infinite at the start; start inside its domain")
    if bound is None:
        bound = _MAX_GROWTH * max(1.0, start.abs().max().item())
    guard = _Guard(field, check_float("bound", bound, positive=True), times, solver)
    path: Tensor = odeint(
        guard,
        start,
        times,
        method=solver.method,
        rtol=solver.rtol,
        atol=solver.atol,
        options=_options(times, solver),
    )
    guard.check_size(times[-1], path[-1])
    return path


def drive(
    source: Source,
    reservoir: Reservoir,
    times: Any,
    *,
    start: Any = None,
    state: Any = None,
    solver: Solver = PRECISE,
) -> Trajectory:
    """Eq. 3: integrate a source from `start` together with its reservoir from `state`."""
    point = source.start if start is None else tensor(start, "start", width=source.dim)
    seen = tensor(source.observe(point), "the source's observation", width=reservoir.inputs)
    state, widths = reservoir.start(seen, state), [source.dim, reservoir.units]

    def field(joint: Tensor) -> Tensor:
        m, x = torch.split(joint, widths, -1)
        return torch.cat([source.field(m), reservoir(x, source.observe(m))], -1)

    joint = torch.cat([point.expand(*state.shape[:-1], -1), state], -1)
    points, states = torch.split(solve(field, joint, times, solver), widths, -1)
    return Trajectory(tensor(times, "times"), points, source.observe(points), states)


def _options(times: Tensor, solver: Solver) -> dict[str, Any]:
    # Steps land on every output time, since torchdiffeq interpolates at a far lower order.
    if solver.method == "rk4":
        parts = max(1, math.ceil(times.diff().max().item() / solver.step - 1e-6))
        if parts * (len(times) - 1) > MAX_SAMPLES:
            raise InputError(f"step {solver.step:g} means over {MAX_SAMPLES:,} steps; raise it")
        fractions = torch.arange(parts, dtype=torch.float64) / parts
        grid = (times[:-1, None] + times.diff().outer(fractions)).ravel()
        return {"grid_constructor": lambda *_: torch.cat([grid, times[-1:]])}
    return {
        "step_t": times[1:],
        # The default, a mean, lets one member of a batch hide its error among the others.
        "norm": lambda error: error.abs().max(),
    }


class _Guard:
    """The field as torchdiffeq calls it, with a check before each step."""

    def __init__(self, field: Field, bound: float, times: Tensor, solver: Solver) -> None:
        self.field, self.bound, self.solver = field, bound, solver
        self.times: list[float] = times.tolist()
        self.steps, self.mark = 0, self.times[0]

    def __call__(self, time: Tensor, y: Tensor) -> Tensor:
        return self.field(y)

    def check_size(self, time: Tensor, y: Tensor) -> None:
        if not y.abs().max().item() <= self.bound:
            raise BlowUpError(
                f"the trajectory blew up near t = {time.item():.4g} (NaN, or beyond "
                f"{self.bound:.3g}); check the equations' signs and the start, or stop earlier"
            )

    def callback_step(self, time: Tensor, y: Tensor, dt: Tensor) -> None:
        self.check_size(time, y)
        if self.solver.method == "rk4":
            return
        now = time.item()
        if not now + dt.item() > now:
            raise BlowUpError(
                f"the trajectory blew up near t = {now:.4g}: no step is small enough to follow "
                "it; check the equations and the start, or stop earlier"
            )
        # torchdiffeq shortens a step that passes an output time, but one that ends exactly on it
        # makes it interpolate at all later ones. On an even grid that is common: pass it instead.
        if now + dt.item() == self.times[bisect(self.times, now)]:
            dt.detach().mul_(1.01)
        self.steps += 1
        if self.steps % _PACE_WINDOW == 0:
            self._check_pace(now)

    def _check_pace(self, now: float) -> None:
        """Give up as soon as the present pace would need too many steps, not when it has."""
        landings = bisect(self.times, now) - bisect(self.times, self.mark)
        extra, allowed = max(_PACE_WINDOW - landings, 0), self.solver.max_steps
        if extra * (self.times[-1] - self.mark) > allowed * (now - self.mark):
            raise BlowUpError(
                f"the trajectory blows up or is stiff near t = {now:.4g}: at this pace it needs "
                f"over {allowed:,} steps; check the equations, or raise Solver's max_steps"
            )
        self.mark = now
