"""The liquid state machine."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from reservoir_ebm.core.seeds import random_stream
from reservoir_ebm.core.validation import check_choice, check_float, check_int, check_range
from reservoir_ebm.reservoirs.network import Network


def level_crossings(drive: Tensor, levels: Tensor) -> Tensor:
    """(batch, time, inputs) -> (batch, time, inputs × levels × 2): 1 where a level is crossed.

    Channels run by input, then level, then up and down. The first sample crosses nothing.
    """
    above = drive[..., None] > levels
    before = torch.cat([above[:, :1], above[:, :-1]], dim=1)
    return torch.stack([above & ~before, before & ~above], dim=-1).flatten(2).to(drive.dtype)


class LiquidStateMachine(Network):
    """Leaky integrate-and-fire neurons, driven by the level crossings e of the input u.

        i[t] = α i[t-1] + (1 - α) (W z[t-1] + W_in e[t] + (1 - β) (W_analog u[t] + b))
        v[t] = β v[t-1] + i[t]
        z[t] = v[t] > threshold, which sets v to 0 and holds it there for `refractory` steps
        r[t] = ρ r[t-1] + (1 - ρ) z[t]

    α, β and ρ are exp(-1 / τ) of `tau_synapse`, `tau_membrane` and `tau_rate`, in steps; the last
    two may be ranges [low, high]. The factor 1 - α makes a weight the whole charge that a spike
    delivers, so that a liquid of spectral radius below the threshold cannot run away. The factor
    1 - β makes `bias` and `analog_scale` the potentials at which they would hold the membrane.
    `output` picks the spikes z or the rates r. The defaults are the paper's.
    """

    levels: Tensor
    input_weights: Tensor
    analog_weights: Tensor
    bias: Tensor
    synapse_decay: Tensor
    membrane_decay: Tensor
    rate_decay: Tensor
    _kernel_dtypes = (torch.float32, torch.float64)
    _kernel_settings = ("threshold", "refractory", "output")

    def __init__(
        self,
        *,
        inputs: int = 1,
        units: int = 256,
        density: float = 0.1,
        topology: str = "random",
        spectral_radius: float = 0.7,
        excitatory: float = 0.8,
        tau_membrane: float | Sequence[float] = 20,
        tau_synapse: float = 5,
        threshold: float = 1,
        refractory: int = 2,
        levels: int = 4,
        level_range: float | Sequence[float] = (-1.0, 1.0),
        input_scale: float = 4.0,
        bias: float = 0,
        output: str = "spikes",
        tau_rate: float | Sequence[float] = 5,
        analog_scale: float = 0,
        seed: int = 0,
    ) -> None:
        super().__init__(inputs, units, seed)
        self.threshold = check_float("threshold", threshold, positive=True)
        self.refractory = check_int("refractory", refractory, 0, 10_000)
        self.output = check_choice("output", output, ("spikes", "rates"))
        low, high = check_range("level_range", level_range, -math.inf, positive=False)
        levels = check_int("levels", levels, 1, 256)
        self._keep(
            "levels", np.linspace(low, high, levels) if levels > 1 else np.r_[low + high] / 2
        )
        channels = 2 * levels * inputs
        self._keep(
            "input_weights", self._input_map(channels, check_float("input_scale", input_scale))
        )
        self._keep(
            "analog_weights", self._input_map(inputs, check_float("analog_scale", analog_scale))
        )
        self._keep("bias", self._biases(bias))
        taus = {"synapse": tau_synapse, "membrane": tau_membrane, "rate": tau_rate}
        for name, tau in taus.items():
            self._keep(
                f"{name}_decay", np.exp(-1 / self._spread(name, check_range(f"tau_{name}", tau)))
            )
        exciting = round(check_float("excitatory", excitatory, high=1) * units)
        signs = np.where(random_stream(self.seed, "signs").permutation(units) < exciting, 1.0, -1.0)
        self._connect(topology, density, spectral_radius, signs)

    @torch.no_grad()
    def reference(self, drive: Tensor) -> Tensor:
        states = self._reference_spikes(drive)
        if self.output == "rates":
            rate = states.new_zeros(len(states), self.units)
            for step in states.unbind(1):
                rate = torch.lerp(step, rate, self.rate_decay)
                step.copy_(rate)
        return states

    def firing_rate(self, drive: Tensor) -> float:
        if not self._compiles(drive):
            return float(self._reference_spikes(drive).mean())
        spikes = self._compiled().count_spikes(self._array(drive), torch.get_num_threads())
        return spikes / (drive.shape[0] * drive.shape[1] * self.units)

    def _compile(self, buffers: dict[str, NDArray]) -> Any:
        from reservoir_ebm.reservoirs.kernels.lsm import CompiledLSM  # numba is slow to import

        return CompiledLSM(self.threshold, self.refractory, self.output, **buffers)

    @torch.no_grad()
    def _reference_spikes(self, drive: Tensor) -> Tensor:
        import snntorch  # slow to import, and the compiled path has no use for it

        drive = self.checked(drive).to(self.weights.dtype)
        # snntorch has no refractory period and its reset drops a step of input, so both are here.
        neurons = snntorch.Synaptic(
            alpha=self.synapse_decay,
            beta=self.membrane_decay,
            threshold=drive.new_tensor(self.threshold),
            surrogate_disable=True,
            reset_mechanism="none",
        ).to(drive.device)
        snntorch.SpikingNeuron.instances.remove(neurons)  # or that list keeps them alive for ever

        gain = 1 - self.synapse_decay
        steady = gain * (1 - self.membrane_decay)
        outside = torch.cat([level_crossings(drive, self.levels), drive], dim=2)
        incoming = torch.cat([gain * self.input_weights.T, steady * self.analog_weights.T])
        recurrent, bias = (gain * self.recurrent_matrix().T).contiguous(), steady * self.bias
        spikes = drive.new_empty(*drive.shape[:2], self.units)
        fired, current, potential, wait = drive.new_zeros(4, len(drive), self.units)
        for step, now in enumerate(outside.unbind(1)):
            charge = torch.addmm(bias, now, incoming).addmm_(fired, recurrent)
            over, current, potential = neurons(charge, current, potential)
            awake = 1 - wait.sign()
            spikes[:, step] = fired = awake * over
            potential = potential * (awake - fired)
            wait = (wait - 1).clamp_(min=0).add_(fired, alpha=self.refractory)
        return spikes
