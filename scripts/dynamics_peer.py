"""A tuned reservoirpy echo state network, on the series and the score of `lorenz_forecast`.

The network has as many units as the closed loop has neurons, and fits as many states.
It is tuned by a seeded hill climb, on the series of a seed that is not scored.
"""

import argparse
import json
from statistics import median

import numpy as np
import torch
from hydra import compose, initialize_config_dir
from reservoirpy.nodes import Reservoir, Ridge

from reservoir_ebm.dynamics.app import CONFIG_DIR, build
from reservoir_ebm.dynamics.experiments.forecast import Forecast, Task
from reservoir_ebm.dynamics.learning.sampled_fit import STATES_PER_WEIGHT

TUNING_SEED = 1000
WASHOUT = 4.0

# Each setting's first value, the size of a move in its log, and its bounds.
SEARCH = {
    "stride": (4.0, 0.4, 1.0, 8.0),
    "spectral_radius": (0.4, 0.4, 0.01, 1.5),
    "leak": (0.8, 0.4, 0.05, 1.0),
    "input_scale": (0.3, 0.6, 0.01, 3.0),
    "bias_scale": (0.7, 0.6, 0.01, 3.0),
    "ridge": (1e-22, 5.0, 1e-32, 1e-4),
    "jitter": (1e-9, 2.0, 1e-14, 1e-3),
}
Settings = dict[str, float]


def valid_times(experiment: Forecast, task: Task, settings: Settings, seed: int) -> torch.Tensor:
    """Train one network, and score its forecasts of the task's held-out runs."""
    random, recipe = np.random.default_rng(seed), experiment.recipe
    stride, units = round(settings["stride"]), recipe.tanh_units
    assert units is not None
    mean, deviation = task.training.mean().item(), task.training.std().item()
    reservoir = Reservoir(
        units,
        lr=settings["leak"],
        sr=settings["spectral_radius"],
        Win=settings["input_scale"] * random.uniform(-1, 1, (units, 1)),
        bias=settings["bias_scale"] * random.uniform(-1, 1, units),
        rc_connectivity=0.01,
        seed=seed,
    )

    def states(series: np.ndarray) -> np.ndarray:
        if reservoir.initialized:
            reservoir.reset()
        return np.asarray(reservoir.run(series))

    first = round(WASHOUT / experiment.runs.dt / stride)
    inputs, targets = [], []
    for run in task.training.unbind(1):
        series = (run[::stride].numpy() - mean) / deviation
        noisy = series + settings["jitter"] * random.normal(size=series.shape)
        inputs.append(states(noisy[:-1])[first:])
        targets.append(series[1:][first:])
    rows = random.permutation(sum(map(len, inputs)))[: STATES_PER_WEIGHT * units]
    readout = Ridge(settings["ridge"], solver="qr")
    readout.fit(np.vstack(inputs)[rows], np.vstack(targets)[rows])

    forecast = np.empty(task.future[stride - 1 :: stride].shape)
    for index, run in enumerate(task.history.unbind(1)):
        state = states((run[(len(run) - 1) % stride :: stride].numpy() - mean) / deviation)[-1]
        for step in range(len(forecast)):
            forecast[step, index] = readout.step(state)
            state = reservoir.step(forecast[step, index])
    return experiment.score(torch.from_numpy(forecast * deviation + mean), task, stride)


def tune(experiment: Forecast, trials: int) -> Settings:
    (task,) = experiment.tasks(range(TUNING_SEED, TUNING_SEED + 1))
    random = np.random.default_rng(TUNING_SEED)
    best, best_score = {name: row[0] for name, row in SEARCH.items()}, -1.0
    for trial in range(trials):
        settings = dict(best)
        for name in random.choice(list(SEARCH), 3 if trial else 0, replace=False).tolist():
            _, move, low, high = SEARCH[name]
            settings[name] = float(np.clip(best[name] * np.exp(move * random.normal()), low, high))
        score = valid_times(experiment, task, settings, TUNING_SEED).mean().item()
        if score > best_score:
            best, best_score = settings, score
        print(f"trial {trial}: {score:.2f}, best {best_score:.2f}, with {settings}", flush=True)
    return best


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=22, help="tuning trials")
    parser.add_argument("--seeds", type=int, default=10, help="scored seeds, from 0")
    arguments = parser.parse_args()
    if not 0 < arguments.seeds <= TUNING_SEED:
        parser.error(f"--seeds must be from 1 to {TUNING_SEED}")
    with initialize_config_dir(CONFIG_DIR, version_base="1.3"):
        experiment = build(compose("config", ["experiment=lorenz_forecast"]))
    assert isinstance(experiment, Forecast)
    settings = tune(experiment, arguments.trials)
    scores = [
        valid_times(experiment, task, settings, seed).quantile(0.5).item()
        for seed, task in enumerate(experiment.tasks(range(arguments.seeds)))
    ]
    print(
        json.dumps({"settings": settings, "seeds": scores, "valid_lyapunov_times": median(scores)})
    )


if __name__ == "__main__":
    main()
