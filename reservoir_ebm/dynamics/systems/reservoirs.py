"""Continuous-time reservoirs, dx/dt = F(x, z). Leading axes of their weights are batch axes."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from scipy.stats import ortho_group
from torch import Tensor

from reservoir_ebm.core.seeds import random_stream
from reservoir_ebm.core.validation import check_float, check_int
from reservoir_ebm.dynamics.tensors import batch_shape, matvec, square, tensor
from reservoir_ebm.errors import InputError

_FADED = 36  # exp(-36) is 2e-16.
_RADIUS = 1.2  # The spectral radius of A over the leak. The biases keep the units stable.
_RESONANCE = 4  # A resonator's frequency over its rate of decay.


class Reservoir(ABC):
    """Subclass this for a reservoir map of your own."""

    @abstractmethod
    def __call__(self, x: Tensor, z: Tensor) -> Tensor:
        """F: states `(..., units)` and observations `(..., inputs)` -> `(..., units)`."""

    @property
    @abstractmethod
    def shape(self) -> tuple[int, ...]:
        """`(*batch, units, inputs)`."""

    @property
    def units(self) -> int:
        return self.shape[-2]

    @property
    def inputs(self) -> int:
        return self.shape[-1]

    @property
    def batch(self) -> tuple[int, ...]:
        return self.shape[:-2]

    def initial_state(self, z: Tensor) -> Tensor:
        """Where to start when the first observation is `z`."""
        return z.new_zeros(*z.shape[:-1], self.units)

    def start(self, z: Tensor, state: Any) -> Tensor:
        """`state`, by default the initial one, for every member of the batches."""
        batch = batch_shape(drive=z.shape[:-1], reservoir=self.batch)
        first = self.initial_state(z) if state is None else tensor(state, "state", width=self.units)
        return first.expand(*batch_shape(state=first.shape[:-1], others=batch), -1)

    def guaranteed_contraction(self) -> Tensor | None:
        """A δ for Theorem 2.9 that holds for every drive, if one is known in closed form."""
        return None

    @property
    def memory(self) -> float:
        """The time in which a past state surely fades to round-off; infinite if none is known."""
        rate = self.guaranteed_contraction()
        return math.inf if rate is None or rate.min() <= 0 else _FADED / rate.min().item()

    def washout(self, given: float | None, faded: float = math.exp(-_FADED)) -> float:
        """The time `given`, or else that in which a past state surely fades to this share."""
        if given is None and self.memory == math.inf:
            raise InputError("this reservoir is not sure to forget at any rate; give washout")
        share = min(1, max(1, -math.log(faded)) / _FADED)
        return share * self.memory if given is None else check_float("washout", given)


def matrices(A: Any, C: Any) -> tuple[Tensor, Tensor]:
    """A and C, checked against each other, with the same batch axes."""
    A, C = square(A, "A"), tensor(C, "C")
    C = C.reshape(-1, 1) if C.ndim < 2 else C
    if C.shape[-2] != A.shape[-1]:
        raise InputError(
            f"C has shape {tuple(C.shape)}, but must have one row for each of A's "
            f"{A.shape[-1]} units"
        )
    batch = batch_shape(A=A.shape[:-2], C=C.shape[:-2])
    return A.expand(*batch, -1, -1), C.expand(*batch, -1, -1)


@dataclass(frozen=True, eq=False)
class _MatrixReservoir(Reservoir):
    """`A` is `(..., units, units)`. `C` is `(..., units, inputs)`, or `(units,)` for one input."""

    A: Any
    C: Any

    def __post_init__(self) -> None:
        A, C = matrices(self.A, self.C)
        object.__setattr__(self, "A", A)
        object.__setattr__(self, "C", C)

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.C.shape)


@dataclass(frozen=True, eq=False)
class LinearReservoir(_MatrixReservoir):
    """Eq. 8: dx/dt = -Ax + Cz, with A positive definite (it need not be symmetric)."""

    def __post_init__(self) -> None:
        super().__post_init__()
        round_off = self.units * torch.finfo(torch.float64).eps * self.A.abs().amax((-2, -1))
        if (self.guaranteed_contraction() <= round_off).any():
            raise InputError(
                "A must be positive definite beyond round-off, or dx/dt = -Ax + Cz never forgets; "
                f"its symmetric part has the eigenvalue {self.slowest_rate:.4g}, so mind the sign"
            )

    def __call__(self, x: Tensor, z: Tensor) -> Tensor:
        return matvec(self.C, z) - matvec(self.A, x)

    def initial_state(self, z: Tensor) -> Tensor:
        """A⁻¹Cz, at which a constant drive holds the reservoir."""
        return matvec(torch.linalg.solve(self.A, self.C), z)

    def guaranteed_contraction(self) -> Tensor:
        return torch.select(torch.linalg.eigvalsh((self.A + self.A.mT) / 2), -1, 0)

    @property
    def slowest_rate(self) -> float:
        return self.guaranteed_contraction().min().item()


@dataclass(frozen=True, eq=False)
class LeakyReservoir(_MatrixReservoir):
    """The leaky integrator: dx/dt = -leak x + tanh(Ax + Cz + bias)."""

    bias: Any = 0.0
    leak: float = 1.0

    def __post_init__(self) -> None:
        super().__post_init__()
        bias = tensor(self.bias, "bias")
        if bias.ndim:
            tensor(bias, "bias", width=self.units)
        object.__setattr__(self, "bias", bias)
        object.__setattr__(self, "leak", check_float("leak", self.leak, positive=True))
        batch = batch_shape(A=self.batch, bias=bias.shape[:-1])
        object.__setattr__(self, "C", self.C.expand(*batch, -1, -1))

    def __call__(self, x: Tensor, z: Tensor) -> Tensor:
        return torch.tanh(matvec(self.A, x) + matvec(self.C, z) + self.bias) - self.leak * x

    def guaranteed_contraction(self) -> Tensor:
        """leak - ‖A‖, since the slope of tanh is at most 1."""
        return self.leak - torch.amax(torch.linalg.svdvals(self.A), -1)


@dataclass(frozen=True, eq=False)
class SineReservoir(Reservoir):
    """Eq. 7: F = sin(2πx) + λ (sin z, cos z), where `coupling` is λ, or a batch of them."""

    coupling: Any = 1.0

    def __post_init__(self) -> None:
        object.__setattr__(self, "coupling", tensor(self.coupling, "coupling"))

    def __call__(self, x: Tensor, z: Tensor) -> Tensor:
        push = torch.cat([z.sin(), z.cos()], -1)
        return torch.sin(2 * math.pi * x) + torch.unsqueeze(self.coupling, -1) * push

    @property
    def shape(self) -> tuple[int, ...]:
        return (*self.coupling.shape, 2, 1)

    def initial_state(self, z: Tensor) -> Tensor:
        return super().initial_state(z) + 0.5

    def guaranteed_contraction(self) -> Tensor:
        """2π√(1 - λ²), on the invariant squares |sin 2πx| ≤ λ around the half-integers."""
        return 2 * math.pi * torch.clamp(1 - self.coupling**2, min=0).sqrt()


def require_linear(reservoir: Reservoir, job: str) -> LinearReservoir:
    if not isinstance(reservoir, LinearReservoir):
        raise InputError(f"{job} needs a LinearReservoir; got {type(reservoir).__name__}")
    return reservoir


def geometric_reservoir(
    units: int, slowest: float, fastest: float, *, inputs: int = 1, seed: int = 0
) -> LinearReservoir:
    """Diagonal A with one random rate in each of `units` equal steps of log rate.

    The steps keep the rates apart, and so the states distinct. Units take the inputs in turn.
    """
    check_float("slowest", slowest, positive=True)
    if slowest >= check_float("fastest", fastest):
        raise InputError(f"the slowest rate, {slowest}, must be below the fastest, {fastest}")
    index = np.arange(check_int("units", units, check_int("inputs", inputs, 1)))
    steps = index + random_stream(seed, "rates").random(units)
    rates = slowest * (fastest / slowest) ** (steps / units)
    return LinearReservoir(np.diag(rates), np.eye(inputs)[index % inputs])


def resonant_reservoir(
    units: int, slowest: float, fastest: float, *, inputs: int = 1, seed: int = 0
) -> LinearReservoir:
    """Pairs of units that ring: each decays at a quarter of its angular frequency.

    The frequencies are drawn as `geometric_reservoir`'s rates are, from four times `slowest` to
    `fastest`. Where decaying units blur the past, these keep the phase of a rhythm.
    """
    if check_int("units", units, 2 * check_int("inputs", inputs, 1)) % 2:
        raise InputError(f"a resonant reservoir's units come in pairs; got {units}")
    lowest = _RESONANCE * check_float("slowest", slowest, positive=True)
    if lowest >= check_float("fastest", fastest):
        raise InputError(f"fastest, {fastest}, must be over {_RESONANCE} times slowest, {slowest}")
    pairs = geometric_reservoir(units // 2, lowest, fastest, inputs=inputs, seed=seed)
    A = np.kron(pairs.A.numpy(), [[1 / _RESONANCE, 1], [-1, 1 / _RESONANCE]])
    return LinearReservoir(A, np.kron((pairs.A.sqrt() @ pairs.C).numpy(), [[1], [0]]))


def tanh_reservoir(
    units: int, leak: float, *, scale: float = 1.0, inputs: int = 1, seed: int = 0
) -> LeakyReservoir:
    """An echo state network, for inputs of unit variance, whose weights on them are ±`scale`."""
    random, size = random_stream(seed, "tanh reservoir"), check_int("units", units, 1)
    A = _RADIUS * check_float("leak", leak) * random.normal(size=(size, size)) / math.sqrt(size)
    C = random.uniform(-1, 1, (size, check_int("inputs", inputs, 1))) / math.sqrt(inputs)
    return LeakyReservoir(A, check_float("scale", scale) * C, random.uniform(-1, 1, size), leak)


def paper_reservoir(units: int = 7, *, seed: int = 0) -> LinearReservoir:
    """§6: A has Haar eigenvectors and eigenvalues uniform on (0, 30); C is uniform on ±0.5."""
    random = random_stream(seed, "paper reservoir")
    rotation = ortho_group.rvs(check_int("units", units, 2), random_state=random)
    A = 30 * (rotation * random.random(units)) @ rotation.T
    return LinearReservoir(A, random.random(units) - 0.5)
