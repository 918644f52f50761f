"""What an ESN and an LSM share: seeded weights on a graph, and a compiled path on the CPU."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial
from typing import Any, Self, cast
from weakref import WeakKeyDictionary, WeakValueDictionary

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from reservoir_ebm.core.seeds import random_stream
from reservoir_ebm.core.validation import check_choice, check_float, check_int
from reservoir_ebm.errors import InputError
from reservoir_ebm.reservoirs.base import (
    MAX_UNITS,
    Drive,
    Reservoir,
    State,
    captured,
    compiling,
    describe,
    wants_gradient,
)
from reservoir_ebm.reservoirs.graph import TOPOLOGIES, draw_edges

DRAWING = {"inputs", "units", "density", "topology", "spectral_radius", "input_scale"}
_BLANK = ContextVar("blank_weights", default=False)
# Kept outside the modules, so that copying or pickling one carries no compiled code.
_LAYOUTS: WeakKeyDictionary["Network", tuple[list[Any], Any]] = WeakKeyDictionary()
_BY_ID: WeakValueDictionary[int, "Network"] = WeakValueDictionary()


@contextmanager
def blank_weights() -> Iterator[None]:
    """Build reservoirs with no graph, for a `load_state_dict` that follows at once."""
    token = _BLANK.set(True)
    try:
        yield
    finally:
        _BLANK.reset(token)


class Network(Reservoir):
    """Units on a sparse graph. Each kind of weight has its own random stream from `seed`.

    Connection `n` sits at `edges[n] = target * units + source`, and weighs `weights[n]`.
    """

    edges: Tensor
    weights: Tensor
    input_weights: Tensor
    _kernel_dtypes: tuple[torch.dtype, ...]
    _kernel_settings: tuple[str, ...]  # attributes that the kernel reads, beside the buffers

    def __init__(self, inputs: int, units: int, seed: int) -> None:
        super().__init__(inputs, check_int("units", units, 1, MAX_UNITS))
        self.seed = check_int("seed", seed, 0)
        self._shapes: dict[str, tuple[int, ...]] = {}
        _BY_ID[id(self)] = self

    def __setstate__(self, state: Any) -> None:
        super().__setstate__(state)  # type: ignore[no-untyped-call, unused-ignore]
        _BY_ID[id(self)] = self

    def forward(self, drive: Drive) -> Tensor:
        """`torch.compile` would take minutes to unroll the steps, so it gets the kernel as one."""
        if compiling() and isinstance(drive, Tensor) and not wants_gradient(drive):
            return cast(Tensor, _states(id(self), drive, self.units, self.weights.dtype))
        return super().forward(drive)

    def run(self, drive: Drive, state: State | None = None) -> tuple[Tensor, State]:
        """With a state or a gradient, the kernel runs between two compiled graphs."""
        if compiling():
            return cast(tuple[Tensor, State], torch.compiler.disable(self.run)(drive, state))
        return super().run(drive, state)

    @classmethod
    def from_weights(cls, recurrent: Any, input_weights: Any, **options: Any) -> Self:
        """With your own W (target, source) and W_in (units, channels), neither of them rescaled.

        They may be tensors, arrays or sparse. `bias` may be your own too, one value a unit; the
        other `options` are the constructor's.
        """
        if unused := sorted(options.keys() & DRAWING):
            raise InputError(f"{', '.join(unused)} would draw weights, and yours are used as given")
        own = {"input_weights": _dense("input_weights", input_weights)}
        if np.ndim(options.get("bias", 0)):
            own["bias"] = _dense("bias", options.pop("bias"))
        matrix = _dense("recurrent", recurrent)
        if matrix.ndim != 2 or len(matrix) != matrix.shape[1] or own["input_weights"].ndim != 2:
            raise InputError(
                f"the weights have shapes {matrix.shape} and {own['input_weights'].shape}; "
                "give (units, units) and (units, channels)"
            )
        with blank_weights():
            build: Any = partial(cls, units=len(matrix), **options)
            per_input = build(inputs=1).input_weights.shape[1]
            network: Self = build(inputs=max(own["input_weights"].shape[1] // per_input, 1))
        for name, values in own.items():
            setattr(network, name, torch.from_numpy(values))
        network.edges = torch.from_numpy(np.flatnonzero(matrix).astype(np.int32))
        network.weights = torch.from_numpy(matrix[matrix != 0])
        network._check_buffers()
        return network

    def recurrent_matrix(self) -> Tensor:
        """W as a dense (target, source) matrix."""
        dense = self.weights.new_zeros(self.units**2)
        dense[self.edges.long()] = self.weights
        return dense.view(self.units, self.units)

    def _compile(self, buffers: dict[str, NDArray[Any]]) -> Any:
        """The kernel's own layout of `buffers`."""
        raise NotImplementedError

    def _compiles(self, drive: Tensor) -> bool:
        """Whether a kernel can take `drive`."""
        if captured():
            return False
        if drive.device != self.weights.device:
            raise InputError(
                f"the drive is on {drive.device} and the reservoir on {self.weights.device}; "
                "move one with .to()"
            )
        return drive.is_cpu and drive.numel() > 0 and self.weights.dtype in self._kernel_dtypes

    def _compiled(self) -> Any:
        """The kernel's layout, made anew after any change to the weights or the settings."""
        buffers = {name: buffer.numpy() for name, buffer in self.named_buffers(recurse=False)}
        key = [getattr(self, name) for name in self._kernel_settings]
        key += [array.tobytes() for array in buffers.values()]
        known, layout = _LAYOUTS.get(self, (None, None))
        if key != known:
            self._check_buffers()
            layout = self._compile(buffers)
            _LAYOUTS[self] = key, layout
        return layout

    def _check_buffers(self) -> None:
        """The kernels check no bounds, so refuse weights that were replaced by ill-fitting ones."""
        self._check_edges("edges", self.edges)
        for name, shape in (self._shapes | {"weights": tuple(self.edges.shape)}).items():
            buffer = getattr(self, name)
            if buffer.shape != shape or buffer.dtype != self.weights.dtype:
                raise InputError(
                    f"{name} is {describe(buffer)} and type {buffer.dtype}; "
                    f"give it shape {shape} and type {self.weights.dtype}"
                )

    def _check_edges(self, name: str, edges: Tensor) -> None:
        valid = edges.ndim == 1 and edges.dtype == torch.int32
        if not valid or (edges < 0).any() or (edges >= self.units**2).any():
            raise InputError(
                f"{name} is not a graph of {self.units} units; it must list int32 positions "
                "target * units + source"
            )

    def _array(self, tensor: Tensor) -> NDArray[Any]:
        return tensor.detach().to(self.weights).contiguous().numpy()

    def _connect(
        self, topology: str, density: float, radius: float, signs: NDArray[Any] | None = None
    ) -> None:
        """Draw the graph and Gaussian weights, give each source its sign, scale to `radius`."""
        topology = check_choice("topology", topology, TOPOLOGIES)
        density = check_float("density", density, high=1, positive=True)
        radius = check_float("spectral_radius", radius)
        edges, weights = np.zeros(0, np.int32), np.zeros(0)
        if not _BLANK.get():
            edges = draw_edges(topology, self.units, density, self.seed)
            weights = random_stream(self.seed, "weights").standard_normal(len(edges))
            if signs is not None:
                weights = np.abs(weights) * signs[edges % self.units]
            weights *= radius and radius / self._spectral_radius(edges, weights)
        self.register_buffer("edges", torch.from_numpy(edges))
        self._keep("weights", weights)

    def _spectral_radius(self, edges: NDArray[Any], weights: NDArray[Any]) -> float:
        dense = np.zeros((self.units, self.units))
        dense.flat[edges] = weights
        radius = float(np.abs(np.linalg.eigvals(dense)).max())
        if radius < 1e-9:
            raise InputError(
                f"a graph of {self.units} units and {len(edges)} connections has no loop, so it "
                "has no spectral radius to scale; raise units or density"
            )
        return radius

    def _input_map(self, channels: int, scale: float) -> NDArray[Any]:
        """(units, channels), uniform, and shrunk so that many inputs drive no harder than one."""
        columns = random_stream(self.seed, "input").uniform(-1, 1, (channels, self.units))
        return columns.T * scale / math.sqrt(self.inputs)

    def _biases(self, bias: float) -> NDArray[Any]:
        return random_stream(self.seed, "bias").uniform(-1, 1, self.units) * check_float(
            "bias", bias
        )

    def _spread(self, name: str, ends: tuple[float, float]) -> NDArray[Any]:
        """One value a unit, spaced geometrically, and shuffled so as not to follow the graph."""
        return random_stream(self.seed, name).permutation(np.geomspace(*ends, self.units))

    def _keep(self, name: str, values: NDArray[Any]) -> None:
        self._shapes[name] = values.shape
        self.register_buffer(name, torch.from_numpy(np.ascontiguousarray(values, np.float32)))

    def _load_from_state_dict(self, state_dict: Any, prefix: str, *args: Any) -> None:
        """Take the stored graph's size, which a blank or otherwise seeded network lacks."""
        edges = state_dict.get(prefix + "edges")
        if isinstance(edges, Tensor):
            self._check_edges(prefix + "edges", edges)
            self.edges = self.edges.new_zeros(len(edges))
            self.weights = self.weights.new_zeros(len(edges))
        super()._load_from_state_dict(state_dict, prefix, *args)


@torch.library.custom_op("reservoir_ebm::states", mutates_args=())
def _states(network: int, drive: Tensor, units: int, dtype: torch.dtype) -> Tensor:
    return _BY_ID[network].run(drive)[0].contiguous()


@_states.register_fake
def _(network: int, drive: Tensor, units: int, dtype: torch.dtype) -> Tensor:
    return drive.new_empty(*drive.shape[:2], units, dtype=dtype)


def _dense(name: str, values: Any) -> NDArray[np.float32]:
    if isinstance(values, Tensor):
        values = values.detach().to_dense().cpu().numpy()
    array = np.array(
        values.toarray() if hasattr(values, "toarray") else values, np.float32, order="C"
    )
    if not np.isfinite(array).all():
        raise InputError(f"{name} holds NaN or infinite values")
    return array
