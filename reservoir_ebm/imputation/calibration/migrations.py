"""Opening the weights of earlier checkpoint formats."""

from typing import Any

import torch
from torch import Tensor, nn


def from_format_1(model: nn.Module, stored: dict[str, Tensor], prefix: str, *_: Any) -> None:
    """It has no blend and no peaks, which start unfitted, and calibrates on fewer features.

    The features added since come last, before the constant, and get no weight. It was calibrated
    on ECG, the first kind.
    """
    if f"{prefix}alone.centre" not in stored or f"{prefix}blend.centre" in stored:
        return
    for part in ("blend", "peaks"):
        for name, own in model.get_submodule(part).state_dict().items():
            stored[f"{prefix}{part}.{name}"] = torch.full_like(own, name == "spread")
    for part in ("alone", "guided"):
        added = len(model.get_buffer(f"{part}.centre")) - len(stored[f"{prefix}{part}.centre"])
        for key in (f"{prefix}{part}.{name}" for name in ("centre", "spread", "limits")):
            stored[key] = nn.functional.pad(stored[key], (0, added), value=1.0)
        for key in (f"{prefix}{part}.{name}" for name in ("hidden", "weights")):
            old = stored[key]
            stored[key] = torch.cat([old[:-1], old.new_zeros(added, old.shape[1]), old[-1:]])
        kinds = model.get_buffer(f"{part}.kinds")
        stored[f"{prefix}{part}.kinds"] = nn.functional.pad(
            stored[f"{prefix}{part}.gaps"][None], (0, len(kinds) - 1)
        )
