"""What the experiments share. Each is a dataclass that a file in conf/dynamics fills in."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, fields
from typing import Any, NamedTuple, get_args, get_origin

import torch
from matplotlib.figure import Figure
from torch import Tensor

from reservoir_ebm import dynamics as dyn
from reservoir_ebm.core.seeds import random_stream
from reservoir_ebm.core.validation import check_float, check_int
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
            _check(field.name, getattr(self, field.name), field.type)


def _check(name: str, value: Any, kind: Any) -> None:
    if get_origin(kind) is list:
        if not isinstance(value, list) or not value:
            raise InputError(f"{name} must list one value or more; got {value!r}")
        for item in value:
            _check(f"each of {name}", item, get_args(kind)[0])
        return
    kind, *optional = get_args(kind) or (kind,)
    if optional and value is None:
        return
    if kind is float:
        check_float(name, value, positive=not optional)
    elif kind is int:
        check_int(name, value, 1)
    elif kind is not Any and not isinstance(value, kind):
        raise InputError(f"{name} must be a {kind.__name__}; got {value!r}")


class Result(NamedTuple):
    """The figures and the model are the first seed's."""

    metrics: dict[str, Any]
    figures: dict[str, Figure]
    model: Any


@dataclass(frozen=True, kw_only=True)
class Experiment(Settings, ABC):
    repeats: int = 1

    @abstractmethod
    def run(self, seeds: range) -> Result: ...


def panels(*titles: str, width: float = 4.4, **axes: Any) -> tuple[Figure, list[Any]]:
    """A row of titled axes, built without pyplot so that it needs no display."""
    figure = Figure(figsize=(width * len(titles), 3.7), dpi=100, layout="constrained")
    row = list(figure.subplots(1, len(titles), squeeze=False, subplot_kw=axes)[0])
    for ax, title in zip(row, titles, strict=True):
        ax.set_title(title, fontsize=10)
    return figure, row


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
        units, count = self.units, self.tanh_units
        medium = dyn.geometric_reservoir(
            units, self.slowest, self.fastest, inputs=inputs, seed=seed
        )
        if self.degree and not count:
            return medium, dyn.PolynomialFeatures(units, self.degree)
        if self.degree or not count:
            raise InputError("a recipe needs one of degree and tanh_units; set the other to null")
        return medium, dyn.RandomFeatures.draw(
            units, count, scale=self.tanh_scale, activation=self.activation, seed=seed
        )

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
        names = ("block", "washout", "ridge", "jitter", "jitter_per_error")
        options: dict[str, Any] = {name: getattr(self, name) for name in names} | {"seed": seed}
        return dyn.fit_sampled_loop(series, dt, *self.parts(series.shape[-1], seed), **options)


@dataclass(frozen=True, kw_only=True)
class Runs(Settings):
    """`count` runs of a source, started `spread` around a point and left to `settle` unobserved."""

    count: int
    spread: float
    duration: float
    dt: float
    settle: float | None = None

    def starts(self, source: dyn.Source, centre: Tensor, seeds: range, purpose: str) -> Tensor:
        """`(seeds, count, dim)`."""
        shape = (self.count, source.dim)
        offsets = [torch.from_numpy(random_stream(s, purpose).normal(size=shape)) for s in seeds]
        starts = centre + self.spread * torch.stack(offsets)
        if not self.settle:
            return starts
        return dyn.solve(source.field, starts, dyn.time_grid(self.settle, self.dt), SAMPLER)[-1]

    def observed(self, source: dyn.Source, centre: Tensor, seeds: range, purpose: str) -> Tensor:
        """`(seeds, time, count, inputs)`."""
        starts = self.starts(source, centre, seeds, purpose)
        points = dyn.solve(source.field, starts, dyn.time_grid(self.duration, self.dt), SAMPLER)
        return source.observe(points).transpose(0, 1)
