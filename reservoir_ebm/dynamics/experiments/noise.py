"""Theorem 7.1: the states' covariance under white noise, and what noise does to the eigenvalues."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from reservoir_ebm import dynamics as dyn
from reservoir_ebm.core.seeds import random_stream
from reservoir_ebm.dynamics.experiments.base import (
    SAMPLER,
    Experiment,
    Recipe,
    Result,
    Runs,
    panels,
)
from reservoir_ebm.dynamics.experiments.spectra import Target, summary
from reservoir_ebm.errors import InputError

_STRIDE = 20


@dataclass(frozen=True, kw_only=True)
class NoisyObservations(Experiment):
    source: dyn.Source
    reservoir: Any  # Draws one from a seed.
    sigma: float
    paths: int
    duration: float
    dt: float
    sample_noise: list[float]
    bursts: Runs
    recipe: Recipe
    noisy_from: float
    noisy_recipe: Recipe

    def run(self, seeds: range) -> Result:
        levels, target = sorted(self.sample_noise), Target(self.source)
        reservoir = self.reservoir(seed=seeds[0])
        simulated = self._simulate(reservoir, seeds[0])
        predicted = dyn.stationary_covariance(reservoir, self.sigma)
        printed = self.sigma**2 * torch.linalg.inv(reservoir.A)
        runs = self.bursts.observed(self.source, target.point, seeds, "bursts")
        reach = runs.flatten(0, -2).std(0).norm().item()

        def fit(recipe: Recipe, level: float, seed: int) -> dyn.ClosedLoop:
            clean = runs[seeds.index(seed)]
            noise = random_stream(seed, "sample noise").normal(0, level, clean.shape)
            return recipe.fit(clean + torch.from_numpy(noise), self.bursts.dt, seed)

        def measure(recipe: Recipe, level: float) -> dict[str, Any]:
            scores = [target.nearest(fit(recipe, level, s).fixed_points(), reach) for s in seeds]
            return {"sample_noise": level, **summary(scores)}

        plain = [measure(self.recipe, level) for level in levels]
        growth = [
            measure(self.noisy_recipe, level) if level >= self.noisy_from else row
            for level, row in zip(levels, plain, strict=True)
        ]
        figure, (entries, errors) = panels("Entries of the covariance", "Eigenvalues under noise")
        entries.plot(predicted.ravel(), simulated.ravel(), "o", label="AS + SAᵀ = σ²CCᵀ")
        entries.plot(printed.ravel(), simulated.ravel(), "x", label="the paper's σ²A⁻¹")
        entries.axline((0, 0), slope=1, color="black", linewidth=0.7)
        entries.set(xlabel="predicted", ylabel="simulated")
        entries.legend(loc="lower right")
        for rows, style, note in ((growth, "o-", ""), (plain, ":", ", least squares only")):
            target.draw(errors, levels, [row["median_errors"] for row in rows], style, note)
        errors.set(xscale="log", xlabel="noise in each sample", ylabel="median error over seeds")
        metrics = {
            "covariance_error": (simulated - predicted).norm() / predicted.norm(),
            "paper_covariance_error": (simulated - printed).norm() / printed.norm(),
            "simulated_covariance": simulated,
            "predicted_covariance": predicted,
            "true_eigenvalues": target.eigenvalues,
            "eigenvalue_errors_by_noise": growth,
            "least_squares_errors_by_noise": plain,
        }
        return Result(metrics, {"noise": figure}, fit(self.recipe, levels[0], seeds[0]))

    def _simulate(self, reservoir: dyn.LinearReservoir, seed: int) -> Tensor:
        """The second moment of the noisy states about the synchronisation."""
        settled, times = reservoir.memory / 4, dyn.time_grid(self.duration, self.dt)
        late = times[::_STRIDE] > settled
        if not late.any():
            raise InputError(f"duration must pass the {settled:.3g} that the noise takes to settle")
        points = dyn.solve(self.source.field, self.source.start, times, SAMPLER)
        series = self.source.observe(points)
        noisy = dyn.drive_noisy(
            reservoir, series, self.dt, self.sigma, paths=self.paths, stride=_STRIDE, seed=seed
        )
        clean = dyn.drive_samples(reservoir, series, self.dt)[::_STRIDE, None]
        deviations = (noisy - clean)[late].flatten(0, 1)
        return deviations.T @ deviations / len(deviations)
