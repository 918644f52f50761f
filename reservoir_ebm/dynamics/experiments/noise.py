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

    def run(self, seed: int, folder: RunFolder) -> dict[str, Any]:
        levels = sorted(check_float("sample_noise", x, positive=True) for x in self.sample_noise)
        if not levels:
            raise InputError("sample_noise must list one noise level or more")
        reservoir = self.reservoir(seed=seed)
        simulated = self._simulate(reservoir, seed)
        predicted = dyn.stationary_covariance(reservoir, self.sigma)
        printed = self.sigma**2 * torch.linalg.inv(reservoir.A)
        target = Target.of(self.source)
        growth = self._errors(levels, target, range(seed, seed + self.repeats), folder)

        figure, (entries, errors) = panels("Entries of the covariance", "Eigenvalues under noise")
        entries.plot(predicted.ravel(), simulated.ravel(), "o", label="AS + SAᵀ = σ²CCᵀ")
        entries.plot(printed.ravel(), simulated.ravel(), "x", label="the paper's σ²A⁻¹")
        entries.axline((0, 0), slope=1, color="black", linewidth=0.7)
        entries.set(xlabel="predicted", ylabel="simulated")
        entries.legend(loc="lower right")
        found = [row for row in growth if row["median_errors"] is not None]
        for index, value in enumerate(target.eigenvalues.tolist()):
            if value.imag >= 0:
                medians = [row["median_errors"][index] for row in found]
                noise = [row["sample_noise"] for row in found]
                errors.loglog(noise, medians, "o-", label=eigenvalue_label(value))
        errors.set(xlabel="noise in each sample", ylabel=f"median error over {self.repeats} seeds")
        errors.legend()
        folder.figure("noise", figure)
        return {
            "covariance_error": (simulated - predicted).norm() / predicted.norm(),
            "paper_covariance_error": (simulated - printed).norm() / printed.norm(),
            "simulated_covariance": simulated,
            "predicted_covariance": predicted,
            "true_eigenvalues": target.eigenvalues,
            "eigenvalue_errors_by_noise": growth,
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

    def _errors(
        self, levels: list[float], target: Target, seeds: range, folder: RunFolder
    ) -> list[dict[str, Any]]:
        runs = self.source.observe(self.bursts.points(self.source, target.point, seeds, "bursts"))
        reach = runs.flatten(0, -2).std(0).norm().item()
        rows: list[dict[str, Any]] = []
        for level in levels:
            scores: list[dict[str, Any]] = []
            for clean, seed in zip(runs.unbind(1), seeds, strict=True):
                noise = random_stream(seed, "sample noise").normal(0, level, clean.shape)
                model = self.recipe.fit(clean + torch.from_numpy(noise), self.bursts.dt, seed)
                if not rows and not scores:
                    folder.model(model)
                scores.append(target.score(model.fixed_points(), reach))
            rows.append({"sample_noise": level, **spread(scores)})
            if rows[-1]["median_errors"] is not None:
                folder.scalar("eigenvalue_error", rows[-1]["median_errors"].max(), len(rows) - 1)
        return rows
