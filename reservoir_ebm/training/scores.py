"""A model's fills of a batch, measured beside the baselines'."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import torch

from reservoir_ebm.core.arrays import Array
from reservoir_ebm.evaluation.baselines import ar2, linear
from reservoir_ebm.evaluation.metrics import gap_errors
from reservoir_ebm.heads import Completion
from reservoir_ebm.heads.strip import MEASURED
from reservoir_ebm.imputation.model import Model
from reservoir_ebm.training.samplers.examples import Example

KEPT_S = 1.3  # of signal on each side of a gap that is kept to be drawn


@dataclass(frozen=True)
class Scored:
    """An example with its completions. Errors are per gap, in the segment's unit."""

    example: Example
    completions: Sequence[Completion]

    @cached_property
    def filled(self) -> Array:
        strip = self.example.strip
        values = (completion.values for completion in self.completions)
        return strip.with_fills(zip(strip.gaps[:, 0].tolist(), values, strict=True)).values

    def errors(self, filled: Array | None = None) -> Array:
        example, filled = self.example, self.filled if filled is None else filled
        return abs(example.gain) * gap_errors(filled, example.truth, example.strip.gaps)

    def energies(self) -> Array:
        """Of each fill, on the scale that the model sees."""
        with torch.no_grad():
            return np.array(
                [
                    float(done.energy_of(torch.tensor(done.values)))
                    if done.energy_of
                    else done.energy
                    for done in self.completions
                ]
            )

    def risks(self) -> Array:
        """The head's doubt of each fill, in the segment's unit."""
        return abs(self.example.gain) * np.sqrt([done.energy for done in self.completions])

    def baselines(self) -> dict[str, Array]:
        strip = self.example.strip
        masked = np.where(strip.source == MEASURED, strip.values, np.nan)
        return {"linear": linear(masked, strip.fs), "ar2": ar2(masked, strip.fs)}

    def around(self, index: int) -> dict[str, Any]:
        """One gap and its surroundings in the segment's unit, as `runs.examples` draws them."""
        example, gap, fs = self.example, self.example.strip.gaps[index], self.example.strip.fs
        near = slice(max(0, gap[0] - round(KEPT_S * fs)), gap[1] + round(KEPT_S * fs))
        curves = {"truth": example.truth, "fill": self.filled} | self.baselines()
        kept = {name: example.level + example.gain * curve[near] for name, curve in curves.items()}
        return kept | {"gap": gap - near.start, "fs": fs}


def scored(examples: Iterable[Example], completions: Iterable[Completion]) -> list[Scored]:
    """Share a flat run of completions out among their examples."""
    rest = iter(completions)
    return [Scored(example, [next(rest) for _ in example.strip.gaps]) for example in examples]


def firing_rate(model: Model, results: Iterable[Scored]) -> float | None:
    """Spikes per neuron per step on these examples; None if the reservoir does not spike."""
    drives = (model.head.tensor(model.head.drive(result.example.strip))[None] for result in results)
    rates = [rate for rate in map(model.reservoir.firing_rate, drives) if rate is not None]
    return float(np.mean(rates)) if rates else None


def table(results: Iterable[Scored]) -> pd.DataFrame:
    """One row per gap. `gain` is the scale by which its example was divided."""
    parts = []
    for result in results:
        example, gaps = result.example, result.example.strip.gaps
        parts.append(
            {
                "record": [example.record] * len(gaps),
                "start_s": example.start_s + gaps[:, 0] / example.strip.fs,
                "length_s": np.diff(gaps)[:, 0] / example.strip.fs,
                "mae": result.errors(),
                **{f"mae_{name}": result.errors(each) for name, each in result.baselines().items()},
                "energy": result.energies(),
                "risk": result.risks(),
                "gain": [abs(example.gain)] * len(gaps),
            }
        )
    return pd.DataFrame({name: np.concatenate([part[name] for part in parts]) for name in parts[0]})
