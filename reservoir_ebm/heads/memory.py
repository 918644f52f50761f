"""The memory head: its keys are a learned projection of the reservoir's states."""

from collections.abc import Sequence

import torch
from torch import Tensor

from reservoir_ebm.heads.neighbours.head import NeighbourHead
from reservoir_ebm.reservoirs import Reservoir, principal_axes

AXES = 128  # principal axes of the states, on which the metric is learned


class MemoryHead(NeighbourHead):
    """key[t] = h[t] B M, where B whitens the reservoir's states h, and M is trained."""

    def identify(self, reservoir: Reservoir, drives: Sequence[Tensor]) -> tuple[Tensor, Tensor]:
        states = torch.cat([reservoir(drive[None])[0] for drive in drives])
        _, axes, variances = principal_axes(states, 0.0, AXES)
        return axes, variances

    def read(self, reservoir: Reservoir, drive: Tensor) -> Tensor:
        return reservoir.forward(drive.flatten(0, 1)).reshape(*drive.shape[:3], -1)

    def projection(self) -> Tensor:
        return self.basis @ self.metric

    def keys(self, reservoir: Reservoir, drive: Tensor) -> Tensor:
        keys, _ = reservoir.run_projected(drive.flatten(0, 1), self.projection())
        return keys.reshape(2, -1, *keys.shape[1:])
