"""What the two closed loops share: forecasts, free runs, and how long a forecast is valid."""

from abc import ABC, abstractmethod
from typing import Any, NamedTuple

from torch import Tensor

from reservoir_ebm.core.validation import check_float
from reservoir_ebm.dynamics.solvers.integrate import time_grid
from reservoir_ebm.dynamics.tensors import tensor
from reservoir_ebm.errors import InputError


class _Pair(NamedTuple):
    path: Tensor
    exponents: Tensor


class FreeRun(_Pair):
    """A long forecast, `(time, *batch, inputs)`, and the Lyapunov exponents, largest first.

    With a `spread`, the source's exponents should lie within it, and those that the data do not
    pin down are NaN. With none, they are the loop's own, and nothing vouches for them.
    """

    spread: Tensor | None = None


class Loop(ABC):
    """A reservoir that is driven by its own readout."""

    @abstractmethod
    def synchronise(self, history: Any, dt: float) -> Tensor:
        """The state at the last sample of `history`."""

    @abstractmethod
    def trace(self, state: Tensor, dt: float, count: int) -> tuple[Tensor, Tensor]:
        """The states from this one on, and the `count` samples that follow it."""

    @abstractmethod
    def free_run(self, history: Any, dt: float, duration: float) -> FreeRun:
        """A long forecast, and the Lyapunov exponents along it."""

    def forecast(self, history: Any, dt: float, duration: float) -> Tensor:
        """The samples that follow `history`, `(time,)` or `(time, *batch, inputs)`, in its form."""
        history = tensor(history, "the history", gaps=True)
        _, future = self._run(history, dt, duration)
        return future.squeeze(-1) if history.ndim == 1 else future

    def _run(self, history: Any, dt: float, duration: float) -> tuple[Tensor, Tensor]:
        return self.trace(self.synchronise(history, dt), dt, len(time_grid(duration, dt)) - 1)


def valid_time(forecast: Any, truth: Any, dt: float, tolerance: float) -> Tensor:
    """How long each forecast, `(time, *batch, inputs)`, stays within `tolerance` of the truth."""
    forecast, truth = tensor(forecast, "the forecast"), tensor(truth, "the truth")
    if forecast.shape != truth.shape:
        raise InputError(
            f"the forecast, {tuple(forecast.shape)}, and the truth, {tuple(truth.shape)}, "
            "must have the same shape"
        )
    error = (forecast - truth).abs() if truth.ndim == 1 else (forecast - truth).norm(dim=-1)
    close: Tensor = error < check_float("tolerance", tolerance, positive=True)
    return close.double().cumprod(0).sum(0) * check_float("dt", dt, positive=True)
