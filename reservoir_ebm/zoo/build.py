"""From a model's settings, as plain data, to the model.

Settings can come from a checkpoint, so a `_target_` is never imported or called on trust: it must
name a reservoir or head class that this process has already defined.
"""

import sys
from functools import partial
from typing import Any

from reservoir_ebm.errors import InputError
from reservoir_ebm.heads import Head
from reservoir_ebm.imputation.model import Model
from reservoir_ebm.reservoirs import Reservoir


def build_model(settings: dict[str, Any]) -> Model:
    """`settings` holds `reservoir` and `head`, each with a `_target_` and that class's options."""
    head = _factory(settings["head"], Head)()
    return Model(_factory(settings["reservoir"], Reservoir)(inputs=head.inputs), head)


def _factory(settings: dict[str, Any], kind: type) -> "partial[Any]":
    options = {name: _option(value) for name, value in settings.items() if name != "_target_"}
    module, _, name = str(settings["_target_"]).rpartition(".")
    target = vars(sys.modules[module]).get(name) if module in sys.modules else None
    if not isinstance(target, type) or not issubclass(target, kind):
        raise InputError(
            f"{settings['_target_']!r} is not a known {kind.__name__.lower()} class; "
            "if it is your own, import its module first"
        )
    return partial(target, **options)


def _option(value: Any) -> Any:
    """A reservoir inside another's settings becomes a factory, to be given its input size."""
    if isinstance(value, list):
        return [_option(each) for each in value]
    if isinstance(value, dict) and "_target_" in value:
        return _factory(value, Reservoir)
    return value
