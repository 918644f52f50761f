"""The state-space head: its keys are the state of a linear filter of the reservoir's states."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from reservoir_ebm.core.arrays import Array32
from reservoir_ebm.core.compiled import kernel
from reservoir_ebm.errors import InputError
from reservoir_ebm.heads.neighbours.head import NeighbourHead
from reservoir_ebm.heads.observers.observer import STD_FLOOR, ridge_fit
from reservoir_ebm.reservoirs import Reservoir, principal_axes

ORDER = 48  # dimensions of the state, on which the metric is learned
LAGS, FADE = 60, 15.0  # steps around a moment that its state tells of, and how fast they fade
RIDGE = 1e-3


class StateSpaceHead(NeighbourHead):
    """zⱼ[t] = λⱼ zⱼ[t-1] + (1 - λⱼ) h[t] Bⱼ and key[t] = Σⱼ zⱼ[t] M, for each λ of `decays`.

    B is a reduced-rank regression, as in subspace identification: the state holds what the
    reservoir's states h, or their principal components, tell of the signal around t. M is trained.
    """

    gain = 1.5

    def __init__(
        self,
        *,
        decays: Sequence[float] = (0.0, 0.85),
        pca: bool = False,
        pca_variance: float = 0.9,
        pca_min_components: int = 96,
        inputs: int = 2,
        **settings: Any,
    ) -> None:
        super().__init__(**settings)
        if not decays or not all(0 <= decay < 1 for decay in decays):
            raise InputError("head.decays must be one or more values from 0 to under 1")
        self.decays, self.inputs = np.array(decays, np.float32), inputs
        self.pca = (pca_variance, pca_min_components) if pca else None

    def identify(self, reservoir: Reservoir, drives: Sequence[Tensor]) -> tuple[Tensor, Tensor]:
        runs = [reservoir(drive[None]) for drive in drives]
        axes = torch.eye(reservoir.units, device=runs[0].device)
        if self.pca:
            _, axes, _ = principal_axes(torch.cat(runs, 1)[0], *self.pca)
            runs = [run @ axes for run in runs]
        lags = torch.arange(-LAGS, LAGS + 1, device=axes.device)
        filtered, around = [], []
        for run, drive in zip(runs, drives, strict=True):
            steps = torch.arange(0, len(drive), 3, device=axes.device)
            filtered.append(self._filtered(run.repeat(1, 1, len(self.decays)))[0, steps].flatten(1))
            around.append(drive[(steps[:, None] + lags).clamp(0, len(drive) - 1), 0])
        spread, mean = torch.std_mean(torch.cat(filtered), 0)
        spread = spread.clamp(min=STD_FLOOR)
        rows = (torch.cat(filtered) - mean) / spread
        weights = ridge_fit(rows, torch.cat(around) * (-lags.abs() / FADE).exp(), RIDGE)
        _, leading, variances = principal_axes(rows @ weights, 0.0, max(ORDER, self.matcher.rank))
        entries = (weights @ leading / spread[:, None]).unflatten(0, (len(self.decays), -1))
        return (axes @ entries).transpose(0, 1), variances

    def read(self, reservoir: Reservoir, drive: Tensor) -> Tensor:
        return self._state(reservoir, drive, self.basis)

    def projection(self) -> Tensor:
        return self.metric

    def keys(self, reservoir: Reservoir, drive: Tensor) -> Tensor:
        return self._state(reservoir, drive, self.basis @ self.metric[:, None]).mT

    def _state(self, reservoir: Reservoir, drive: Tensor, entries: Tensor) -> Tensor:
        """`entries` are (2, units, decays, n). The reservoir's states are never stored."""
        ways = map(reservoir.project, drive, entries.flatten(2))
        return torch.stack([self._filtered(entered).sum(2) for entered in ways])

    def _filtered(self, entered: Tensor) -> Tensor:
        """(leads, time, decays × n) -> (leads, time, decays, n)."""
        rows = np.ascontiguousarray(entered.numpy(force=True), np.float32)
        _leak(rows, self.decays.repeat(rows.shape[2] // len(self.decays)))
        return self.tensor(rows).reshape(*rows.shape[:2], len(self.decays), -1)


@kernel
def _leak(leads: Array32, decays: Array32) -> None:
    """Each column of (leads, time, columns) becomes its own leaky mean."""
    for rows in leads:
        for step in range(1, len(rows)):
            before, now = rows[step - 1], rows[step]
            for column in range(len(decays)):
                now[column] += decays[column] * (before[column] - now[column])
