"""Reading a checkpoint without Lightning, and without running anything it holds."""

import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch

from reservoir_ebm.errors import InputError
from reservoir_ebm.heads import Strip
from reservoir_ebm.imputation.model import Model
from reservoir_ebm.reservoirs import blank_weights
from reservoir_ebm.zoo.build import build_model, load_weights
from reservoir_ebm.zoo.migrations import migrated

FORMAT_KEY, FORMAT = "reservoir_ebm_format", 3


def read_checkpoint(path: Path) -> dict[str, Any]:
    """The contents of one of our checkpoints, with its model in today's format."""
    try:
        with zipfile.ZipFile(path) as archive:
            if archive.testzip():  # PyTorch itself does not check the checksums
                raise zipfile.BadZipFile
        stored = torch.load(path, map_location="cpu", weights_only=True)
    except PermissionError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}") from error
    except Exception as error:
        raise InputError(
            f"{path} is corrupt, or is not a reservoir_ebm checkpoint: it does not hold "
            "intact tensors and plain values only"
        ) from error
    return up_to_date(stored, str(path))


def up_to_date(stored: Any, name: str) -> dict[str, Any]:
    """Migrate what an earlier release wrote; refuse what a later one did, or another program."""
    if not isinstance(stored, Mapping) or not isinstance(stored.get(FORMAT_KEY), int):
        raise InputError(f"{name} is not a reservoir_ebm checkpoint: it has no format version")
    if not 1 <= stored[FORMAT_KEY] <= FORMAT:
        raise InputError(
            f"{name} has checkpoint format {stored[FORMAT_KEY]}, and this release reads formats "
            f"1 to {FORMAT}; upgrade reservoir-ebm"
        )
    if stored[FORMAT_KEY] == FORMAT:
        return dict(stored)
    try:
        return migrated(dict(stored)) | {FORMAT_KEY: FORMAT}
    except (AttributeError, KeyError, RuntimeError, TypeError, ValueError) as error:
        raise InputError(f"the checkpoint {name} is corrupt: {error!r}") from error


def load_model(path: Path) -> Model:
    """The model in a checkpoint, ready to fill."""
    stored = read_checkpoint(path)
    try:
        weights = {key.removeprefix("model."): value for key, value in stored["state_dict"].items()}
        model = _rebuilt(stored["hyper_parameters"]["model"], weights)
    except InputError as error:
        raise InputError(f"the checkpoint {path} cannot be loaded: {error}") from error
    except (AttributeError, KeyError, RuntimeError, TypeError, ValueError) as error:
        cause = " ".join(str(error).split())[:200]
        raise InputError(f"the checkpoint {path} is corrupt: {cause}") from error
    if not all(weight.isfinite().all() for weight in weights.values()):
        raise InputError(f"the checkpoint {path} is corrupt: some weights are not finite")
    return model


def check_reloads(model: Model, settings: dict[str, Any], strip: Strip) -> None:
    """Refuse a model that would fill `strip` otherwise once it is saved and loaded."""
    problem = f"{type(model.head).__name__} would not load from a checkpoint as it was trained"
    advice = "keep all that it learns in parameters or buffers"
    try:
        again = _rebuilt(settings, model.state_dict())
    except (AttributeError, RuntimeError, TypeError, ValueError) as error:
        raise InputError(f"{problem} ({' '.join(str(error).split())}); {advice}") from error
    modes = [(module, module.training) for module in model.modules()]
    fills = _fill(model.eval(), strip), _fill(again, strip)
    for module, training in modes:
        module.training = training
    if not np.allclose(*fills, rtol=1e-3, atol=1e-3, equal_nan=True):
        raise InputError(f"{problem}; {advice}")


def _rebuilt(settings: dict[str, Any], weights: dict[str, Any]) -> Model:
    with blank_weights(), torch.random.fork_rng([]):
        model = build_model(settings)
    load_weights(model, lambda: model.load_state_dict(weights))
    return model.eval().requires_grad_(False)


@torch.no_grad()
def _fill(model: Model, strip: Strip) -> np.ndarray:
    with torch.random.fork_rng([]):  # so that a head that draws, draws the same
        fills = model.head.fill(model.reservoir, [strip])
    return np.concatenate([[fill.values, fill.below, fill.above] for fill in fills], axis=1)
