"""Fitting a sampled loop: by least squares, and then through the samples' noise."""

import math
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from reservoir_ebm.core.bounds import bounds_of
from reservoir_ebm.core.seeds import random_stream
from reservoir_ebm.core.validation import check_float, check_int
from reservoir_ebm.dynamics.learning.features import Features, count_of, require_matching
from reservoir_ebm.dynamics.learning.kalman import Filter
from reservoir_ebm.dynamics.learning.readouts import Readout, fit_readout
from reservoir_ebm.dynamics.learning.sampled_loop import SampledLoop
from reservoir_ebm.dynamics.learning.series import Joined, as_batches, known_samples
from reservoir_ebm.dynamics.solvers.sampled import drive_held
from reservoir_ebm.dynamics.systems.reservoirs import LeakyReservoir, LinearReservoir
from reservoir_ebm.errors import InputError

STATES_PER_WEIGHT = 7
_LEAST_STATES = 3000
_MOST_SMOOTHED = 20_000
_WHITENING = 0.5  # Full whitening would spend the neurons on directions that hardly move.
_ROUNDS = 4
_LOST = 2  # A window's misfit, over the median one.


def fit_sampled_loop(
    series: Any,
    dt: float,
    reservoir: LinearReservoir | LeakyReservoir,
    features: Features,
    *,
    block: int = 1,
    washout: float | None = None,
    ridge: float = 1e-17,
    jitter: float | None = None,
    jitter_per_error: float = 30.0,
    seed: int = 0,
) -> SampledLoop:
    """Learn to read the next `block` samples from the reservoir's state.

    The series and `jitter` are as for `embed`. By default, `jitter` is `jitter_per_error` times the
    one-step error of a fit without it, and `washout` lasts until the past has faded to `ridge`.
    Seven states for each weight, or 3000 if that is more, are drawn from the series and fitted.
    """
    linear = isinstance(reservoir, LinearReservoir)
    if check_int("block", block, 1) > 1 and not linear:
        raise InputError("a block of several samples needs a LinearReservoir")
    if not isinstance(reservoir, LinearReservoir | LeakyReservoir):
        raise InputError("a sampled loop needs a LinearReservoir or a LeakyReservoir")
    require_matching(reservoir, features)
    if not isinstance(series, Joined):
        series = Joined.of(as_batches(series, reservoir.inputs))
    washout = reservoir.washout(washout, check_float("ridge", ridge, positive=True))
    behind = max(1, round(washout / check_float("dt", dt, positive=True)))
    random = random_stream(seed, "sampled loop")
    origins = random.permutation(series.origins(behind, block))
    origins = origins[: max(_LEAST_STATES, STATES_PER_WEIGHT * count_of(features))]
    targets = series.drive[origins[:, None] + np.arange(1, block + 1)]
    samples = known_samples([series.samples])
    noise = samples.std(0) * torch.from_numpy(random.normal(size=series.drive.shape))

    def fit(level: float, ahead: Tensor) -> tuple[Tensor, Readout]:
        states = drive_held(reservoir, series.drive + level * noise, dt)[origins]
        return states, fit_readout(states, ahead, features, ridge=ridge, whiten=_WHITENING * linear)

    if jitter is None:
        states, pilot = fit(0.0, targets[:, 0])
        errors = pilot(states[:_LEAST_STATES]) - targets[:_LEAST_STATES, 0]
        error = (errors.std(0) / samples.std(0)).nan_to_num(0, 0).max().item()
        jitter = check_float("jitter_per_error", jitter_per_error) * error
    readout = fit(check_float("jitter", jitter), targets.flatten(1))[1]
    return SampledLoop(reservoir, readout, dt, bounds_of(samples), behind, jitter=float(jitter))


def fit_through_noise(
    model: SampledLoop, series: Joined, *, window: int, doubt: float, ridge: float
) -> SampledLoop:
    """Smooth windows of the series with the model, fit it again to the result, and repeat.

    Noise in the states biases least squares, and the smoothed states have far less. The model is
    doubted as much as the samples at first, and `doubt` times as much in the end. A window in
    which the filter lost track would spoil the fit, and is left out.
    """
    steps = math.ceil(window / model.block)
    origins = series.origins(model.washout, steps * model.block)
    origins = origins[:: max(steps // 3, len(origins) * steps // _MOST_SMOOTHED, 1)]
    driven = drive_held(model.reservoir, series.drive, model.dt)
    known = series.origins(model.washout, 1)[:_MOST_SMOOTHED]
    errors = model.trace(driven[known], model.dt, 1)[1][0] - series.drive[known + 1]
    noise = errors.std(0).clamp(min=torch.finfo(torch.float32).tiny)
    windows = series.following(origins, steps * model.block)
    settled = slice(steps // 6, steps - steps // 12)
    measured = model.blocks(windows)[settled]
    for level in np.geomspace(1, doubt, _ROUNDS).tolist():
        model = replace(model, filter=Filter(noise, level, steps * model.block))
        states, blocks = (part[settled] for part in model.smooth(driven[origins], windows))
        misses = torch.where(measured.isnan(), 0, blocks - measured) / noise.repeat(model.block)
        misfit = misses.norm(dim=(0, 2))
        kept = misfit <= _LOST * misfit.nanmedian()
        features, damping = model.readout.features, ridge * math.sqrt(level / doubt)
        readout = fit_readout(
            states[:, kept], blocks[:, kept], features, ridge=damping, whiten=_WHITENING
        )
        model = replace(model, readout=readout)
    return model
