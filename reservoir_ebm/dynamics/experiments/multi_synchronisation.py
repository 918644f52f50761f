"""§3, with Figures 1 and 2: four synchronisations at once, and the coupling that ends them."""

from dataclasses import dataclass

import numpy as np
import torch
from matplotlib.figure import Figure
from torch import Tensor

from reservoir_ebm import dynamics as dyn
from reservoir_ebm.dynamics.experiments.base import Experiment, Result, panels
from reservoir_ebm.errors import InputError

_STARTS = [[0.5, 0.5], [-0.5, 0.5], [0.5, -0.5], [-0.5, -0.5]]
_SOLVER = dyn.Solver(rtol=1e-8, atol=1e-8)
_GRID = 101


@dataclass(frozen=True, kw_only=True)
class MultiSynchronisation(Experiment):
    coupling: float
    duration: float
    washout: float
    dt: float
    largest_coupling: float

    def run(self, seeds: range) -> Result:
        reservoir, times = dyn.SineReservoir(self.coupling), dyn.time_grid(self.duration, self.dt)
        if self.washout >= times[-1]:
            raise InputError(f"washout, {self.washout}, must be below duration, {self.duration}")
        path = dyn.drive(dyn.circle(), reservoir, times, state=_STARTS, solver=_SOLVER)
        settled = path.states[times > self.washout]
        cells = path.states.floor()
        confined = (cells == cells[0]).all(0).all(-1)

        couplings = torch.linspace(0, self.largest_coupling, _GRID, dtype=torch.float64)
        slips = self._slips(couplings)
        limit = self._limit(couplings, slips)
        metrics = {
            "synchronisations": int(confined.sum()),
            "ranges": torch.stack(settled.aminmax(dim=0), -1),
            "contraction_rate": reservoir.guaranteed_contraction(),
            "confinement_ends_at": limit,
        }
        return Result(metrics, self._draw(path, couplings, slips, limit), reservoir)

    def _slips(self, couplings: Tensor) -> Tensor:
        """How many unit cells from its own the state gets, for each coupling."""
        times = dyn.time_grid(self.duration, self.duration / 100)
        path = dyn.drive(dyn.circle(), dyn.SineReservoir(couplings), times, solver=_SOLVER)
        return path.states.floor().abs().amax((0, -1))

    def _limit(self, couplings: Tensor, slips: Tensor) -> float | None:
        """The least coupling that slips, on a finer grid around the first that did."""
        if not slips.any():
            return None
        first = int(slips.nonzero()[0])
        finer = torch.linspace(couplings[first - 1], couplings[first], _GRID, dtype=torch.float64)
        return finer[int((self._slips(finer) == 0).sum().clamp(max=_GRID - 1))].item()

    def _draw(
        self, path: dyn.Trajectory, couplings: Tensor, slips: Tensor, limit: float | None
    ) -> dict[str, Figure]:
        late = path.times > self.washout
        first, (ax,) = panels("Figure 1: the observations", width=9)
        ax.plot(path.times[~late], path.observations[~late, 0], label="washout")
        ax.plot(path.times[late], path.observations[late, 0], label="synchronised")
        ax.set(xlabel="time", ylabel="u")
        first.legend(loc="outside lower center", ncols=2)

        figure, (plane, sweep) = panels(
            f"Figure 2: states at λ = {self.coupling:g}, on the field at λ = 0", "Confinement"
        )
        x, y = np.meshgrid(*[np.linspace(-1, 1, 25)] * 2)
        plane.quiver(x, y, np.sin(2 * np.pi * x), np.sin(2 * np.pi * y), color="0.7")
        phase = path.times[late] % (2 * np.pi)
        for states in path.states[late].unbind(1):
            dots = plane.scatter(*states.T, c=phase, s=1, cmap="twilight")
        plane.set(xlabel="x", ylabel="y")
        figure.colorbar(dots, ax=plane, label="time, modulo 2π")
        sweep.plot(couplings, slips, ".-")
        if limit is not None:
            sweep.axvline(limit, color="gray", linestyle=":", label=f"ends at λ = {limit:.3f}")
            sweep.legend()
        sweep.set(xlabel="λ", ylabel=f"cells slipped by t = {self.duration:g}")
        return {"figure1_observations": first, "figure2_synchronisations": figure}
