"""`embed` on noisy and measured series, beside a plain echo state network, ours and reservoirpy's.

Each model is fitted on 3,000 samples, and forecasts later ones from the 500 before them.
"""

import argparse

import numpy as np
import pandas as pd
from reservoirpy import datasets, nodes
from scipy.integrate import solve_ivp

from reservoir_ebm import dynamics as dyn
from reservoir_ebm.core.arrays import Array
from reservoir_ebm.reservoirs import EchoStateNetwork, RidgeReadout

FITTED, HISTORY, LEAD, WASHOUT, LENGTH, SETTLING = 3000, 500, 200, 200, 10_000, 1000
ORIGINS = np.arange(FITTED, LENGTH - 2 * LEAD, 100)
NOISE = 0.02
UNITS, RADIUS, LEAK, BIAS, INPUT_SCALE = 300, 1.1, 0.3, 0.5, 0.5
PEER_RIDGES = (1e-5, 1e-4, 1e-3)
ROSSLER_STEP = 0.2


def rossler(seed: int) -> Array:
    def field(_: float, m: Array) -> list[float]:
        return [-m[1] - m[2], m[0] + 0.2 * m[1], 0.2 + m[2] * (m[0] - 5.7)]

    times = ROSSLER_STEP * np.arange(SETTLING + LENGTH)
    start = [-6 + np.random.default_rng(seed).normal(), 0, 0]
    return np.array(solve_ivp(field, (times[0], times[-1]), start, "DOP853", times, rtol=1e-9).y[0])


def mackey_glass(seed: int) -> Array:
    return np.ravel(datasets.mackey_glass(SETTLING + LENGTH, seed=seed))


def windows(series: Array, start: int, stop: int) -> Array:
    """`(origins, time, 1)`."""
    return series[ORIGINS[:, None] + np.arange(start, stop), None]


def forecast(model: dyn.SampledLoop, series: Array, steps: int) -> Array:
    history = windows(series, -HISTORY, 0).swapaxes(0, 1)
    return model.forecast(history, model.dt, steps * model.dt).numpy().swapaxes(0, 1)


def plain(series: Array, steps: int, seed: int, one_step_ridge: bool) -> Array:
    esn = EchoStateNetwork(
        units=UNITS,
        spectral_radius=RADIUS,
        leak=LEAK,
        bias=BIAS,
        input_scale=INPUT_SCALE,
        seed=seed,
    )
    data = esn(series[None, : FITTED - 1, None]), series[None, 1:FITTED, None], WASHOUT
    readout = RidgeReadout().fit(*data)
    if one_step_ridge:
        readout = RidgeReadout(readout.ridge).fit(*data)
    return readout.generate(esn, windows(series, -HISTORY, 0), steps)


def peer(series: Array, seed: int) -> list[Array]:
    """reservoirpy's forecasts, with each ridge."""
    random = np.random.default_rng(seed)
    weights, bias = random.uniform(-1, 1, (2, UNITS)) * [[INPUT_SCALE], [BIAS]]
    esn = nodes.Reservoir(UNITS, lr=LEAK, sr=RADIUS, Win=weights[:, None], bias=bias, seed=seed)
    states = esn.run(series[:, None])
    results = np.empty((len(PEER_RIDGES), len(ORIGINS), LEAD, 1))
    for ridge, forecasts in zip(PEER_RIDGES, results, strict=True):
        readout = nodes.Ridge(ridge).fit(
            states[WASHOUT : FITTED - 1], series[WASHOUT + 1 : FITTED, None]
        )
        for origin, samples in zip(ORIGINS, forecasts, strict=True):
            esn.state = {"out": (state := states[origin - 1])}
            for sample in samples:
                sample[:] = readout.step(state)
                state = esn.step(sample)
    return list(results)


def errors(guess: Array, series: Array) -> Array:
    """Each forecast's RMS error."""
    squares: Array = np.square(guess - windows(series, 0, guess.shape[1])).mean((1, 2))
    return np.sqrt(squares)


def noisy_row(clean: Array, dt: float, seed: int) -> dict[str, float]:
    clean = (clean - clean.mean()) / clean.std()
    series = clean + np.random.default_rng(seed).normal(0, NOISE, len(clean))
    model = dyn.embed(series[:FITTED], dt, seed=seed)
    ours = errors(forecast(model, series, LEAD), clean)
    esn = errors(plain(series, LEAD, seed, True), clean)
    best = min((errors(guess, clean) for guess in peer(series, seed)), key=np.median)
    run = model.free_run(series[:FITTED], dt, LENGTH * dt)
    assert run.spread is not None
    return {
        "error": np.median(ours),
        "over plain": np.median(ours) / np.median(esn),
        "over peer": np.median(ours) / np.median(best),
        "mean over plain": ours.mean() / esn.mean(),
        "mean over peer": ours.mean() / best.mean(),
        "exponent": run.exponents[0].item(),
        "spread": run.spread[0].item(),
    }


def laser_row(seed: int) -> dict[str, float]:
    laser = np.ravel(datasets.santafe_laser())
    laser = (laser - laser.mean()) / laser.std()
    model = dyn.embed(laser[:FITTED], 1, seed=seed)
    pair = forecast(model, laser, 2 * LEAD), windows(laser, 0, 2 * LEAD)
    valid = dyn.valid_time(pair[0].swapaxes(0, 1), pair[1].swapaxes(0, 1), 1, 0.4)
    generated = plain(laser, 100, seed, False)
    assert model.choice
    return {
        "horizon": model.choice.horizon,
        "valid": valid.median().item(),
        "generate, worst of 100 steps": errors(generated, laser).max(),
        "median of 15 steps": np.median(errors(generated[:, :15], laser)),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=5)
    seeds = range(parser.parse_args().seeds)
    for make, dt in ((mackey_glass, 1), (rossler, ROSSLER_STEP)):
        rows = [noisy_row(make(seed)[SETTLING:], dt, seed) for seed in seeds]
        print(make.__name__, pd.DataFrame(rows).round(4).to_string(), sep="\n", flush=True)
    print("laser", pd.DataFrame(map(laser_row, seeds)).round(2).to_string(), sep="\n")


if __name__ == "__main__":
    main()
