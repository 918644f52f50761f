"""From the memory head's weighted members to each gap's fill, raw interval and evidence."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from reservoir_ebm.heads.analogs.ensemble import BANDS, band_means
from reservoir_ebm.heads.memory.weighting import Plan
from reservoir_ebm.heads.strip import Completion

BEAT = 0.4  # a member this far from the fill, somewhere, differs from it by a beat
SAMPLES_AT_ONCE = 2048  # keeps the members of one batch in the processor's cache
PROBES = 24  # places in a gap at which the clues are taken


def completions(plan: Plan, keep_members: bool) -> list[Completion]:
    """One for each of the plan's gaps, which come sorted by length."""
    batches = _batches(np.diff(plan.gaps)[:, 0])
    return [each for rows in batches for each in _summarise(plan, rows, keep_members)]


def _batches(lengths: NDArray[np.int64]) -> Iterator[slice]:
    """Runs of gaps, sorted by length, that fit SAMPLES_AT_ONCE when padded to the longest."""
    first = 0
    for last, length in enumerate(lengths):
        if last > first and (last + 1 - first) * length > SAMPLES_AT_ONCE:
            yield slice(first, last)
            first = last
    yield slice(first, len(lengths))


def _summarise(plan: Plan, rows: slice, keep_members: bool) -> Iterator[Completion]:
    gaps = plan.gaps[rows]
    lengths = np.diff(gaps)
    steps = np.arange(-(-lengths.max() // 16) * 16)  # whole vectors
    places = (gaps[:, :1] + np.minimum(steps, lengths - 1)).astype(np.float64)
    joined, members, weights = (each.cpu() for each in plan.at(places, rows))
    bands = band_means(members.numpy(), weights.numpy(), BANDS)
    apart = (members - torch.from_numpy(bands[:, :1])).abs_()
    shares = (weights @ torch.from_numpy((steps < lengths) / lengths).float()[..., None])[..., 0]
    dissent = (apart.amax(-1) / BEAT).pow(6)
    energy, borrowed = plan.matches.energy[rows].cpu(), plan.borrowed[rows].cpu()
    each_member = torch.stack([energy.sum(-1).log(), dissent / (1 + dissent), borrowed], 1)
    means = (each_member @ shares[..., None])[..., 0].tolist()
    facts = [(float(np.exp(log_energy)), split, lent) for log_energy, split, lent in means]
    probes = torch.from_numpy((np.arange(PROBES) + 0.5) / PROBES * lengths).long()[:, None]
    probes = probes.expand(-1, members.shape[1], -1)
    clues = _clues(energy, *(each.gather(2, probes) for each in (joined, members, weights, apart)))
    # A whole completion must fit at both ends, so it is drawn by its mean log weight.
    whole = plan.logits[rows].mean(-1).cpu() + plan.source_logits[1].cpu() * borrowed
    for row, length in enumerate(lengths[:, 0]):
        fill, lower, upper = bands[row, :, :length].astype(np.float64)
        below, above = np.maximum(fill - lower, 0), np.maximum(upper - fill, 0)
        done = Completion(fill, below, above, *facts[row], clues=clues[row])
        if keep_members:
            chances = whole[row].double().softmax(0).numpy()
            done = replace(done, members=joined[row, :, :length].double().numpy(), weights=chances)
        yield done


def _clues(
    energy: Tensor, joined: Tensor, members: Tensor, weights: Tensor, apart: Tensor
) -> list[list[float]]:
    """Per gap: how far the members scatter, were corrected, and are from matching."""
    shares = weights.mean(-1)
    scatter = (joined - (joined * weights).sum(1, keepdim=True)).abs()
    sizes = [
        (each * weights).sum(1).mean(-1) for each in (apart, (joined - members).abs(), scatter)
    ]
    sizes += [shares.square().sum(1), energy.sum(-1).amin(1)]
    each_member = torch.cat([apart.mean(-1, keepdim=True), energy], -1)
    typical = (shares[:, None] @ (each_member + 1e-5).log())[:, 0]
    return torch.cat([(torch.stack(sizes, 1) + 1e-5).log(), typical], 1).tolist()
