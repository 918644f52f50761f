"""The Lightning module of the model of the rhythm, which learns from a detector's evidence."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional
from torch.nn.utils.rnn import pad_sequence

from reservoir_ebm.beats import lattice
from reservoir_ebm.beats.detection import Reader, read
from reservoir_ebm.beats.detector import FS, Detector
from reservoir_ebm.beats.pooling import SHORTEST, hearts
from reservoir_ebm.beats.rhythm import LONGEST, MOST_LOG_ODDS, Potentials, Rhythm, cues_of
from reservoir_ebm.beats.spans import UnsureSpans
from reservoir_ebm.beats.tracking import Track, rhythm_features
from reservoir_ebm.core.arrays import Array, Mask
from reservoir_ebm.core.gaps import MAX_GAP_S
from reservoir_ebm.core.spans import NO_SPANS, nearest, samples_in, spans_of
from reservoir_ebm.signals.kinds import KINDS
from reservoir_ebm.training.beats import labels
from reservoir_ebm.training.beats.chance import Dice
from reservoir_ebm.training.beats.labels import Example
from reservoir_ebm.training.beats.learner import Learner, among

SAME_BEAT = {False: 7.5, True: 15.0}  # frames, in an ECG and in a pulse
SAME_INTERVAL = {False: 2.8, True: 4.5}
CONTRASTED = 16  # draws


class Case(NamedTuple):
    example: Example
    reader: Reader
    unsure: UnsureSpans


def case_of(example: Example, detector: Detector) -> Case:
    kind = KINDS["ppg" if example.is_pulse else "ecg"]
    signal = np.where(example.seen, example.values, np.nan).astype(np.float32)
    reader = Reader(signal, FS, kind, NO_SPANS, detector=detector)
    (evidence,) = hearts(read([reader], *reader.extent), [kind])
    unsure = UnsureSpans.of(evidence, round(MAX_GAP_S * FS))
    return Case(replace(example, values=np.empty(0)), replace(reader, cache={}), unsure)


class RhythmModule(Learner):
    """The field learns to weigh the true beats above its own draws: maximum likelihood.

    The labeller learns from the beats that the field settles, and from lists of the true beats in
    which some are lost or added.
    """

    def __init__(
        self, network: dict[str, Any], optimizer: dict[str, Any], weights: dict[str, float]
    ) -> None:
        super().__init__(network, optimizer, weights)
        self.network = Rhythm(**network)

    def training_step(self, batch: Sequence[Case], index: int) -> Tensor:
        return self._loss(batch, "train", Dice(self.global_step))

    def validation_step(self, batch: Sequence[Case], index: int) -> None:
        self._loss(batch, "val", Dice(index))

    def transfer_batch_to_device(self, batch: Any, *_: Any, **__: Any) -> Any:
        return batch

    def _loss(self, batch: Sequence[Case], stage: str, dice: Dice) -> Tensor:
        contrasts, series = [torch.zeros(1)], []
        for example, reader, unsure in batch:
            track = Track.of(self.network, [reader], unsure)
            if len(unsure.spans):
                context = map(torch.from_numpy, (*unsure.context(), unsure.open))
                contrasts.append(_contrast(self.network.potentials(*context), track, example))
            if len(track.frames) > 1:
                series.append((track.features(), *_answers(track.timing.times, example)))
            if len(listed := _listed(example.beats.times, dice)) > 1:
                features = rhythm_features(np.diff(listed, prepend=np.nan) / FS)
                series.append((features, *_answers(listed, example)))
        inputs, classes, rhythms, trusted, known = (
            pad_sequence(list(map(torch.from_numpy, part)), batch_first=True)
            for part in zip(*series, strict=True)
        )
        found = self.network.labels(inputs)
        either = torch.stack([torch.zeros_like(found.trusted), found.atrial_fibrillation], -1)
        terms = {
            "field": torch.cat(contrasts).mean(),
            "classes": among(found.classes, classes)[known].mean(),
            "rhythms": among(either, rhythms)[known].mean(),
            "trusted": functional.binary_cross_entropy_with_logits(
                found.trusted[known], trusted[known].float()
            ),
        }
        return self.logged_loss(stage, terms)


def _contrast(potentials: Potentials, track: Track, example: Example) -> Tensor:
    """For each span whose true beats are known: the draws' mean log weight, less the truth's."""
    unsure, true = track.unsure, example.beats.times
    first, last = true.searchsorted(unsure.spans + SHORTEST * ~unsure.open * np.array([1, -1])).T
    rank = np.arange(max(np.diff(track.edges).max(), (last - first).max()) + 1)
    slots = np.c_[track.slots[:CONTRASTED], np.full(CONTRASTED, np.nan)]
    drawn = slots[
        :, np.where(rank < np.diff(track.edges)[:, None], track.edges[:-1, None] + rank, -1)
    ]
    truth = np.r_[true, np.nan][
        np.where(rank < (last - first)[:, None], last[:, None] - 1 - rank, -1)
    ]
    scores = _log_weights(potentials, unsure, np.concatenate([np.rint(truth)[None], drawn]))
    apart = np.abs(nearest(np.r_[-np.inf, true], unsure.spans) - unsure.spans)
    known = (unsure.open | (apart < SAME_BEAT[example.is_pulse])).all(1)
    known &= samples_in(spans_of(example.states & labels.UNTIMED > 0), *unsure.spans.T) == 0
    return (scores[1:].mean(0) - scores[0])[torch.from_numpy(known)]


def _log_weights(potentials: Potentials, unsure: UnsureSpans, ways: Array) -> Tensor:
    """(ways, spans, beats), latest first and then at least one NaN -> (ways, spans)."""
    (start, stop), is_beat = unsure.spans.T[..., None], np.isfinite(ways)
    earlier = np.where(is_beat, ways, start).astype(np.int64).clip(start, stop)
    lengths = -np.diff(earlier, prepend=np.broadcast_to(stop, (*ways.shape[:2], 1)))
    rank = np.arange(ways.shape[-1])
    roles = np.where(
        is_beat,
        np.where(rank > 0, lattice.MIDDLE, lattice.LAST),
        np.where(rank > 0, lattice.FIRST, lattice.DIRECT),
    )
    counted = torch.from_numpy(rank <= is_beat.sum(-1, keepdims=True))
    weights = potentials.weights[
        np.arange(len(start))[:, None], roles, np.minimum(lengths, LONGEST)
    ]
    cues = torch.from_numpy(cues_of(unsure.evidence, earlier))
    log_odds = (cues * potentials.belief[:, None]).sum(-1).clamp(max=MOST_LOG_ODDS)
    return ((weights + 1e-12).log() * counted + log_odds * torch.from_numpy(is_beat)).sum(-1)


def _listed(times: Array, dice: Dice) -> Array:
    """As a device lists them: some missed, some added, and all a little off."""
    missed, added = (dice.between(0.003, 0.15) * dice.happens(0.5) for _ in range(2))
    extra = times[dice.random(len(times)) < added / 2]
    times = np.r_[times[dice.random(len(times)) > missed], extra + dice.uniform(15, 65, len(extra))]
    return np.sort(times + dice.between(0.02, 1.2) * dice.standard_normal(len(times)))


def _answers(times: Array, example: Example) -> tuple[labels.Bits, labels.Bits, Mask, Mask]:
    """Each beat's class and rhythm, whether its interval is a true one, and whether that is known.

    What is no beat counts as normal, so that noise is never called ectopic.
    """
    beats, is_pulse = example.beats, example.is_pulse
    true = np.r_[-1e9, beats.times]
    match = np.searchsorted((true[1:] + true[:-1]) / 2, times)
    real = np.abs(true[match] - times) < SAME_BEAT[is_pulse]
    error = np.abs(np.diff(times - true[match], prepend=np.inf))
    trusted = real & np.roll(real, 1) & (np.diff(match, prepend=-2) == 1)
    trusted &= (error < SAME_INTERVAL[is_pulse]) & ~np.r_[True, beats.late][match]
    at = np.rint(times).astype(int).clip(0, len(example.states) - 1)
    return (
        np.where(real, np.r_[0, beats.classes][match], labels.NORMAL).astype(np.uint8),
        np.r_[labels.ANY_RHYTHM, beats.rhythms][match].astype(np.uint8),
        trusted,
        example.states[at] & labels.UNTIMED == 0,
    )
