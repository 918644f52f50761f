"""Examples as users bring them: long strips at many rates, with fresh gaps of every kind."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.random import Generator

from reservoir_ebm.errors import InputError
from reservoir_ebm.evaluation.sources import Source
from reservoir_ebm.spans import Mask, mask_of, spans_of
from reservoir_ebm.training import masks
from reservoir_ebm.training.examples import Batch, Example
from reservoir_ebm.training.noise import Noise
from reservoir_ebm.training.splits import STAGES, Split, require_length

SHORT_S = (10.0, 30.0)
MOST_PACKETS = 250  # gaps in one strip; a longer strip costs a slow first pass


class Episodes:
    """`conf/sampler/episodes.yaml` explains each setting."""

    def __init__(
        self,
        *,
        gap: int | str,
        placement: str,
        noise: Noise,
        fs: float = 100.0,
        seconds: Sequence[float] = (70.0, 130.0),
        short_share: float = 0.12,
        packet_share: float = 0.18,
        flipped_share: float = 0.25,
        rates: Sequence[float] = (100, 128, 200, 250, 500, 1000),
        resampled_share: float = 0.3,
        gaps: int = 20,
        batch_size: int = 1,
        batches: Sequence[int] = (100, 30, 30),
    ) -> None:
        masks.check_gap(gap, placement)
        self.gap_s = gap / fs if isinstance(gap, int) else None
        if self.gap_s and self.gap_s > masks.LONGEST_S:
            raise InputError(
                f"gap={gap} does not fit a training strip; give at most {masks.LONGEST_S * fs:.0f}"
            )
        self.placement, self.noise, self.seconds, self.rates = placement, noise, seconds, rates
        self.short_share, self.packet_share = short_share, packet_share
        self.flipped_share, self.resampled_share = flipped_share, resampled_share
        self.gaps, self.batch_size, self.batches = gaps, batch_size, batches

    def setup(self, sources: Sequence[Source], split: Split, seed: int) -> None:
        if split.by == "random":
            raise InputError("split.by=random deals windows; long strips need time or record")
        self.parts = split.sources([source.detected(source.fs) for source in sources])
        require_length(self.parts, SHORT_S[0])
        self.stretches = {
            stage: intact_stretches(self.parts[stage], SHORT_S[0]) for stage in STAGES
        }
        for stage, stretches in self.stretches.items():
            if not stretches:
                raise InputError(
                    f"the {stage} split has no {SHORT_S[0]:g} s without missing samples"
                )
            if self.placement != "random" and not any(len(each.beats) for each in stretches):
                raise InputError(f"no beats were found in the {stage} split; check the lead")
        self.seeds = {"train": seed, "val": split.seed, "test": split.seed}

    def count(self, stage: str) -> int:
        return self.batches[STAGES.index(stage)]

    def batch(self, stage: str, epoch: int, index: int) -> Batch:
        key = [self.seeds[stage], STAGES.index(stage), epoch if stage == "train" else 0, index]
        rng = np.random.default_rng(key)
        return Batch([self._example(stage, rng) for _ in range(self.batch_size)])

    def validation_sources(self) -> list[Source]:
        return self.parts["val"]

    def _example(self, stage: str, rng: Generator) -> Example:
        short = rng.random() < self.short_share
        shortest, longest = SHORT_S if short else self.seconds
        seconds = rng.uniform(shortest, longest)
        source, beats_s = excerpt(self.stretches[stage], seconds, rng)
        source = replace(source, leads=source.leads[:, :1])
        if rng.random() < self.resampled_share:
            source = source.resampled(float(rng.choice(self.rates)))
        beats = np.round(beats_s * source.fs).astype(np.int64)
        source = self.noise.added_to(source, stage, rng)
        if stage == "train":  # the same samples at another rate are a faster or a slower heart
            source = replace(source, fs=max(source.fs * masks.log_uniform(rng, 0.85, 1.2), 99.0))
        dense = self.gap_s is None and rng.random() < self.packet_share
        hidden = self._hidden(source, beats, dense, rng)
        example = Example.hiding(source.cut(0, len(hidden)), hidden, slice(0, len(hidden)))
        strip, truth, gain = example.strip, example.truth, example.gain
        if rng.random() < self.flipped_share:
            strip, truth, gain = replace(strip, values=-strip.values), -truth, -gain
        again = rng.random() < (0.65 if dense else 0.3 * short)
        scored = np.sort(rng.permutation(len(strip.gaps))[: self.gaps])
        strip, context = replace(strip, gaps=strip.gaps[scored]), strip.gaps if again else None
        return replace(example, strip=strip, truth=truth, gain=gain, context=context)

    def _hidden(self, source: Source, beats: np.ndarray, dense: bool, rng: Generator) -> Mask:
        size, fs = len(source.leads), source.fs
        if dense:
            hidden = masks.packets(size, fs, rng)
            gaps = spans_of(hidden)[:MOST_PACKETS]
            return mask_of(gaps, max(gaps[-1, 1], min(size, round(SHORT_S[0] * fs))))
        length_s = self.gap_s or masks.any_length_s(rng, fs)
        hidden = masks.scattered(size, fs, beats, length_s, self.placement, rng)
        return masks.with_an_end(hidden, fs, length_s, rng) if rng.random() < 0.2 else hidden


def intact_stretches(sources: Sequence[Source], seconds: float) -> list[Source]:
    """The parts of the sources that last this long with no missing sample, and are not flat."""
    return [
        source.cut(first, last)
        for source in sources
        for first, last in spans_of(~np.isnan(source.signal)).tolist()
        if last - first >= seconds * source.fs and np.ptp(source.signal[first:last]) > 0
    ]


def excerpt(sources: Sequence[Source], seconds: float, rng: Generator) -> tuple[Source, np.ndarray]:
    """Up to `seconds` from anywhere in the sources, and its beats in seconds from its start."""
    lengths = np.array([source.seconds for source in sources])
    source = sources[rng.choice(len(sources), p=lengths / lengths.sum())]
    size = min(round(seconds * source.fs), len(source.leads))
    first = int(rng.integers(len(source.leads) - size + 1))
    beats = source.beats[(source.beats >= first) & (source.beats < first + size)]
    return source.cut(first, first + size), (beats - first) / source.fs
