"""From Hydra's config to plain, checked settings, and from those to the objects that they name."""

import re
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any, cast

from hydra.core.hydra_config import HydraConfig
from hydra.errors import InstantiationException
from hydra.utils import instantiate
from omegaconf import DictConfig, OmegaConf

from reservoir_ebm.core.hydra_errors import cause_of
from reservoir_ebm.core.validation import check_float, check_int
from reservoir_ebm.datasets import Noise, Segment
from reservoir_ebm.errors import InputError
from reservoir_ebm.runs.provenance import provenance
from reservoir_ebm.runs.settings import COSMETIC, by_key, flat, under
from reservoir_ebm.training.launch.start import start_fingerprint, with_architecture

# A run reads these. Any other setting counts only if an interpolation reads it.
READ = {"name", "seed", "gap", "threads", "monitor", "test", "calibration", "init_from"}
READ |= {"data", "noise", "split", "sampler", "reservoir", "head"}
READ |= {"trainer", "optimizer", "callbacks", "logger"}
OFFERED = {"window", "placement", "pca", "preset"}  # by conf/train.yaml, to groups that want them

_count = partial(check_int, low=1)
CHECKS: dict[str, Callable[[str, Any], object]] = {
    "seed": partial(check_int, low=0),
    "threads": _count,
    "window": partial(check_int, low=8),
    "trainer.max_epochs": partial(check_int, low=0),
    "sampler.stride": _count,
    "sampler.batch_size": _count,
    "optimizer.lr": check_float,
    "optimizer.weight_decay": check_float,
    "data.start_s": check_float,
    "data.seconds": lambda key, value: value is None or check_float(key, value, positive=True),
}


def settings_of(config: DictConfig) -> dict[str, Any]:
    _refuse_unread(config)
    resolved = OmegaConf.to_container(config, resolve=True, throw_on_missing=True)
    settings = cast(dict[str, Any], resolved)
    del settings["preset"]
    settings = with_architecture(settings, by_key(HydraConfig.get().overrides.task))
    if "init_from" not in settings:  # with which no epochs only recalibrate
        _count("trainer.max_epochs", settings["trainer"]["max_epochs"])
    for key, value in flat(settings).items():
        if key in CHECKS:
            CHECKS[key](key, value)
    return settings


def load_data(settings: dict[str, Any]) -> tuple[list[Segment], Noise, dict[str, str]]:
    """A run's segments and noise, and its provenance."""
    try:
        segments, noise = build(settings["data"]), build(settings["noise"])
    except InputError as error:  # a reader names the options of `impute`
        advice = re.sub(r"--kind (\w+)", r"data.kinds=[\1]", str(error))
        raise InputError(re.sub(r"--(fs|lead)\b", r"data.\1", advice)) from error
    computing = {key: node for key, node in settings.items() if key not in COSMETIC}
    origin = provenance(segments, noise, targets(computing)) | start_fingerprint(settings)
    return segments, noise, origin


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


def _refuse_unread(config: DictConfig) -> None:
    about: Any = HydraConfig.get()
    raw, hydra = (flat(cast(Any, OmegaConf.to_container(node))) for node in (config, about))
    interpolations = re.findall(r"\$\{[^}]*", str([*raw.values(), *hydra.values()]))
    read = READ | set(re.findall(r"[\w.]+", " ".join(interpolations)))
    added = by_key(line for line in about.overrides.task if re.match(r"\+\w", line))
    for key in raw:
        if not under(key, read) and (key in added or not under(key, OFFERED)):
            raise InputError(no_such_setting(key, raw))


def no_such_setting(key: str, known: Iterable[str] = ()) -> str:
    alike = [name for name in known if name.endswith(f".{key}")]
    hint = f"did you mean {' or '.join(alike)}?" if alike else "--cfg job lists those there are"
    return f"nothing reads the setting {key}; {hint}"
