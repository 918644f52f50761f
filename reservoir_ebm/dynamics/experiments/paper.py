"""§6 as written, with Figures 3 to 6, repeated over seeds."""

from dataclasses import dataclass

import torch
from matplotlib.figure import Figure
from scipy.sparse.linalg import lsqr
from torch import Tensor

from reservoir_ebm import dynamics as dyn
from reservoir_ebm.core.seeds import random_stream
from reservoir_ebm.dynamics.experiments.base import Experiment, Result, panels
from reservoir_ebm.dynamics.experiments.spectra import Target, summary


@dataclass(frozen=True, kw_only=True)
class PaperEmbedding(Experiment):
    units: int
    neurons: int
    offset: float
    duration: float
    dt: float
    solver: dyn.Solver

    def run(self, seeds: range) -> Result:
        source = dyn.lorenz()
        target = Target(source)
        draws = [dyn.paper_reservoir(self.units, seed=s) for s in seeds]
        together = dyn.LinearReservoir(*(torch.stack([getattr(r, m) for r in draws]) for m in "AC"))
        rest = together.initial_state(target.observation)
        start = target.point + self.offset * torch.eye(3, dtype=torch.float64)[0]
        times = dyn.time_grid(self.duration, self.dt)
        path = dyn.drive(source, together, times, start=start, state=rest, solver=self.solver)

        models, scores = [], []
        for i, reservoir in enumerate(draws):
            readout = self._fit(path.states[:, i], path.observations[:, i], seeds[i])
            models.append(dyn.ClosedLoop(reservoir, readout, path.states[:, i]))
            smooth = dyn.smoothness_margin(reservoir, target.eigenvalues) > 0
            learned = dyn.spectrum(models[i].jacobian(rest[i]))
            scores.append(target.score(learned) | {"smooth": smooth})
        metrics = target.metrics(seeds, scores) | {
            "seeds_meeting_smoothness": sum(score["smooth"] for score in scores),
            "untrained": summary([target.score(dyn.spectrum(-medium.A)) for medium in draws]),
        }
        del metrics["smooth"]
        figures = _draw(path, seeds, together.guaranteed_contraction())
        figures["figure6_eigenvalues"] = target.figure(seeds, {"Figure 6, over seeds": scores})
        return Result(metrics, figures, models[0])

    def _fit(self, states: Tensor, xi: Tensor, seed: int) -> dyn.Readout:
        random = random_stream(seed, "paper features")
        alpha = random.uniform(-0.5, 0.5, (self.neurons, self.units))
        features = dyn.RandomFeatures(alpha, random.uniform(-0.5, 0.5, self.neurons), affine=False)
        weights = lsqr(features(states).numpy() / self.neurons, xi[:, 0].numpy(), damp=0)[0]
        return dyn.Readout(features, weights[:, None] / self.neurons)


def _draw(path: dyn.Trajectory, seeds: range, rates: Tensor) -> dict[str, Figure]:
    xi = path.observations[:, 0, 0]
    observed, (ax,) = panels("Figure 3: the observations", width=9, xlabel="time", ylabel="ξ")
    ax.plot(path.times, xi, color="0.8", linewidth=0.5, zorder=0)
    ax.scatter(path.times, xi, c=path.times, s=1)

    # One slow unit can smear the picture, so the draw that forgets fastest stands beside the first.
    orbits = {"Figure 4: the Lorenz system": path.points[:, 0]}
    for i in (0, int(rates.argmax())):
        states = path.states[:, i] - path.states[:, i].mean(0)
        components = torch.linalg.svd(states, full_matrices=False).U[:, :3]
        title = f"Figure 5: states, seed {seeds[i]} (slowest rate {rates[i]:.2g})"
        orbits[title] = components / components.std(0)
    figure, axes = panels(*orbits, projection="3d")
    for ax, points in zip(axes, orbits.values(), strict=True):
        ax.plot(*points.T, color="0.6", linewidth=0.3)
        dots = ax.scatter(*points.T, c=path.times, s=1, depthshade=False)
    figure.colorbar(dots, ax=axes, label="time", shrink=0.6)
    return {"figure3_observations": observed, "figures4_5_orbits": figure}
