"""The echo state network."""

from collections.abc import Sequence
from typing import Any

import torch
from numpy.typing import NDArray
from torch import Tensor

from reservoir_ebm.core.validation import check_choice, check_float, check_range
from reservoir_ebm.reservoirs.base import Drive, State, wants_gradient
from reservoir_ebm.reservoirs.network import Network

ACTIVATIONS = {"tanh": torch.tanh, "softsign": torch.nn.functional.softsign}
SLOPES = {"tanh": lambda f: 1 - f * f, "softsign": lambda f: (1 - f.abs()) ** 2}  # f' in terms of f
VALUES_AT_ONCE = 1 << 17  # of the states, in the backward pass; they stay in the cache


class EchoStateNetwork(Network):
    """Leaky reservoir: s[t] = (1 - a) s[t-1] + a f(W s[t-1] + W_in u[t] + b).

    `leak` is a, or a range [low, high] spread geometrically over the units. W_in is uniform in
    ±`input_scale` / √inputs, and b in ±`bias`. The defaults are the paper's. `run` carries s.
    """

    bias: Tensor
    leak: Tensor
    _kernel_dtypes = (torch.float32,)  # the kernel's tanh is too coarse for float64
    _kernel_settings = ("activation",)

    def __init__(
        self,
        *,
        inputs: int = 1,
        units: int = 256,
        density: float = 0.1,
        topology: str = "random",
        spectral_radius: float = 0.9,
        leak: float | Sequence[float] = 0.05,
        input_scale: float = 1.0,
        bias: float = 0.0,
        activation: str = "tanh",
        seed: int = 0,
    ) -> None:
        super().__init__(inputs, units, seed)
        self.activation = check_choice("activation", activation, ACTIVATIONS)
        self._keep(
            "input_weights", self._input_map(inputs, check_float("input_scale", input_scale))
        )
        self._keep("bias", self._biases(bias))
        self._keep("leak", self._spread("leak", check_range("leak", leak, high=1)))
        self._connect(topology, density, spectral_radius)

    def advance(self, drive: Tensor, state: State | None) -> tuple[Tensor, State]:
        drive, state = drive.to(self.weights.dtype), self._opening(drive, state)
        squash, recurrent = ACTIVATIONS[self.activation], self.recurrent_matrix().T.contiguous()
        states = [state[:, None][:, :0]]
        for now in drive.unbind(1):
            total = torch.addmm(self.bias, now, self.input_weights.T).addmm_(state, recurrent)
            state = torch.lerp(state, squash(total), self.leak)
            states.append(state[:, None])
        return torch.cat(states, dim=1), state

    def project(self, drive: Drive, matrix: Tensor) -> Tensor:
        self.check_matrix(matrix)
        done = self._project(self.checked(drive), matrix[None], None, by_axis=False)
        return done[0] if done else super().project(drive, matrix)

    def run_projected(
        self, drive: Drive, matrices: Tensor, state: State | None = None
    ) -> tuple[Tensor, State]:
        drive = self.checked(drive)
        self.check_matrices(matrices, len(drive))
        done = self._project(drive, matrices, state, by_axis=True)
        return done or super().run_projected(drive, matrices, state)

    def feed_back(
        self, first: Tensor, state: State, matrix: Tensor, offset: Tensor, steps: int
    ) -> Tensor:
        if wants_gradient(first, state, matrix, offset) or not self._compiles(first) or steps < 2:
            return super().feed_back(first, state, matrix, offset, steps)
        self.check_matrix(matrix)
        arrays = map(self._array, (first, self._opening(first, state), matrix, offset))
        later = self._compiled().feed_back(*arrays, steps - 1, torch.get_num_threads())
        return torch.cat([first, torch.from_numpy(later)], dim=1)

    def _run(self, drive: Tensor, state: State | None) -> tuple[Tensor, State]:
        if not self._compiles(drive):
            return self.advance(drive, state)
        opening = self._opening(drive, state)
        states = _KernelRun.apply(drive, opening, self)  # type: ignore[no-untyped-call, unused-ignore]
        return states, states[:, -1].clone()

    def _project(
        self, drive: Tensor, matrices: Tensor, state: State | None, by_axis: bool
    ) -> tuple[Tensor, State] | None:
        """The kernel's projections and last state, if it can make them."""
        fits = self._compiles(drive) and matrices.numel() and len(matrices) <= 2
        if not fits or wants_gradient(drive, matrices, state):
            return None
        arrays = map(self._array, (drive, self._opening(drive, state), matrices))
        projected, last = self._compiled().project(*arrays, by_axis, torch.get_num_threads())
        return torch.from_numpy(projected), torch.from_numpy(last)

    def _opening(self, drive: Tensor, state: State | None) -> Tensor:
        if state is None:
            return self.weights.new_zeros(drive.shape[0], self.units)
        return self.checked_state(state, drive.shape[0], self.units).to(self.weights)

    def _compile(self, buffers: dict[str, NDArray[Any]]) -> Any:
        from reservoir_ebm.reservoirs.kernels.esn import CompiledESN  # numba is slow to import

        return CompiledESN(self.activation, **buffers)


class _KernelRun(torch.autograd.Function):
    """The kernel's states, and their gradient, for which the states are all that need be kept.

    With g[t] the gradient in s[t], and d[t] = a f'[t] g[t]: the gradient in u[t] is W_inᵀ d[t],
    and g[t-1] gains (1 - a) g[t] + Wᵀ d[t].
    """

    @staticmethod
    def forward(context: Any, drive: Tensor, opening: Tensor, esn: EchoStateNetwork) -> Tensor:
        arrays = esn._array(drive), esn._array(opening)
        states = torch.from_numpy(esn._compiled().run(*arrays, torch.get_num_threads()))
        context.esn = esn
        context.save_for_backward(opening, states)
        return states

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(context: Any, gradients: Tensor) -> tuple[Tensor, Tensor, None]:
        esn, (opening, states) = context.esn, context.saved_tensors
        recurrent, kept = esn.recurrent_matrix(), 1 - esn.leak
        carried, pushes = torch.zeros_like(opening), []
        size = max(VALUES_AT_ONCE // opening.numel(), 1)
        for start in reversed(range(0, states.shape[1], size)):
            after = states[:, start : start + size].transpose(0, 1)
            before = torch.cat([(states[:, start - 1] if start else opening)[None], after[:-1]])
            squashed = before + (after - before) / esn.leak
            deltas = (esn.leak * SLOPES[esn.activation](squashed)).contiguous()
            own = gradients[:, start : start + size].unbind(1)
            for delta, gradient in zip(deltas.unbind()[::-1], own[::-1], strict=True):
                carried += gradient
                delta *= carried
                carried.mul_(kept).addmm_(delta, recurrent)
            pushes.append(deltas @ esn.input_weights)
        return torch.cat(pushes[::-1]).transpose(0, 1), carried, None
