"""The energy of a completion, and the wrong completions against which it is trained."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from reservoir_ebm.core.arrays import Array, Signal
from reservoir_ebm.core.ragged import Ragged, padded_batches
from reservoir_ebm.errors import InputError

# Completions of one gap, (..., samples) on the strip's scale -> their energies, (...).
EnergyOf = Callable[[Tensor], Tensor]

LEAST_SCALE = 0.002  # in QRS heights
EVEN_SHARE = 1.0  # of the gap's mean spread, which every sample has on top of its own
STUDENT_NU = 3.0
INTERVAL = 4.6  # the width that holds 90% of a Laplace error, over its mean size
FLATNESS_WEIGHT, LEAST_SWING = 1.0, 0.02
SAMPLES_AT_ONCE = 8192


def misfit_energy(
    values: Tensor,
    centre: Tensor,
    spread: Tensor,
    nu: float | Tensor = STUDENT_NU,
    lengths: Tensor | None = None,
) -> Tensor:
    """The mean negative log-likelihood of a Student-t around `centre`, and a price for flatness.

    (..., samples) -> (...). It is lowest at the centre, and never below 0. Sample by sample, a
    beat that comes a little late costs twice as much as none; the second term mends that. Past
    their `lengths` (..., 1), rows repeat their last sample.
    """
    steps = torch.arange(values.shape[-1], dtype=values.dtype, device=values.device)
    lengths = steps[-1:] + 1 if lengths is None else lengths
    shares, along = (steps < lengths) / lengths, steps / (lengths - 1).clamp(min=1)

    def mean(each: Tensor) -> Tensor:
        return (each * shares).sum(-1)

    def swing(each: Tensor) -> Tensor:
        """The mean squared distance from the straight line between the first and last sample."""
        return mean((each - each[..., :1].lerp(each[..., -1:], along)).square()) + LEAST_SWING**2

    scale = spread + (EVEN_SHARE * mean(spread)[..., None] + LEAST_SCALE)
    misfit = torch.log1p(((values - centre) / scale).square() / nu)
    likelihood = mean((nu + 1) / 2 * misfit + (scale / LEAST_SCALE).log())
    return (
        likelihood + FLATNESS_WEIGHT * ((swing(centre) / swing(values)).log() / 2).relu().square()
    )


@dataclass(frozen=True, slots=True)
class Misfit:
    """An `EnergyOf`, from a head's prediction and the mean absolute error that it expects."""

    centre: Signal
    spread: Signal
    nu: float = STUDENT_NU

    @classmethod
    def of_interval(cls, centre: Signal, below: Signal, above: Signal) -> "Misfit":
        """From the distances to the ends of a 90% interval."""
        return cls(centre, (below + above) / INTERVAL)

    def __call__(self, values: Tensor) -> Tensor:
        centre, spread = map(values.new_tensor, (self.centre, self.spread))
        return misfit_energy(values, centre, spread, self.nu)


def misfits(energies: Sequence[Misfit], completions: Sequence[Array]) -> Array:
    """Each one's energy of its own completion, worked out in batches."""
    rows, found = Ragged(np.array([len(each) for each in completions])), np.empty(len(energies))
    parts = [*completions, *(each.centre for each in energies), *(each.spread for each in energies)]
    curves = np.concatenate(parts, dtype=np.float64).reshape(3, -1)
    settings = np.array([[each.nu for each in energies], rows.lengths], np.float64)
    for batch in padded_batches(rows.lengths, SAMPLES_AT_ONCE):
        lengths = rows.lengths[batch, None]
        at = rows.edges[batch, None] + np.minimum(np.arange(lengths.max()), lengths - 1)
        arrays = *curves.take(at, 1), *settings[:, batch, None]
        found[batch] = misfit_energy(*map(torch.from_numpy, arrays)).numpy()
    return found


@dataclass(frozen=True)
class _Truths:
    """`values` (gaps, longest) are padded past `lengths` (gaps, 1); `before` is (gaps, 1)."""

    values: Tensor
    before: Tensor
    lengths: Tensor
    noise_size: float
    generator: torch.Generator

    def zeros(self) -> Tensor:
        return torch.zeros_like(self.values)

    def line(self) -> Tensor:
        end = self.values.gather(1, self.lengths - 1)
        return self.before + (end - self.before) * (self._places + 1) / self.lengths

    def noise(self) -> Tensor:
        drawn = torch.randn(self.values.shape, generator=self.generator).to(self.values)
        return self.values + self.noise_size * drawn

    def shifted(self) -> Tensor:
        turn = 0.25 + 0.5 * torch.rand(len(self.values), 1, generator=self.generator)
        steps = (turn.to(self.values) * self.lengths).ceil().long()
        return self.values.gather(1, (self._places + steps) % self.lengths)

    def flipped(self) -> Tensor:
        return 2 * self.line() - self.values

    @property
    def _places(self) -> Tensor:
        return torch.arange(self.values.shape[1], device=self.values.device)


KINDS = ("zeros", "line", "noise", "shifted", "flipped")
NEGATIVES = KINDS[:4]
NOISE_SIZE = 0.15  # in QRS heights: about an ECG's own standard deviation


def checked_negatives(kinds: Sequence[str]) -> tuple[str, ...]:
    if isinstance(kinds, str) or not kinds or not set(kinds) <= set(KINDS):
        raise InputError(f"head.negatives is {kinds!r}; give a list of {', '.join(KINDS)}")
    return tuple(kinds)


def wrong_completions(
    kinds: Sequence[str],
    truths: Tensor,
    before: Tensor,
    generator: torch.Generator,
    lengths: Tensor | None = None,
    noise_size: float = NOISE_SIZE,
) -> Tensor:
    """One for each gap, of a kind drawn at random: (gaps, longest gap), as `truths` is.

    `before` (gaps,) is the sample before each gap, and `lengths` tells how much is not padding.
    """
    if lengths is None:
        lengths = torch.full_like(before, truths.shape[1], dtype=torch.long)
    given = _Truths(truths, before[:, None], lengths[:, None], noise_size, generator)
    each = torch.stack([getattr(given, kind)() for kind in kinds], 1)
    choice = torch.randint(len(kinds), (len(truths), 1), generator=generator).to(truths.device)
    return each.take_along_dim(choice[..., None], 1)[:, 0]


def margin_loss(right: Tensor, wrong: Tensor, margin: float) -> Tensor:
    """How far the wrong completions' energies fall short of lying `margin` above the true ones'."""
    return (margin + right - wrong).relu().mean()
