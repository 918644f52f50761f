"""The functions of the whitened state that a readout weighs. If `affine`, the first is 1."""

import math
from dataclasses import dataclass
from functools import cached_property, reduce
from itertools import combinations_with_replacement
from typing import Any, ClassVar

import torch
from torch import Tensor
from torch.nn.functional import linear

from reservoir_ebm.core.seeds import random_stream
from reservoir_ebm.core.validation import check_choice, check_float, check_int
from reservoir_ebm.dynamics.systems.reservoirs import Reservoir
from reservoir_ebm.dynamics.tensors import tensor
from reservoir_ebm.errors import InputError

MAX_FEATURES = 10_000
_ACTIVATIONS = {"tanh": torch.tanh, "relu": torch.relu, "cos": torch.cos}


@dataclass(frozen=True, eq=False)
class PolynomialFeatures:
    """Every monomial in `units` variables, up to `degree`."""

    units: int
    degree: int
    affine: ClassVar[bool] = True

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
    def draw(
        cls, units: int, count: int, *, scale: float = 0.5, activation: str = "tanh", seed: int = 0
    ) -> "RandomFeatures":
        """For whitened states: α·x has deviation `scale`, and β is within ±1 (±π for `cos`)."""
        check_int("the count of features", count, 1, MAX_FEATURES)
        random = random_stream(seed, "features")
        check_int("units", units, 1)
        spread = check_float("scale", scale, positive=True) / math.sqrt(units)
        weights = random.normal(0, spread, (count, units))
        reach = math.pi if activation == "cos" else 1
        return cls(weights, random.uniform(-reach, reach, count), activation)

    @property
    def units(self) -> int:
        return int(self.weights.shape[1])

    def __call__(self, x: Tensor) -> Tensor:
        """`(..., units)` -> `(..., features)`."""
        neurons = _ACTIVATIONS[self.activation](linear(x, self.weights, self.biases))
        return _after_affine(x, neurons) if self.affine else neurons


@dataclass(frozen=True, eq=False)
class RadialFeatures:
    """§5's radial basis: 1, x, and exp(-|x - cᵢ|² / 2 width²) for `centres` `(count, units)`."""

    centres: Any
    width: float
    affine: ClassVar[bool] = True

    def __post_init__(self) -> None:
        centres = tensor(self.centres, "the centres")
        if centres.ndim != 2:
            raise InputError(f"the centres must be (count, units); got {tuple(centres.shape)}")
        object.__setattr__(self, "centres", centres)
        object.__setattr__(self, "width", check_float("width", self.width, positive=True))

    @classmethod
    def draw(cls, units: int, count: int, *, width: float = 2.0, seed: int = 0) -> "RadialFeatures":
        """Centres that are spread as whitened states are."""
        check_int("the count of features", count, 1, MAX_FEATURES)
        shape = count, check_int("units", units, 1)
        return cls(random_stream(seed, "features").normal(size=shape), width)

    @property
    def units(self) -> int:
        return int(self.centres.shape[1])

    def __call__(self, x: Tensor) -> Tensor:
        """`(..., units)` -> `(..., features)`."""
        lengths = x.square().sum(-1, keepdim=True) + self.centres.square().sum(-1)
        return _after_affine(x, ((x @ self.centres.T - lengths / 2) / self.width**2).exp())


Features = PolynomialFeatures | RandomFeatures | RadialFeatures


def count_of(features: Features) -> int:
    return len(features(torch.zeros(features.units, dtype=torch.float64)))


def require_matching(reservoir: Reservoir, features: Features) -> None:
    if reservoir.batch or features.units != reservoir.units:
        raise InputError(
            f"features for {features.units} units need one reservoir of {features.units} units; "
            f"got one of shape {reservoir.shape}"
        )


def _after_affine(x: Tensor, neurons: Tensor) -> Tensor:
    return torch.cat([torch.ones_like(x[..., :1]), x, neurons], -1)
