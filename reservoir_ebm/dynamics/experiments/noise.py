"""Theorem 7.1: the states' covariance under white noise, and what noise does to the eigenvalues."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import Tensor

from reservoir_ebm import dynamics as dyn
from reservoir_ebm.core.seeds import random_stream
from reservoir_ebm.core.validation import check_float
from reservoir_ebm.dynamics.experiments.base import (
    SAMPLER,
    Experiment,
    Recipe,
    Runs,
    Target,
    spread,
)
from reservoir_ebm.dynamics.experiments.figures import eigenvalue_label, panels
from reservoir_ebm.dynamics.experiments.run_folder import RunFolder
from reservoir_ebm.errors import InputError

_STRIDE = 20


@dataclass(frozen=True, kw_only=True)
class NoisyObservations(Experiment):
    source: dyn.Source
    reservoir: partial
    sigma: float
    paths: int
    duration: float
    dt: float
    repeats: int
    sample_noise: list
    bursts: Runs
    recipe: Recipe
    noisy_from: float
    noisy_recipe: Recipe

    def run(self, seed: int, folder: RunFolder) -> dict[str, Any]:
        levels = sorted(check_float("sample_noise", x, positive=True) for x in self.sample_noise)
        if not levels:
            raise InputError("sample_noise must list one noise level or more")
        reservoir = self.reservoir(seed=seed)
        simulated = self._simulate(reservoir, seed)
        predicted = dyn.stationary_covariance(reservoir, self.sigma)
        printed = self.sigma**2 * torch.linalg.inv(reservoir.A)
        target = Target.of(self.source)
        seeds = range(seed, seed + self.repeats)
        runs = self.source.observe(self.bursts.points(self.source, target.point, seeds, "bursts"))
        plain = [self._errors(self.recipe, runs, level, seeds) for level in levels]
        growth = [
            self._errors(self.noisy_recipe, runs, level, seeds) if level >= self.noisy_from else row
            for level, row in zip(levels, plain, strict=True)
        ]
        folder.model(self._fit(self.recipe, runs[:, 0], levels[0], seed))

        figure, (entries, errors) = panels("Entries of the covariance", "Eigenvalues under noise")
        entries.plot(predicted.ravel(), simulated.ravel(), "o", label="AS + SAᵀ = σ²CCᵀ")
        entries.plot(printed.ravel(), simulated.ravel(), "x", label="the paper's σ²A⁻¹")
        entries.axline((0, 0), slope=1, color="black", linewidth=0.7)
        entries.set(xlabel="predicted", ylabel="simulated")
        entries.legend(loc="lower right")
        for step, row in enumerate(growth):
            if row["median_errors"] is not None:
                folder.scalar("eigenvalue_error", row["median_errors"].max(), step)
        _draw_growth(errors, growth, target, "o-", "")
        _draw_growth(errors, plain, target, ":", ", least squares only")
        errors.set(xlabel="noise in each sample", ylabel=f"median error over {self.repeats} seeds")
        errors.legend(fontsize=7, loc="lower right")
        folder.figure("noise", figure)
        return {
            "covariance_error": (simulated - predicted).norm() / predicted.norm(),
            "paper_covariance_error": (simulated - printed).norm() / printed.norm(),
            "simulated_covariance": simulated,
            "predicted_covariance": predicted,
            "true_eigenvalues": target.eigenvalues,
            "eigenvalue_errors_by_noise": growth,
            "least_squares_errors_by_noise": plain,
        }

    def _simulate(self, reservoir: dyn.LinearReservoir, seed: int) -> Tensor:
        """The second moment of the noisy states about the synchronisation."""
        settled, times = reservoir.memory / 4, dyn.time_grid(self.duration, self.dt)
        late = times[::_STRIDE] > settled
        if not late.any():
            raise InputError(f"duration must pass the {settled:.3g} that the noise takes to settle")
        series = self.source.observe(
            dyn.solve(self.source.field, self.source.start, times, SAMPLER)
        )
        noisy = dyn.drive_noisy(
            reservoir, series, self.dt, self.sigma, paths=self.paths, stride=_STRIDE, seed=seed
        )
        clean = dyn.drive_samples(reservoir, series, self.dt)[::_STRIDE, None]
        deviations = (noisy - clean)[late].flatten(0, 1)
        return deviations.T @ deviations / len(deviations)

    def _fit(self, recipe: Recipe, clean: Tensor, level: float, seed: int) -> dyn.ClosedLoop:
        noise = random_stream(seed, "sample noise").normal(0, level, clean.shape)
        return recipe.fit(clean + torch.from_numpy(noise), self.bursts.dt, seed)

    def _errors(self, recipe: Recipe, runs: Tensor, level: float, seeds: range) -> dict[str, Any]:
        target, reach = Target.of(self.source), runs.flatten(0, -2).std(0).norm().item()
        scores = [
            target.score(self._fit(recipe, clean, level, seed).fixed_points(), reach)
            for clean, seed in zip(runs.unbind(1), seeds, strict=True)
        ]
        return {"sample_noise": level, **spread(scores)}


def _draw_growth(
    ax: Any, rows: list[dict[str, Any]], target: Target, style: str, note: str
) -> None:
    found = [row for row in rows if row["median_errors"] is not None]
    noise = [row["sample_noise"] for row in found]
    for index, value in enumerate(target.eigenvalues.tolist()):
        if value.imag >= 0:
            medians = [row["median_errors"][index] for row in found]
            ax.loglog(
                noise, medians, style, color=f"C{index}", label=eigenvalue_label(value) + note
            )
