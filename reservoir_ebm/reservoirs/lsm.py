"""The liquid state machine."""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from reservoir_ebm.core.seeds import random_stream
from reservoir_ebm.core.validation import check_choice, check_float, check_int, check_range
from reservoir_ebm.reservoirs.base import Drive, State, captured, wants_gradient
from reservoir_ebm.reservoirs.network import Network

SURROGATE_SLOPE = math.pi  # that of snntorch's default, the arctangent


class LiquidState(NamedTuple):
    """What an LSM's `run` carries. All but the last are (batch, units)."""

    current: Tensor  # that the next step starts with: α i, plus the bias's share
    potential: Tensor
    rate: Tensor  # of use only if the output is the rates
    spikes: Tensor
    wait: Tensor  # the steps for which a neuron is still refractory
    drive: Tensor  # the last input, (batch, inputs), from which the next may cross a level


def _step(excess: Tensor) -> Tensor:
    """1 above zero and 0 elsewhere, with the gradient of an arctangent."""
    above = (excess > 0).to(excess.dtype)
    if not wants_gradient(excess):
        return above
    smooth = torch.atan(SURROGATE_SLOPE * excess) / math.pi
    return above + (smooth - smooth.detach())


def level_crossings(drive: Tensor, levels: Tensor) -> Tensor:
    """(batch, time, inputs) -> (batch, time, inputs × levels × 2): 1 where a level is crossed.

    Channels run by input, then level, then up and down. The first sample crosses nothing. The
    gradient is that of an arctangent in place of each step.
    """
    above = _step(drive[..., None] - levels)
    before, after = above[:, :-1], above[:, 1:]
    events = torch.stack([after * (1 - before), before * (1 - after)], dim=-1).flatten(2)
    return torch.nn.functional.pad(events, (0, 0, min(drive.shape[1], 1), 0))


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
    `output` picks the spikes z or the rates r. With `encoding="spikes"` the input is spike trains,
    and e is u itself. The defaults are the paper's.

    `backend="kernel"` runs compiled loops wherever they can, and `"snntorch"` never does.
    """

    levels: Tensor
    analog_weights: Tensor
    bias: Tensor
    synapse_decay: Tensor
    membrane_decay: Tensor
    rate_decay: Tensor
    _kernel_dtypes = (torch.float32, torch.float64)
    _kernel_settings = ("threshold", "refractory", "output", "encoding")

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
        encoding: str = "crossings",
        backend: str = "kernel",
        seed: int = 0,
    ) -> None:
        super().__init__(inputs, units, seed)
        self.threshold = check_float("threshold", threshold, positive=True)
        self.refractory = check_int("refractory", refractory, 0, 10_000)
        self.output = check_choice("output", output, ("spikes", "rates"))
        self.encoding = check_choice("encoding", encoding, ("crossings", "spikes"))
        self.backend = check_choice("backend", backend, ("kernel", "snntorch"))
        low, high = check_range("level_range", level_range, -math.inf, positive=False)
        levels = check_int("levels", levels, 1, 256)
        self._keep(
            "levels", np.linspace(low, high, levels) if levels > 1 else np.r_[low + high] / 2
        )
        channels = inputs if encoding == "spikes" else 2 * levels * inputs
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

    def advance(self, drive: Tensor, state: State | None) -> tuple[Tensor, State]:
        if not drive.shape[1]:
            return self.weights.new_zeros(len(drive), 0, self.units), state
        spikes, state = self._spike(drive, self._opening(drive, state))
        if self.output == "spikes":
            return spikes, state
        rates = [state.rate]
        for fired in spikes.unbind(1):
            rates.append(torch.lerp(fired, rates[-1], self.rate_decay))
        return torch.stack(rates[1:], dim=1), state._replace(rate=rates[-1])

    def project(self, drive: Drive, matrix: Tensor) -> Tensor:
        self.check_matrix(matrix)
        drive = self.checked(drive)
        if wants_gradient(drive, matrix) or not self._compiles(drive) or not matrix.numel():
            return super().project(drive, matrix)
        arrays = self._array(drive), self._array(matrix)
        return torch.from_numpy(self._compiled().project(*arrays, torch.get_num_threads()))

    @torch.no_grad()
    def firing_rate(self, drive: Drive) -> float:
        if not (drive := self.checked(drive)).numel():
            return math.nan
        if not self._compiles(drive):
            return float(self._spike(drive, self._opening(drive, None))[0].mean())
        spikes: int = self._compiled().count_spikes(self._array(drive), torch.get_num_threads())
        return spikes / (drive.shape[0] * drive.shape[1] * self.units)

    def _run(self, drive: Tensor, state: State | None) -> tuple[Tensor, State]:
        if wants_gradient(drive, state) or not self._compiles(drive):
            return self.advance(drive, state)
        opening = None if state is None else [*map(self._array, self._opening(drive, state))]
        states, final = self._compiled().run(self._array(drive), opening, torch.get_num_threads())
        return torch.from_numpy(states), LiquidState(*map(torch.from_numpy, final))

    def _compiles(self, drive: Tensor) -> bool:
        return super()._compiles(drive) and self.backend == "kernel"

    def _compile(self, buffers: dict[str, NDArray[Any]]) -> Any:
        from reservoir_ebm.reservoirs.kernels.lsm import CompiledLSM  # numba is slow to import

        return CompiledLSM(self.threshold, self.refractory, self.output, self.encoding, **buffers)

    def _opening(self, drive: Tensor, state: State | None) -> LiquidState:
        shape = drive.shape[0], self.units
        if state is None:
            idle = (1 - self.synapse_decay) * (1 - self.membrane_decay) * self.bias
            state = idle.expand(shape), *idle.new_zeros(4, *shape), drive[:, 0]
        if not isinstance(state, tuple) or len(state) != len(LiquidState._fields):
            raise self.foreign_state(state, "a LiquidState")
        parts = [self.checked_state(part, *shape) for part in state[:-1]]
        parts.append(self.checked_state(state[-1], drive.shape[0], self.inputs))
        return LiquidState(*(part.to(self.weights) for part in parts))

    def _neurons(self, surrogate: bool) -> Callable[..., tuple[Tensor, Tensor, Tensor]]:
        """snntorch's `Synaptic` with no reset: (charge, i, v) -> (v > threshold, i, v)."""

        def in_a_graph(charge: Tensor, current: Tensor, potential: Tensor) -> Any:
            """Which cannot hold the branches on values that snntorch takes."""
            current = self.synapse_decay * current + charge
            potential = self.membrane_decay * potential + current
            return _step(potential - self.threshold), current, potential

        if captured():
            return in_a_graph
        import snntorch  # slow to import, and the compiled path has no use for it

        neurons: torch.nn.Module = snntorch.Synaptic(
            alpha=self.synapse_decay,
            beta=self.membrane_decay,
            threshold=self.weights.new_tensor(self.threshold),
            surrogate_disable=not surrogate,
            reset_mechanism="none",
        )
        snntorch.SpikingNeuron.instances.remove(neurons)  # or that list keeps them alive for ever
        return neurons.to(self.weights.device)

    def _spike(self, drive: Tensor, state: LiquidState) -> tuple[Tensor, LiquidState]:
        """snntorch has no refractory period and its reset drops a step of input, so both are here.

        The spikes get the surrogate's gradient. The reset has none.
        """
        drive, neurons = drive.to(self.weights.dtype), self._neurons(wants_gradient(drive, state))
        events = drive
        if self.encoding == "crossings":
            events = level_crossings(torch.cat([state.drive[:, None], drive], 1), self.levels)[
                :, 1:
            ]
        gain = 1 - self.synapse_decay
        steady = gain * (1 - self.membrane_decay)
        incoming = torch.cat([gain * self.input_weights.T, steady * self.analog_weights.T])
        recurrent, bias = (gain * self.recurrent_matrix().T).contiguous(), steady * self.bias
        current, potential, wait = torch.zeros_like(state.current), state.potential, state.wait
        spikes = [state.spikes]
        for step, now in enumerate(torch.cat([events, drive], dim=2).unbind(1)):
            charge = torch.addmm(bias if step else state.current, now, incoming)
            over, current, potential = neurons(
                charge.addmm_(spikes[-1], recurrent), current, potential
            )
            awake = 1 - wait.sign()
            spikes.append(awake * over)
            fired = spikes[-1].detach()
            potential = potential * (awake - fired)
            wait = (wait - 1).clamp_(min=0).add_(fired, alpha=self.refractory)
        current = self.synapse_decay * current + bias
        final = LiquidState(current, potential, state.rate, spikes[-1], wait, drive[:, -1].clone())
        return torch.stack(spikes[1:], dim=1), final
