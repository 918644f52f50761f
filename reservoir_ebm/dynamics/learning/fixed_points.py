"""The fixed points that a series passes near, and how far to trust their eigenvalues."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from reservoir_ebm.dynamics.analysis.stability import eigenvalue_errors, newton, spectrum
from reservoir_ebm.dynamics.learning.embedding import embed
from reservoir_ebm.dynamics.learning.features import Features
from reservoir_ebm.dynamics.learning.series import as_batches, known_samples
from reservoir_ebm.dynamics.systems.reservoirs import LinearReservoir, require_linear

_SPEEDS = (0.8, 1.25)
_MAX_DISTANCE = 2.0
_SAME_PLACE = 0.003  # In standard deviations of the series.


@dataclass(frozen=True, eq=False)
class FixedPointEstimate:
    """`disagreement` is how far each eigenvalue moves with a slower or a faster reservoir.

    The source's eigenvalues do not depend on the reservoir, so one that moves far is an artefact
    or is not pinned down by the data. It is a guide to the error's size, and no bound on it.
    """

    observation: Tensor
    eigenvalues: Tensor
    disagreement: Tensor


def estimate_fixed_points(
    series: Any, dt: float, reservoir: LinearReservoir, features: Features, **options: Any
) -> list[FixedPointEstimate]:
    """The fixed points that a series passes near, by rising observation. `options` go to `embed`.

    A fit to the whole series proposes them. Each is fitted again on the states around it, with
    three reservoirs, and is kept only if all find it in the same place.
    """
    reservoir = require_linear(reservoir, "comparing reservoirs of several speeds")
    rough = embed(series, dt, reservoir, features, **options)
    others = [LinearReservoir(speed * reservoir.A, reservoir.C) for speed in _SPEEDS]
    tolerance = _SAME_PLACE * known_samples(as_batches(series, reservoir.inputs)).std(0)

    def refit(medium: LinearReservoir, level: Tensor) -> tuple[Tensor, Tensor] | None:
        model = embed(series, dt, medium, features, near=level, **options)
        state, found = newton(model, medium.initial_state(level))
        return (model.readout(state), spectrum(model.jacobian(state))) if found else None

    def same(first: Tensor, second: Tensor, slack: float = 1.0) -> bool:
        return bool(((first - second).abs() <= slack * tolerance).all())

    estimates: list[FixedPointEstimate] = []
    for candidate in rough.fixed_points(_MAX_DISTANCE):
        first = refit(reservoir, candidate.observation)
        if first is None or not same(first[0], candidate.observation, slack=30):
            continue
        level, eigenvalues = first
        if any(same(level, known.observation) for known in estimates):
            continue
        repeats = [refit(other, level) for other in others]
        spectra = [fit[1] for fit in repeats if fit is not None and same(level, fit[0])]
        if len(spectra) == len(others):
            moved = torch.stack([eigenvalue_errors(values, eigenvalues) for values in spectra])
            estimates.append(FixedPointEstimate(level, eigenvalues, moved.amax(0)))
    return estimates
