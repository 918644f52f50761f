"""From plain settings to an optimiser and its schedule."""

import inspect
import math
from collections.abc import Iterable
from typing import Any

from torch import Tensor
from torch.optim import Optimizer
from torch.optim.lr_scheduler import LambdaLR, LRScheduler

from reservoir_ebm.core.validation import check_choice
from reservoir_ebm.errors import InputError
from reservoir_ebm.zoo.build import known_class

WARM_UP_STEPS = 10
TIMING = ("interval", "frequency", "monitor")  # a schedule's settings that are Lightning's


def optimization(
    settings: dict[str, Any], parameters: Iterable[Tensor], steps: float, fused: bool
) -> dict[str, Any]:
    """What Lightning's `configure_optimizers` returns, for a run of so many `steps`.

    `settings` holds an optimiser's `_target_` (Adam, if there is none) and options, and a
    `schedule`: `constant`, `cosine`, or a scheduler's `_target_` and options.
    """
    options = dict(settings)
    schedule = options.pop("schedule")
    kind = known_class(options.pop("_target_", "torch.optim.Adam"), Optimizer)
    if fused and "fused" in inspect.signature(kind).parameters:
        options.setdefault("fused", True)
    try:
        optimizer = kind(parameters, **options)
        if schedule == "constant":
            return {"optimizer": optimizer}
        return {"optimizer": optimizer, "lr_scheduler": _scheduler(schedule, optimizer, steps)}
    except (TypeError, ValueError) as error:
        raise InputError(f"the optimizer cannot be built: {error}") from error


def _scheduler(schedule: Any, optimizer: Optimizer, steps: float) -> dict[str, Any]:
    if isinstance(schedule, dict):
        options = dict(schedule)
        kind = known_class(options.pop("_target_", None), LRScheduler)
        timing = {name: options.pop(name) for name in TIMING if name in options}
        return {"scheduler": kind(optimizer, **options), **timing}
    check_choice("optimizer.schedule", schedule, ("constant", "cosine"))

    def share(step: int) -> float:
        return min(1, (step + 1) / WARM_UP_STEPS) * (1 + math.cos(math.pi * step / steps)) / 2

    return {"scheduler": LambdaLR(optimizer, share), "interval": "step"}
