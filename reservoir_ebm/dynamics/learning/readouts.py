"""Readouts h(x) = W features(whitened x), which estimate the observation from the state."""

import math
from dataclasses import dataclass
from functools import cached_property, reduce
from itertools import combinations_with_replacement
from typing import Any

import torch
from torch import Tensor

from reservoir_ebm.core.seeds import random_stream
from reservoir_ebm.core.validation import check_choice, check_float, check_int
from reservoir_ebm.dynamics.tensors import tensor
from reservoir_ebm.errors import InputError

MAX_FEATURES = 10_000
_ACTIVATIONS = {"tanh": torch.tanh, "cos": torch.cos}
_ROWS_AT_ONCE = 20_000


@dataclass(frozen=True, eq=False)
class PolynomialFeatures:
    """Every monomial in `units` variables, up to `degree`."""

    units: int
    degree: int

    def __post_init__(self) -> None:
        units, degree = check_int("units", self.units, 1), check_int("degree", self.degree, 1)
        if math.comb(units + degree, degree) > MAX_FEATURES:
            raise InputError(
                f"degree {degree} in {units} units is over {MAX_FEATURES:,} monomials; "
                "lower either, or use random features"
            )
        object.__setattr__(self, "units", units)
        object.__setattr__(self, "degree", degree)

    @cached_property
    def _factors(self) -> Tensor:
        """`(degree, features)`: a monomial is a choice of `degree` factors from 1, x₁, ..., xₙ."""
        choices = combinations_with_replacement(range(self.units + 1), self.degree)
        return torch.tensor(list(choices)).T

    def __call__(self, x: Tensor) -> Tensor:
        """`(..., units)` -> `(..., features)`."""
        padded = torch.cat([torch.ones_like(x[..., :1]), x], -1)
        return reduce(torch.mul, (padded[..., column] for column in self._factors))


@dataclass(frozen=True, eq=False)
class RandomFeatures:
    """§5's neurons, activation(αᵢ·x + βᵢ); with `affine`, preceded by 1 and by x itself."""

    weights: Any
    biases: Any
    activation: str = "tanh"
    affine: bool = True

    def __post_init__(self) -> None:
        weights = tensor(self.weights, "the features' weights")
        biases = tensor(self.biases, "the features' biases")
        if weights.ndim != 2 or biases.shape != weights.shape[:1]:
            raise InputError(
                "random features need weights (count, units) and biases (count,); "
                f"got {tuple(weights.shape)} and {tuple(biases.shape)}"
            )
        check_choice("activation", self.activation, _ACTIVATIONS)
        object.__setattr__(self, "weights", weights)
        object.__setattr__(self, "biases", biases)

    @classmethod
    def draw(cls, units: int, count: int, *, scale: float = 0.5, seed: int = 0) -> "RandomFeatures":
        """Tanh neurons for whitened states: α·x has standard deviation `scale`, β is within ±1."""
        check_int("the count of features", count, 1, MAX_FEATURES)
        random = random_stream(seed, "features")
        check_int("units", units, 1)
        spread = check_float("scale", scale, positive=True) / math.sqrt(units)
        return cls(random.normal(0, spread, (count, units)), random.uniform(-1, 1, count))

    @property
    def units(self) -> int:
        return int(self.weights.shape[1])

    def __call__(self, x: Tensor) -> Tensor:
        """`(..., units)` -> `(..., features)`."""
        neurons = _ACTIVATIONS[self.activation](
            torch.nn.functional.linear(x, self.weights, self.biases)
        )
        return torch.cat([torch.ones_like(x[..., :1]), x, neurons], -1) if self.affine else neurons


Features = PolynomialFeatures | RandomFeatures


