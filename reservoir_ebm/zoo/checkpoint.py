"""Reading a checkpoint without Lightning, and without running anything it holds."""

import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch

from reservoir_ebm.errors import InputError
from reservoir_ebm.imputation.model import Model
from reservoir_ebm.reservoirs import blank_weights
from reservoir_ebm.zoo.build import build_model

FORMAT_KEY, FORMAT = "reservoir_ebm_format", 1


def read_checkpoint(path: Path) -> dict[str, Any]:
    """The contents of one of our checkpoints."""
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
    check_format(stored, str(path))
    return stored


def check_format(stored: Any, name: str) -> None:
    """Refuse what another program wrote, or a later release of this one."""
    if not isinstance(stored, Mapping) or not isinstance(stored.get(FORMAT_KEY), int):
        raise InputError(f"{name} is not a reservoir_ebm checkpoint: it has no format version")
    if stored[FORMAT_KEY] != FORMAT:
        raise InputError(
            f"{name} has checkpoint format {stored[FORMAT_KEY]}, and this release reads format "
            f"{FORMAT}; upgrade reservoir-ebm"
        )


def load_model(path: Path) -> Model:
    """The model in a checkpoint, ready to fill."""
    stored = read_checkpoint(path)
    try:
        with blank_weights(), torch.random.fork_rng([]):
            model = build_model(stored["hyper_parameters"]["model"])
        weights = {key.removeprefix("model."): value for key, value in stored["state_dict"].items()}
        model.load_state_dict(weights)
    except InputError as error:
        raise InputError(f"the checkpoint {path} cannot be loaded: {error}") from error
    except (AttributeError, KeyError, RuntimeError, TypeError, ValueError) as error:
        cause = " ".join(str(error).split())[:200]
        raise InputError(f"the checkpoint {path} is corrupt: {cause}") from error
    if not all(weight.isfinite().all() for weight in weights.values()):
        raise InputError(f"the checkpoint {path} is corrupt: some weights are not finite")
    return model.eval().requires_grad_(False)
