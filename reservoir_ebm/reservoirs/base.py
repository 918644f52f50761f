"""What every reservoir offers to a head."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from reservoir_ebm.core.validation import check_int
from reservoir_ebm.errors import InputError

MAX_UNITS = 8192  # the eigenvalues of a larger graph take many minutes

Drive = Tensor | NDArray[Any]
State = Any  # a tensor, or a tuple of states: whatever a reservoir needs to go on


class NoState:
    """The final state of a reservoir that keeps none. None would quietly start it anew."""


class Reservoir(nn.Module):
    """A fixed map from a drive to a sequence of states.

    A new reservoir calls `super().__init__(inputs=..., units=...)`, keeps its weights in
    buffers, and writes `advance`, or `reference` if it need not go on from a state. The other
    methods follow from that one. Gradients are kept if the drive or the state asks for them.
    """

    def __init__(self, inputs: int, units: int) -> None:
        super().__init__()
        self.inputs = check_int("inputs", inputs, 1)
        self.units = check_int("units", units, 1)

    def advance(self, drive: Tensor, state: State | None) -> tuple[Tensor, State]:
        """`run` in plain PyTorch, on any device."""
        name = type(self).__name__
        if type(self).reference is Reservoir.reference:
            raise NotImplementedError(f"{name} must define advance(drive, state) or reference")
        if state is not None:
            raise InputError(
                f"{name} cannot go on from a state, as it defines only reference(drive); "
                "define advance(drive, state)"
            )
        return self.reference(drive), NoState()

    def reference(self, drive: Drive) -> Tensor:
        """`forward` in plain PyTorch, on any device."""
        return self.advance(self.checked(drive), None)[0]

    def run(self, drive: Drive, state: State | None = None) -> tuple[Tensor, State]:
        """(batch, time, inputs) -> (batch, time, units) and the final state, by the fastest path.

        Give that state to the next call to go on. None starts at rest.
        """
        drive, wanted = self.checked(drive), wants_gradient(drive, state)
        with torch.set_grad_enabled(wanted):
            states, state = self._run(drive, state)
        if wanted and states.numel() and not states.requires_grad:
            raise InputError(f"{type(self).__name__} cuts the gradient that its drive asks for")
        return states, state

    def forward(self, drive: Drive) -> Tensor:
        """(batch, time, inputs) -> (batch, time, units), from rest."""
        return self.run(drive)[0]

    def project(self, drive: Drive, matrix: Tensor) -> Tensor:
        """`forward(drive) @ matrix`: (batch, time, inputs), (units, k) -> (batch, time, k)."""
        self.check_matrix(matrix)
        states = self.forward(drive)
        return states @ matrix.to(states)

    def run_projected(
        self, drive: Drive, matrices: Tensor, state: State | None = None
    ) -> tuple[Tensor, State]:
        """`run`, with the states times `matrices` in their place, as (batch, k, time).

        `matrices` is (parts, units, k): the batch falls into as many equal parts, one for each.
        """
        self.check_matrices(matrices, len(self.checked(drive)))
        states, state = self.run(drive, state)
        each = matrices.to(states).repeat_interleave(len(states) // len(matrices), dim=0)
        return each.mT @ states.mT, state

    def feed_back(
        self, first: Tensor, state: State, matrix: Tensor, offset: Tensor, steps: int
    ) -> Tensor:
        """The closed loop u[t + 1] = s[t] @ matrix + offset, from the input `first` on.

        (batch, 1, inputs) -> (batch, steps, inputs): the inputs, of which `first` is the first.
        """
        inputs = [first]
        for _ in range(steps - 1):
            states, state = self.run(inputs[-1], state)
            inputs.append(states @ matrix + offset)
        return torch.cat(inputs, dim=1)

    def firing_rate(self, drive: Drive) -> float | None:
        """Spikes per neuron per step, or None if nothing in this reservoir spikes."""
        return None

    def checked(self, drive: Drive) -> Tensor:
        """`drive` as a tensor, once it is known to be finite and (batch, time, inputs).

        An array takes the type and the device of the weights.
        """
        name = type(self).__name__
        if isinstance(drive, np.ndarray) and drive.dtype.kind in "biuf":
            weights = next(filter(torch.is_floating_point, self.buffers()), torch.empty(0))
            drive = torch.from_numpy(np.ma.filled(drive.astype(np.float64), np.nan)).to(weights)
        if not isinstance(drive, Tensor) or drive.ndim != 3 or drive.shape[2] != self.inputs:
            raise InputError(
                f"{name} got {describe(drive)}; give a tensor or an array of real numbers, "
                f"of shape (batch, time, {self.inputs})"
            )
        if not _finite(drive):
            raise InputError(f"{name} got NaN or infinite input; bridge or zero the gaps first")
        return drive if drive.is_floating_point() else drive.float()

    def check_matrix(self, matrix: Tensor) -> None:
        """Refuse a matrix that the states cannot be projected on."""
        if not isinstance(matrix, Tensor) or matrix.ndim != 2 or len(matrix) != self.units:
            raise InputError(
                f"cannot project on {describe(matrix)}; give a tensor of shape ({self.units}, k)"
            )

    def check_matrices(self, matrices: Tensor, batch: int) -> None:
        """Refuse matrices that the parts of a batch cannot be projected on."""
        shape = matrices.shape if isinstance(matrices, Tensor) else ()
        if len(shape) != 3 or shape[1] != self.units or not shape[0] or batch % shape[0]:
            raise InputError(
                f"cannot project on {describe(matrices)}; give a tensor of shape "
                f"(parts, {self.units}, k), where parts divides the batch of {batch}"
            )

    def checked_state(self, state: State, *shape: int) -> Tensor:
        """A state, or a part of one, once it is known to be a finite tensor of this shape."""
        if not isinstance(state, Tensor) or state.shape != shape or not _finite(state):
            raise self.foreign_state(state, f"finite values of shape {shape}")
        return state

    def foreign_state(self, state: State, needed: str) -> InputError:
        return InputError(
            f"{type(self).__name__} got {describe(state)} as a state, and needs {needed}; "
            "give what its run returned for the same batch"
        )

    def extra_repr(self) -> str:
        return f"inputs={self.inputs}, units={self.units}"

    def _run(self, drive: Tensor, state: State | None) -> tuple[Tensor, State]:
        """`advance`, or a faster way to the same result."""
        return self.advance(drive, state)


def captured() -> bool:
    """Whether a graph is being recorded, by export, trace or compile. It sees only PyTorch."""
    return torch.jit.is_tracing() or torch.compiler.is_exporting() or compiling()


def compiling() -> bool:
    """Whether that is `torch.compile`, whose graph stays in this process."""
    return torch.compiler.is_dynamo_compiling() and not torch.compiler.is_exporting()


def wants_gradient(*values: Any) -> bool:
    """Whether autograd is on, and any of these tensors, or of those in these tuples, needs it."""
    return torch.is_grad_enabled() and any(tensor.requires_grad for tensor in _tensors(values))


def _finite(values: Tensor) -> bool:
    """A sum is far quicker to check than its terms, which matter only if it overflows.

    A graph cannot branch on values, so there NaN goes unchecked.
    """
    if captured():
        return True
    return math.isfinite(values.sum().item()) or bool(values.isfinite().all())


def _tensors(value: Any) -> Iterator[Tensor]:
    if isinstance(value, Tensor):
        yield value
    elif isinstance(value, tuple | list):
        for each in value:
            yield from _tensors(each)


def describe(value: object) -> str:
    """Name a wrong argument in an error message."""
    if isinstance(value, Tensor):
        return f"a tensor of shape {tuple(value.shape)}"
    if isinstance(value, np.ndarray):
        return f"an array of shape {value.shape} and type {value.dtype}"
    return f"an object of type {type(value).__name__}"
