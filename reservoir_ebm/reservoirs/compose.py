"""Reservoirs made of reservoirs."""

from collections.abc import Callable, Iterator, Sequence

import torch
from torch import Tensor, nn

from reservoir_ebm.errors import InputError
from reservoir_ebm.reservoirs.base import Drive, Reservoir, State

Factory = Callable[..., Reservoir]


class _Composite(Reservoir):
    """The states of several parts, side by side. `run` carries a tuple of the parts' own."""

    def __init__(self, inputs: int, name: str, factories: Sequence[Factory], chained: bool) -> None:
        advice = f"{name} must list one or more reservoir factories, to call as factory(inputs=n)"
        if not isinstance(factories, Sequence) or not factories:
            raise InputError(advice)
        parts: list[Reservoir] = []
        for factory in factories:
            if isinstance(factory, nn.Module) or not callable(factory):
                raise InputError(advice)
            parts.append(factory(inputs=parts[-1].units if chained and parts else inputs))
            if not isinstance(parts[-1], Reservoir):
                raise InputError(advice)
        super().__init__(inputs, sum(part.units for part in parts))
        self.chained = chained
        self.parts = nn.ModuleList(parts)

    def forward(self, drive: Drive) -> Tensor:
        return self._join(self.checked(drive), None, lambda part, own, _: (part(own), None))[0]

    def advance(self, drive: Tensor, state: State | None) -> tuple[Tensor, State]:
        return self._join(drive, state, lambda part, *own: part.advance(*own))

    def _run(self, drive: Tensor, state: State | None) -> tuple[Tensor, State]:
        return self._join(drive, state, lambda part, *own: part.run(*own))

    def firing_rate(self, drive: Drive) -> float | None:
        """The mean over the neurons of the parts that spike."""
        liquids = list(self._firing_rates(self.checked(drive)))
        neurons = sum(units for _, units in liquids)
        return sum(rate * units for rate, units in liquids) / neurons if liquids else None

    def _firing_rates(self, drive: Tensor) -> Iterator[tuple[float, int]]:
        """The rate and size of each spiking part, however deeply it is nested."""
        for part in self._parts():
            if isinstance(part, _Composite):
                yield from part._firing_rates(drive)
            elif (rate := part.firing_rate(drive)) is not None:
                yield rate, part.units
            if self.chained:
                drive = part(drive)

    def _parts(self) -> Iterator[Reservoir]:
        return (part for part in self.parts if isinstance(part, Reservoir))

    def _join(
        self, drive: Tensor, state: State | None, run: Callable[..., tuple[Tensor, State]]
    ) -> tuple[Tensor, State]:
        state = (None,) * len(self.parts) if state is None else state
        if not isinstance(state, tuple) or len(state) != len(self.parts):
            raise self.foreign_state(state, f"a tuple of its {len(self.parts)} parts' states")
        results: list[tuple[Tensor, State]] = []
        for part, own in zip(self._parts(), state, strict=True):
            results.append(run(part, results[-1][0] if self.chained and results else drive, own))
        states, finals = zip(*results, strict=True)
        return torch.cat(states, dim=2), finals


class Series(_Composite):
    """A deep reservoir: each layer is driven by the states of the one before."""

    def __init__(self, *, inputs: int = 1, layers: Sequence[Factory]) -> None:
        super().__init__(inputs, "layers", layers, chained=True)


class Parallel(_Composite):
    """Reservoirs that share one drive."""

    def __init__(self, *, inputs: int = 1, members: Sequence[Factory]) -> None:
        super().__init__(inputs, "members", members, chained=False)

    def project(self, drive: Drive, matrix: Tensor) -> Tensor:
        self.check_matrix(matrix)
        blocks = matrix.split([part.units for part in self._parts()])
        shares = [p.project(drive, block) for p, block in zip(self._parts(), blocks, strict=True)]
        return sum(shares[1:], shares[0])
