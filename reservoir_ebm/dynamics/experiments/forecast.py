"""Closed-loop forecasts of runs that the model has not seen, and its long-term behaviour."""

from dataclasses import dataclass
from statistics import median
from typing import Any

from torch import Tensor

from reservoir_ebm import dynamics as dyn
from reservoir_ebm.dynamics.experiments.base import Experiment, Recipe, Runs
from reservoir_ebm.dynamics.experiments.figures import panels
from reservoir_ebm.dynamics.experiments.run_folder import RunFolder
from reservoir_ebm.errors import InputError

_SEGMENT = 20  # Steps of the free run to each tangent map.


@dataclass(frozen=True, eq=False)
class Task:
    """One seed's data, each `(time, runs, inputs)`. A forecaster never sees `future`."""

    training: Tensor
    history: Tensor
    future: Tensor


@dataclass(frozen=True, kw_only=True)
class Forecast(Experiment):
    source: dyn.Source
    repeats: int
    lyapunov_exponent: float
    threshold: float
    runs: Runs
    scored_runs: int
    history: float
    recipe: Recipe
    free_run: float
    free_run_step: float
    forecast_step: float

    def tasks(self, seeds: range) -> list[Task]:
        known = round(self.history / self.runs.dt) + 1
        if self.scored_runs >= self.runs.count or self.history + self.runs.dt > self.runs.duration:
            raise InputError(
                "scored_runs must be below runs.count, and history below runs.duration, "
                "to leave something to train on and something to forecast"
            )
        points = self.runs.points(self.source, self.source.start, seeds, "forecast")
        held = self.scored_runs
        return [
            Task(runs[:, held:], runs[:known, :held], runs[known:, :held])
            for runs in self.source.observe(points).unbind(1)
        ]

    def score(self, forecast: Tensor, task: Task, stride: int = 1) -> Tensor:
        """The valid time, in Lyapunov times, of forecasts of every `stride`-th future sample."""
        truth, dt = task.future[stride - 1 :: stride], stride * self.runs.dt
        deviation = task.training.flatten(0, -2).std(0).norm().item()
        return (
            dyn.valid_time(forecast, truth, dt, self.threshold * deviation) * self.lyapunov_exponent
        )

    def run(self, seed: int, folder: RunFolder) -> dict[str, Any]:
        if self.free_run < (least := 10 * _SEGMENT * self.free_run_step):
            raise InputError(f"free_run must be {least:g} or more, to give Lyapunov exponents")
        seeds = range(seed, seed + self.repeats)
        rows: list[dict[str, Any]] = []
        for current, task in zip(seeds, self.tasks(seeds), strict=True):
            model = self.recipe.fit(task.training, self.runs.dt, current)
            forecast = self._forecast(model, task)
            valid = self.score(forecast, task)
            held = self.score(task.history[-1].expand_as(forecast), task)
            free, exponents = self._run_free(model, task)
            rows.append(
                {
                    "seed": current,
                    "valid_lyapunov_times": valid.quantile(0.5).item(),
                    "persistence_lyapunov_times": held.quantile(0.5).item(),
                    "each_forecast": valid,
                    "diverged": free is None,
                    "lyapunov_exponents": exponents,
                }
            )
            folder.scalar("valid_lyapunov_times", valid.quantile(0.5).item(), current)
            if current == seed:
                folder.model(model)
                self._draw(task, forecast, valid, free, folder)
        largest = [row["lyapunov_exponents"][0] for row in rows if not row["diverged"]]
        medians = ("valid_lyapunov_times", "persistence_lyapunov_times")
        return {
            **{name: median(row[name] for row in rows) for name in medians},
            "diverged": len(rows) - len(largest),
            "largest_lyapunov_exponent": median(largest) if largest else None,
            "lyapunov_exponents": rows[0]["lyapunov_exponents"],
            "seeds": rows,
        }

    def _forecast(self, model: dyn.ClosedLoop, task: Task) -> Tensor:
        horizon, solver = (
            len(task.future) * self.runs.dt,
            dyn.Solver("rk4", step=self.forecast_step),
        )
        try:
            return model.forecast(task.history, self.runs.dt, horizon, solver)
        except dyn.BlowUpError as error:
            raise dyn.BlowUpError(
                "a forecast blew up, so the learned system is unstable or the solver's step too "
                "long; raise experiment.recipe.jitter, or lower experiment.forecast_step"
            ) from error

    def _run_free(
        self, model: dyn.ClosedLoop, task: Task
    ) -> tuple[Tensor | None, list[float] | None]:
        """The observations and exponents of a long run; None if it strays far from the data."""
        start = model.synchronise(task.history[:, 0], self.runs.dt)
        solver = dyn.Solver("rk4", step=self.free_run_step)
        try:
            path = dyn.solve(model, start, dyn.time_grid(self.free_run, self.free_run_step), solver)
        except dyn.BlowUpError:
            return None, None
        seen = model.observations(path)
        low, high = task.training.flatten(0, -2).aminmax(dim=0)
        if ((seen - (low + high) / 2).abs() > 0.75 * (high - low)).any():
            return None, None
        interval = _SEGMENT * self.free_run_step
        return seen, dyn.lyapunov_exponents(model, path[::_SEGMENT], interval, solver).tolist()

    def _draw(
        self, task: Task, forecast: Tensor, valid: Tensor, free: Tensor | None, folder: RunFolder
    ) -> None:
        figure, (ax,) = panels("The forecast with the median valid time", width=9)
        typical = int(valid.median(0).indices)
        times = dyn.time_grid(len(forecast), 1)[1:] * self.runs.dt * self.lyapunov_exponent
        ax.plot(times, task.future[:, typical, 0], color="black", linewidth=1, label="true")
        ax.plot(times, forecast[:, typical, 0], color="tab:red", linewidth=1, label="forecast")
        ax.axvline(valid[typical], color="gray", linestyle=":", label="valid until")
        ax.set(xlabel="Lyapunov times", ylabel="observation")
        figure.legend(loc="outside lower center", ncols=3)
        folder.figure("forecast", figure)

        delay = self.free_run_step * _SEGMENT / 2
        outcome = "diverged" if free is None else f"free for {self.free_run:g} time units"
        figure, axes = panels("The source, in delay coordinates", f"The closed loop, {outcome}")
        axes[1].sharex(axes[0])
        axes[1].sharey(axes[0])
        shown = [(task.training[:, :20], self.runs.dt), (free, self.free_run_step)]
        for ax, (series, dt), colour in zip(axes, shown, ("black", "tab:red"), strict=True):
            ax.set(xlabel="ω(t)", ylabel=f"ω(t - {delay:g})")
            if series is not None:
                lag = max(1, round(delay / dt))
                ax.plot(series[lag:, ..., 0], series[:-lag, ..., 0], color=colour, linewidth=0.15)
        folder.figure("attractor", figure)
