"""From samples alone to a learned system, and to the eigenvalues at its fixed points."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from reservoir_ebm.core.seeds import random_stream
from reservoir_ebm.core.validation import check_float, check_int
from reservoir_ebm.dynamics.analysis.stability import eigenvalue_errors, newton, spectrum
from reservoir_ebm.dynamics.learning.closed_loop import ClosedLoop
from reservoir_ebm.dynamics.learning.readouts import Features, fit_readout
from reservoir_ebm.dynamics.solvers.sampled import as_series, drive_samples
from reservoir_ebm.dynamics.systems.reservoirs import LinearReservoir, require_linear
from reservoir_ebm.dynamics.tensors import tensor
from reservoir_ebm.errors import InputError

_SPEEDS = (0.8, 1.25)
_SAME_PLACE = 0.003  # In standard deviations of the series.
_UNCENTRED = 3  # The last steps of a run interpolate off-centre, and so less exactly.


def embed(
    series: Any,
    dt: float,
    reservoir: LinearReservoir,
    features: Features,
    *,
    washout: float | None = None,
    ridge: float = 1e-15,
    stride: int = 1,
    jitter: float = 0.0,
    near: Any = None,
    share: float = 0.15,
    seed: int = 0,
) -> ClosedLoop:
    """Learn an autonomous system from samples alone: `(time,)` or `(time, *runs, inputs)`.

    The first `washout` of each run (by default, the reservoir's memory) is not fitted, and of the
    rest only every `stride`-th state. `jitter` adds noise to the drive but not to the targets, in
    standard deviations of the series; it teaches the loop to return to the attractor. With `near`,
    an observed value, only the `share` of the states closest to resting at that value is fitted.
    """
    reservoir = require_linear(reservoir, "embedding a series")
    series, dt = as_series(series, reservoir.inputs), check_float("dt", dt, positive=True)
    if reservoir.batch or features.units != reservoir.units:
        raise InputError(
            f"features for {features.units} units need one reservoir of {features.units} units; "
            f"got one of shape {reservoir.shape}"
        )
    washout = reservoir.memory if washout is None else check_float("washout", washout)
    if round(washout / dt) >= len(series) - _UNCENTRED:
        raise InputError(
            f"the series has {len(series)} sample(s) along its first axis and lasts "
            f"{(len(series) - 1) * dt:g}, which the washout of {washout:.3g} uses up; "
            "give a longer series, or a reservoir with faster rates"
        )
    samples = series.flatten(0, -2)
    if (samples == samples[0]).all():
        raise InputError("the series is flat, so nothing can be learned from it")
    noisy = series
    if check_float("jitter", jitter):
        noise = torch.from_numpy(random_stream(seed, "jitter").normal(size=series.shape))
        noisy = series + jitter * samples.std(0) * noise
    fitted = slice(round(washout / dt), -_UNCENTRED, check_int("stride", stride, 1))
    states = drive_samples(reservoir, noisy, dt)[fitted].flatten(0, -2)
    targets = series[fitted].flatten(0, -2)
    if near is not None:
        check_float("share", share, high=1, positive=True)
        level = tensor(tensor(near, "near").ravel(), "near", width=reservoir.inputs)
        closest = (states - reservoir.initial_state(level)).norm(dim=-1).argsort()
        closest = closest[: max(1, round(share * len(states)))]
        states, targets = states[closest], targets[closest]
    return ClosedLoop(reservoir, fit_readout(states, targets, features, ridge=ridge), states)


@dataclass(frozen=True, eq=False)
class FixedPointEstimate:
    """`disagreement` is how far each eigenvalue moves with a slower or a faster reservoir.

    The source's eigenvalues do not depend on the reservoir, so one that moves far is an artefact
    or is not pinned down by the data. It is a guide to the error's size, and no bound on it.
    """

    observation: Tensor
    eigenvalues: Tensor
    disagreement: Tensor
    model: ClosedLoop


def estimate_fixed_points(
    series: Any,
    dt: float,
    reservoir: LinearReservoir,
    features: Features,
    *,
    max_distance: float = 2.0,
    **options: Any,
) -> list[FixedPointEstimate]:
    """The fixed points that a series passes near, by rising observation. `options` go to `embed`.

    A fit to the whole series proposes them. Each is fitted again on the states around it, with
    three reservoirs, and is kept only if all find it in the same place.
    """
    rough = embed(series, dt, reservoir, features, **options)
    others = [LinearReservoir(speed * reservoir.A, reservoir.C) for speed in _SPEEDS]
    tolerance = _SAME_PLACE * as_series(series, reservoir.inputs).flatten(0, -2).std(0)

    def refit(medium: LinearReservoir, level: Tensor) -> tuple[ClosedLoop, Tensor, Tensor] | None:
        model = embed(series, dt, medium, features, near=level, **options)
        state, found = newton(model, medium.initial_state(level))
        return (model, model.readout(state), spectrum(model.jacobian(state))) if found else None

    def same(first: Tensor, second: Tensor, slack: float = 1.0) -> bool:
        return bool(((first - second).abs() <= slack * tolerance).all())

    estimates: list[FixedPointEstimate] = []
    for candidate in rough.fixed_points(max_distance):
        first = refit(reservoir, candidate.observation)
        if first is None or not same(first[1], candidate.observation, slack=30):
            continue
        model, level, eigenvalues = first
        if any(same(level, known.observation) for known in estimates):
            continue
        repeats = [refit(other, level) for other in others]
        spectra = [fit[2] for fit in repeats if fit is not None and same(level, fit[1])]
        if len(spectra) == len(others):
            moved = torch.stack([eigenvalue_errors(values, eigenvalues) for values in spectra])
            estimates.append(FixedPointEstimate(level, eigenvalues, moved.amax(0), model))
    return estimates
