"""NARMA10 and Mackey-Glass beside reservoirpy, from drawing a reservoir to its last prediction."""

import argparse
import time
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
import reservoirpy.datasets
import torch
from reservoirpy.nodes import Reservoir, Ridge
from threadpoolctl import threadpool_limits

from reservoir_ebm.reservoirs import EchoStateNetwork, RidgeReadout

WASHOUT = 200
WARM_UP, HORIZON = 500, 300  # steps of a Mackey-Glass forecast
PEER_RIDGES = 10.0 ** np.arange(-10, -1, 2)
NARMA = {"spectral_radius": 0.9, "leak": 1.0, "input_scale": 0.2, "bias": 0.2}
MACKEY_GLASS = {"spectral_radius": 1.1, "leak": 0.3, "input_scale": 1.0, "bias": 0.5}

Data = tuple[np.ndarray, ...]  # training inputs and targets, test inputs and truth


def narma10(steps: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Inputs u[t] and targets y[t + 1], each (1, steps, 1). A series that diverges is redrawn."""
    rng = np.random.default_rng(seed)
    while True:
        u, y = rng.uniform(0, 0.5, steps), np.zeros(steps + 1)
        for t in range(9, steps):
            recent = y[t - 9 : t + 1].sum()
            y[t + 1] = min(0.3 * y[t] + 0.05 * y[t] * recent + 1.5 * u[t - 9] * u[t] + 0.1, 9)
        if y.max() < 9:
            return u[None, :, None] - 0.25, y[None, 1:, None]


def narma_data(args: argparse.Namespace, seed: int) -> Data:
    return *narma10(args.steps, 2 * seed), *narma10(args.steps, 2 * seed + 1)


def mackey_glass_data(args: argparse.Namespace, seed: int) -> Data:
    span = WARM_UP + HORIZON
    series = reservoirpy.datasets.mackey_glass(1000 + args.steps + args.forecasts * span, seed=seed)
    train, test = np.split(series[1000:] - 0.9, [args.steps])
    return train[None, :-1], train[None, 1:], *np.split(test.reshape(-1, span, 1), [WARM_UP], 1)


def ours(data: Data, units: int, settings: dict[str, Any], seed: int) -> np.ndarray:
    inputs, targets, test, _ = map(torch.from_numpy, data)
    esn = EchoStateNetwork(units=units, seed=seed, **settings)
    readout = RidgeReadout().fit(esn(inputs), targets, washout=WASHOUT)
    return (
        readout(esn(test)) if settings is NARMA else readout.generate(esn, test, HORIZON)
    ).numpy()


def peer(data: Data, units: int, settings: dict[str, Any], seed: int, ridge: float) -> np.ndarray:
    """The same size, density and distributions of weights."""
    inputs, targets, test, _ = data
    rng = np.random.default_rng(seed)
    reservoir = Reservoir(
        units,
        lr=settings["leak"],
        sr=settings["spectral_radius"],
        Win=rng.uniform(-1, 1, (units, 1)) * settings["input_scale"],
        bias=rng.uniform(-1, 1, units) * settings["bias"],
        rc_connectivity=0.1,
        seed=seed,
    )
    readout = Ridge(ridge).fit(reservoir.run(inputs[0]), targets[0], warmup=WASHOUT)
    results = []
    for sequence in test:
        reservoir.reset()
        states = reservoir.run(sequence)
        if settings is NARMA:
            predicted: np.ndarray = readout.run(states)[None]
            return predicted
        series = [readout.step(states[-1])]
        for _ in range(HORIZON - 1):
            series.append(readout.step(reservoir.step(series[-1])))
        results.append(series)
    return np.array(results)


def scored(solve: Callable[..., np.ndarray], data: Data, *more: Any) -> tuple[float, float]:
    """The root mean square error over the truth's standard deviation, and the CPU time."""
    start = time.process_time()
    predicted = solve(data, *more)
    seconds = time.process_time() - start
    kept = np.s_[:, WASHOUT if NARMA in more else 0 :]
    error = np.sqrt(np.square(predicted - data[-1])[kept].mean()) / data[-1][kept].std()
    return float(error), seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--units", type=int, nargs="+", default=[100, 300])
    parser.add_argument("--steps", type=int, nargs="+", default=[5000, 50_000], help="to train on")
    parser.add_argument("--forecasts", type=int, default=16, help="of Mackey-Glass")
    parser.add_argument("--seeds", type=int, default=9)
    args = parser.parse_args()
    torch.set_num_threads(1)
    warnings.filterwarnings("ignore", module="reservoirpy")  # of the smallest ridges
    print("Medians over seeds. reservoirpy has the best of five ridges, whose search is not timed.")
    print("| Task | Units | Steps | NRMSE | reservoirpy's | CPU ms | reservoirpy's | Ratio |")
    print("|---" + "|---:" * 7 + "|")
    tasks = [("NARMA10", narma_data, NARMA), ("Mackey–Glass", mackey_glass_data, MACKEY_GLASS)]
    for name, make, settings in tasks:
        for args.steps in parser.parse_args().steps:
            tuning, *trials = (make(args, seed) for seed in range(args.seeds + 1))
            for units in args.units:
                with threadpool_limits(1):
                    ours(tuning, units, settings, 0)  # compiling is not timed
                    ridge = min(
                        PEER_RIDGES, key=lambda r: scored(peer, tuning, units, settings, 0, r)[0]
                    )
                    rows = [
                        scored(ours, data, units, settings, seed)
                        + scored(peer, data, units, settings, seed, ridge)
                        for seed, data in enumerate(trials, 1)
                    ]
                error, seconds, peer_error, peer_seconds = np.median(rows, axis=0)
                print(
                    f"| {name} | {units} | {args.steps:,} | {error:.3g} | {peer_error:.3g} "
                    f"| {1e3 * seconds:.0f} | {1e3 * peer_seconds:.0f} "
                    f"| {peer_seconds / seconds:.0f}× |",
                    flush=True,
                )


if __name__ == "__main__":
    main()
