"""Theorem 5.2 for h = cos(θ·x), θ ~ N(0, I) and weights 1, where u and σ² have closed forms."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import stats

from reservoir_ebm import dynamics as dyn
from reservoir_ebm.core.seeds import random_stream
from reservoir_ebm.dynamics.experiments.base import Experiment, Result, panels
from reservoir_ebm.dynamics.tensors import tensor
from reservoir_ebm.errors import InputError


@dataclass(frozen=True, kw_only=True)
class CentralLimit(Experiment):
    point: list[Any]
    widths: list[int]
    trials: int

    def run(self, seeds: range) -> Result:
        x, widths = tensor(self.point, "point").ravel(), sorted(set(self.widths))
        if len(widths) < 2 or self.trials < 10 or not x.any():
            raise InputError("give two or more widths, ten or more trials, and a nonzero point")
        squared = x.square().sum().item()
        u = math.exp(-squared / 2)
        variance = math.expm1(-squared) ** 2 / 2  # (1 + exp(-2|x|²))/2 - u², without cancellation
        random = random_stream(seeds[0], "central limit")

        def network(width: int) -> dyn.Readout:
            weights = random.normal(size=(width, len(x)))
            neurons = dyn.RandomFeatures(weights, np.zeros(width), "cos", affine=False)
            return dyn.Readout(neurons, np.full((width, 1), 1 / width))

        errors = np.array([[u - network(d)(x).item() for _ in range(self.trials)] for d in widths])
        variances = np.mean(errors**2, axis=1)
        line = stats.linregress(np.log(widths), np.log(variances))
        standard = errors[-1] / math.sqrt(variance / widths[-1])

        figure, (fall, shape) = panels(
            f"Variance of the error: slope {line.slope:.3f}", f"The error at D = {widths[-1]}"
        )
        fall.loglog(widths, variances, "o", label=f"{self.trials} networks")
        fall.loglog(widths, variance / np.array(widths), color="black", label="σ²/D")
        fall.set(xlabel="neurons, D", ylabel="variance")
        grid = np.linspace(-4, 4, 200)
        shape.hist(standard, bins=40, density=True, label="measured")
        shape.plot(grid, stats.norm.pdf(grid), color="black", label="N(0, 1)")
        shape.set(xlabel="error / (σ/√D)", ylabel="density")
        fall.legend()
        shape.legend()
        metrics = {
            "slope": line.slope,
            "normality_p_value": stats.kstest(standard, "norm").pvalue,
            "skewness": stats.skew(standard),
            "excess_kurtosis": stats.kurtosis(standard),
            "widths": widths,
            "variances": variances.tolist(),
            "predicted_variances": [variance / width for width in widths],
        }
        return Result(metrics, {"central_limit": figure}, network(widths[-1]))
