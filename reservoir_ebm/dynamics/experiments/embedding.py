"""The eigenvalues at a fixed point, learned from the observations alone."""

from dataclasses import asdict, dataclass
from typing import Any

from reservoir_ebm import dynamics as dyn
from reservoir_ebm.dynamics.experiments.base import Experiment, Recipe, Runs, Target, over_seeds
from reservoir_ebm.dynamics.experiments.figures import draw_errors, draw_spectrum, panels
from reservoir_ebm.dynamics.experiments.run_folder import RunFolder


@dataclass(frozen=True, kw_only=True)
class Embedding(Experiment):
    """From short `bursts` near the fixed point, and again from one `trajectory` (None to skip)."""

    source: dyn.Source
    repeats: int
    bursts: Runs
    recipe: Recipe
    trajectory: Runs | None
    trajectory_recipe: Recipe

    def run(self, seed: int, folder: RunFolder) -> dict[str, Any]:
        seeds, target = range(seed, seed + self.repeats), Target.of(self.source)
        runs = self.source.observe(self.bursts.points(self.source, target.point, seeds, "bursts"))
        models = [self.recipe.fit(runs[:, i], self.bursts.dt, s) for i, s in enumerate(seeds)]
        reach = runs.flatten(0, -2).std(0).norm().item()
        scores = [target.score(model.fixed_points(), reach) for model in models]
        report = dyn.check_conditions(
            self.source, models[0].reservoir, fixed_points=target.point, duration=0
        )
        folder.model(models[0])
        results = {"short runs near the fixed point": scores}
        metrics = {
            **scores[0],
            "true_eigenvalues": target.eigenvalues,
            "conditions": [asdict(condition) for condition in report.conditions],
            **over_seeds(seeds, scores, folder, "bursts"),
        }
        if self.trajectory is not None:
            single = self._from_one_trajectory(self.trajectory, target, seeds)
            results["one trajectory on the attractor"] = single
            metrics["one_trajectory"] = single[0] | over_seeds(seeds, single, folder, "trajectory")

        figure, axes = panels(f"Spectrum, seed {seed}", *(f"From {how}" for how in results))
        if scores[0]["eigenvalues"] is not None:
            draw_spectrum(axes[0], scores[0]["eigenvalues"], target.eigenvalues)
        for ax, table in zip(axes[1:], results.values(), strict=True):
            draw_errors(ax, seeds, table, target.eigenvalues)
        folder.figure("eigenvalues", figure)
        return metrics

    def _from_one_trajectory(
        self, runs: Runs, target: Target, seeds: range
    ) -> list[dict[str, Any]]:
        points = runs.points(self.source, self.source.start, seeds, "trajectory")
        scores, recipe = [], self.trajectory_recipe
        for series, seed in zip(self.source.observe(points).unbind(1), seeds, strict=True):
            parts = recipe.parts(series.shape[-1], seed)
            found = dyn.estimate_fixed_points(series, runs.dt, *parts, **recipe.options(seed))
            listed = [
                {key: getattr(point, key) for key in ("observation", "eigenvalues", "disagreement")}
                for point in found
            ]
            scores.append(target.score(found, 0.1 * series.std().item()) | {"fixed_points": listed})
        return scores
