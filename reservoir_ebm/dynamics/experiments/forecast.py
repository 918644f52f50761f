"""Closed-loop forecasts of runs that the model has not seen, and its long-term behaviour."""

from dataclasses import dataclass, replace
from statistics import median
from typing import Any, NamedTuple

from matplotlib.figure import Figure
from torch import Tensor

from reservoir_ebm import dynamics as dyn
from reservoir_ebm.core.bounds import bounds_of, out_of_bounds
from reservoir_ebm.dynamics.experiments.base import (
    SAMPLER,
    Experiment,
    Recipe,
    Result,
    Runs,
    SampledRecipe,
    panels,
)
from reservoir_ebm.dynamics.learning.loop import Loop
from reservoir_ebm.errors import InputError

_FREE_RUNS = 5
_LEAST_FREE_SAMPLES = 200
_DELAY = 10  # In samples, for the picture of the attractor.


class Task(NamedTuple):
    """One seed's data, each `(time, runs, inputs)`. A forecaster never sees `future`."""

    training: Tensor
    history: Tensor
    future: Tensor


@dataclass(frozen=True, kw_only=True)
class Forecasting(Experiment):
    """The first `scored_runs` are held out, and forecast over `horizon` from their `history`."""

    source: dyn.Source
    lyapunov_exponent: float
    threshold: float
    runs: Runs
    scored_runs: int
    history: float
    horizon: float

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.scored_runs >= self.runs.count:
            raise InputError("scored_runs must be below runs.count, to leave some to train on")

    def times(self) -> Tensor:
        duration = max(self.runs.duration, self.history + self.horizon + self.runs.dt)
        return dyn.time_grid(duration, self.runs.dt)

    def split(self, runs: Tensor) -> Task:
        held = self.scored_runs
        durations = self.runs.duration, self.history, self.horizon
        trained, known, ahead = (len(dyn.time_grid(time, self.runs.dt)) for time in durations)
        return Task(runs[:trained, held:], runs[:known, :held], runs[known:, :held][: ahead - 1])

    def tasks(self, seeds: range) -> list[Task]:
        starts = self.runs.starts(self.source, self.source.start, seeds, "forecast")
        points = dyn.solve(self.source.field, starts, self.times(), SAMPLER)
        return [self.split(runs) for runs in self.source.observe(points).unbind(1)]

    def score(self, forecast: Tensor, task: Task, stride: int = 1) -> Tensor:
        """The valid time, in Lyapunov times, of forecasts of every `stride`-th future sample."""
        truth, dt = task.future[stride - 1 :: stride], stride * self.runs.dt
        tolerance = self.threshold * task.training.flatten(0, -2).std(0).norm().item()
        return dyn.valid_time(forecast, truth, dt, tolerance) * self.lyapunov_exponent


@dataclass(frozen=True, kw_only=True)
class Forecast(Forecasting):
    recipe: Recipe
    free_run: float
    step: float | None = None

    def run(self, seeds: range) -> Result:
        if self.free_run < (least := _LEAST_FREE_SAMPLES * self.runs.dt):
            raise InputError(f"free_run must be {least:g} or more, to give Lyapunov exponents")
        rows: list[dict[str, Any]] = []
        for seed, task in zip(seeds, self.tasks(seeds), strict=True):
            model = self._fit(task, seed)
            forecast = model.forecast(task.history, self.runs.dt, self.horizon)
            valid = self.score(forecast, task)
            held = self.score(task.history[-1].expand_as(forecast), task)
            free = self._run_free(model, task)
            if not rows:
                first = self._draw(task, forecast, valid, free and free.path), model
            rows.append(
                {
                    "seed": seed,
                    "valid_lyapunov_times": valid.quantile(0.5).item(),
                    "persistence_lyapunov_times": held.quantile(0.5).item(),
                    "each_forecast": valid,
                    "diverged": free is None,
                    "lyapunov_exponents": free and free.exponents.mean(0).tolist(),
                }
            )
        spectra = [row["lyapunov_exponents"] for row in rows if not row["diverged"]]
        typical = [median(values) for values in zip(*spectra, strict=True)]
        medians = ("valid_lyapunov_times", "persistence_lyapunov_times")
        metrics = {
            **{name: median(row[name] for row in rows) for name in medians},
            "diverged": len(rows) - len(spectra),
            "largest_lyapunov_exponent": typical[0] if typical else None,
            "median_lyapunov_exponents": typical,
            "lyapunov_exponents": rows[0]["lyapunov_exponents"],
            "seeds": rows,
        }
        return Result(metrics, *first)

    def _fit(self, task: Task, seed: int) -> Loop:
        if isinstance(self.recipe, SampledRecipe):
            return self.recipe.fit_sampled(task.training, self.runs.dt, seed)
        solver = dyn.Solver("rk4", step=self.step or self.runs.dt)
        return replace(self.recipe.fit(task.training, self.runs.dt, seed), solver=solver)

    def _run_free(self, model: Loop, task: Task) -> dyn.FreeRun | None:
        """None if a run strays from the data."""
        try:
            free = model.free_run(task.history[:, :_FREE_RUNS], self.runs.dt, self.free_run)
        except dyn.BlowUpError:
            return None
        return None if out_of_bounds(free.path, bounds_of(task.training)).any() else free

    def _draw(self, task: Task, forecast: Tensor, valid: Tensor, free: Any) -> dict[str, Figure]:
        figure, (ax,) = panels("The forecast with the median valid time", width=9)
        typical = int(valid.median(0).indices)
        times = dyn.time_grid(len(forecast), 1)[1:] * self.runs.dt * self.lyapunov_exponent
        ax.plot(times, task.future[:, typical, 0], color="black", linewidth=1, label="true")
        ax.plot(times, forecast[:, typical, 0], color="tab:red", linewidth=1, label="forecast")
        ax.axvline(valid[typical], color="gray", linestyle=":", label="valid until")
        ax.set(xlabel="Lyapunov times", ylabel="observation")
        figure.legend(loc="outside lower center", ncols=3)

        outcome = "diverged" if free is None else f"free for {self.free_run:g} time units"
        portraits, axes = panels("The source, in delay coordinates", f"The closed loop, {outcome}")
        axes[1].sharex(axes[0])
        axes[1].sharey(axes[0])
        shown = (task.training[:, :20], free)
        for ax, series, colour in zip(axes, shown, ("black", "tab:red"), strict=True):
            ax.set(xlabel="ω(t)", ylabel=f"ω(t - {_DELAY * self.runs.dt:g})")
            if series is not None:
                ax.plot(series[_DELAY:, :, 0], series[:-_DELAY, :, 0], color=colour, linewidth=0.15)
        return {"forecast": figure, "attractor": portraits}
