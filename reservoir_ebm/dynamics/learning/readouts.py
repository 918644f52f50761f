"""Readouts h(x) = W features(whitened x), which estimate the observation from the state."""

import math
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from reservoir_ebm.core.ridge import fit_ridge
from reservoir_ebm.core.validation import check_float
from reservoir_ebm.dynamics.learning.features import Features, count_of
from reservoir_ebm.dynamics.tensors import tensor
from reservoir_ebm.errors import InputError

_ROWS_AT_ONCE = 20_000
_SLIGHT_RIDGE = 1e-8  # It shrinks a mean by round-off; taking that out would only cost digits.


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
        count = count_of(self.features)
        shapes = self.weights.shape[:-1], self.mean.shape, self.whitening.shape
        if shapes != ((count,), (units,), (units, units)):
            raise InputError(
                f"these features need weights ({count}, outputs), a mean ({units},) and a "
                f"whitening ({units}, {units}); got {tuple(self.weights.shape)}, "
                f"{tuple(self.mean.shape)} and {tuple(self.whitening.shape)}"
            )

    def whiten(self, x: Tensor) -> Tensor:
        return torch.matmul(x - self.mean, self.whitening)

    def __call__(self, x: Tensor) -> Tensor:
        """`(..., units)` -> `(..., outputs)`."""
        return torch.matmul(self.features(self.whiten(x)), self.weights)


def fit_readout(
    states: Any, targets: Any, features: Features, *, ridge: float = 1e-15, whiten: float = 1.0
) -> Readout:
    """Least squares from `states`, `(..., units)`, to `targets`, `(..., outputs)`.

    `ridge` is a fraction of the largest singular value of the features, and shrinks the fit toward
    the targets' mean. The normal equations would square away the small singular values, which
    carry the contracting directions, so this uses QR.
    Each principal component of the states is divided by its deviation to the power `whiten`.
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
    count = count_of(features)
    if len(states) < count:
        raise InputError(
            f"{len(states)} samples cannot fix {count} weights; "
            "give a longer series, or use fewer features"
        )
    mean, level = states.mean(0), targets.mean(0) * (features.affine and ridge > _SLIGHT_RIDGE)
    whitening = _whitening(states, mean, check_float("whiten", whiten, high=1))

    reduced = states.new_zeros(0, count + targets.shape[1])  # A smaller problem, with the same W.
    for x, target in zip(states.split(_ROWS_AT_ONCE), targets.split(_ROWS_AT_ONCE), strict=True):
        rows = torch.cat(
            [reduced, torch.cat([features((x - mean) @ whitening), target - level], 1)]
        )
        reduced = torch.linalg.qr(rows, mode="reduced" if rows.requires_grad else "r").R[:count]
    inputs, outputs = reduced.tensor_split([count], 1)
    penalty = ridge**2 * torch.linalg.eigvalsh(inputs.mT @ inputs)[-1]  # Far quicker than an SVD.
    weights = fit_ridge(inputs, outputs, penalty)
    return Readout(features, torch.cat([weights[:1] + level, weights[1:]]), mean, whitening)


def _whitening(states: Tensor, mean: Tensor, power: float) -> Tensor:
    """Principal components with a mean variance of 1; those that are only round-off become zero."""
    _, singular, directions = torch.linalg.svd(states - mean, full_matrices=False)
    spread = singular / math.sqrt(len(states))
    real = spread > 1e-13 * states.abs().max()
    if not real.any():
        raise InputError("the states do not vary, so nothing can be learned; is the series flat?")
    gains = real / torch.where(real, spread, 1.0) ** power
    return torch.div(directions.mT * gains, (gains * spread)[real].square().mean().sqrt())
