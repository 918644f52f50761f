"""The small network that says what each tenth of a second of a lead holds.

It is apart from the models that fill, so all of them find the same damage.
`scripts/train_damage.py` fits its weights.
"""

from enum import IntEnum
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from reservoir_ebm.core.arrays import Array, Array32, Mask, Signal, Spans
from reservoir_ebm.core.spans import mask_of, overlapping, spans_of
from reservoir_ebm.damage.cues import CUES, FRAME, FRAME_S, cues_of, roughness_in, swings_in

WEIGHTS = Path(__file__).with_name("weights.ckpt")
WIDTH, DILATIONS = 40, (1, 2, 4, 8, 16, 1, 3)
SWAMPED, SETTLED = 5.0, 0.4  # a baseline's distance from the usual, in beat heights
PIECE, MARGIN = 18_000, 700  # frames that are judged at once, and those that inform them


class Content(IntEnum):
    """`STILL` is a quiet line: a pause, or an electrode that fell off without a sound."""

    BEATING = 0
    FIBRILLATING = 1  # or in ventricular tachycardia
    STILL = 2
    LEAD_OFF = 3
    ARTEFACT = 4


class Reading(NamedTuple):
    """For each frame: the chance of each content, and two sizes in beat heights."""

    contents: Array32
    swings: Array32
    roughness: Array32


class DamageNetwork(nn.Module):
    """Dilated convolutions that see about four seconds each way.

    Time is an image's width, since only for images can PyTorch keep the channels last in memory,
    which is twice as fast.
    """

    def __init__(self) -> None:
        super().__init__()
        self.waves = nn.Sequential(
            _in_time(1, 16, 12, stride=2), nn.ReLU(), _in_time(16, WIDTH, 8, stride=FRAME // 2)
        )
        self.sizes = _in_time(CUES - FRAME, WIDTH, 3)
        self.blocks = nn.ModuleList(_block(WIDTH, 3, dilation) for dilation in DILATIONS)
        self.scores = _block(len(Content), 1)

    def forward(self, cues: Tensor) -> Tensor:
        """(batch, frames, CUES) -> (batch, frames, contents): log probabilities."""
        waves, sizes = cues[..., :FRAME].reshape(len(cues), 1, 1, -1), cues[..., FRAME:].mT
        state = self.waves(waves) + self.sizes(sizes[:, :, None])
        for block in self.blocks:
            state = state + block(state)
        return self.scores(state)[:, :, 0].mT.log_softmax(-1)


def _block(outputs: int, size: int, dilation: int = 1) -> nn.Module:
    convolution = _in_time(WIDTH, outputs, size, dilation=dilation)
    return nn.Sequential(nn.BatchNorm2d(WIDTH), nn.ReLU(inplace=True), convolution)


def _in_time(inputs: int, outputs: int, size: int, stride: int = 1, dilation: int = 1) -> nn.Module:
    padding = dilation * (size - stride) // 2
    layer = nn.Conv2d(inputs, outputs, (1, size), (1, stride), (0, padding), (1, dilation))
    layer.weight.data = layer.weight.data.to(memory_format=torch.channels_last)
    return layer


@cache
def trained() -> DamageNetwork:
    with torch.random.fork_rng(devices=[]):  # a caller's seeded draws stay as they are
        network = DamageNetwork().float()
    network.load_state_dict(torch.load(WEIGHTS, weights_only=True))
    return network.eval()


@torch.inference_mode()
def read_lead(signal: Signal, fs: float, is_pulse: bool, unseen: Spans) -> Reading:
    """All is zero where the signal is NaN or `unseen`."""
    step = FRAME_S * fs
    found = np.zeros((int(np.ceil(len(signal) / step)), len(Content)), np.float32)
    swings, roughness = np.zeros((2, len(found)), np.float32)
    for start in range(0, len(found), PIECE):
        first = max(start - MARGIN, 0)
        begin, end = round(first * step), round((start + PIECE + MARGIN) * step)
        part = signal[begin:end]
        hidden = mask_of(unseen[overlapping(unseen, begin, end)] - begin, len(part))
        cues, thrown = cues_of(np.where(hidden, np.nan, part), fs, is_pulse)
        chances = trained()(torch.from_numpy(cues)[None])[0].exp().numpy() * cues[:, -2, None]
        if not is_pulse:  # whose baseline may swing widely by nature
            swamped = _swamped(thrown)
            chances[swamped, Content.ARTEFACT] += chances[swamped, Content.BEATING]
            chances[swamped, Content.BEATING] = 0
        count = min(PIECE, len(found) - start, len(cues) - (start - first))
        own, place = slice(start - first, start - first + count), slice(start, start + count)
        found[place], swings[place] = chances[own], swings_in(cues[own])
        roughness[place] = roughness_in(cues[own])
    return Reading(found, swings, roughness)


def _swamped(thrown: Array) -> Mask:
    """From a jolt far larger than any heart makes, until the amplifier has settled."""
    spans, jolts = spans_of(thrown > SETTLED), np.flatnonzero(thrown > SWAMPED)
    return mask_of(spans[np.diff(jolts.searchsorted(spans))[:, 0] > 0], len(thrown))
