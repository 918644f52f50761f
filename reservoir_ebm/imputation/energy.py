"""The energy of completions of a signal's gaps, in the signal's own unit."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from reservoir_ebm.core.arrays import Array
from reservoir_ebm.core.gaps import Fill, Gap
from reservoir_ebm.errors import InputError
from reservoir_ebm.heads.energy import EnergyOf, Mixture, ResidualModel
from reservoir_ebm.imputation.calibration.evidence import Evidence

SHOWN_WEIGHT = 0.4  # of the fill that is shown, beside an ensemble whose weights sum to 1
UNTRAINED = ResidualModel().requires_grad_(False)


@torch.inference_mode()
def own_energies(evidence: Sequence[Evidence], values: Sequence[Array]) -> list[float]:
    """Of one completion of each gap, on the head's scale. The gaps are of one rate and source."""
    scores = list(map(_energy_of, evidence, values))
    if mixtures := [score for score in scores if isinstance(score, Mixture)]:
        members, weights = zip(*((gap.members, gap.weights) for gap in mixtures), strict=True)
        return mixtures[0].residual.energies(values, members, weights, mixtures[0].fs).tolist()
    return [float(score(torch.from_numpy(row))) for score, row in zip(scores, values, strict=True)]


def with_energy(fill: Fill, evidence: Evidence) -> Fill:
    """With the energy of its own values."""
    (energy,) = own_energies([evidence], [evidence.on_scale(fill.values)])
    return replace(fill, gap=replace(fill.gap, energy=energy))


def checked_completions(completions: ArrayLike | Tensor, shape: tuple[int, ...]) -> Tensor:
    """As a floating-point tensor, `(n, samples, leads)`."""
    try:
        if isinstance(completions, list | tuple) and any(map(torch.is_tensor, completions)):
            completions = torch.stack([torch.as_tensor(each) for each in completions])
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


def energies(
    completions: Tensor, gaps: Sequence[Gap], made: Sequence[tuple[Fill, Evidence]]
) -> Tensor:
    """(n, samples, leads) -> (n, gaps); NaN for a gap that the model did not fill itself.

    `made` are the model's fills, by lead and time. One may reach past its gap, over a glitch, and
    its own values stand there.
    """
    size = completions.shape[1]
    starts = np.array([fill.gap.lead * size + fill.gap.start for fill, _ in made], np.int64)
    # One split, since the gradient of each slice would be as large as the signal.
    edges = [gap.lead * size + at for gap in gaps for at in (gap.start, gap.stop)]
    parts = completions.mT.flatten(1).split(
        np.diff([0, *edges, size * completions.shape[2]]).tolist(), 1
    )
    columns = [completions.new_empty(len(completions), 0)]
    for gap, first, part in zip(gaps, edges[::2], parts[1::2], strict=True):
        at = int(starts.searchsorted(first, "right")) - 1
        if at < 0 or made[at][0].gap.lead != gap.lead or made[at][0].gap.stop < gap.stop:
            columns.append(part.new_full((len(part), 1), torch.nan))
        else:
            columns.append(_scored(part, gap, *made[at]).to(part)[:, None])
    return torch.cat(columns, 1)


def _scored(values: Tensor, gap: Gap, fill: Fill, evidence: Evidence) -> Tensor:
    energy_of = _energy_of(evidence, evidence.on_scale(fill.values))
    if not values.isfinite().all():
        raise InputError(
            f"a completion has NaN or infinite values in the gap at samples {gap.start} to "
            f"{gap.stop} of lead {gap.lead}"
        )
    values = values.double()  # an offset may be far larger than the signal
    own, level, gain = map(
        values.new_tensor, (fill.values, evidence.head.level, evidence.head.gain)
    )
    before, _, after = own.expand(len(values), -1).tensor_split(
        [gap.start - fill.gap.start, gap.stop - fill.gap.start], 1
    )
    return energy_of((torch.cat([before, values, after], 1) - level) / gain)


def _energy_of(evidence: Evidence, shown: Array) -> EnergyOf:
    """The fill that is `shown` joins the ensemble. In a gap too long for the head, it stands in."""
    completion = evidence.head.completion
    score = completion.energy_of or Mixture(UNTRAINED, *completion.ensemble(), evidence.head.fs)
    if not isinstance(score, Mixture):
        return score
    members = np.vstack([shown, score.members])
    return replace(score, members=members, weights=np.r_[SHOWN_WEIGHT, score.weights])
