"""The network that says, for each moment of a lead, whether the heart beat and what the lead shows.

It is apart from the models that fill, so all of them find the same beats and the same damage.
"""

from collections.abc import Mapping
from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from reservoir_ebm.core.arrays import Array, Array32, Mask
from reservoir_ebm.core.running import box_means
from reservoir_ebm.reservoirs import EchoStateNetwork
from reservoir_ebm.signals.scaling import BLOCK_S, usual_heights

FS = 100.0  # frames a second, for a human heart; a faster one is read in slow motion
STEP, STRIDE = 8, 16  # frames: in one step of the states, and in one of the LSTM
BUMP = 2.0  # frames: the deviation of the bump that the network learns to put on each beat
INPUTS, UNSEEN = 5, 2  # and the one that is 1 where nothing was seen
WAVE, BASELINE = 25, 200  # frames on each side, of the means that split a lead in two bands
ROUGH, SMOOTHEST = 6, 3e-4  # frames on each side, over which roughness is taken; and its least
GAIN = 3.0  # which brings the inputs to about 1


class State(IntEnum):
    """What a lead shows."""

    READABLE = 0
    NOISY = 1  # its waveform is drowned, but the beats show through
    UNREADABLE = 2  # the beats are drowned too
    LEAD_OFF = 3  # it varies, but holds no heart
    STILL = 4  # a pause, or an electrode that fell off without a sound
    FIBRILLATING = 5


class BeatClass(IntEnum):
    """The beats of atrial fibrillation are normal."""

    NORMAL = 0
    EARLY = 1  # from above the ventricles
    VENTRICULAR = 2


class Logits(NamedTuple):
    """`suited` is for a lead that is played at a human pace and, if a pulse, the right way up."""

    beat: Tensor  # (batch, frames)
    classes: Tensor  # (batch, steps, classes)
    states: Tensor  # (batch, steps, states)
    suited: Tensor  # (batch, steps)


def inputs_of(frames: Array, seen: Mask, is_pulse: bool, height: float | None = None) -> Array32:
    """(frames,) with a line across each gap -> (frames, INPUTS), the same in any unit.

    They are the waves and the baseline, over the waves' usual `height`; what was not seen; the
    kind; and the log of the roughness, by which a dead lead's silence differs from a pause.
    """
    values = (frames - frames[0]).astype(np.float32)
    slow = box_means(values, WAVE)
    waves, baseline = values - slow, slow - box_means(slow, BASELINE)
    heights = height or usual_heights(np.where(seen, waves, np.nan), round(BLOCK_S * FS))
    inputs = np.empty((len(frames), INPUTS), np.float32)
    inputs[:, 0] = np.arcsinh(GAIN * waves / heights) * seen
    inputs[:, 1] = np.arcsinh(baseline / heights) * seen
    inputs[:, UNSEEN], inputs[:, 3] = ~seen, is_pulse
    roughness = np.abs(box_means(np.abs(np.diff(values, 2, 0, values[0], values[-1])), ROUGH))
    inputs[:, 4] = (np.log(roughness / heights + SMOOTHEST) / GAIN + 1) * seen
    return inputs


class Detector(nn.Module):
    """A U-net in time, at 25 and 12.5 Hz, around a two-way LSTM at 6.25 Hz.

    With the settings of a `reservoir`, a fixed echo state network takes the place of the first
    convolution. Time is an image's width, since only for images can PyTorch keep the channels last
    in memory, which is twice as fast.
    """

    def __init__(
        self,
        fine: int = 48,
        coarse: int = 80,
        memory: int = 64,
        reservoir: Mapping[str, Any] | None = None,
    ) -> None:
        super().__init__()
        front = (
            _TwoWay(EchoStateNetwork(inputs=INPUTS, **reservoir), fine)
            if reservoir
            else _convolution(INPUTS, fine, size=12, stride=2)
        )
        self.to_fine = nn.Sequential(
            front, nn.ReLU(inplace=True), _convolution(fine, fine, 4, 2), *_blocks(fine, 1, 2)
        )
        self.to_coarse = nn.Sequential(
            nn.ReLU(), _convolution(fine, coarse, 4, 2), *_blocks(coarse, 1, 2, 4)
        )
        self.lstm = nn.LSTM(2 * coarse, memory, batch_first=True, bidirectional=True)
        self.from_lstm = nn.Linear(2 * memory, 2 * coarse)
        self.coarse_blocks = nn.Sequential(*_blocks(coarse, 1, 3), nn.ReLU(inplace=True))
        self.from_coarse = nn.Linear(coarse, 2 * fine)
        self.fine_blocks = nn.Sequential(*_blocks(fine, 2, 1), nn.ReLU(inplace=True))
        self.beat = nn.Linear(fine, STEP // 2)
        self.labels = nn.Linear(coarse, len(BeatClass) + len(State) + 1)

    def forward(self, inputs: Tensor) -> Logits:
        """(batch, frames, INPUTS), with a whole number of `STRIDE`s."""
        fine = self.to_fine(_image(inputs))
        coarse = _rows(self.to_coarse(fine))
        remembered, _ = self.lstm(coarse.unflatten(1, (-1, 2)).flatten(2))
        coarse = coarse + self.from_lstm(remembered.contiguous()).view_as(coarse)
        coarse = _rows(self.coarse_blocks(_image(coarse)))
        fine = _rows(fine) + self.from_coarse(coarse).unflatten(2, (2, -1)).flatten(1, 2)
        beat = self.beat(_rows(self.fine_blocks(_image(fine)))).flatten(1)
        classes, states, suited = self.labels(coarse).split([len(BeatClass), len(State), 1], -1)
        return Logits(beat, classes, states, suited[..., 0])


class _Residual(nn.Module):
    def __init__(self, channels: int, dilation: int) -> None:
        super().__init__()
        self.convolution = _convolution(channels, channels, 3, dilation=dilation)

    def forward(self, image: Tensor) -> Tensor:
        change: Tensor = self.convolution(image.relu())
        return change.add_(image)


class _TwoWay(nn.Module):
    """A reservoir's states, forward and backward in time, read out at half their rate."""

    def __init__(self, reservoir: EchoStateNetwork, outputs: int) -> None:
        super().__init__()
        self.reservoir = reservoir
        self.readout = _convolution(2 * reservoir.units, outputs, 2, 2)

    def forward(self, image: Tensor) -> Tensor:
        drive = _rows(image)
        ahead, behind = self.reservoir(torch.cat([drive, drive.flip(1)])).chunk(2)
        read: Tensor = self.readout(_image(torch.cat([ahead, behind.flip(1)], -1)))
        return read


def _blocks(channels: int, *dilations: int) -> list[nn.Module]:
    return [_Residual(channels, dilation) for dilation in dilations]


def _convolution(
    inputs: int, outputs: int, size: int, stride: int = 1, dilation: int = 1
) -> nn.Module:
    padding = dilation * (size - stride) // 2
    layer = nn.Conv2d(inputs, outputs, (1, size), (1, stride), (0, padding), (1, dilation))
    layer.weight.data = layer.weight.data.to(memory_format=torch.channels_last)
    return layer


def _image(rows: Tensor) -> Tensor:
    """(batch, time, channels) -> (batch, channels, 1, time), with no copy."""
    return rows[:, None].permute(0, 3, 1, 2)


def _rows(image: Tensor) -> Tensor:
    return image[:, :, 0].mT
