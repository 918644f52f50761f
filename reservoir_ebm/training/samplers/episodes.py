"""Examples as users bring them: long strips at many rates, with fresh gaps of every kind."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.random import Generator

from reservoir_ebm.core.arrays import Mask
from reservoir_ebm.core.gaps import MAX_GAP_S
from reservoir_ebm.core.spans import mask_of, spans_of
from reservoir_ebm.datasets import masks
from reservoir_ebm.datasets.noise import Noise
from reservoir_ebm.datasets.segments import Segment
from reservoir_ebm.datasets.splits import STAGES, Split, require_length
from reservoir_ebm.errors import InputError
from reservoir_ebm.training.samplers.examples import Batch, Example

SHORT_STRIP_S = (9.0, 30.0)
LENGTH_POWER, LEAST_KIND_SHARE = 0.7, 0.04
WATCH_RATES = (25, 32, 50, 64)
LOSS_SHARE = 0.1  # of strips lose samples where a real recording did, if `noise` knows of any
ISLAND_SHARE = 0.08  # of training strips keep a few samples inside their gaps
MOST_PACKETS = 250  # gaps in one strip; a longer strip costs a slow first pass


class EpisodeSampler:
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

    def setup(self, segments: Sequence[Segment], split: Split, seed: int) -> None:
        if split.by == "random":
            raise InputError("split.by=random deals windows; long strips need time or record")
        self.parts = split.segments([segment.detected(segment.fs) for segment in segments])
        if split.by == "time":
            require_length(self.parts, SHORT_STRIP_S[0])
        self.stretches = {
            stage: intact_stretches(self.parts[stage], SHORT_STRIP_S[0]) for stage in STAGES
        }
        for stage, stretches in self.stretches.items():
            if not stretches:
                raise InputError(
                    f"the {stage} split has no {SHORT_STRIP_S[0]:g} s without missing samples"
                )
            kinds = {each.kind for each in stretches}
            if self.placement == "r_peak" and (none := [k.name for k in kinds if not k.beats]):
                raise InputError(f"{none[0]} has no beats to put gaps on; use placement=random")
            if (
                all(k.beats for k in kinds)
                and self.placement != "random"
                and not any(len(each.beats) for each in stretches)
            ):
                raise InputError(f"no beats were found in the {stage} split; check the lead")
        self.seeds = {"train": seed, "val": split.seed, "test": split.seed}

    def count(self, stage: str) -> int:
        return self.batches[STAGES.index(stage)]

    def batch(self, stage: str, epoch: int, index: int) -> Batch:
        key = [self.seeds[stage], STAGES.index(stage), epoch if stage == "train" else 0, index]
        rng = np.random.default_rng(key)
        return Batch(
            [self.example(self.stretches[stage], stage, rng) for _ in range(self.batch_size)]
        )

    def validation_segments(self) -> list[Segment]:
        return self.parts["val"]

    def example(self, stretches: Sequence[Segment], stage: str, rng: Generator) -> Example:
        short = rng.random() < self.short_share
        shortest, longest = SHORT_STRIP_S if short else self.seconds
        seconds = rng.uniform(shortest, longest)
        segment, beats_s = excerpt(stretches, seconds, rng)
        segment = segment.of_leads([0])
        if rng.random() < self.resampled_share:
            segment = segment.resampled(any_rate(segment, self.rates, rng))
        beats = np.round(beats_s * segment.fs).astype(np.int64)
        segment = self.noise.added_to(segment, stage, rng)
        if stage == "train":  # the same samples at another rate are a faster or a slower heart
            fs = segment.fs * masks.log_uniform(rng, 0.85, 1.2)
            segment = replace(segment, fs=max(fs, segment.kind.least_fs - 1))
        dense = self.gap_s is None and rng.random() < self.packet_share
        hidden = self._hidden(segment, beats, dense, stage, rng)
        example = Example.hiding(segment.cut(0, len(hidden)), hidden, slice(0, len(hidden)))
        strip, truth, gain = example.strip, example.truth, example.gain
        if rng.random() < self.flipped_share:
            strip, truth, gain = replace(strip, values=-strip.values), -truth, -gain
        again = rng.random() < (0.65 if dense else 0.3 * (segment.seconds <= SHORT_STRIP_S[1]))
        scored = np.sort(rng.permutation(len(strip.gaps))[: self.gaps])
        strip, context = replace(strip, gaps=strip.gaps[scored]), strip.gaps if again else None
        return replace(example, strip=strip, truth=truth, gain=gain, context=context)

    def _hidden(
        self, segment: Segment, beats: np.ndarray, dense: bool, stage: str, rng: Generator
    ) -> Mask:
        size, fs = len(segment.leads), segment.fs
        if dense:
            hidden = masks.packets(size, fs, rng)
            gaps = spans_of(hidden)[:MOST_PACKETS]
            return mask_of(gaps, max(gaps[-1, 1], min(size, round(SHORT_STRIP_S[0] * fs))))
        if (
            self.gap_s is None
            and (lost := real_losses(self.noise, segment, stage, rng)) is not None
        ):
            return lost
        longest_s = segment.kind.longest_alone_s * masks.LONGEST_S / MAX_GAP_S
        length_s = self.gap_s or masks.any_length_s(rng, fs, longest_s)
        hidden = masks.scattered(size, fs, beats, length_s, self.placement, rng)
        if stage == "train" and self.gap_s is None and rng.random() < ISLAND_SHARE:
            hidden = masks.with_islands(hidden, fs, beats, rng)
        return masks.with_an_end(hidden, fs, length_s, rng) if rng.random() < 0.2 else hidden


def any_rate(segment: Segment, rates: Sequence[float], rng: Generator) -> float:
    """One of `rates`, or as often, if its kind allows that, a watch's."""
    low = [rate for rate in WATCH_RATES if rate >= segment.kind.least_fs]
    return float(rng.choice(low if low and rng.random() < 0.5 else rates))


