"""The ECG paper's examples: short windows at one rate, each with one gap that never moves."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from math import ceil

import numpy as np

from reservoir_ebm.core.arrays import Array, Mask
from reservoir_ebm.core.spans import mask_of
from reservoir_ebm.core.validation import check_choice, check_int
from reservoir_ebm.datasets.masks import centre_near, check_gap, log_uniform
from reservoir_ebm.datasets.noise import Noise
from reservoir_ebm.datasets.segments import Segment
from reservoir_ebm.datasets.splits import STAGES, Split, require_length
from reservoir_ebm.errors import InputError
from reservoir_ebm.training.samplers.episodes import SHORT_STRIP_S, EpisodeSampler, intact_stretches
from reservoir_ebm.training.samplers.examples import Batch, Example

MARGIN = 2  # samples that stay on each side of a gap
EPISODE_S = 15.0  # of training signal for each episode of an epoch, unless they are counted
AROUND_S = 12.0  # on each side of a window: it sets the scale, and is the `wider` strip


class WindowSampler:
    """`conf/sampler/windows.yaml` explains each setting.

    Gaps and noise follow the split's seed, not the run's, so all runs meet the same windows.
    """

    def __init__(
        self,
        *,
        gap: int | str,
        placement: str,
        noise: Noise,
        fs: float = 100.0,
        window: int = 256,
        stride: int = 128,
        batch_size: int = 64,
        scaling: str = "local",
        episodes: int | str = 0,
    ) -> None:
        check_gap(gap, placement)
        if isinstance(gap, int) and gap > window - 2 * MARGIN:
            raise InputError(
                f"gap={gap} does not fit the training window of {window} samples; "
                f"give at most {window - 2 * MARGIN}, or a larger window="
            )
        check_choice("sampler.scaling", scaling, ("local", "global"))
        self.gap, self.placement, self.noise, self.scaling = gap, placement, noise, scaling
        self.fs, self.window, self.stride, self.batch_size = fs, window, stride, batch_size
        self.episodes = None if episodes == "auto" else check_int("sampler.episodes", episodes, 0)

    def setup(self, segments: Sequence[Segment], split: Split, seed: int) -> None:
        self.seed, self.dealt = seed, split.by == "random"
        self.parts = split.segments([segment.detected(self.fs) for segment in segments])
        require_length(self.parts, self.window / self.fs)
        self.stretches = []  # for episodes, which need some seconds that are theirs alone
        if self.episodes != 0 and not self.dealt and self.scaling == "local":
            self.stretches = intact_stretches(self.parts["train"], SHORT_STRIP_S[0])
        wanted = STAGES[1:] if self.stretches else STAGES
        stages = STAGES[:1] if self.dealt else wanted
        self.examples = {stage: list(self._examples(stage, split.seed)) for stage in stages}
        if self.dealt and len(everything := self.examples["train"]) >= len(STAGES):
            dealt = split.deal(len(everything))
            self.examples = {stage: [everything[at] for at in dealt[stage]] for stage in STAGES}
        if empty := next((stage for stage in wanted if not self.examples.get(stage)), None):
            raise InputError(
                f"the {empty} split has no window: the records are too short, every window has "
                "missing samples, or no beat leaves room for the gap"
            )
        if self.scaling == "global":
            self._share_one_scale()
        self.batches = {}
        for stage, examples in self.examples.items():
            if stage == "train":
                order = np.random.default_rng(seed).permutation(len(examples))
                examples = [examples[at] for at in order]
            firsts = range(0, len(examples), self.batch_size)
            self.batches[stage] = [Batch(examples[at : at + self.batch_size]) for at in firsts]

    def count(self, stage: str) -> int:
        if stage in self.batches:
            return len(self.batches[stage])
        return self.episodes or ceil(sum(part.seconds for part in self.stretches) / EPISODE_S)

    def batch(self, stage: str, epoch: int, index: int) -> Batch:
        if stage not in self.batches:
            rng = np.random.default_rng([self.seed, epoch, index])
            strips = EpisodeSampler(
                gap=self.gap, placement=self.placement, noise=self.noise, fs=self.fs
            )
            return Batch([strips.example(self.stretches, stage, rng)])
        if stage == "train":
            index = np.random.default_rng([self.seed, epoch]).permutation(self.count(stage))[index]
        return self.batches[stage][index]

    def validation_segments(self) -> list[Segment]:
        if not self.dealt:
            return self.parts["val"]
        return [
            Segment(e.record, e.record, e.level + e.gain * e.truth[:, None], self.fs)
            for e in self.examples["val"]
        ]

    def _examples(self, stage: str, seed: int) -> Iterator[Example]:
        rng, around = np.random.default_rng([seed, STAGES.index(stage)]), round(AROUND_S * self.fs)
        for segment in self.parts[stage]:
            segment = replace(segment, leads=segment.leads[:, :1]).resampled(self.fs)
            if self.placement != "random" and not len(segment.beats):
                raise InputError(
                    f"no beats were found in the {stage} part of record {segment.name}; "
                    "check the lead, or use placement=random"
                )
            for first in range(0, len(segment.leads) - self.window + 1, self.stride):
                if np.isnan(segment.signal[first : first + self.window]).any():
                    continue
                if gap := self._gap(segment.beats - first, rng):
                    lead_in = min(first, around)
                    near = segment.cut(first - lead_in, first + self.window + around)
                    near = self.noise.added_to(near, stage, rng)
                    hidden = mask_of(np.add(gap, lead_in), len(near.leads))
                    yield _window_of(near, hidden, slice(lead_in, lead_in + self.window))

    def _gap(self, beats: np.ndarray, rng: np.random.Generator) -> tuple[int, int] | None:
        """On the beat nearest the window's middle, or anywhere; None if no beat leaves room."""
        mixed = round(log_uniform(rng, 2, self.window / 2))
        length = self.gap if isinstance(self.gap, int) else mixed
        low, high = MARGIN + length // 2, self.window - MARGIN - length + length // 2
        beats = beats[(beats >= low) & (beats <= high)]
        if self.placement == "r_peak" and not len(beats):
            return None
        spread = 0 if self.placement == "r_peak" else rng.uniform(-1, 1) * self.window / 5
        centre = centre_near(self.window / 2 + spread, beats, self.fs, self.placement, rng)
        start = min(max(centre, low), high) - length // 2
        return start, start + length

    def _share_one_scale(self) -> None:
        """As in the paper: every window keeps its own size, offset and polarity."""
        level, gain = np.median([(e.level, abs(e.gain)) for e in self.examples["train"]], 0)
        for examples in self.examples.values():
            examples[:] = [_rescaled(own, level, gain) for own in examples]


def _window_of(near: Segment, hidden: Mask, part: slice) -> Example:
    example = Example.hiding(near, hidden, part)
    wider = Example.hiding(near, hidden, slice(0, len(hidden))).strip
    wider = replace(wider, gaps=example.strip.gaps + part.start)
    return replace(example, strip=replace(example.strip, wider=wider))


def _rescaled(own: Example, level: float, gain: float) -> Example:
    def moved(values: Array) -> Array:
        return (own.level + own.gain * values - level) / gain

    wider = own.strip.wider and replace(own.strip.wider, values=moved(own.strip.wider.values))
    strip = replace(own.strip, values=moved(own.strip.values), wider=wider)
    return replace(own, strip=strip, truth=moved(own.truth), level=level, gain=gain)
