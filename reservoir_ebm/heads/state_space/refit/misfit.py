"""The refit's training loss."""

import torch
from torch import Tensor

LEAST_SCALE = 0.002  # in QRS heights
EVEN_SHARE = 1.0  # of the gap's mean spread, which every sample has on top of its own
STUDENT_NU = 3.0
INTERVAL = 4.6  # the width that holds 90% of a Laplace error, over its mean size
FLATNESS_WEIGHT, LEAST_SWING = 1.0, 0.02


def misfit_energy(
    values: Tensor,
    centre: Tensor,
    spread: Tensor,
    nu: float | Tensor = STUDENT_NU,
    lengths: Tensor | None = None,
) -> Tensor:
    """The mean negative log-likelihood of a Student-t around `centre`, and a price for flatness.

    (..., samples) -> (...). It is lowest at the centre, and never below 0. Sample by sample, a
    beat that comes a little late costs twice as much as none; the second term mends that. Past
    their `lengths` (..., 1), rows repeat their last sample.
    """
    steps = torch.arange(values.shape[-1], dtype=values.dtype, device=values.device)
    lengths = steps[-1:] + 1 if lengths is None else lengths
    shares, along = (steps < lengths) / lengths, steps / (lengths - 1).clamp(min=1)

    def mean(each: Tensor) -> Tensor:
        return (each * shares).sum(-1)

    def swing(each: Tensor) -> Tensor:
        """The mean squared distance from the straight line between the first and last sample."""
        return mean((each - each[..., :1].lerp(each[..., -1:], along)).square()) + LEAST_SWING**2

    scale = spread + (EVEN_SHARE * mean(spread)[..., None] + LEAST_SCALE)
    misfit = torch.log1p(((values - centre) / scale).square() / nu)
    likelihood = mean((nu + 1) / 2 * misfit + (scale / LEAST_SCALE).log())
    return (
        likelihood + FLATNESS_WEIGHT * ((swing(centre) / swing(values)).log() / 2).relu().square()
    )
