"""The energy of completions of a signal's gaps, in the signal's own unit."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from reservoir_ebm.core.arrays import Array
from reservoir_ebm.core.gaps import Fill, Gap
from reservoir_ebm.errors import InputError
from reservoir_ebm.heads.energy import EnergyOf, Mixture


class ScoredFill(NamedTuple):
    """A fill with its `energy`, which takes `(values - level) / gain`: the `mixture` or a head's.

    The fill is the first member of the mixture.
    """

    fill: Fill
    energy: EnergyOf
    level: Array
    gain: Array
    mixture: Mixture

    def __call__(self, values: Tensor, gap: Gap) -> Tensor:
        """The fill may reach past the gap, over a glitch, and its own values stand there."""
        if not values.isfinite().all():
            raise InputError(
                f"a completion has NaN or infinite values in the gap at samples {gap.start} to "
                f"{gap.stop} of lead {gap.lead}"
            )
        values, start = values.double(), self.fill.gap.start  # an offset may dwarf the signal
        own, level, gain = map(values.new_tensor, (self.fill.values, self.level, self.gain))
        before, _, after = own.expand(len(values), -1).tensor_split(
            [gap.start - start, gap.stop - start], 1
        )
        return self.energy((torch.cat([before, values, after], 1) - level) / gain)


@torch.inference_mode()
def with_energies(made: Sequence[ScoredFill]) -> list[ScoredFill]:
    """With each fill's own energy in its gap. Mixtures of one rate are scored together."""
    energies = np.empty(len(made))
    for fs in {gap.mixture.fs for gap in made}:
        rows = [row for row, gap in enumerate(made) if gap.mixture.fs == fs]
        members, weights = zip(
            *((made[row].mixture.members, made[row].mixture.weights) for row in rows), strict=True
        )
        energies[rows] = made[0].mixture.residual.energies(
            [own[0] for own in members], members, weights, fs
        )
    for row, gap in enumerate(made):
        if gap.energy is not gap.mixture:
            energies[row] = gap.energy(torch.from_numpy((gap.fill.values - gap.level) / gap.gain))
    return [
        gap._replace(fill=replace(gap.fill, gap=replace(gap.fill.gap, energy=energy)))
        for gap, energy in zip(made, energies.tolist(), strict=True)
    ]


def checked_completions(completions: ArrayLike | Tensor, shape: tuple[int, ...]) -> Tensor:
    """As a floating-point tensor, `(n, samples, leads)`."""
    try:
        if isinstance(completions, list | tuple) and any(map(torch.is_tensor, completions)):
            completions = torch.stack(list(map(torch.as_tensor, completions)))
        given = (
            completions if isinstance(completions, Tensor) else torch.tensor(np.array(completions))
        )
    except (RuntimeError, TypeError, ValueError) as error:
        raise InputError(f"the completions are not one array of numbers: {error}") from error
    if tuple(given.shape[1:]) != shape:
        raise InputError(
            f"the completions have the shape {tuple(given.shape)}; give (n, "
            f"{', '.join(map(str, shape))}), each a whole copy of the signal"
        )
    given = given if given.is_floating_point() else given.double()
    return given if given.ndim == 3 else given[..., None]


def energies(completions: Tensor, gaps: Sequence[Gap], made: Sequence[ScoredFill]) -> Tensor:
    """(n, samples, leads) -> (n, gaps); NaN for a gap that the model did not fill itself.

    `made` are of the model's fills, by lead and time.
    """
    size = completions.shape[1]
    starts = np.array([fill.gap.lead * size + fill.gap.start for fill, *_ in made], np.int64)
    # One split, since the gradient of each slice would be as large as the signal.
    edges = [gap.lead * size + at for gap in gaps for at in (gap.start, gap.stop)]
    parts = completions.mT.flatten(1).split(
        np.diff([0, *edges, size * completions.shape[2]]).tolist(), 1
    )
    columns = [completions.new_empty(len(completions), 0)]
    for gap, first, part in zip(gaps, edges[::2], parts[1::2], strict=True):
        at = int(starts.searchsorted(first, "right")) - 1
        if at < 0 or made[at].fill.gap.lead != gap.lead or made[at].fill.gap.stop < gap.stop:
            columns.append(part.new_full((len(part), 1), torch.nan))
        else:
            columns.append(made[at](part, gap).to(part)[:, None])
    return torch.cat(columns, 1)
