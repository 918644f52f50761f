"""The state of a recording at each moment: a linear filter of the reservoir's features."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from reservoir_ebm.core.arrays import Array32
from reservoir_ebm.core.compiled import compiled
from reservoir_ebm.heads.memory.context import Context
from reservoir_ebm.heads.state_space.observer import STD_FLOOR, ridge_fit
from reservoir_ebm.reservoirs import Reservoir, principal_axes

DRIVE_GAIN = 1.5
LAGS, FADE = 60, 15.0  # steps around a moment that its state tells of, and how fast they fade
RIDGE = 1e-3
EVENNESS = 0.15  # 0 leaves the axes their sizes, and 0.5 would whiten them
METRIC_GAIN = 3.0  # so that the metric learns faster than the observers


@dataclass(frozen=True)
class States:
    """`values` (2, rank, time) are the forward and the backward states, both in forward order."""

    context: Context
    values: Tensor


class StateFilter(nn.Module):
    """z[t] = Λ z[t-1] + B h[t] and s[t] = M Σ z[t], with one block of z for each of `decays`.

    B is a reduced-rank regression, as in subspace identification: s holds what the features h
    tell of the signal just before and after t. M is trained.
    """

    entry: Tensor  # B: (2, units, decays × rank)

    def __init__(self, rank: int, decays: Sequence[float]) -> None:
        super().__init__()
        self.rank, self.decays = rank, np.array(decays, np.float32)
        self.register_buffer("entry", torch.empty(0))
        self.metric = nn.Parameter(torch.zeros(2, rank, rank))

    def start(
        self, reservoir: Reservoir, contexts: Sequence[Context], pca: tuple[float | None, int]
    ) -> None:
        drives = [self._drive(reservoir, context) for context in contexts]
        self.entry = torch.stack(
            [self._identify(reservoir, [each[way] for each in drives], pca) for way in (0, 1)]
        )

    def forward(self, reservoir: Reservoir, context: Context) -> States:
        """Before M. The features are projected as they are made, and never stored."""
        drive = self._drive(reservoir, context)
        ahead, behind = (
            self._filtered(reservoir.project(drive[[way]], self.entry[way])[0]).sum(1).T
            for way in (0, 1)
        )
        return States(context, torch.stack([ahead, behind.flip(1)]))

    def measured(self, states: States) -> States:
        """After M: distances between these say how alike two moments are."""
        moved = states.values.baddbmm(self.metric, states.values, alpha=METRIC_GAIN)
        return States(states.context, moved)

    def _drive(self, reservoir: Reservoir, context: Context) -> Tensor:
        return DRIVE_GAIN * context.drive()[..., : reservoir.inputs].to(self.metric.device)

    def _filtered(self, blocks: Tensor) -> Tensor:
        """(time, decays × n) -> (time, decays, n)."""
        rows = np.ascontiguousarray(blocks.cpu().numpy(), np.float32)
        _leak(rows, self.decays.repeat(rows.shape[1] // len(self.decays)))
        return torch.from_numpy(rows).to(blocks.device).unflatten(1, (len(self.decays), -1))

    def _identify(
        self, reservoir: Reservoir, drives: list[Tensor], pca: tuple[float | None, int]
    ) -> Tensor:
        runs, (variance, least) = [reservoir(drive[None])[0] for drive in drives], pca
        axes = torch.eye(reservoir.units, device=runs[0].device)
        if variance is not None:
            axes = principal_axes(torch.cat([run[::4] for run in runs]), variance, least)[1]
            runs = [run @ axes for run in runs]
        lags = torch.arange(-LAGS, LAGS + 1, device=axes.device)
        inputs, targets = [], []
        for run, drive in zip(runs, drives, strict=True):
            steps = torch.arange(min(LAGS, len(run) // 2), len(run), 3, device=axes.device)
            inputs.append(self._filtered(run.repeat(1, len(self.decays)))[steps].flatten(1))
            targets.append(drive[:, 0][(steps[:, None] + lags).clamp(0, len(run) - 1)])
        rows = torch.cat(inputs)
        spread = rows.std(0).clamp(min=STD_FLOOR)
        rows = (rows - rows.mean(0)) / spread
        weights = ridge_fit(rows, torch.cat(targets) * (-lags.abs() / FADE).exp(), RIDGE)
        _, kept, sizes = principal_axes(rows @ weights, 0.0, self.rank)
        sizes = sizes + 1e-4 * sizes[0] + 1e-12
        weights = weights @ kept * (sizes[0] / sizes) ** EVENNESS / sizes.sum().sqrt()
        return torch.cat([axes @ b for b in (weights / spread[:, None]).split(axes.shape[1])], 1)


@compiled
def _leak(rows: Array32, decays: Array32) -> None:
    """Each column of (time, columns) becomes its own leaky mean."""
    for at in range(1, len(rows)):
        before, now = rows[at - 1], rows[at]
        for column in range(len(decays)):
            now[column] += decays[column] * (before[column] - now[column])
