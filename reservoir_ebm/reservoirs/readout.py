"""The linear readout of classic reservoir computing."""

from typing import Any, TypeVar

import numpy as np
import torch
from torch import Tensor, nn

from reservoir_ebm.core.arrays import Array
from reservoir_ebm.core.spans import chunks
from reservoir_ebm.core.validation import check_float, check_int
from reservoir_ebm.errors import InputError
from reservoir_ebm.reservoirs.base import Reservoir

Values = TypeVar("Values", Tensor, np.ndarray)

BLOCKS, HELD_OUT_EVERY = 20, 5  # whole stretches are held out, since neighbouring steps are alike
RIDGES = np.logspace(-14, 1, 46)  # the candidates, as shares of the states' largest variance
AS_GOOD = 1.05  # a ridge whose held-out error is within this factor of the least
ROWS_AT_ONCE = 1024  # bounds the float64 copy of the states


class RidgeReadout(nn.Module):
    """y = s W + b, for the least ‖y - targets‖² + ridge ‖W‖², summed over all steps.

    With no `ridge`, `fit` holds a fifth of the steps out, takes the largest ridge that predicts
    them about as well as the best one does, and fits to all steps. `ridge` then holds its choice.
    Tensors and arrays are `(batch, time, ...)`; an array gives an array.
    """

    weights: Tensor  # (features, *a target's shape), in float64
    bias: Tensor

    def __init__(self, ridge: float | None = None) -> None:
        super().__init__()
        self.ridge = None if ridge is None else check_float("ridge", ridge)
        self._chooses = ridge is None
        self.register_buffer("weights", torch.empty(0, dtype=torch.float64))
        self.register_buffer("bias", torch.empty(0, dtype=torch.float64))

    def fit(self, states: Any, targets: Any, washout: int = 0) -> "RidgeReadout":
        """The first `washout` steps of each sequence are left out."""
        x, y = _array(states), _array(targets)
        if x.ndim < 3 or x.shape[:2] != y.shape[:2] or not x.size or not y.size:
            raise InputError(
                f"the states have shape {x.shape} and the targets {y.shape}; give (batch, time, "
                "features) and (batch, time, ...), with [None] in front of a single sequence"
            )
        washout = check_int("washout", washout, 0, x.shape[1] - 1)
        outputs = y.shape[2:]
        (batch, steps), features = x.shape[:2], x[0, 0].size
        rows = np.flatnonzero(np.tile(np.arange(steps) >= washout, batch))
        x, y = (each.reshape(batch * steps, -1) for each in (x, y))
        if self._chooses and len(rows) < HELD_OUT_EVERY:
            raise InputError(f"{len(rows)} steps are too few to choose a ridge on; give one")
        with np.errstate(invalid="ignore"):
            origin, (kept, held_out) = _moments(x, y, rows)
        if not np.isfinite(kept + held_out).all():
            raise InputError("the states or the targets hold NaN or infinite values")
        if self._chooses:
            self.ridge = _choose_ridge(kept, held_out, features)
        mean, scatter = _centred(kept + held_out)
        weights = _solve(scatter, features, self.ridge or 0.0)
        mean += origin
        bias = mean[features:] - mean[:features] @ weights
        device = states.device if isinstance(states, Tensor) else self.weights.device
        self.weights = torch.tensor(weights.reshape(features, *outputs), device=device)
        self.bias = torch.tensor(bias.reshape(outputs), device=device)
        return self

    def forward(self, states: Values) -> Values:
        """(batch, time, features) -> (batch, time, ...), as the targets were."""
        x = _tensor(states)
        matrix, offset = self._affine(x)
        if x.ndim < 3 or x.shape[2:].numel() != len(matrix):
            raise InputError(
                f"the states have shape {tuple(x.shape)}; give (batch, time, {len(matrix)})"
            )
        y = (x.flatten(2) @ matrix + offset).reshape(*x.shape[:2], *self.bias.shape)
        return y if isinstance(states, Tensor) else y.numpy()

    def generate(self, reservoir: Reservoir, warmup: Values, steps: int) -> Values:
        """What follows `warmup`, with each prediction fed back as the reservoir's next input.

        (batch, time, inputs) -> (batch, steps, inputs). The readout must have been fitted to
        predict the next input from that reservoir's states.
        """
        steps = check_int("steps", steps, 1)
        states, state = reservoir.run(_tensor(warmup))
        matrix, offset = self._affine(states)
        if matrix.shape != (reservoir.units, reservoir.inputs):
            raise InputError(
                f"the readout maps {len(matrix)} features to {len(offset)} outputs; to be fed "
                f"back it must map {reservoir.units} to {reservoir.inputs}"
            )
        if not states.shape[1]:
            raise InputError("the warm-up is empty; give at least one step")
        first = states[:, -1:] @ matrix + offset
        series = reservoir.feed_back(first, state, matrix, offset, steps)
        return series if isinstance(warmup, Tensor) else series.numpy()

    def _affine(self, like: Tensor) -> tuple[Tensor, Tensor]:
        if not self.weights.numel():
            raise InputError("the readout is not fitted; call fit(states, targets) first")
        return self.weights.reshape(len(self.weights), -1).to(like), self.bias.flatten().to(like)

    def _load_from_state_dict(self, state_dict: Any, prefix: str, *args: Any) -> None:
        """Take the stored shapes, which a readout lacks until it is fitted."""
        for name in ("weights", "bias"):
            if prefix + name in state_dict:
                setattr(self, name, self.weights.new_empty(state_dict[prefix + name].shape))
        super()._load_from_state_dict(state_dict, prefix, *args)


