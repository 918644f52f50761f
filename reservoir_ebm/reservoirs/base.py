"""What every reservoir offers to a head."""

import torch
from torch import Tensor, nn

from reservoir_ebm.core.validation import check_int
from reservoir_ebm.errors import InputError

MAX_UNITS = 8192  # the eigenvalues of a larger graph take many minutes


class Reservoir(nn.Module):
    """A fixed map from a drive to a sequence of states, each run starting from a zero state.

    A new reservoir calls `super().__init__(inputs=..., units=...)`, keeps its weights in
    buffers, and writes `reference`. The other methods follow from that one.
    """

    def __init__(self, inputs: int, units: int) -> None:
        super().__init__()
        self.inputs = check_int("inputs", inputs, 1)
        self.units = check_int("units", units, 1)

    def reference(self, drive: Tensor) -> Tensor:
        """(batch, time, inputs) -> (batch, time, units), in plain PyTorch on any device."""
        raise NotImplementedError(f"{type(self).__name__} must define reference(drive)")

    @torch.no_grad()
    def forward(self, drive: Tensor) -> Tensor:
        """(batch, time, inputs) -> (batch, time, units), by the fastest path there is."""
        return self.reference(self.checked(drive))

    @torch.no_grad()
    def project(self, drive: Tensor, matrix: Tensor) -> Tensor:
        """`forward(drive) @ matrix`: (batch, time, inputs), (units, k) -> (batch, time, k)."""
        self.check_matrix(matrix)
        states = self(drive)
        return states @ matrix.to(states)

    def firing_rate(self, drive: Tensor) -> float | None:
        """Spikes per neuron per step, or None if nothing in this reservoir spikes."""
        return None

    def checked(self, drive: Tensor) -> Tensor:
        """`drive`, once it is known to be a finite (batch, time, inputs) tensor."""
        name = type(self).__name__
        if not isinstance(drive, Tensor) or drive.ndim != 3 or drive.shape[2] != self.inputs:
            raise InputError(
                f"{name} got {describe(drive)}; give a tensor of shape (batch, time, {self.inputs})"
            )
        if not torch.isfinite(drive).all():
            raise InputError(f"{name} got NaN or infinite input; bridge or zero the gaps first")
        return drive if drive.is_floating_point() else drive.float()

    def check_matrix(self, matrix: Tensor) -> None:
        """Refuse a matrix that the states cannot be projected on."""
        if not isinstance(matrix, Tensor) or matrix.ndim != 2 or len(matrix) != self.units:
            raise InputError(
                f"cannot project on {describe(matrix)}; give a tensor of shape ({self.units}, k)"
            )

    def extra_repr(self) -> str:
        return f"inputs={self.inputs}, units={self.units}"


def describe(value: object) -> str:
    """Name a wrong argument in an error message."""
    if isinstance(value, Tensor):
        return f"a tensor of shape {tuple(value.shape)}"
    return f"an object of type {type(value).__name__}"
