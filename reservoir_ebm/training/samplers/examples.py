"""What samplers hand to the trainer."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Protocol

import numpy as np

from reservoir_ebm.core.arrays import Array, Mask, Spans
from reservoir_ebm.core.spans import mask_of
from reservoir_ebm.datasets.segments import Segment
from reservoir_ebm.datasets.splits import Split
from reservoir_ebm.evaluation.trial import Outcome, Trial, baseline
from reservoir_ebm.heads import Strip
from reservoir_ebm.heads.strip import MEASURED
from reservoir_ebm.imputation.lead import Lead
from reservoir_ebm.imputation.model import Model


@dataclass(frozen=True)
class Example:
    """A strip with gaps, and the truth on the same scale: the segment is `level + gain * truth`.

    With `context`, those gaps are filled first, and the strip's own are scored among the fills.
    """

    strip: Strip
    truth: Array
    level: float
    gain: float
    record: str
    start_s: float
    context: Spans | None = None

    @classmethod
    def hiding(cls, segment: Segment, hidden: Mask, part: slice) -> "Example":
        """A part of a segment, scaled as the imputer would: by what is left after hiding."""
        masked = np.where(hidden, np.nan, segment.signal)
        lead = Lead(masked, segment.fs, kind=segment.kind)
        scaled = lead.scaled(part.start, part.stop)
        truth = (segment.signal[part] - scaled.level) / scaled.gain
        level, gain = float(scaled.level.mean()), float(scaled.gain.mean())
        start_s = segment.start_s + part.start / segment.fs
        return cls(
            Strip.of(scaled.values, lead.model_fs), truth, level, gain, segment.name, start_s
        )

    @cached_property
    def trial(self) -> Trial:
        return self._trial_on(self.strip)

    @cached_property
    def baselines(self) -> dict[str, Outcome]:
        """As in the paper, AR(2) sees the window. The template sees all that a head may."""
        wider = self._trial_on(self.strip.wider) if self.strip.wider else self.trial
        trials = {"linear": self.trial, "ar2": self.trial, "template": wider}
        return {name: trial.run(baseline(name)) for name, trial in trials.items()}

    def shown_to(self, model: Model) -> Strip:
        if self.context is None:
            return self.strip
        fills = model.head.fill(model.reservoir, [replace(self.strip, gaps=self.context)], True)
        starts = self.context[:, 0].tolist()
        return self.strip.with_fills(zip(starts, (fill.values for fill in fills), strict=True))

    def _trial_on(self, strip: Strip) -> Trial:
        """In the segment's unit."""
        hidden = mask_of(strip.gaps, len(strip.values))
        lead = np.where(strip.source == MEASURED, strip.values, np.nan)
        lead[hidden] = self.truth[mask_of(self.strip.gaps, len(self.truth))]
        return Trial(self.level + self.gain * lead[:, None], strip.fs, hidden)


@dataclass(eq=False)
class Batch:
    """The reservoir is fixed, so a batch that comes again keeps its features."""

    examples: Sequence[Example]
    _features: Any = field(default=None, repr=False)

    @property
    def strips(self) -> list[Strip]:
        return [example.strip for example in self.examples]

    @property
    def truths(self) -> list[Array]:
        return [example.truth for example in self.examples]

    def features(self, model: Model) -> Any:
        if self._features is None:
            strips = [example.shown_to(model) for example in self.examples]
            self._features = model.head.encode(model.reservoir, strips)
        return self._features


class Sampler(Protocol):
    """Turns segments into batches. The same seed, stage and epoch give the same batches."""

    def setup(self, segments: Sequence[Segment], split: Split, seed: int) -> None: ...

    def count(self, stage: str) -> int:
        """The batches in one epoch."""

    def batch(self, stage: str, epoch: int, index: int) -> Batch: ...

    def validation_segments(self) -> list[Segment]:
        """The signal on which to calibrate."""
