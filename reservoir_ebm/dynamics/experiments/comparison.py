"""Beyond the paper: a tanh reservoir beside a linear one, as noise in samples or source grows."""

from collections import defaultdict
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from reservoir_ebm import dynamics as dyn
from reservoir_ebm.core.seeds import random_stream
from reservoir_ebm.dynamics.experiments.base import Recipe, Result, panels
from reservoir_ebm.dynamics.experiments.forecast import Forecasting, Task
from reservoir_ebm.dynamics.solvers.sampled import drive_held

_KINDS = ("linear", "tanh")


@dataclass(frozen=True, kw_only=True)
class Comparison(Forecasting):
    """`levels` are of the σ that drives the source if `stochastic`, and else of the samples' noise.

    The tanh reservoir has a unit for each of the linear one's neurons, and a linear readout.
    Each takes the best of `trials`, pairs of a ridge and a jitter per error, on half of the
    held-out runs, and is scored on the others.
    """

    stochastic: bool
    levels: list[float]
    trials: list[list[float]]
    recipe: Recipe
    leak: float
    input_scale: float

    def run(self, seeds: range) -> Result:
        field, dt = self.source.field, self.runs.dt
        starts = self.runs.starts(self.source, self.source.start, seeds, "forecast")
        rows: dict[str, list[float]] = defaultdict(list)
        models: dict[str, dyn.SampledLoop] = {}
        for level in self.levels:
            sigma = level * self.stochastic
            paths = dyn.solve_noisy(field, starts, self.times(), sigma, seed=seeds[0])
            for seed, points in zip(seeds, paths.unbind(1), strict=True):
                seen = self.source.observe(points)
                noise = random_stream(seed, "sample noise").normal(0, level - sigma, seen.shape)
                hidden, task = self.split(points), self.split(seen + torch.from_numpy(noise))
                for kind in _KINDS:
                    model, valid = self._fit(kind, task, seed)
                    models.setdefault(kind, model)
                    rows[f"{kind}_valid_times"].append(valid)
                    rows[f"{kind}_hidden_errors"].append(_hidden_error(model, task, hidden))
                if self.stochastic:
                    ideal = dyn.solve_noisy(
                        field, hidden.history[-1], dyn.time_grid(self.horizon, dt), 0
                    )
                    valid_times = self.score(self.source.observe(ideal[1:]), task)
                    rows["equations_valid_times"].append(valid_times[1::2].quantile(0.5).item())
        metrics = {
            name: np.median(np.reshape(row, (-1, len(seeds))), 1).tolist()
            for name, row in rows.items()
        }

        label = "σ of the source" if self.stochastic else "noise in each sample"
        figure, (meeting, state, forecast) = panels("Synchronisation", "Embedding", "Forecast")
        for kind, model in models.items():
            # Two runs' pasts, and then the same drive for both.
            drives = torch.cat([task.history[:, :2], task.history[:, [2, 2]]])
            states = drive_held(model.reservoir, drives, dt)[len(task.history) :]
            apart = (states[:, 0] - states[:, 1]).norm(dim=-1)
            half = len(apart) // 2
            meeting.semilogy(dt * torch.arange(len(apart)), apart / apart[0])
            metrics[f"{kind}_rate"] = (apart[0] / apart[half]).log().item() / (half * dt)
            state.loglog(self.levels, metrics[f"{kind}_hidden_errors"], "o-")
            forecast.semilogx(self.levels, metrics[f"{kind}_valid_times"], "o-", label=kind)
        if self.stochastic:
            forecast.plot(
                self.levels, metrics["equations_valid_times"], "k:", label="the equations"
            )
        meeting.set(xlabel="time under one drive", ylabel="distance between two states")
        state.set(xlabel=label, ylabel="median error of the hidden state")
        forecast.set(xlabel=label, ylabel="valid Lyapunov times", ylim=(0, None))
        forecast.legend()
        return Result(metrics | {"levels": self.levels}, {"comparison": figure}, models["tanh"])

    def _fit(self, kind: str, task: Task, seed: int) -> tuple[dyn.SampledLoop, float]:
        inputs, dt = task.training.shape[-1], self.runs.dt
        parts: tuple[Any, Any] = self.recipe.parts(inputs, seed)
        if kind == "tanh":
            units, scale = self.recipe.tanh_units or self.recipe.units, self.input_scale
            medium = dyn.tanh_reservoir(units, self.leak, scale=scale, inputs=inputs, seed=seed)
            parts = medium, dyn.PolynomialFeatures(units, 1)
        fit = partial(dyn.fit_sampled_loop, task.training, dt, *parts, washout=self.recipe.washout)
        trials = []
        for ridge, jitter in self.trials:
            model = fit(ridge=ridge, jitter_per_error=jitter, seed=seed)
            state = drive_held(model.reservoir, task.history, dt)[-1]
            trials.append((model, self.score(model.trace(state, dt, len(task.future))[1], task)))
        model, valid = max(trials, key=lambda trial: trial[1][::2].mean().item())
        return model, valid[1::2].quantile(0.5).item()


def _hidden_error(model: dyn.SampledLoop, task: Task, hidden: Task) -> float:
    """How well the source's whole state is read from the reservoir's, in standard deviations."""
    fitted, tested = (drive_held(model.reservoir, z, model.dt)[model.washout :] for z in task[:2])
    targets, truth = (points[model.washout :] for points in hidden[:2])
    whiten = 0.5 * isinstance(model.reservoir, dyn.LinearReservoir)
    readout = dyn.fit_readout(fitted, targets, model.readout.features, whiten=whiten)
    error: Tensor = (readout(tested) - truth).norm(dim=-1).median() / truth.std((0, 1)).norm()
    return error.item()
