"""The energy of a completion: a mixture over an ensemble, with a model of the residual."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from reservoir_ebm.core.arrays import Array, Signal
from reservoir_ebm.core.ragged import padded_batches

# Completions of one gap, (..., samples) in QRS heights -> their energies, (...).
EnergyOf = Callable[[Tensor], Tensor]

STEPS_S = (0.003, 0.012, 0.05)  # τ
# Before training, for each τ: the two entries of a, then α and β. Fitted on Holter ECG.
START = ((1.42, -0.54, 0.7, 4.2), (1.24, -0.23, 0.1, 3.0), (0.5, 0.5, 1.4, 2.5))
SHARPNESS = 20.0  # κ
LEAST_SPREAD, LEAST_ROUGHNESS = 0.003, 0.0006  # in QRS heights
SAMPLES_AT_ONCE = 4096  # keeps a batch in the processor's cache


class ResidualModel(nn.Module):
    """The energy of a completion y, given an ensemble of members m with weights w:

        E(y) = -1/κ log Σₖ wₖ exp(-κ Eₖ(y)) + log(σ / σ₀)
        Eₖ(y) = Σⱼ αⱼ mean log(1 + |εⱼ(y - mₖ)| / σⱼ) + βⱼ log²(mean |εⱼ(y)| / mean |εⱼ(mₖ)|)

    εⱼ(r)[t] = r[t] - aⱼ · (r[t - τⱼ], r[t - 2τⱼ]) is the innovation of a linear state-space model
    with steps of τⱼ. The first term has a cusp at the member, which makes that a minimum; the
    second asks for the member's roughness. σⱼ and σ are the members' spread, in innovations and in
    value, so the energy is higher in a gap of which less is known. a, α and β are learned.
    """

    def __init__(self) -> None:
        super().__init__()
        transition, weights = torch.tensor(START).chunk(2, 1)
        self.transition = nn.Parameter(transition.clone())
        self.log_weights = nn.Parameter(weights.log())

    def energy(self, values: Tensor, members: Signal, weights: Signal, fs: float) -> Tensor:
        """(..., n) -> (...), for one gap's `members` (K, n) and `weights` (K,)."""
        ensemble = values.new_tensor(members)[None], values.new_tensor(weights)[None]
        rows = values.reshape(1, -1, values.shape[-1])
        return self.forward(rows, *ensemble, fs).reshape(values.shape[:-1])

    @torch.inference_mode()
    def energies(
        self,
        values: Sequence[Signal],
        members: Sequence[Signal],
        weights: Sequence[Signal],
        fs: float,
    ) -> Array:
        """`energy` of one completion for each of many gaps, quickly and with no gradient."""
        lengths, energies = np.array([len(row) for row in values]), np.empty(len(values))
        for batch in padded_batches(lengths, SAMPLES_AT_ONCE):
            count = max(len(weights[gap]) for gap in batch)
            curves = np.zeros((len(batch), 1 + count, lengths[batch].max()), np.float32)
            shares = np.zeros((len(batch), count), np.float32)
            for row, gap in enumerate(batch):
                size, length = members[gap].shape
                curves[row, 0, :length], shares[row, :size] = values[gap], weights[gap]
                curves[row, 1 : 1 + size, :length] = members[gap]
            given = map(torch.from_numpy, (curves[:, :1], curves[:, 1:], shares))
            energies[batch] = self(*given, fs, torch.from_numpy(lengths[batch]))[:, 0].numpy()
        return energies

    def forward(
        self,
        values: Tensor,
        members: Tensor,
        weights: Tensor,
        fs: float,
        lengths: Tensor | None = None,
    ) -> Tensor:
        """(gaps, c, n), (gaps, K, n), (gaps, K) -> (gaps, c), padded past `lengths` (gaps,)."""
        size = members.shape[-1]
        lengths = members.new_tensor([size]) if lengths is None else lengths.to(members)
        inside = (torch.arange(size).to(members) < lengths[:, None, None]).to(members)
        weights = weights / weights.sum(1, keepdim=True)

        def mean(curves: Tensor) -> Tensor:
            return curves.sum(-1) / lengths[:, None]

        def spread(curves: Tensor) -> Tensor:
            deviations = mean((curves - weights[:, None] @ curves).abs())
            return (weights * deviations).sum(1, keepdim=True) + LEAST_SPREAD

        count, by_member = values.shape[1], values.new_zeros(())
        curves = torch.cat([values, members], 1) - weights[:, None] @ members[..., :1]
        for step_s, transition, (alpha, beta) in zip(
            STEPS_S, self.transition.to(values), self.log_weights.exp().to(values), strict=True
        ):
            innovations = _innovations(curves, transition, max(round(step_s * fs), 1)) * inside
            given, expected = innovations[:, :count, None], innovations[:, count:]
            apart = (given - expected[:, None]).abs() / spread(expected)[..., None, None]
            misfit = (1 + apart).log().sum(-1) / lengths[:, None, None]
            roughness = (mean(innovations.abs()) + LEAST_ROUGHNESS).log()
            unlike = roughness[:, :count, None] - roughness[:, None, count:]
            by_member = by_member + alpha * misfit + beta * unlike.square()
        mixture = (weights[:, None].log() - SHARPNESS * by_member).logsumexp(-1)
        return (spread(members) / LEAST_SPREAD).log() - mixture / SHARPNESS


def _innovations(curves: Tensor, transition: Tensor, step: int) -> Tensor:
    """Before the gap, every curve is at 0."""
    past, size = nn.functional.pad(curves, (2 * step, 0)), curves.shape[-1]
    last, before = past[..., step : step + size], past[..., :size]
    return curves.addcmul(last, -transition[0]).addcmul_(before, -transition[1])


@dataclass(frozen=True)
class Mixture:
    """An `EnergyOf`: a residual model, with one gap's ensemble."""

    residual: ResidualModel
    members: Signal
    weights: Signal
    fs: float

    def __call__(self, values: Tensor) -> Tensor:
        return self.residual.energy(values, self.members, self.weights, self.fs)


@dataclass(frozen=True)
class Misfit:
    """The plainest `EnergyOf`: a Laplace likelihood, of a fill and its mean absolute error."""

    centre: Signal
    spread: Signal

    def __call__(self, values: Tensor) -> Tensor:
        centre, spread = values.new_tensor(self.centre), values.new_tensor(self.spread)
        scale = spread + LEAST_SPREAD
        return ((values - centre).abs() / scale + (scale / LEAST_SPREAD).log()).mean(-1)
