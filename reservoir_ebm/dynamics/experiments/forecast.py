"""Closed-loop forecasts of runs that the model has not seen, and its long-term behaviour."""

from dataclasses import dataclass, replace
from statistics import median
from typing import Any

from torch import Tensor

from reservoir_ebm import dynamics as dyn
from reservoir_ebm.dynamics.experiments.base import Experiment, Recipe, Runs, SampledRecipe
from reservoir_ebm.dynamics.experiments.figures import panels
from reservoir_ebm.dynamics.experiments.run_folder import RunFolder
from reservoir_ebm.dynamics.learning.series import bounds, out_of_bounds
from reservoir_ebm.errors import InputError

_FREE_RUNS = 5
_LEAST_FREE_SAMPLES = 200
_DELAY = 10  # In samples, for the picture of the attractor.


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
    horizon: float
    recipe: Recipe
    free_run: float
    step: float | None = None

    def tasks(self, seeds: range) -> list[Task]:
        if self.scored_runs >= self.runs.count:
            raise InputError("scored_runs must be below runs.count, to leave some to train on")
        trained, known, ahead = (
            len(dyn.time_grid(duration, self.runs.dt)) - 1
            for duration in (self.runs.duration, self.history, self.horizon)
        )
        longer = replace(self.runs, duration=max(trained, known + ahead) * self.runs.dt)
        points = longer.points(self.source, self.source.start, seeds, "forecast")
        held = self.scored_runs
        return [
            Task(
                runs[: trained + 1, held:],
                runs[: known + 1, :held],
                runs[known + 1 :, :held][:ahead],
            )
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
        if self.free_run < (least := _LEAST_FREE_SAMPLES * self.runs.dt):
            raise InputError(f"free_run must be {least:g} or more, to give Lyapunov exponents")
        seeds = range(seed, seed + self.repeats)
        rows: list[dict[str, Any]] = []
        for current, task in zip(seeds, self.tasks(seeds), strict=True):
            model, options = self._fit(task, current)
            forecast = model.forecast(task.history, self.runs.dt, self.horizon, **options)
            valid = self.score(forecast, task)
            held = self.score(task.history[-1].expand_as(forecast), task)
            free, exponents = self._run_free(model, task, options)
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
        spectra = [row["lyapunov_exponents"] for row in rows if not row["diverged"]]
        typical = [median(values) for values in zip(*spectra, strict=True)]
        medians = ("valid_lyapunov_times", "persistence_lyapunov_times")
        return {
            **{name: median(row[name] for row in rows) for name in medians},
            "diverged": len(rows) - len(spectra),
            "largest_lyapunov_exponent": typical[0] if typical else None,
            "median_lyapunov_exponents": typical,
            "lyapunov_exponents": rows[0]["lyapunov_exponents"],
            "seeds": rows,
        }

    def _fit(
        self, task: Task, seed: int
    ) -> tuple[dyn.ClosedLoop | dyn.SampledLoop, dict[str, Any]]:
        """The model, and the options for running it."""
        if isinstance(self.recipe, SampledRecipe):
            return self.recipe.fit_sampled(task.training, self.runs.dt, seed), {}
        solver = dyn.Solver("rk4", step=self.step or self.runs.dt)
        return self.recipe.fit(task.training, self.runs.dt, seed), {"solver": solver}

    def _run_free(
        self, model: dyn.ClosedLoop | dyn.SampledLoop, task: Task, options: dict[str, Any]
    ) -> tuple[Tensor | None, list[float] | None]:
        """The observations and mean exponents of long runs; None if one strays from the data."""
        history = task.history[:, :_FREE_RUNS]
        try:
            seen, exponents = model.free_run(history, self.runs.dt, self.free_run, **options)
        except dyn.BlowUpError:
            return None, None
        if out_of_bounds(seen, bounds(task.training)):
            return None, None
        return seen, exponents.mean(0).tolist()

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

        outcome = "diverged" if free is None else f"free for {self.free_run:g} time units"
        figure, axes = panels("The source, in delay coordinates", f"The closed loop, {outcome}")
        axes[1].sharex(axes[0])
        axes[1].sharey(axes[0])
        shown = (task.training[:, :20], free)
        for ax, series, colour in zip(axes, shown, ("black", "tab:red"), strict=True):
            ax.set(xlabel="ω(t)", ylabel=f"ω(t - {_DELAY * self.runs.dt:g})")
            if series is not None:
                ax.plot(series[_DELAY:, :, 0], series[:-_DELAY, :, 0], color=colour, linewidth=0.15)
        folder.figure("attractor", figure)