def _array(values: Any) -> np.ndarray:
    return values.detach().cpu().numpy() if isinstance(values, Tensor) else np.asarray(values)


def _tensor(values: Any) -> Tensor:
    tensor = values if isinstance(values, Tensor) else torch.from_numpy(np.array(values, order="C"))
    return tensor if tensor.is_floating_point() else tensor.float()


def _moments(x: np.ndarray, y: np.ndarray, rows: np.ndarray) -> tuple[Array, Array]:
    """An origin, and the sums of z zᵀ for z = [x, y, 1] less it: over kept and held-out `rows`.

    The origin is one of the rows, so that a large mean costs no precision.
    """
    features, origin = x.shape[1], np.r_[x[rows[0]], y[rows[0]], 0].astype(np.float64)
    sums, work = np.zeros((2, len(origin), len(origin))), np.ones((ROWS_AT_ONCE, len(origin)))
    for number, block in enumerate(np.array_split(rows, BLOCKS), 1):
        for part in chunks(len(block), size=ROWS_AT_ONCE):
            z = work[: len(at := block[part])]
            z[:, :features], z[:, features:-1] = x.take(at, 0), y.take(at, 0)
            z -= origin
            sums[int(number % HELD_OUT_EVERY == 0)] += z.T @ z
    return origin[:-1], sums


def _centred(sums: Array, mean: Array | None = None) -> tuple[Array, Array]:
    """From the sums of [z, 1] [z, 1]ᵀ: z's mean, and its scatter about that or another mean."""
    total, count = sums[-1, :-1], sums[-1, -1]
    mean = total / count if mean is None else mean
    return mean, sums[:-1, :-1] - np.outer(mean, total) - np.outer(total - count * mean, mean)


def _solve(scatter: Array, features: int, ridge: float) -> np.ndarray:
    gram, cross = scatter[:features, :features], scatter[:features, features:]
    if not ridge:
        return np.linalg.lstsq(gram, cross)[0]
    return np.linalg.solve(gram + ridge * np.eye(features), cross)


def _choose_ridge(kept: Array, held_out: Array, features: int) -> float:
    """One eigendecomposition gives the weights for every candidate."""
    mean, scatter = _centred(kept)
    _, other = _centred(held_out, mean)
    variances, axes = np.linalg.eigh(scatter[:features, :features])
    ridges = RIDGES * (variances[-1] if variances[-1] > 0 else 1.0)
    shrunk = 1 / (variances.clip(min=0) + ridges[:, None])  # (candidates, axes)
    cross, other_cross = (axes.T @ each[:features, features:] for each in (scatter, other))
    products = (axes.T @ other[:features, :features] @ axes) * (cross @ cross.T)
    errors = np.trace(other[features:, features:]) - 2 * shrunk @ (cross * other_cross).sum(1)
    errors += ((shrunk @ products) * shrunk).sum(1)
    return float(ridges[errors <= max(AS_GOOD * errors.min(), 0)].max())
