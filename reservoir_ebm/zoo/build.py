"""From a model's settings, as plain data, to the model.

Settings can come from a checkpoint, so a `_target_` is never imported or called on trust: it must
name a class of the right kind that this process has already defined.
"""

import sys
from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar

import numpy as np
import torch
from torch.nn.parameter import is_lazy

from reservoir_ebm.errors import InputError
from reservoir_ebm.heads import Head, Strip
from reservoir_ebm.imputation.model import Model
from reservoir_ebm.reservoirs import Reservoir

Result = TypeVar("Result")


def build_model(settings: dict[str, Any]) -> Model:
    """`settings` holds `reservoir` and `head`, each with a `_target_` and that class's options."""
    head = _factory(settings["head"], Head)()
    return Model(_factory(settings["reservoir"], Reservoir)(inputs=head.inputs), head)


def load_weights(model: Model, load: Callable[[], Result]) -> Result:
    """Call `load`, a `load_state_dict` that covers the model, even if `start` builds layers.

    Such a head is started on made-up strips. All that this made or sized is then emptied, so
    that it takes its shape as well as its values from what is stored.
    """
    try:
        return load()
    except RuntimeError:
        before = model.head.state_dict(keep_vars=True)
        with torch.random.fork_rng([]):
            model.head.start(model.reservoir, _made_up_batches(getattr(model.head, "fs", 100.0)))
        for name, tensor in model.head.state_dict(keep_vars=True).items():
            if tensor is not before.get(name) and not is_lazy(tensor):
                tensor.data = tensor.new_empty(0)
        return load()


def known_class(target: Any, kind: type) -> Any:
    """The subclass of `kind` with this dotted name, if its module has been imported."""
    module, _, name = str(target).rpartition(".")
    found = vars(sys.modules[module]).get(name) if module in sys.modules else None
    if not isinstance(found, type) or not issubclass(found, kind):
        raise InputError(
            f"{target!r} is not a known {kind.__name__.lower()} class; "
            "if it is your own, import its module first"
        )
    return found


def _made_up_batches(fs: float) -> list[tuple[list[Strip], list[np.ndarray]]]:
    """Eight strips of a spike a second in noise, each ten seconds long and with one gap."""
    seconds = np.arange(round(10 * fs)) / fs
    noise = np.random.default_rng(0).normal(0, 0.05, (8, len(seconds)))
    truths = list(np.sin(np.pi * seconds) ** 100 + noise)
    hidden = np.abs(seconds - 5.5) < 0.1
    return [([Strip.of(np.where(hidden, np.nan, truth), fs) for truth in truths], truths)]


def _factory(settings: dict[str, Any], kind: type) -> "partial[Any]":
    options = {name: _option(value) for name, value in settings.items() if name != "_target_"}
    return partial(known_class(settings["_target_"], kind), **options)


def _option(value: Any) -> Any:
    """A reservoir inside another's settings becomes a factory, to be given its input size."""
    if isinstance(value, list):
        return [_option(each) for each in value]
    if isinstance(value, dict) and "_target_" in value:
        return _factory(value, Reservoir)
    return value