@dataclass(frozen=True, eq=False)
class Readout:
    """h(x) = features((x - mean) @ whitening) @ weights, with weights `(features, outputs)`."""

    features: Features
    weights: Any
    mean: Any = None
    whitening: Any = None

    def __post_init__(self) -> None:
        units = self.features.units
        defaults = {"weights": None, "mean": torch.zeros(units), "whitening": torch.eye(units)}
        for name, default in defaults.items():
            given = getattr(self, name)
            object.__setattr__(self, name, tensor(default if given is None else given, name))
        count = len(self.features(torch.zeros(units, dtype=torch.float64)))
        shapes = self.weights.shape[:-1], self.mean.shape, self.whitening.shape
        if shapes != ((count,), (units,), (units, units)):
            raise InputError(
                f"these features need weights ({count}, outputs), a mean ({units},) and a "
                f"whitening ({units}, {units}); got {tuple(self.weights.shape)}, "
                f"{tuple(self.mean.shape)} and {tuple(self.whitening.shape)}"
            )

    def whiten(self, x: Tensor) -> Tensor:
        return (x - self.mean) @ self.whitening

    def __call__(self, x: Tensor) -> Tensor:
        """`(..., units)` -> `(..., outputs)`."""
        return self.features(self.whiten(x)) @ self.weights


def fit_readout(states: Any, targets: Any, features: Features, *, ridge: float = 1e-15) -> Readout:
    """Least squares from `states`, `(..., units)`, to `targets`, `(..., outputs)`.

    `ridge` is a fraction of the largest singular value of the features. The normal equations
    would square away the small ones, which carry the contracting directions, so this uses QR.
    """
    states = tensor(states, "states", width=features.units)
    targets = tensor(targets, "targets")
    ridge = check_float("ridge", ridge, positive=True)
    if states.ndim < 2 or targets.shape[:-1] != states.shape[:-1]:
        raise InputError(
            f"states {tuple(states.shape)} and targets {tuple(targets.shape)} must be "
            "(samples, units) and (samples, outputs)"
        )
    states, targets = states.flatten(0, -2), targets.flatten(0, -2)
    count = features(states[0]).shape[-1]
    if len(states) < count:
        raise InputError(
            f"{len(states)} samples cannot fix {count} weights; "
            "give a longer series, or use fewer features"
        )
    mean = states.mean(0)
    whitening = _whitening(states, mean)

    triangle, projected = states.new_zeros(0, count), targets[:0]
    for x, target in zip(states.split(_ROWS_AT_ONCE), targets.split(_ROWS_AT_ONCE), strict=True):
        rows = features((x - mean) @ whitening)
        triangle, projected = _reduce(torch.cat([triangle, rows]), torch.cat([projected, target]))
    damping = ridge * torch.linalg.matrix_norm(triangle, 2) * torch.eye(count, dtype=torch.float64)
    projected = torch.cat([projected, torch.zeros_like(projected)])
    triangle, projected = _reduce(torch.cat([triangle, damping]), projected)
    weights = torch.linalg.solve_triangular(triangle, projected, upper=True)
    return Readout(features, weights, mean, whitening)


def _reduce(rows: Tensor, targets: Tensor) -> tuple[Tensor, Tensor]:
    """A triangular least-squares problem with the same solution."""
    if rows.requires_grad or targets.requires_grad:
        basis, triangle = torch.linalg.qr(rows)
        return triangle, basis.mT @ targets
    count = rows.shape[1]  # Without gradients there is no need to form Q, which is half the work.
    triangle = torch.linalg.qr(torch.cat([rows, targets], 1), mode="r").R[:count]
    return triangle[:, :count], triangle[:, count:]


def _whitening(states: Tensor, mean: Tensor) -> Tensor:
    """Principal components scaled to unit variance; those that are only round-off become zero."""
    _, singular, directions = torch.linalg.svd(states - mean, full_matrices=False)
    spread = singular / math.sqrt(len(states))
    real = spread > 1e-13 * states.abs().max()
    if not real.any():
        raise InputError("the states do not vary, so nothing can be learned; is the series flat?")
    return directions.mT * (real / torch.where(real, spread, 1.0))
