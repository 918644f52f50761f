"""`init_from`: the model that a run starts from, and the settings that come with it."""

import hashlib
from collections.abc import Collection
from importlib.resources import files
from pathlib import Path
from typing import Any

import yaml
from hydra.core.override_parser.overrides_parser import OverridesParser

from reservoir_ebm.errors import InputError
from reservoir_ebm.runs.provenance import DIGITS
from reservoir_ebm.runs.settings import by_key, flat, under
from reservoir_ebm.zoo import checkpoint_of

KEY = "init_from"
ARCHITECTURE = ("reservoir", "head")


def with_presets(arguments: list[str]) -> list[str]:
    """A command line with the groups that its `init_from` implies, unless it picks them itself.

    A head brings its own examples and optimiser, and Hydra picks groups before it reads values.
    """
    given = by_key(arguments)
    if given.get(KEY, "null") == "null":
        return arguments
    at = max(n for n, argument in enumerate(arguments) if KEY in by_key([argument]))
    override = OverridesParser.create().parse_overrides([arguments[at]])[0]
    starts = override.sweep_iterator() if override.is_sweep_override() else [override.value()]
    implied = [] if "fine_tuning" in given else ["fine_tuning=gentle"]
    if "head" not in given:
        groups = {_head_group(str(getattr(start, "text", start))) for start in starts if start}
        if len(groups) > 1:
            raise InputError(f"the models of {KEY} have unlike heads; sweep each head by itself")
        implied += [f"head={group}" for group in groups if group]
    return [*arguments[:at], *implied, *arguments[at:]]


def with_architecture(settings: dict[str, Any], asked: Collection[str]) -> dict[str, Any]:
    """With the start's reservoir and head. `asked` are the settings that the command names."""
    if settings.get(KEY) is None:
        return {key: value for key, value in settings.items() if key != KEY}
    model = _architecture(str(settings[KEY]))
    own, given = flat(model), flat(settings)
    for key in asked:
        if "." in key and under(key, ARCHITECTURE) and own.get(key) != given.get(key):
            raise InputError(f"{KEY} takes its model's architecture, so leave out {key}")
    return settings | model


def start_fingerprint(settings: dict[str, Any]) -> dict[str, str]:
    if KEY not in settings:
        return {}
    content = checkpoint_of(str(settings[KEY])).read_bytes()
    return {"start": hashlib.sha256(content).hexdigest()[:DIGITS]}


def _architecture(start: str) -> dict[str, Any]:
    from reservoir_ebm.zoo.checkpoint import read_checkpoint  # PyTorch takes seconds to import

    model = read_checkpoint(checkpoint_of(start))["hyper_parameters"]["model"]
    return {part: model[part] for part in ARCHITECTURE}


def _head_group(start: str) -> str | None:
    """The file of `conf/head` that is most like the start's head; None for a user's own class."""
    head, likeness = _architecture(start)["head"], {}
    for file in (files("reservoir_ebm.conf") / "head").iterdir():
        settings = yaml.safe_load(file.read_bytes()).get("head", {})
        if settings.get("_target_") == head["_target_"]:
            likeness[Path(file.name).stem] = sum(head.get(k) == v for k, v in settings.items())
    return max(sorted(likeness), key=likeness.__getitem__, default=None)
