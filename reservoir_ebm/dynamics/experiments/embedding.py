"""The eigenvalues at a fixed point, learned from the observations alone."""

from dataclasses import asdict, dataclass, replace

from torch import Tensor

from reservoir_ebm import dynamics as dyn
from reservoir_ebm.dynamics.experiments.base import Experiment, Recipe, Result, Runs
from reservoir_ebm.dynamics.experiments.spectra import Score, Target


@dataclass(frozen=True, kw_only=True)
class Embedding(Experiment):
    """From short `bursts` near the fixed point, and again from one `trajectory` (None to skip)."""

    source: dyn.Source
    bursts: Runs
    recipe: Recipe
    trajectory: Runs | None
    trajectory_recipe: Recipe

    def run(self, seeds: range) -> Result:
        source, target = self.source, Target(self.source)
        runs = self.bursts.observed(source, target.point, seeds, "bursts")
        models = [self.recipe.fit(z, self.bursts.dt, s) for z, s in zip(runs, seeds, strict=True)]
        reach = runs.flatten(0, -2).std(0).norm().item()
        scores = [target.nearest(model.fixed_points(), reach) for model in models]
        results = {"From short runs near the fixed point": scores}
        metrics, medium = target.metrics(seeds, scores), models[0].reservoir
        met = dyn.check_conditions(replace(source, fixed_points=target.point), medium, duration=0)
        metrics["conditions"] = [asdict(condition) for condition in met]
        if self.trajectory:
            runs = self.trajectory.observed(source, source.start, seeds, "trajectory")
            dt = self.trajectory.dt
            scores = [self._estimate(target, z, dt, s) for z, s in zip(runs, seeds, strict=True)]
            results["From one trajectory on the attractor"] = scores
            metrics["one_trajectory"] = target.metrics(seeds, scores)
        return Result(metrics, {"eigenvalues": target.figure(seeds, results)}, models[0])

    def _estimate(self, target: Target, series: Tensor, dt: float, seed: int) -> Score:
        recipe = self.trajectory_recipe
        parts = recipe.parts(series.shape[-1], seed)
        found = dyn.estimate_fixed_points(series, dt, *parts, **recipe.options(seed))
        listed = [asdict(point) for point in found]
        return target.nearest(found, 0.1 * series.std().item()) | {"fixed_points": listed}
