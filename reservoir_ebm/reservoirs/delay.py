"""The control: memory with no dynamics."""

import torch
from torch import Tensor

from reservoir_ebm.core.validation import check_int
from reservoir_ebm.reservoirs.base import MAX_UNITS, Reservoir


class DelayLine(Reservoir):
    """No reservoir: the state is the last `units / inputs` samples of each input, newest first.

    Unit `n` is input `n % inputs`, delayed by `n // inputs` steps.
    """

    def __init__(self, *, inputs: int = 1, units: int = 256) -> None:
        super().__init__(
            inputs, check_int("units", units, check_int("inputs", inputs, 1), MAX_UNITS)
        )

    @torch.no_grad()
    def reference(self, drive: Tensor) -> Tensor:
        taps = -(-self.units // self.inputs)
        padded = torch.nn.functional.pad(self.checked(drive), (0, 0, taps, 0))
        recent = padded.unfold(1, taps, 1)[:, 1:].flip(3)  # (batch, time, inputs, delay)
        return recent.transpose(2, 3).flatten(2)[..., : self.units].contiguous()
