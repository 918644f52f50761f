"""Opening the calibration of earlier checkpoint formats."""

from typing import Any

import torch
from torch import Tensor, nn

from reservoir_ebm.imputation.calibration.features import FEATURES

REPLACED = FEATURES.index("ectopy near")  # format 2 has another feature in its place


def from_earlier_formats(model: nn.Module, stored: dict[str, Tensor], prefix: str, *_: Any) -> None:
    """The features that were added since come last, and get no weight.

    Format 1 has no peaks, which start unfitted, and was calibrated on ECG, the first kind. Format
    2 has a blend, which is of no more use.
    """
    if f"{prefix}alone.centre" not in stored or f"{prefix}alone.threshold" in stored:
        return
    for key in [key for key in stored if key.startswith(f"{prefix}blend.")]:
        del stored[key]
    for name, own in model.get_submodule("peaks").state_dict().items():
        stored.setdefault(f"{prefix}peaks.{name}", torch.full_like(own, name == "spread"))
    for part in ("alone", "guided"):
        fresh, at = type(model.get_submodule(part))().state_dict(), f"{prefix}{part}."
        added = len(FEATURES) - len(stored[f"{at}centre"])
        for name in ("centre", "spread", "limits"):
            stored[at + name] = nn.functional.pad(stored[at + name], (0, added), value=1.0)
        stored[f"{at}limits"][:, REPLACED] = stored[f"{at}centre"][REPLACED]
        for name in ("hidden", "weights"):
            old = stored[at + name]
            stored[at + name] = torch.cat([old[:-1], old.new_zeros(added, old.shape[1]), old[-1:]])
        fresh["kinds"][0] = stored[f"{at}gaps"]
        for name in ("kinds", "threshold"):
            stored.setdefault(at + name, fresh[name])
