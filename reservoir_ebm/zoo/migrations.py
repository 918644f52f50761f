"""The weights of heads of checkpoint formats 1 and 2, in today's terms."""

import logging
from collections.abc import Mapping
from functools import cache
from typing import Any

import torch
from torch import Tensor

from reservoir_ebm.heads import StateSpaceHead
from reservoir_ebm.heads.energy import ResidualModel
from reservoir_ebm.zoo import WEIGHTS
from reservoir_ebm.zoo.head_settings import STATE_SPACE, migrated_head

HEAD, RESERVOIR, PEAKS = "model.head.", "model.reservoir.", "model.peaks."
CALIBRATED = ("model.alone.", "model.guided.", PEAKS)
RENAMED = {"matcher.whitening": "basis", "matcher.metric": "metric"}
METRIC_GAIN = 3  # a refit's metric M stood for 1 + 3 M
# Layers with outputs for each axis of the keys, and how many others come before and after those.
OUTPUTS = {
    f"{network}.settings.2.{part}": others
    for network, others in (("matcher", (0, 6)), ("weigher", (7, 37)))
    for part in ("weight", "bias")
}


def migrated(stored: dict[str, Any]) -> dict[str, Any]:
    """A checkpoint's head, with its settings and its optimiser. What is new starts untrained."""
    model = stored["hyper_parameters"]["model"]
    settings = migrated_head(model["head"], former=True)
    weights = dict(stored["state_dict"])
    of_head = [key for key in weights if key.startswith(HEAD)]
    head = {key.removeprefix(HEAD): weights.pop(key) for key in of_head}
    residual = ResidualModel().state_dict(prefix="residual.")
    optimizers = stored.get("optimizer_states", [])
    if settings["_target_"] == STATE_SPACE:
        fresh, weights = _from_refit(head, settings, _shipped()), _with_calibration(weights)
        head, count = fresh.state_dict(), len(list(fresh.parameters()))
        optimizers = [_rearranged(optimizer, {}, count) for optimizer in optimizers]
    elif "matcher.metric" in head:
        head = {RENAMED.get(key, key): value for key, value in head.items()}
        weights = _with_calibration(weights)
        optimizers = [_after_the_metric(optimizer, len(residual)) for optimizer in optimizers]
    return stored | {
        "hyper_parameters": stored["hyper_parameters"] | {"model": model | {"head": settings}},
        "state_dict": weights | {HEAD + key: value for key, value in (residual | head).items()},
        "optimizer_states": optimizers,
    }


def _from_refit(
    weights: Mapping[str, Tensor], settings: dict[str, Any], shipped: Mapping[str, Tensor]
) -> StateSpaceHead:
    """Its filter and its metric give the same keys as before.

    Its readout and its observers have no place today. The networks that search and weigh come from
    the default model, without the outputs that scale each axis of that model's own keys.
    """
    with torch.random.fork_rng([]):
        head = StateSpaceHead(**{key: settings[key] for key in settings.keys() - {"_target_"}})
    metric = weights["refit.filter.metric"]
    rank = metric.shape[-1]
    head.basis = weights["refit.filter.entry"].reshape(2, -1, len(head.decays), rank)
    trained = torch.eye(rank) + METRIC_GAIN * metric
    head.metric.data = trained.mT @ torch.eye(rank, settings["rank"])
    for name, tensor in head.state_dict().items():
        if name in OUTPUTS:
            before, after = OUTPUTS[name]
            tensor[:before] = shipped[HEAD + name][:before]
            tensor[-after:] = shipped[HEAD + name][-after:]
        elif name.startswith(("matcher.", "weigher.")):
            tensor.copy_(shipped[HEAD + name])
    return head


def _shipped() -> dict[str, Tensor]:
    return dict(torch.load(WEIGHTS / "default.ckpt", weights_only=True)["state_dict"])


def _with_calibration(weights: dict[str, Tensor]) -> dict[str, Tensor]:
    """The neighbours now share a fill with the tracker, which only the default's has seen."""
    if not weights["model.alone.gaps"]:
        return weights
    _say_recalibrated()
    own = {key: value for key, value in weights.items() if key.startswith((RESERVOIR, PEAKS))}
    return {key: value for key, value in _shipped().items() if key.startswith(CALIBRATED)} | own


@cache
def _say_recalibrated() -> None:
    logging.getLogger(__name__).warning(
        "A checkpoint of an earlier format takes the default model's calibration. To fit its "
        "own, run reservoir-ebm-train init_from=CHECKPOINT trainer.max_epochs=0 with your data."
    )


def _after_the_metric(optimizer: dict[str, Any], added: int) -> dict[str, Any]:
    """A memory head's first parameter is its metric, and the residual model's now come next."""
    state = {place + added * (place > 0): moments for place, moments in optimizer["state"].items()}
    return _rearranged(optimizer, state, added + len(optimizer["param_groups"][0]["params"]))


def _rearranged(optimizer: dict[str, Any], state: dict[int, Any], count: int) -> dict[str, Any]:
    (group,) = optimizer["param_groups"]
    return {"state": state, "param_groups": [group | {"params": list(range(count))}]}
