"""A model's fills of a batch, measured beside the baselines'."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import torch

from reservoir_ebm.core.arrays import Array
from reservoir_ebm.core.spans import mask_of
from reservoir_ebm.evaluation.baselines import BASELINES
from reservoir_ebm.evaluation.trial import Outcome, Trial, baseline, plain
from reservoir_ebm.heads import Completion, Strip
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
    def outcome(self) -> Outcome:
        """A head fills a whole batch at once, so its fills are made before they are asked for."""
        example, strip = self.example, self.example.strip
        values = (completion.values for completion in self.completions)
        filled = strip.with_fills(zip(strip.gaps[:, 0].tolist(), values, strict=True)).values
        return self._trial(strip).run(plain(lambda *_: example.level + example.gain * filled))

    @cached_property
    def baselines(self) -> dict[str, Outcome]:
        """As in the paper, AR(2) sees the window. The template sees all that a head may."""
        trials = dict.fromkeys(BASELINES, self.outcome.trial)
        if wider := self.example.strip.wider:
            trials["template"] = self._trial(wider)
        return {name: trials[name].run(baseline(name)) for name in BASELINES}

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

    def around(self, index: int) -> dict[str, Any]:
        """One gap and its surroundings in the segment's unit, as `runs.examples` draws them."""
        trial = self.outcome.trial
        gap, margin = trial.gaps[index], round(KEPT_S * trial.fs)
        near = slice(max(0, gap[0] - margin), gap[1] + margin)
        curves = {"truth": self.example.level + self.example.gain * self.example.truth}
        curves["fill"] = self.outcome.filled
        curves |= {name: self.baselines[name].filled for name in ("linear", "ar2")}
        kept = {name: curve[near] for name, curve in curves.items()}
        return kept | {"gap": gap - near.start, "fs": trial.fs}

    def _trial(self, strip: Strip) -> Trial:
        """On the example's strip or its wider one, in the segment's unit."""
        example, hidden = self.example, mask_of(strip.gaps, len(strip.values))
        lead = np.where(strip.source == MEASURED, strip.values, np.nan)
        lead[hidden] = example.truth[mask_of(example.strip.gaps, len(example.truth))]
        return Trial(example.level + example.gain * lead[:, None], strip.fs, hidden)


def scored(examples: Iterable[Example], completions: Iterable[Completion]) -> list[Scored]:
    """Share a flat run of completions out among their examples."""
    rest = iter(completions)
    return [Scored(example, [next(rest) for _ in example.strip.gaps]) for example in examples]


def errors_of(results: Iterable[Scored]) -> Array:
    return np.concatenate([result.outcome.errors for result in results])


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
                "mae": result.outcome.errors,
                **{f"mae_{name}": rival.errors for name, rival in result.baselines.items()},
                "energy": result.energies(),
                "risk": result.risks(),
                "gain": [abs(example.gain)] * len(gaps),
            }
        )
    return pd.DataFrame({name: np.concatenate([part[name] for part in parts]) for name in parts[0]})
