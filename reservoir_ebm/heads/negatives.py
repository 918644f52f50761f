"""The wrong completions against which an energy is trained."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from reservoir_ebm.errors import InputError

PAPER_NEGATIVES = ("zeros", "line", "noise", "shifted")
NEGATIVES = ("line", "shifted", "hiss", "scrambled", "smeared", "backward")
KINDS = tuple(dict.fromkeys([*PAPER_NEGATIVES, *NEGATIVES, "flipped"]))
HISS, SMEAR_S = 0.02, 0.06  # in QRS heights; and the time to each side that a smear averages


@dataclass(frozen=True)
class Negatives:
    """Each kind is a method. `truths` and a head's `fills` are (gaps, longest gap).

    They are padded past `lengths`, and `before` is the sample before each gap: (gaps, 1) both.
    """

    truths: Tensor
    fills: Tensor
    before: Tensor
    lengths: Tensor
    fs: float
    generator: torch.Generator
    noise_size: float = 0.15  # in QRS heights: about an ECG's own standard deviation

    def of_kinds(self, kinds: Sequence[str]) -> Tensor:
        """(gaps, kinds, longest gap)."""
        return torch.stack([getattr(self, kind)() for kind in kinds], 1)

    def drawn(self, kinds: Sequence[str]) -> Tensor:
        """(gaps, longest gap): for each gap, one of a kind drawn at random."""
        wrong = self.of_kinds(kinds)
        choice = torch.randint(len(kinds), (len(wrong), 1, 1), generator=self.generator)
        return wrong.take_along_dim(choice.to(wrong.device), 1)[:, 0]

    def zeros(self) -> Tensor:
        return torch.zeros_like(self.truths)

    def line(self) -> Tensor:
        end = self.truths.gather(1, self.lengths - 1)
        return self.before + (end - self.before) * (self._places + 1) / self.lengths

    def noise(self) -> Tensor:
        return self.truths + self.noise_size * self._white()

    def shifted(self) -> Tensor:
        turn = (1 + 2 * torch.rand(len(self.truths), 1, generator=self.generator)) / 4
        steps = (turn.to(self.truths) * self.lengths).ceil().long()
        return self.truths.gather(1, (self._places + steps) % self.lengths)

    def flipped(self) -> Tensor:
        return 2 * self.line() - self.truths

    def hiss(self) -> Tensor:
        return self.fills + HISS * self._white()

    def scrambled(self) -> Tensor:
        return self.fills + (self.truths - self.fills) * self._white().sign()

    def smeared(self) -> Tensor:
        totals, half = torch.nn.functional.pad(self.truths, (1, 0)).cumsum(1), SMEAR_S * self.fs
        low, high = (self._places + by for by in (-round(half), round(half) + 1))
        low, high = low.clamp(min=0).minimum(self.lengths - 1), high.minimum(self.lengths)
        return (totals.gather(1, high) - totals.gather(1, low)) / (high - low)

    def backward(self) -> Tensor:
        line = self.line()
        return line + (self.truths - line).gather(1, (-1 - self._places) % self.lengths)

    def _white(self) -> Tensor:
        return torch.randn(self.truths.shape, generator=self.generator).to(self.truths)

    @property
    def _places(self) -> Tensor:
        return torch.arange(self.truths.shape[1], device=self.truths.device)


def checked_negatives(kinds: Sequence[str]) -> tuple[str, ...]:
    if isinstance(kinds, str) or not kinds or not set(kinds) <= set(KINDS):
        raise InputError(f"head.negatives is {kinds!r}; give a list of {', '.join(KINDS)}")
    return tuple(kinds)


def margin_loss(right: Tensor, wrong: Tensor, margin: float) -> Tensor:
    """How far the wrong completions' energies fall short of lying `margin` above the true ones'."""
    return (margin + right - wrong).relu().mean()
