"""The Lightning module of the detector."""

from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from reservoir_ebm.beats.detector import BUMP, FS, STEP, Detector, Logits, State, inputs_of
from reservoir_ebm.core.resampling import interpolate_linear
from reservoir_ebm.core.spans import nearest
from reservoir_ebm.training.beats import labels
from reservoir_ebm.training.beats.chance import Dice
from reservoir_ebm.training.beats.labels import Example
from reservoir_ebm.training.beats.learner import Learner, among

AROUND_STEPS = 12  # on each side, over which the detector's own beats are found right or wrong
RIGHT = 0.6  # the Dice coefficient from which they are
FAR_S = 6.0  # from any sample that was seen, no beat is asked for


class Targets(NamedTuple):
    inputs: Any  # (frames, INPUTS)
    bumps: Any  # (frames,), NaN where the beats are not known
    classes: Any  # (steps,), as bits
    states: Any  # (steps,)
    suited: Any


def targets_of(example: Example, dice: Dice) -> Targets:
    """Some are scaled as if the signal around them were clean, and the rest by their own size."""
    values = interpolate_linear(np.where(example.seen, example.values, np.nan))
    height = dice.between(0.7, 1.6) if dice.happens(0.3) else None
    inputs = inputs_of(values, example.seen, example.is_pulse, height)
    frames, beats = np.arange(len(values)), example.beats
    times = np.r_[-np.inf, beats.times]
    closest = np.searchsorted((times[1:] + times[:-1]) / 2, frames)
    apart = np.abs(frames - times[closest])
    bumps = np.exp(-0.5 * np.minimum(apart / BUMP, 10) ** 2)
    blind = np.abs(frames - nearest(np.r_[-np.inf, frames[example.seen]], frames)) > FAR_S / 2 * FS
    bumps[blind | (example.states & labels.UNTIMED > 0)] = np.nan
    classes = np.r_[labels.ANY_CLASS, beats.classes][closest]
    classes[(apart > STEP) | ~example.seen] = labels.ANY_CLASS
    states = np.where(blind, labels.UNKNOWN, example.states)
    steps = slice(STEP // 2, None, STEP)
    return Targets(
        inputs, bumps.astype(np.float32), classes[steps], states[steps], np.float32(example.suited)
    )


class DetectorModule(Learner):
    def __init__(
        self, network: dict[str, Any], optimizer: dict[str, Any], weights: dict[str, float]
    ) -> None:
        super().__init__(network, optimizer, weights)
        self.network = Detector(**network)

    def training_step(self, batch: Targets, index: int) -> Tensor:
        return self._loss(batch, "train")

    def validation_step(self, batch: Targets, index: int) -> None:
        self._loss(batch, "val")

    def _loss(self, batch: Targets, stage: str) -> Tensor:
        found = Logits(*(logits.float() for logits in self.network(batch.inputs)))
        agreement = _agreement(found.beat.detach().sigmoid(), batch.bumps)
        # Where it is drowned, a lead is noisy if the detector finds its beats, and else unreadable.
        either = (batch.states & labels.DROWNED == labels.DROWNED) & ~agreement.isnan()
        ruled_out = torch.where(agreement > RIGHT, 1 << State.UNREADABLE, 1 << State.NOISY)
        states = batch.states.long() & ~(either * ruled_out)
        terms = {
            "beat": _cross_entropy(found.beat, batch.bumps),
            "classes": among(found.classes, batch.classes).mean(),
            "states": among(found.states, states).mean(),
            "suited": _cross_entropy(found.suited, batch.suited[:, None].expand_as(found.suited)),
        }
        return self.logged_loss(stage, terms, agreement=agreement.nanmean())


def _cross_entropy(logits: Tensor, wanted: Tensor) -> Tensor:
    """Where `wanted` is not NaN."""
    known = ~wanted.isnan()
    return functional.binary_cross_entropy_with_logits(logits, wanted.nan_to_num(), known.float())


def _agreement(found: Tensor, bumps: Tensor) -> Tensor:
    """(batch, frames) twice -> (batch, steps): the Dice coefficient around each step."""
    sums = torch.stack([2 * found * bumps, found.square() + bumps.square()], 1)
    by_step = sums.unflatten(-1, (-1, STEP)).mean(-1)
    shared, total = functional.avg_pool1d(by_step, 2 * AROUND_STEPS + 1, 1, AROUND_STEPS).unbind(1)
    return shared / (total + 1e-6)
