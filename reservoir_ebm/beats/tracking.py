"""From the evidence of one heart to its beats: the likeliest times, what each is, and draws."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch

from reservoir_ebm.beats import timing
from reservoir_ebm.beats.detection import Reader
from reservoir_ebm.beats.detector import FS, STEP, BeatClass, State
from reservoir_ebm.beats.lattice import DRAWS, uniforms_at
from reservoir_ebm.beats.pooling import SHORTEST, Evidence
from reservoir_ebm.beats.rhythm import BEAT_FEATURES, Rhythm, drawn
from reservoir_ebm.beats.spans import LIKELY, UnsureSpans
from reservoir_ebm.core.arrays import Array, Array32, Indices, Mask
from reservoir_ebm.core.compiled import kernel
from reservoir_ebm.core.running import running_median, running_total
from reservoir_ebm.core.spans import samples_in

AROUND, FAR = 10, 100  # intervals on each side, which say what is usual


@dataclass(frozen=True)
class Track:
    """The beats of the evidence, and the spans between them that are `unsure`.

    `frames` are their likeliest places, and `spread` is the deviation of the draws about those.
    The `slots` from `edges[span]` on hold each span's draws, of which `agreement[span]` have as
    many beats as the likeliest way.
    """

    readers: Sequence[Reader]
    unsure: UnsureSpans
    frames: Array
    spread: Array
    slots: Array32
    edges: Indices
    agreement: Array

    @classmethod
    @torch.no_grad()
    def of(
        cls,
        rhythm: Rhythm,
        readers: Sequence[Reader],
        unsure: UnsureSpans,
        hints: Array32 | None = None,
    ) -> "Track":
        slots, edges = np.empty((DRAWS, 0), np.float32), np.zeros(1, np.int64)
        if len(unsure.spans):
            context = map(torch.from_numpy, (*unsure.context(), unsure.open))
            slots, edges, _ = drawn(unsure, rhythm.potentials(*context), hints)
        likeliest, spread, agreement = _likeliest(slots, edges)
        frames = np.r_[unsure.sure, likeliest]
        order = frames.argsort()[: np.isfinite(frames).sum()]
        spread = np.r_[np.zeros(len(unsure.sure)), spread][order]
        return cls(readers, unsure, frames[order], spread, slots, edges, agreement)

    @property
    def evidence(self) -> Evidence:
        return self.unsure.evidence

    @property
    def frame(self) -> float:
        return self.readers[0].frame

    def samples(self, frames: np.ndarray) -> Array:
        """From the evidence's frames to samples of the readers' signal."""
        origin = self.readers[0].origin
        return (frames.astype(np.float64) + self.evidence.first) * self.frame - origin

    @cached_property
    def masses(self) -> Array:
        """The chance, by the detector alone, that each beat is there."""
        times, masses = (np.r_[part, 0] for part in self.evidence.peaks)
        near = times[:-1].searchsorted(self.frames - SHORTEST / 3)
        close = np.abs(times[near] - self.frames) < SHORTEST / 3
        chances: Array = np.minimum(masses[near], 1) * close
        return chances

    @cached_property
    def seen(self) -> Mask:
        """Those that a lead shows; the rest are inferred."""
        return (self.masses > LIKELY) & ~self.evidence.blind[self.at]

    @cached_property
    def timing(self) -> timing.Timing:
        times, evidence = self.samples(self.frames), self.evidence
        if not len(times):
            return timing.Timing(times, times, times, 0.0)
        normal = evidence.classes[self.at // STEP, BeatClass.VENTRICULAR] < 0.5
        trust = evidence.trust[:, self.at] * self.seen
        readers = [self.readers[lead] for lead in evidence.leads]
        return timing.timed(readers, times, evidence.lags * self.frame, trust, normal)

    @cached_property
    def intervals(self) -> Array:
        """In frames: the one that ends in each beat. NaN for the first, and across a void."""
        before = np.r_[-np.inf, self.frames[:-1]][: len(self.frames)]
        broken = samples_in(self.unsure.voids, before, self.frames) > 0
        return np.where(broken, np.nan, np.diff(self.timing.times, prepend=np.nan) / self.frame)

    @cached_property
    def confidence(self) -> Array:
        """For the interval that ends in each beat: the share of draws with as many beats there."""
        spans, places = self.unsure.spans, self.frames - 1
        span = spans[:, 1].searchsorted(places)
        return np.where(
            np.r_[spans[:, 0], np.inf][span] < places, np.r_[self.agreement, 1][span], 1
        )

    def drawn(self, count: int, seed: int | None) -> Array:
        """(count, slots), in samples: draws that a `seed` picks, or else the first ones."""
        frames = self.slots[:count]
        if seed is not None:
            uniforms = uniforms_at(self.evidence.first + self.unsure.spans[:, 0], count, seed)
            rows = (DRAWS * uniforms).astype(np.int64).repeat(np.diff(self.edges), 0)
            frames = np.take_along_axis(self.slots, rows.T, 0)
        if not frames.size or not self.seen.any():
            return self.samples(frames)
        seen = self.frames[self.seen]  # such a beat has its time from the signal
        near = np.searchsorted((seen[1:] + seen[:-1]) / 2, frames)
        same = np.abs(seen[near] - frames) < SHORTEST / 3
        return np.where(same, self.timing.times[self.seen][near], self.samples(frames))

    def features(self) -> Array32:
        """(beats, BEAT_FEATURES): those of `rhythm_features`, and what the leads show."""
        evidence, at = self.evidence, self.at
        features = rhythm_features(self.intervals / FS)
        unseen, readable = ~evidence.seen, evidence.states[:, State.READABLE].repeat(STEP)
        totals = running_total(np.array([unseen, readable], np.float64))[:, np.r_[0, at]]
        signs = np.c_[
            np.ones(len(at)),
            np.full(len(at), evidence.is_pulse),
            evidence.classes[at // STEP, 1:],
            np.log(evidence.classes[at // STEP, 0] + 1e-3) / 3,
            evidence.states[at // STEP, : State.LEAD_OFF],
            np.log(1.01 - self.masses) / 2,
            np.log(1.02 - evidence.chance[at]) / 2,
            np.log(1.005 - self.timing.likeness) / 2,
            np.log1p(self.spread),
            np.log(1.02 - self.confidence) / 2,
            (np.diff(totals) / np.maximum(np.diff(at, prepend=0), 1)).T,
        ]
        features[:, -signs.shape[1] :] = signs
        return features

    @cached_property
    def at(self) -> Indices:
        """The nearest frame to each beat."""
        return np.rint(self.frames).astype(np.int64)


def rhythm_features(intervals_s: Array) -> Array32:
    """(beats, BEAT_FEATURES), from the intervals alone: the rest are 0, as for a list of beats."""
    logs = np.log(np.maximum(intervals_s, 0.05))
    usual = running_median(logs, AROUND)
    change = np.diff(logs, prepend=np.nan)
    unrest = running_median(np.abs(change), AROUND)
    own = [np.isnan(logs), usual, np.clip(3 * (logs - usual), -4, 4), np.arcsinh(change / 0.03) / 2]
    own.append(np.clip(3 * (usual - running_median(logs, FAR)), -4, 4))
    features = np.zeros((len(logs), BEAT_FEATURES), np.float32)
    features[:, : len(own) + 1] = np.nan_to_num([*own, np.log(unrest + 0.003) / 2 + 1.5]).T
    return features


def _likeliest(slots: Array32, edges: Indices) -> tuple[Array, Array, Array]:
    """Of the draws with the commonest count of beats in their span: each interquartile mean.

    The deviation about it comes next, and then each span's share of such draws.
    """
    if not slots.size:
        return np.empty(0), np.empty(0), np.ones(len(edges) - 1)
    counts = np.diff(running_total(np.isfinite(slots))[:, edges])
    modes = np.empty(counts.shape[1], np.int64)
    _modes(counts, modes)
    agreeing = counts == modes
    span = np.arange(len(modes)).repeat(np.diff(edges))
    ranked = np.sort(np.where(agreeing[:, span], slots, np.nan).T)
    count = agreeing.sum(0)[span, None]
    quartiles = np.take_along_axis(ranked, (count * np.linspace(0.25, 0.75, 9)).astype(int), 1)
    middles = quartiles.mean(1, dtype=np.float64)
    spread = np.sqrt(np.nansum((ranked - middles[:, None]) ** 2, 1) / count[:, 0])
    return middles, spread, agreeing.mean(0)


@kernel
def _modes(counts: Indices, modes: Indices) -> None:
    for span in range(len(modes)):
        most = 0
        for count in counts[:, span]:
            same = 0
            for other in counts[:, span]:
                same += other == count
            if same > most or (same == most and count < modes[span]):
                most, modes[span] = same, count
