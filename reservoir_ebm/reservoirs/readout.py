"""The linear readout of classic reservoir computing."""

import math
import warnings
from typing import Any, TypeVar, cast

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from reservoir_ebm.core.bounds import bounds_of, out_of_bounds
from reservoir_ebm.core.ridge import solve_ridge
from reservoir_ebm.core.validation import check_float, check_int
from reservoir_ebm.errors import InputError
from reservoir_ebm.reservoirs.base import Reservoir

Values = TypeVar("Values", Tensor, NDArray[Any])

BLOCKS, HELD_OUT_EVERY = 20, 5  # whole stretches are held out, since neighbouring steps are alike
RIDGES = np.logspace(-14, 1, 46)  # the candidates, as shares of the states' largest variance
AS_GOOD = 1.05  # a ridge whose held-out error is within this factor of the least
ROWS_AT_ONCE = 1024  # bounds the float64 copy of the states
MOST_SCORED = 1024  # steps, fitted or held out, on which the ridges are compared


class RidgeReadout(nn.Module):
    """y = s W + b, for the least ‖y - targets‖² + ridge ‖W‖², summed over all steps.

    With no `ridge`, `fit` chooses one on a fifth of the steps, and `ridge` then holds its choice.
    Tensors and arrays are `(batch, time, ...)`, or `(batch, features)` with one target for each
    sequence; an array gives an array.
    """

    weights: Tensor  # (features, *a target's shape), in float64
    bias: Tensor
    feedback: Tensor  # (features + 1, outputs): W and b for a closed loop
    bounds: Tensor  # (2, outputs), outside which a closed loop has run away
    mean: Tensor  # of the targets

    def __init__(self, ridge: float | None = None) -> None:
        super().__init__()
        self.ridge = None if ridge is None else check_float("ridge", ridge)
        self._chooses = ridge is None
        for name in ("weights", "bias", "feedback", "bounds", "mean"):
            self.register_buffer(name, torch.empty(0, dtype=torch.float64))

    def fit(self, states: Any, targets: Any, washout: int = 0) -> "RidgeReadout":
        """The first `washout` steps of each sequence are left out."""
        x, y = _tensor(states).detach(), _tensor(targets).detach()
        axes = 1 if x.ndim == 2 and not washout else 2
        if x.ndim <= axes or x.shape[:axes] != y.shape[:axes] or not x.numel() or not y.numel():
            raise InputError(
                f"the states have shape {tuple(x.shape)} and the targets {tuple(y.shape)}; give "
                "(batch, time, features) and (batch, time, ...), with [None] in front of a single "
                "sequence, or for one label a sequence, states[:, -1] and (batch, ...)"
            )
        steps, outputs = x.shape[1:axes].numel(), y.shape[axes:]
        device = x.device
        x, y = (part.reshape(len(part) * steps, -1).cpu() for part in (x, y))
        rows = torch.arange(len(x)).view(-1, steps)[
            :, check_int("washout", washout, 0, steps - 1) :
        ]
        blocks = rows.flatten().tensor_split(BLOCKS)
        held_out = torch.cat(blocks[HELD_OUT_EVERY - 1 :: HELD_OUT_EVERY])
        if self._chooses and not len(held_out):
            raise InputError(f"{rows.numel()} steps are too few to choose a ridge on; give one")
        kept = torch.cat([block for n, block in enumerate(blocks, 1) if n % HELD_OUT_EVERY])
        origin = torch.cat([x[kept[0]], y[kept[0]]]).double()  # so that a mean costs no precision
        early = _moments(x, y, kept, origin)
        whole = early + _moments(x, y, held_out, origin)
        if not whole.isfinite().all():
            raise InputError("the states or the targets hold NaN or infinite values")
        features, ridges = x.shape[1], [self.ridge or 0.0]
        if self._chooses:
            scored = (part[:: math.ceil(len(part) / MOST_SCORED)] for part in (kept, held_out))
            fitted, tests = (torch.cat([x[part], y[part]], 1) - origin for part in scored)
            ridges = _choose_ridges(early, fitted, tests, features)
            self.ridge = ridges[0]
        mean, scatter = _centred(whole)
        gram, cross = scatter[:features].tensor_split([features], 1)
        centre, self.mean = (mean + origin).tensor_split([features])

        def solve(ridge: float) -> Tensor:
            weights = solve_ridge(gram, cross, ridge) if ridge else gram.pinverse() @ cross
            return torch.cat([weights, (self.mean - centre @ weights)[None]])

        affine, self.feedback = solve(ridges[0]), solve(min(ridges))
        self.weights, self.bias = affine[:-1].reshape(features, *outputs), affine[-1].view(outputs)
        self.bounds = bounds_of(y[rows.flatten()]).double()
        return self.to(device)

    def forward(self, states: Values) -> Values:
        """(batch, time, features) -> (batch, time, ...), as the targets were; or with no time."""
        x = _tensor(states)
        matrix, offset = self._affine(x)
        axes = 1 if x.ndim == 2 else 2
        if x.ndim < 2 or x.shape[axes:].numel() != len(matrix):
            raise InputError(
                f"the states have shape {tuple(x.shape)}; give (batch, time, {len(matrix)})"
            )
        y = (x.flatten(axes) @ matrix + offset).reshape(x.shape[:axes] + self.bias.shape)
        return _like(states, y)

    def generate(self, reservoir: Reservoir, warmup: Values, steps: int) -> Values:
        """What follows `warmup`, with each prediction fed back as the reservoir's next input.

        (batch, time, inputs) -> (batch, steps, inputs). The readout must have been fitted to
        predict the next input from that reservoir's states. A loop that runs away knows nothing
        more, so from there on it gives the targets' mean, with a warning.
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
        if self.feedback.numel():
            matrix, offset = self.feedback[:-1].to(states), self.feedback[-1].to(states)
        series = reservoir.feed_back(states[:, -1:] @ matrix + offset, state, matrix, offset, steps)
        if self.bounds.numel() and (strays := out_of_bounds(series, self.bounds.to(series))).any():
            lost = strays.cumsum(1) > 0
            warnings.warn(
                f"{int(lost[:, -1].sum())} of {len(series)} closed loops left the range of the "
                f"targets, the first after {int((~lost).sum(1).min())} steps; from there on each "
                "holds the targets' mean",
                RuntimeWarning,
                stacklevel=2,
            )
            series = torch.where(lost[..., None], self.mean.to(series), series)
        return _like(warmup, series)

    def _affine(self, like: Tensor) -> tuple[Tensor, Tensor]:
        if not self.weights.numel():
            raise InputError("the readout is not fitted; call fit(states, targets) first")
        return self.weights.reshape(len(self.weights), -1).to(like), self.bias.flatten().to(like)

    def _load_from_state_dict(self, state_dict: Any, prefix: str, *args: Any) -> None:
        """Take the stored shapes, which a readout lacks until it is fitted."""
        for name in ("feedback", "bounds", "mean"):  # which format 2 did not store
            state_dict.setdefault(prefix + name, torch.empty(0))
        for name in self._buffers:
            if prefix + name in state_dict:
                setattr(self, name, self.weights.new_empty(state_dict[prefix + name].shape))
        super()._load_from_state_dict(state_dict, prefix, *args)


def _tensor(values: Any) -> Tensor:
    if not isinstance(values, Tensor):
        if (array := np.ma.asarray(values)).dtype.kind not in "biuf":
            raise InputError(f"got values of type {array.dtype}; give numbers, one-hot for classes")
        plain = np.ma.filled(array.astype(np.result_type(array, np.float32), copy=False), np.nan)
        values = torch.from_numpy(np.require(plain, requirements=["C", "W"]))
    return cast(Tensor, values if values.is_floating_point() else values.float())


def _like(given: Values, result: Tensor) -> Values:
    return result if isinstance(given, Tensor) else result.numpy()


def _moments(x: Tensor, y: Tensor, rows: Tensor, origin: Tensor) -> Tensor:
    """The sum over `rows` of z zᵀ, for z = [[x, y] - origin, 1]. NumPy does half the products."""
    total, work = np.zeros((len(origin) + 1,) * 2), np.ones((ROWS_AT_ONCE, len(origin) + 1))
    for part in torch.split(rows, ROWS_AT_ONCE):
        z = work[: len(part)]
        z[:, : x.shape[1]], z[:, x.shape[1] : -1] = (a.numpy().take(part, 0) for a in (x, y))
        with np.errstate(invalid="ignore"):
            z[:, :-1] -= origin.numpy()
            total += z.T @ z
    return torch.from_numpy(total)


def _centred(moments: Tensor) -> tuple[Tensor, Tensor]:
    """The mean, and the scatter about it."""
    mean = moments[-1, :-1] / moments[-1, -1]
    return mean, moments[:-1, :-1] - moments[-1, :-1].outer(mean)


def _choose_ridges(moments: Tensor, fitted: Tensor, held_out: Tensor, features: int) -> list[float]:
    """The largest ridges that err about as little as any: in the mean, and at a typical step.

    The rows are [x, y], and only the `fitted` ones are in the `moments`. Each of those is left out
    in turn, by its leverage. A few wild steps can decide the mean, and ask for a ridge that blurs
    all the others, which a closed loop magnifies.
    """
    mean, scatter = _centred(moments)
    variances, axes = torch.linalg.eigh(scatter[:features, :features])
    ridges = torch.from_numpy(RIDGES).to(axes) * (variances[-1] if variances[-1] > 0 else 1)
    shrunk = 1 / (variances.clamp(min=0) + ridges[:, None])  # (candidates, axes)
    x, y = (torch.cat([fitted, held_out]) - mean).tensor_split([features], 1)
    x, cross = x @ axes, axes.T @ scatter[:features, features:]
    errors = sum(((shrunk * c) @ x.T - t).square() for c, t in zip(cross.T, y.T, strict=True))
    inside, outside = cast(Tensor, errors).tensor_split([len(fitted)], 1)
    left_out = inside / (1 - 1 / moments[-1, -1] - shrunk @ x[: len(fitted)].square().T).square()
    scores = outside.mean(1), left_out.nan_to_num(math.inf).median(1).values
    return [ridges[score <= AS_GOOD * score.min()].max().item() for score in scores]
