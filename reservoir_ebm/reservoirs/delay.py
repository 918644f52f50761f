"""The control: memory with no dynamics."""

import torch
from torch import Tensor

from reservoir_ebm.core.validation import check_int
from reservoir_ebm.reservoirs.base import MAX_UNITS, Reservoir, State


class DelayLine(Reservoir):
    """No reservoir: the state is the last `units / inputs` samples of each input, newest first.

    Unit `n` is input `n % inputs`, delayed by `n // inputs` steps. `run` carries the last
    samples, oldest first, as (batch, delays, inputs).
    """

    def __init__(self, *, inputs: int = 1, units: int = 256) -> None:
        super().__init__(
            inputs, check_int("units", units, check_int("inputs", inputs, 1), MAX_UNITS)
        )

    def advance(self, drive: Tensor, state: State | None) -> tuple[Tensor, State]:
        taps = -(-self.units // self.inputs)
        shape = drive.shape[0], taps, self.inputs
        before = drive.new_zeros(shape) if state is None else self.checked_state(state, *shape)
        line = torch.cat([before.to(drive), drive], dim=1)
        recent = line.unfold(1, taps, 1)[:, 1:].flip(3)  # (batch, time, inputs, delay)
        states = recent.transpose(2, 3).flatten(2)[..., : self.units].contiguous()
        return states, line[:, -taps:].clone()
