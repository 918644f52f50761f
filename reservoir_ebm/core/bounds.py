"""The range within which a closed loop's forecast is taken to be sound."""

import torch
from torch import Tensor

MARGIN = 0.25  # how far it may pass the training samples, in widths of their range


def bounds_of(samples: Tensor) -> Tensor:
    """`(..., columns)` -> `(2, columns)`: the lowest and the highest sound values."""
    low, high = samples.flatten(0, -2).aminmax(dim=0)
    return torch.stack([low - MARGIN * (high - low), high + MARGIN * (high - low)])


def out_of_bounds(samples: Tensor, bounds: Tensor) -> Tensor:
    """`(..., columns)` -> `(...)`: where a column that varies has come up to its bounds."""
    low, high = bounds.unbind()
    return (~((samples > low) & (samples < high)) & (low < high)).any(-1)
