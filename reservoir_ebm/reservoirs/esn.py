"""The echo state network."""

from collections.abc import Sequence
from typing import Any

import torch
from numpy.typing import NDArray
from torch import Tensor

from reservoir_ebm.core.validation import check_choice, check_float, check_range
from reservoir_ebm.reservoirs.network import Network

ACTIVATIONS = {"tanh": torch.tanh, "softsign": torch.nn.functional.softsign}


class EchoStateNetwork(Network):
    """Leaky reservoir: s[t] = (1 - a) s[t-1] + a f(W s[t-1] + W_in u[t] + b).

    `leak` is a, or a range [low, high] spread geometrically over the units. W_in is uniform in
    ±`input_scale` / √inputs, and b in ±`bias`. The defaults are the paper's.
    """

    input_weights: Tensor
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

    @torch.no_grad()
    def reference(self, drive: Tensor) -> Tensor:
        drive = self.checked(drive).to(self.weights.dtype)
        squash, recurrent = ACTIVATIONS[self.activation], self.recurrent_matrix().T.contiguous()
        states = drive.new_empty(*drive.shape[:2], self.units)
        state = drive.new_zeros(len(drive), self.units)
        for step, now in enumerate(drive.unbind(1)):
            total = torch.addmm(self.bias, now, self.input_weights.T).addmm_(state, recurrent)
            states[:, step] = state = torch.lerp(state, squash(total), self.leak)
        return states

    def _compile(self, buffers: dict[str, NDArray]) -> Any:
        from reservoir_ebm.reservoirs.kernels.esn import CompiledESN  # numba is slow to import

        return CompiledESN(self.activation, **buffers)
