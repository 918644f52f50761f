"""Saved models: tensors and plain values under a format version. Loading one runs no code."""

from dataclasses import fields
from os import PathLike
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from reservoir_ebm.core.atomic import atomic
from reservoir_ebm.dynamics.learning.closed_loop import ClosedLoop
from reservoir_ebm.dynamics.learning.features import (
    PolynomialFeatures,
    RadialFeatures,
    RandomFeatures,
)
from reservoir_ebm.dynamics.learning.kalman import Filter
from reservoir_ebm.dynamics.learning.readouts import Readout
from reservoir_ebm.dynamics.learning.sampled_loop import Choice, SampledLoop
from reservoir_ebm.dynamics.solvers.integrate import Solver
from reservoir_ebm.dynamics.systems.reservoirs import LeakyReservoir, LinearReservoir, SineReservoir
from reservoir_ebm.errors import InputError

FORMAT = "reservoir_ebm.dynamics"
FORMAT_VERSION = 2  # It added only fields that have a default, so version 1 opens as it is.

# These names and the classes' field names are the file format.
_KINDS: dict[str, Any] = {
    "closed_loop": ClosedLoop,
    "linear_reservoir": LinearReservoir,
    "leaky_reservoir": LeakyReservoir,
    "sine_reservoir": SineReservoir,
    "readout": Readout,
    "polynomial_features": PolynomialFeatures,
    "random_features": RandomFeatures,
    "radial_features": RadialFeatures,
    "sampled_loop": SampledLoop,
    "choice": Choice,
    "filter": Filter,
    "solver": Solver,
}
_NAMES = {kind: name for name, kind in _KINDS.items()}


def save(model: Any, path: str | PathLike[str]) -> None:
    """Write a closed or a sampled loop, a reservoir or a readout."""
    content = {"format": FORMAT, "format_version": FORMAT_VERSION, "model": {**_encode(model)}}
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    with atomic(Path(path)) as part:
        torch.save(content, part)


def load(path: str | PathLike[str]) -> Any:
    """Read what `save` wrote."""
    try:
        content = torch.load(path, map_location="cpu", weights_only=True)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    except Exception:  # What torch raises for a foreign file depends on its first bytes.
        content = None
    if not isinstance(content, dict) or content.get("format") != FORMAT:
        raise InputError(f"{path} is not a saved dynamics model; give a run's model.pt")
    if content.get("format_version") not in range(1, FORMAT_VERSION + 1):
        raise InputError(
            f"{path} has format version {content.get('format_version')}, and this release reads "
            f"up to {FORMAT_VERSION}; upgrade reservoir-ebm"
        )
    try:
        return _decode({**content["model"]})
    except (AttributeError, KeyError, TypeError, InputError) as error:
        raise InputError(f"{path} is damaged: {error!r}") from None


def _encode(part: Any) -> Any:
    if isinstance(part, Tensor):
        return part.detach().clone()
    if isinstance(part, tuple):
        return tuple(map(_encode, part))
    if part is None or type(part) in {bool, int, float, str}:
        return part
    if type(part) not in _NAMES:
        raise InputError(f"cannot save a {type(part).__name__}: it is not of this package")
    return {"kind": _NAMES[type(part)]} | {
        f.name: _encode(getattr(part, f.name)) for f in fields(part)
    }


def _decode(part: Any) -> Any:
    if not isinstance(part, dict):
        return tuple(map(_decode, part)) if isinstance(part, tuple) else part
    return _KINDS[part["kind"]](**{key: _decode(v) for key, v in part.items() if key != "kind"})