def real_losses(noise: Noise, segment: Segment, stage: str, rng: Generator) -> Mask | None:
    """Now and then, the gaps of a real recording that are short enough to fill."""
    size = len(segment.leads)
    lost = (
        noise.lost(size, segment.fs, stage, rng)
        if noise.losses and rng.random() < LOSS_SHARE
        else None
    )
    if lost is None:
        return None
    gaps = spans_of(lost)
    lost = mask_of(gaps[np.diff(gaps)[:, 0] <= masks.LONGEST_S * segment.fs], size)
    return lost if 0 < lost.mean() < 0.6 else None


def intact_stretches(segments: Sequence[Segment], seconds: float) -> list[Segment]:
    """The parts of the segments that last this long with no missing sample, and are not flat."""
    return [
        segment.cut(first, last)
        for segment in segments
        for first, last in spans_of(~np.isnan(segment.signal)).tolist()
        if last - first >= seconds * segment.fs and np.ptp(segment.signal[first:last]) > 0
    ]


def excerpt(
    segments: Sequence[Segment], seconds: float, rng: Generator
) -> tuple[Segment, np.ndarray]:
    """Up to `seconds` from one of the segments, and its beats in seconds from its start.

    A record's chance grows less than its length, however many leads of a kind it has, so
    that ten-second strips are seen beside day-long recordings.
    """
    akin = [each.kinds.count(each.kind.name) or each.leads.shape[1] for each in segments]
    weights = np.power([each.seconds for each in segments], LENGTH_POWER) / akin
    kinds = np.unique([each.kind.name for each in segments], return_inverse=True)[1]
    shares = np.bincount(kinds, weights) / weights.sum()
    weights *= np.maximum(LEAST_KIND_SHARE / shares, 1)[kinds]
    segment = segments[rng.choice(len(segments), p=weights / weights.sum())]
    size = min(round(seconds * segment.fs), len(segment.leads))
    first = int(rng.integers(len(segment.leads) - size + 1))
    beats = segment.beats[(segment.beats >= first) & (segment.beats < first + size)]
    return segment.cut(first, first + size), (beats - first) / segment.fs
