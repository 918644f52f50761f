"""Scoring and drawing learned eigenvalues, against those at a source's first fixed point."""

from typing import Any

import torch
from matplotlib.figure import Figure
from torch import Tensor

from reservoir_ebm import dynamics as dyn
from reservoir_ebm.dynamics.experiments.base import panels
from reservoir_ebm.errors import InputError

Score = dict[str, Any]


class Target:
    def __init__(self, source: dyn.Source) -> None:
        if source.fixed_points is None:
            raise InputError("this experiment needs a source that lists its fixed_points")
        self.point: Tensor = source.fixed_points[0]
        self.observation = source.observe(self.point)
        self.eigenvalues = dyn.spectrum(dyn.jacobian(source.field, self.point))

    def nearest(self, candidates: list[Any], reach: float) -> Score:
        """Score the learned fixed point nearest to this one; all None if none is within reach."""
        gaps = [(c.observation - self.observation).norm().item() for c in candidates]
        if min(gaps, default=torch.inf) > reach:
            return dict.fromkeys(("eigenvalues", "eigenvalue_errors", "max_eigenvalue_error"))
        return self.score(candidates[gaps.index(min(gaps))].eigenvalues)

    def score(self, learned: Tensor) -> Score:
        errors = dyn.eigenvalue_errors(learned, self.eigenvalues)
        worst = errors.max().item()
        return {"eigenvalues": learned, "eigenvalue_errors": errors, "max_eigenvalue_error": worst}

    def metrics(self, seeds: range, scores: list[Score]) -> dict[str, Any]:
        rows = [{"seed": seed, **score} for seed, score in zip(seeds, scores, strict=True)]
        every = {"summary": summary(scores), "seeds": rows}
        return scores[0] | {"true_eigenvalues": self.eigenvalues} | every

    def figure(self, seeds: range, results: dict[str, list[Score]]) -> Figure:
        """The first spectrum, and each seed's errors in each of the titled `results`."""
        figure, (plane, *axes) = panels(f"Spectrum, seed {seeds[0]}", *results)
        if (learned := next(iter(results.values()))[0]["eigenvalues"]) is not None:
            plane.plot(learned.real, learned.imag, "o", color="tab:red", alpha=0.7, label="learned")
        plane.plot(self.eigenvalues.real, self.eigenvalues.imag, "x", markersize=12, label="true")
        plane.set(xlabel="real part", ylabel="imaginary part")
        plane.legend(loc="upper left")
        for ax, scores in zip(axes, results.values(), strict=True):
            self.draw(ax, seeds, [score["eigenvalue_errors"] for score in scores], "o")
            ax.set(xlabel="seed", ylabel="eigenvalue error")
            ax.locator_params(axis="x", integer=True, min_n_ticks=1)
        return figure

    def draw(
        self, ax: Any, x: Any, errors: list[Tensor | None], style: str, note: str = ""
    ) -> None:
        """Each true eigenvalue's error against `x`; one of a conjugate pair stands for both."""
        for index, value in enumerate(self.eigenvalues.tolist()):
            if value.imag >= 0:
                label = f"{value.real:.3f}" + (f" ± {value.imag:.3f}i" if value.imag else "") + note
                y = [torch.nan if row is None else row[index] for row in errors]
                ax.plot(x, y, style, color=f"C{index}", label=label)
        if any(row is not None for row in errors):
            ax.set_yscale("log")
        ax.margins(y=0.25)
        ax.legend(fontsize=8)


def summary(scores: list[Score]) -> dict[str, Any]:
    """Each true eigenvalue's median and worst error, over the seeds that found the fixed point."""
    found = [s["eigenvalue_errors"] for s in scores if s["eigenvalue_errors"] is not None]
    return {
        "not_found": len(scores) - len(found),
        "median_errors": torch.stack(found).quantile(0.5, dim=0) if found else None,
        "worst_errors": torch.stack(found).amax(0) if found else None,
    }
