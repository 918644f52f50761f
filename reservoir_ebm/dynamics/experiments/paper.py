"""§6 as written, with Figures 3 to 6, repeated over seeds."""

from dataclasses import dataclass
from typing import Any

import torch
from scipy.sparse.linalg import lsqr
from torch import Tensor

from reservoir_ebm import dynamics as dyn
from reservoir_ebm.core.seeds import random_stream
from reservoir_ebm.dynamics.experiments.base import Experiment, Target, over_seeds, spread
from reservoir_ebm.dynamics.experiments.figures import (
    draw_errors,
    draw_spectrum,
    orbit_figure,
    panels,
)
from reservoir_ebm.dynamics.experiments.run_folder import RunFolder


@dataclass(frozen=True, kw_only=True)
class PaperEmbedding(Experiment):
    repeats: int
    units: int
    neurons: int
    offset: float
    duration: float
    dt: float
    solver: dyn.Solver

    def run(self, seed: int, folder: RunFolder) -> dict[str, Any]:
        source, seeds = dyn.lorenz(), range(seed, seed + self.repeats)
        target = Target.of(source)
        draws = [dyn.paper_reservoir(self.units, seed=s) for s in seeds]
        together = dyn.LinearReservoir(*(torch.stack([getattr(r, m) for r in draws]) for m in "AC"))
        rest = together.initial_state(target.observation)
        start = target.point + self.offset * torch.eye(3, dtype=torch.float64)[0]
        times = dyn.time_grid(self.duration, self.dt)
        path = dyn.drive(source, together, times, start=start, state=rest, solver=self.solver)

        models = []
        scores: list[dict[str, Any]] = []
        for i, reservoir in enumerate(draws):
            models.append(
                self._fit(reservoir, path.states[:, i], path.observations[:, i], seeds[i])
            )
            smooth = dyn.smoothness_margin(reservoir, target.eigenvalues) > 0
            scores.append(
                target.errors(dyn.spectrum(models[i].jacobian(rest[i]))) | {"smooth": smooth}
            )
        folder.model(models[0])
        _draw_orbit(path, seeds, together.guaranteed_contraction(), folder)
        figure, axes = panels(f"Figure 6: spectrum, seed {seed}", "The same, over seeds")
        draw_spectrum(axes[0], scores[0]["eigenvalues"], target.eigenvalues)
        draw_errors(axes[1], seeds, scores, target.eigenvalues)
        folder.figure("figure6_eigenvalues", figure)
        return {
            **target.errors(scores[0]["eigenvalues"]),
            "true_eigenvalues": target.eigenvalues,
            "seeds_meeting_smoothness": sum(score["smooth"] for score in scores),
            "untrained": spread([target.errors(dyn.spectrum(-reservoir.A)) for reservoir in draws]),
            **over_seeds(seeds, scores, folder, "paper"),
        }

    def _fit(
        self, reservoir: dyn.LinearReservoir, states: Tensor, xi: Tensor, seed: int
    ) -> dyn.ClosedLoop:
        random = random_stream(seed, "paper features")
        alpha = random.uniform(-0.5, 0.5, (self.neurons, self.units))
        features = dyn.RandomFeatures(alpha, random.uniform(-0.5, 0.5, self.neurons), affine=False)
        weights = lsqr(features(states).numpy() / self.neurons, xi[:, 0].numpy(), damp=0)[0]
        return dyn.ClosedLoop(
            reservoir, dyn.Readout(features, weights[:, None] / self.neurons), states
        )


def _draw_orbit(path: dyn.Trajectory, seeds: range, rates: Tensor, folder: RunFolder) -> None:
    xi = path.observations[:, 0, 0]
    figure, (ax,) = panels("Figure 3: the observations", width=9)
    ax.plot(path.times, xi, color="0.8", linewidth=0.5, zorder=0)
    ax.scatter(path.times, xi, c=path.times, s=1)
    ax.set(xlabel="time", ylabel="ξ")
    folder.figure("figure3_observations", figure)
    source = {"Figure 4: the Lorenz system": path.points[:, 0]}
    folder.figure("figure4_source", orbit_figure(source, path.times, ("ξ", "υ", "ζ")))

    # One slow unit can smear the picture, so the draw that forgets fastest stands beside the first.
    orbits = {}
    for i in (0, int(rates.argmax())):
        states = path.states[:, i]
        components = torch.linalg.svd(states - states.mean(0), full_matrices=False).U[:, :3]
        title = f"Figure 5: states, seed {seeds[i]} (slowest rate {rates[i]:.2g})"
        orbits[title] = components / components.std(0)
    folder.figure("figure5_states", orbit_figure(orbits, path.times, ("PC 1", "PC 2", "PC 3")))
