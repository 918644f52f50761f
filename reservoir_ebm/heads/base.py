"""What every head offers to the trainer and to the imputer."""

from collections.abc import Sequence
from typing import Any, Generic, TypeVar

import torch
from numpy.typing import ArrayLike
from torch import Tensor, nn
from torch.nn.parameter import is_lazy

from reservoir_ebm.core.arrays import Array
from reservoir_ebm.heads.energy import EnergyOf, Mixture, ResidualModel
from reservoir_ebm.heads.strip import Completion, Strip
from reservoir_ebm.reservoirs import Reservoir

Features = TypeVar("Features")


class Head(nn.Module, Generic[Features]):
    """The trained half of a model: it turns a reservoir's states into completions.

    A new head writes `encode`, `losses` and `complete`. `truths` always holds one array per
    strip, of the strip's shape and scale, with the hidden samples in place. Only `start`,
    `losses` and `tune` ever see it.
    """

    inputs = 1  # channels of the drive that it gives the reservoir
    reach_s = 5.0  # signal further than this from a gap does not move the fill
    passes = 1  # how often crowded gaps are filled, each time among the others' last fills
    mixed_precision = False  # whether `losses` may run in 16 bits, if the trainer asks for that

    _anchor: Tensor

    def __init__(self) -> None:
        super().__init__()
        self._started = False
        self.residual = ResidualModel().requires_grad_(False)  # unless `losses` trains it
        self.register_buffer("_anchor", torch.empty(0), persistent=False)  # follows `.to()`
        self.register_load_state_dict_pre_hook(_take_stored_shapes)  # type: ignore[no-untyped-call]

    def start(
        self, reservoir: Reservoir, batches: Sequence[tuple[Sequence[Strip], Sequence[Array]]]
    ) -> None:
        """Before training, size and set what is fitted in closed form, from `(strips, truths)`.

        What it learns from the data must go into parameters or buffers.
        """

    def has_started(self) -> bool:
        """Whether it has weights, started or loaded, which another `start` would erase."""
        return self._started

    def mark_started(self) -> None:
        self._started = True

    def encode(self, reservoir: Reservoir, strips: Sequence[Strip]) -> Features:
        """Run the reservoir. The result may not depend on trained weights: it is cached."""
        raise NotImplementedError

    def losses(
        self, features: Features, truths: Sequence[Array], generator: torch.Generator
    ) -> dict[str, Tensor]:
        """Named scalar terms, all of them logged. The one called `loss` is minimised."""
        raise NotImplementedError

    def complete(self, features: Features) -> list[Completion]:
        """One completion per gap, strip by strip."""
        raise NotImplementedError

    def fill(
        self, reservoir: Reservoir, strips: Sequence[Strip], draft: bool = False
    ) -> list[Completion]:
        """`complete`, for strips of the same samples whose features are not kept.

        A `draft` serves only as context for other gaps, so a head may save work on it.
        """
        return self.complete(self.encode(reservoir, strips))

    def energy_of(self, completion: Completion, fs: float) -> EnergyOf:
        """The completion's own, or else the mixture over its ensemble."""
        return completion.energy_of or Mixture(self.residual, *completion.ensemble(), fs)

    def constrain(self) -> None:
        """After each optimiser step, pull the weights back into their allowed range."""

    def tune(self, batches: Sequence[tuple[Features, Sequence[Array]]]) -> dict[str, float]:
        """Choose settings on validation data, and return them to be logged."""
        return {}

    def tunes(self) -> bool:
        """Whether it has a `tune`, for which the features of all validation data must be kept."""
        return type(self).tune is not Head.tune

    def tuned(self) -> dict[str, float]:
        """The settings that `tune` chose, for `metrics.json`."""
        return {}

    def drive(self, strip: Strip) -> Tensor:
        """(time, inputs): what the reservoir is fed, for pictures and firing rates."""
        return self.tensor(strip.values)[:, None].expand(-1, self.inputs)

    def tensor(self, values: ArrayLike | Tensor) -> Tensor:
        """`values` in float32, on the head's device."""
        return torch.as_tensor(values, dtype=torch.float32, device=self._anchor.device)


def _take_stored_shapes(head: Head[Any], stored: dict[str, Tensor], prefix: str, *_: Any) -> None:
    """Tensors that `start` sizes are empty until then; give them the checkpoint's shapes."""
    for name, tensor in head.state_dict(keep_vars=True).items():
        if prefix + name in stored:
            head.mark_started()
            if not is_lazy(tensor) and tensor.numel() == 0:
                tensor.data = tensor.new_empty(stored[prefix + name].shape)
