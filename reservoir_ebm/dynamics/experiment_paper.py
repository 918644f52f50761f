"""§6 as written, with Figures 3 to 6, repeated over seeds."""

from dataclasses import dataclass
from typing import Any

import torch
from scipy.sparse.linalg import lsqr
from torch import Tensor

from reservoir_ebm.dynamics.arrays import random_stream
from reservoir_ebm.dynamics.closed_loop import ClosedLoop
from reservoir_ebm.dynamics.conditions import smoothness_margin
from reservoir_ebm.dynamics.experiment import Experiment, Target, over_seeds, spread
from reservoir_ebm.dynamics.figures import draw_errors, draw_spectrum, orbit_figure, panels
from reservoir_ebm.dynamics.integrate import Solver, Trajectory, drive, time_grid
from reservoir_ebm.dynamics.readouts import RandomFeatures, Readout
from reservoir_ebm.dynamics.reservoirs import LinearReservoir, paper_reservoir
from reservoir_ebm.dynamics.run_folder import RunFolder
from reservoir_ebm.dynamics.sources import lorenz
from reservoir_ebm.dynamics.stability import spectrum


@dataclass(frozen=True, kw_only=True)
class PaperEmbedding(Experiment):
    repeats: int
    units: int
    neurons: int
    offset: float
    duration: float
    dt: float
    solver: Solver

    def run(self, seed: int, folder: RunFolder) -> dict[str, Any]:
        source, seeds = lorenz(), range(seed, seed + self.repeats)
        target = Target.of(source)
        draws = [paper_reservoir(self.units, seed=s) for s in seeds]
        together = LinearReservoir(*(torch.stack([getattr(r, m) for r in draws]) for m in "AC"))
        rest = together.initial_state(target.observation)
        start = target.point + self.offset * torch.eye(3, dtype=torch.float64)[0]
        times = time_grid(self.duration, self.dt)
        path = drive(source, together, times, start=start, state=rest, solver=self.solver)

        models = []
        scores: list[dict[str, Any]] = []
        for i, reservoir in enumerate(draws):
            models.append(
                self._fit(reservoir, path.states[:, i], path.observations[:, i], seeds[i])
            )
            smooth = smoothness_margin(reservoir, target.eigenvalues) > 0
            scores.append(target.errors(spectrum(models[i].jacobian(rest[i]))) | {"smooth": smooth})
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
            "untrained": spread([target.errors(spectrum(-reservoir.A)) for reservoir in draws]),
            **over_seeds(seeds, scores, folder, "paper"),
        }

    def _fit(self, reservoir: LinearReservoir, states: Tensor, xi: Tensor, seed: int) -> ClosedLoop:
        random = random_stream(seed, "paper features")
        alpha = random.uniform(-0.5, 0.5, (self.neurons, self.units))
        features = RandomFeatures(alpha, random.uniform(-0.5, 0.5, self.neurons), affine=False)
        weights = lsqr(features(states).numpy() / self.neurons, xi[:, 0].numpy(), damp=0)[0]
        return ClosedLoop(reservoir, Readout(features, weights[:, None] / self.neurons), states)


def _draw_orbit(path: Trajectory, seeds: range, rates: Tensor, folder: RunFolder) -> None:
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
