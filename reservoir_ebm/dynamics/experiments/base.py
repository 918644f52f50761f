"""What the experiments share. Each is a dataclass that a file in conf/dynamics fills in."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, fields
from typing import Any, get_args

import torch
from torch import Tensor

from reservoir_ebm import dynamics as dyn
from reservoir_ebm.core.seeds import random_stream
from reservoir_ebm.core.validation import check_float, check_int
from reservoir_ebm.dynamics.experiments.run_folder import RunFolder
from reservoir_ebm.dynamics.learning.features import Features
from reservoir_ebm.errors import InputError

# Loose enough that dopri8 takes one step for each sample, whose error is then near 1e-12. Equal
# steps make that error a smooth function of the state, and the same alone as in a batch.
SAMPLER = dyn.Solver(rtol=1e-8, atol=1e-8)


@dataclass(frozen=True, kw_only=True)
class Settings:
    """Checks each field by its type: a number must be above zero, unless it is optional."""

    def __post_init__(self) -> None:
        for field in fields(self):
            value = getattr(self, field.name)
            kind, *optional = get_args(field.type) or (field.type,)
            if optional and value is None:
                continue
            if kind is float:
                check_float(field.name, value, positive=not optional)
            elif kind is int:
                check_int(field.name, value, 1)
            elif isinstance(kind, type) and not isinstance(value, kind):
                raise InputError(f"{field.name} must be a {kind.__name__}; got {value!r}")


class Experiment(Settings, ABC):
    @abstractmethod
    def run(self, seed: int, folder: RunFolder) -> dict[str, Any]:
        """Write figures and a model to `folder`, and return the metrics."""


@dataclass(frozen=True, kw_only=True)
class Recipe(Settings):
    """A geometric reservoir, and either a polynomial of `degree` or `tanh_units` random neurons.

    `activation` puts another function in the place of tanh.
    """

    units: int
    slowest: float
    fastest: float
    degree: int | None = None
    tanh_units: int | None = None
    tanh_scale: float = 0.5
    activation: str = "tanh"
    washout: float | None = None
    ridge: float = 1e-15
    stride: int = 1
    jitter: float | None = None
    span: float | None = None

    def parts(self, inputs: int, seed: int) -> tuple[dyn.LinearReservoir, Features]:
        medium = dyn.geometric_reservoir(
            self.units, self.slowest, self.fastest, inputs=inputs, seed=seed
        )
        if self.degree is not None and self.tanh_units is None:
            return medium, dyn.PolynomialFeatures(self.units, self.degree)
        if self.tanh_units is not None and self.degree is None:
            neurons = dyn.RandomFeatures.draw(
                self.units,
                self.tanh_units,
                scale=self.tanh_scale,
                activation=self.activation,
                seed=seed,
            )
            return medium, neurons
        raise InputError("a recipe needs one of degree and tanh_units; set the other to null")

    def options(self, seed: int) -> dict[str, Any]:
        shared = {name: getattr(self, name) for name in ("washout", "ridge", "stride", "span")}
        return {**shared, "jitter": self.jitter or 0.0, "seed": seed}

    def fit(self, series: Tensor, dt: float, seed: int) -> dyn.ClosedLoop:
        return dyn.embed(series, dt, *self.parts(series.shape[-1], seed), **self.options(seed))


@dataclass(frozen=True, kw_only=True)
class SampledRecipe(Recipe):
    """The same parts, as a map that reads the next `block` samples."""

    block: int = 1
    jitter_per_error: float

    def fit_sampled(self, series: Tensor, dt: float, seed: int) -> dyn.SampledLoop:
        if self.stride != 1 or self.span is not None:
            raise InputError("stride and span are for the differential equation; leave them out")
        reservoir, features = self.parts(series.shape[-1], seed)
        names = ("block", "washout", "ridge", "jitter", "jitter_per_error")
        options = {name: getattr(self, name) for name in names}
        return dyn.fit_sampled_loop(series, dt, reservoir, features, seed=seed, **options)


@dataclass(frozen=True, kw_only=True)
class Runs(Settings):
    """`count` runs of a source, started `spread` around a point and left to `settle` unobserved."""

    count: int
    spread: float
    duration: float
    dt: float
    settle: float | None = None

    def points(self, source: dyn.Source, centre: Tensor, seeds: range, purpose: str) -> Tensor:
        """`(time, seeds, count, dim)`."""
        times = dyn.time_grid(self.duration, self.dt)
        shape = (self.count, source.dim)
        offsets = [torch.from_numpy(random_stream(s, purpose).normal(size=shape)) for s in seeds]
        starts = centre + self.spread * torch.stack(offsets)
        if self.settle:
            starts = dyn.solve(source.field, starts, dyn.time_grid(self.settle, self.dt), SAMPLER)[
                -1
            ]
        return dyn.solve(source.field, starts, times, SAMPLER)


@dataclass(frozen=True, eq=False)
class Target:
    """A source's first fixed point, against which a learned spectrum is scored."""

    point: Tensor
    observation: Tensor
    eigenvalues: Tensor

    @classmethod
    def of(cls, source: dyn.Source) -> "Target":
        if source.fixed_points is None:
            raise InputError("this experiment needs a source that lists its fixed_points")
        point = source.fixed_points[0]
        return cls(point, source.observe(point), dyn.spectrum(dyn.jacobian(source.field, point)))

    def score(self, candidates: list[Any], tolerance: float) -> dict[str, Any]:
        """Score the learned fixed point nearest to this one; all None if none is within reach."""
        gaps = [(c.observation - self.observation).norm().item() for c in candidates]
        if min(gaps, default=torch.inf) > tolerance:
            return dict.fromkeys(("eigenvalues", "eigenvalue_errors", "max_eigenvalue_error"))
        return self.errors(candidates[gaps.index(min(gaps))].eigenvalues)

    def errors(self, eigenvalues: Tensor) -> dict[str, Any]:
        errors = dyn.eigenvalue_errors(eigenvalues, self.eigenvalues)
        return {
            "eigenvalues": eigenvalues,
            "eigenvalue_errors": errors,
            "max_eigenvalue_error": errors.max().item(),
        }


def spread(scores: list[dict[str, Any]]) -> dict[str, Any]:
    """Each true eigenvalue's median and worst error, over the seeds that found the fixed point."""
    found = [s["eigenvalue_errors"] for s in scores if s["eigenvalue_errors"] is not None]
    return {
        "not_found": len(scores) - len(found),
        "median_errors": torch.stack(found).quantile(0.5, dim=0) if found else None,
        "worst_errors": torch.stack(found).amax(0) if found else None,
    }


def over_seeds(
    seeds: range, scores: list[dict[str, Any]], folder: RunFolder, name: str
) -> dict[str, Any]:
    rows = [{"seed": seed, **score} for seed, score in zip(seeds, scores, strict=True)]
    for row in rows:
        if row["max_eigenvalue_error"] is not None:
            folder.scalar(f"{name}/max_eigenvalue_error", row["max_eigenvalue_error"], row["seed"])
    return {"summary": spread(scores), "seeds": rows}
