"""A model's fills of examples, and what a run keeps of them. `docs/training.md` has the formats."""

import warnings
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from scipy.stats import spearmanr

from reservoir_ebm.core.arrays import Array
from reservoir_ebm.evaluation.metrics import auroc
from reservoir_ebm.evaluation.trial import Outcome
from reservoir_ebm.heads import Completion
from reservoir_ebm.heads.energy import EnergyOf
from reservoir_ebm.imputation.model import Model
from reservoir_ebm.imputation.result import Imputation
from reservoir_ebm.training.samplers.examples import Example

KEPT_S = 1.3  # of signal on each side of a gap that is kept to be drawn
SHOWN_STEPS = 256  # of a reservoir's activity
RATE_EXAMPLES = 16  # on which the firing rate is measured


@dataclass(frozen=True)
class Scored:
    """An example with each gap's completion and energy. Errors are in the segment's unit."""

    example: Example
    completions: Sequence[Completion]
    energies: Sequence[EnergyOf]

    @cached_property
    def outcome(self) -> Outcome:
        example, strip = self.example, self.example.strip
        values = (completion.values for completion in self.completions)
        filled = strip.with_fills(zip(strip.gaps[:, 0].tolist(), values, strict=True)).values
        signal = example.level + example.gain * filled[:, None]
        return Outcome(example.trial, Imputation(signal, strip.fs, []))

    def risks(self) -> Array:
        """The head's doubt of each fill, in the segment's unit."""
        return abs(self.example.gain) * np.sqrt([done.energy for done in self.completions])

    @torch.no_grad()
    def rows(self) -> Iterator[dict[str, Any]]:
        """For each gap. `gain` is the scale by which the example was divided."""
        example, fs = self.example, self.example.strip.fs
        for at, (start, stop) in enumerate(example.strip.gaps):
            yield {
                "record": example.record,
                "start_s": example.start_s + start / fs,
                "length_s": (stop - start) / fs,
                "mae": self.outcome.errors[at],
                **{f"mae_{name}": rival.errors[at] for name, rival in example.baselines.items()},
                "energy": float(self.energies[at](torch.tensor(self.completions[at].values))),
                "risk": self.risks()[at],
                "gain": abs(example.gain),
            }

    def around(self, index: int) -> dict[str, Any]:
        """One gap and its surroundings in the segment's unit, as `runs.examples` draws them."""
        example, trial = self.example, self.example.trial
        gap, margin = trial.gaps[index], round(KEPT_S * trial.fs)
        near = slice(max(0, gap[0] - margin), gap[1] + margin)
        curves = {name: example.baselines[name].filled for name in ("linear", "ar2")}
        curves |= {"truth": example.level + example.gain * example.truth}
        curves |= {"fill": self.outcome.filled}
        kept = {name: curve[near] for name, curve in curves.items()}
        return kept | {"gap": gap - near.start, "fs": trial.fs}

    def activity(self, model: Model) -> dict[str, Array]:
        """The start of the reservoir's `drive`, and its `states`."""
        drive = model.head.tensor(model.head.drive(self.example.strip))[:SHOWN_STEPS]
        states = model.reservoir(drive[None])[0]
        return {"drive": drive[:, 0].numpy(force=True), "states": states.numpy(force=True)}


def errors_of(results: Iterable[Scored]) -> Array:
    return np.concatenate([result.outcome.errors for result in results])


def firing_rate(model: Model, results: Iterable[Scored]) -> float | None:
    """Spikes per neuron per step on these examples; None if the reservoir does not spike."""
    drives = (model.head.tensor(model.head.drive(result.example.strip))[None] for result in results)
    rates = [rate for rate in map(model.reservoir.firing_rate, drives) if rate is not None]
    return float(np.mean(rates)) if rates else None


def metrics_of(model: Model, results: list[Scored], windows: pd.DataFrame) -> dict[str, Any]:
    """`windows` holds the results' rows."""
    with warnings.catch_warnings(action="ignore"):  # of a constant input, which gives NaN
        spearman = float(spearmanr(windows.risk, windows.mae).statistic)
    return {
        "n": len(windows),
        **{name: windows[name].mean() for name in windows.filter(regex="^mae").columns},
        "spearman": spearman,
        "auroc": auroc(windows.mae, windows.risk),
        "firing_rate": firing_rate(model, results[:RATE_EXAMPLES]),
    }


def save_examples(path: Path, model: Model, results: list[Scored]) -> None:
    """The best, the median and the worst fill, and the reservoir's activity on the first."""
    gaps = [(result, at) for result in results for at in range(len(result.completions))]
    order = errors_of(results).argsort(kind="stable")
    arrays: dict[str, Any] = results[0].activity(model)
    arrays["states"] = arrays["states"].astype(np.float16)
    for name, row in (("best", order[0]), ("median", order[len(order) // 2]), ("worst", order[-1])):
        result, at = gaps[row]
        arrays |= {f"{name}_{key}": value for key, value in result.around(at).items()}
    np.savez_compressed(path, **arrays)
