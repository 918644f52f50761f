"""From samples alone to a learned system."""

from typing import Any, overload

import torch

from reservoir_ebm.core.seeds import random_stream
from reservoir_ebm.core.validation import check_float, check_int
from reservoir_ebm.dynamics.analysis.stability import find_fixed_point
from reservoir_ebm.dynamics.learning.closed_loop import ClosedLoop
from reservoir_ebm.dynamics.learning.features import Features, require_matching
from reservoir_ebm.dynamics.learning.readouts import fit_readout
from reservoir_ebm.dynamics.learning.sampled_loop import SampledLoop
from reservoir_ebm.dynamics.learning.search import choose_loop
from reservoir_ebm.dynamics.learning.series import as_batches, intact_batches, known_samples
from reservoir_ebm.dynamics.learning.shooting import fit_free_runs
from reservoir_ebm.dynamics.solvers.sampled import DEGREE, drive_samples
from reservoir_ebm.dynamics.systems.reservoirs import Reservoir
from reservoir_ebm.dynamics.tensors import tensor
from reservoir_ebm.errors import InputError

_NEAR = 0.15  # Of the states.
_UNCENTRED = DEGREE // 2  # The last steps of a run interpolate off-centre, and so less exactly.


@overload
def embed(series: Any, dt: float, *, seed: int = 0) -> SampledLoop: ...
@overload
def embed(
    series: Any, dt: float, reservoir: Reservoir, features: Features, **options: Any
) -> ClosedLoop: ...
def embed(
    series: Any,
    dt: float,
    reservoir: Reservoir | None = None,
    features: Features | None = None,
    *,
    seed: int = 0,
    **options: Any,
) -> SampledLoop | ClosedLoop:
    """Learn an autonomous system from samples that are `dt` apart.

    `series` is `(time,)`, `(time, *runs, inputs)`, or a list of runs of any lengths. NaN marks a
    gap. With nothing else, this chooses a `SampledLoop` by forecasts of a held-out part; print it
    to see the choice. With a reservoir and features it fits eq. 13's differential equation, and
    `options` are those of `fit_closed_loop`.
    """
    if reservoir is not None and features is not None:
        return fit_closed_loop(series, dt, reservoir, features, seed=seed, **options)
    if reservoir is not None or features is not None or options:
        raise InputError("give embed both a reservoir and features, or no setting but the seed")
    return choose_loop(series, dt, seed)


def fit_closed_loop(
    series: Any,
    dt: float,
    reservoir: Reservoir,
    features: Features,
    *,
    washout: float | None = None,
    ridge: float = 1e-15,
    stride: int = 1,
    jitter: float = 0.0,
    near: Any = None,
    span: float | None = None,
    seed: int = 0,
) -> ClosedLoop:
    """Fit the readout that recovers the series from the states that it drives.

    The first `washout` (by default, the reservoir's memory) of each run and after each gap is not
    fitted, and of the rest only every `stride`-th state. `jitter` adds noise to the drive but not
    to the targets, in standard deviations of the series; it teaches the loop to return to the
    attractor. With `near`, an observed value, only the states closest to resting at
    that value are fitted. With `span`, the fit is refined until free runs of that duration match
    the samples, which removes the bias that their noise causes.
    """
    require_matching(reservoir, features)
    batches, dt = as_batches(series, reservoir.inputs), check_float("dt", dt, positive=True)
    if near is not None and span is not None:
        raise InputError("give near or span, not both: free runs need whole stretches")
    washout = reservoir.washout(washout)
    stretches = [stretch for batch in batches for stretch in intact_batches(batch)]
    settled = slice(round(washout / dt), -_UNCENTRED)
    shortest, longest = max(settled.start + _UNCENTRED, DEGREE) + 1, max(map(len, stretches))
    if longest < shortest:
        raise InputError(
            f"the series has {longest} unbroken sample(s) along its first axis, and needs "
            f"{shortest} to outlast the washout of {washout:.3g}; "
            "give a longer series, or a reservoir with faster rates"
        )
    stretches = [stretch for stretch in stretches if len(stretch) >= shortest]
    noise = check_float("jitter", jitter) * known_samples(batches).std(0)
    random = random_stream(seed, "jitter")
    drives = [z + noise * torch.from_numpy(random.normal(size=z.shape)) for z in stretches]
    driven = [drive_samples(reservoir, drive, dt)[settled] for drive in drives]
    samples = [stretch[settled] for stretch in stretches]

    check_int("stride", stride, 1)
    states, targets = (
        torch.cat([batch[::stride].flatten(0, 1) for batch in each]) for each in (driven, samples)
    )
    if near is not None:
        level = tensor(tensor(near, "near").ravel(), "near", width=reservoir.inputs)
        rest = find_fixed_point(lambda x: reservoir(x, level), reservoir.initial_state(level))
        closest = (states - rest).norm(dim=-1).argsort()[: max(1, round(_NEAR * len(states)))]
        states, targets = states[closest], targets[closest]
    model = ClosedLoop(reservoir, fit_readout(states, targets, features, ridge=ridge), states)
    if span is None:
        return model
    length = round(check_float("span", span, positive=True) / dt)
    return fit_free_runs(model, driven, samples, dt, length)
