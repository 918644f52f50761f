"""From Hydra's config to plain, checked settings, and from those to the objects that they name."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from hydra.errors import InstantiationException
from hydra.utils import instantiate
from omegaconf import DictConfig, OmegaConf

from reservoir_ebm.core.hydra_errors import cause_of
from reservoir_ebm.core.validation import check_float, check_int
from reservoir_ebm.errors import InputError
from reservoir_ebm.runs.migrations import with_moves
from reservoir_ebm.runs.settings import flat

_count = partial(check_int, low=1)
CHECKS: dict[str, Callable[[str, Any], object]] = {
    "seed": partial(check_int, low=0),
    "threads": _count,
    "window": partial(check_int, low=8),
    "trainer.max_epochs": _count,
    "sampler.stride": _count,
    "sampler.batch_size": _count,
    "optimizer.lr": check_float,
    "optimizer.weight_decay": check_float,
    "data.start_s": check_float,
    "data.seconds": lambda key, value: value is None or check_float(key, value, positive=True),
}


def settings_of(config: DictConfig) -> dict[str, Any]:
    settings = with_moves(OmegaConf.to_container(config, resolve=True, throw_on_missing=True))
    del settings["preset"]
    for key, value in flat(settings).items():
        if key in CHECKS:
            CHECKS[key](key, value)
    return settings


def build(node: dict[str, Any], **extra: Any) -> Any:
    """Call a node's `_target_`. What it raises itself is left as it is."""
    try:
        return instantiate(node, _convert_="all", _partial_=True)(**extra)
    except (InstantiationException, TypeError) as error:
        raise InputError(f"{node['_target_']} cannot be built: {cause_of(error)}") from error


def targets(node: Any) -> Iterator[str]:
    """Every `_target_` in some settings."""
    if isinstance(node, dict):
        if "_target_" in node:
            yield node["_target_"]
        node = list(node.values())
    for child in node if isinstance(node, list) else ():
        yield from targets(child)
