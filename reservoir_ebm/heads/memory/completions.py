"""From the memory head's weighted members to each gap's fill, raw interval and evidence."""

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

from reservoir_ebm.core.arrays import Indices
from reservoir_ebm.core.ragged import padded_batches
from reservoir_ebm.core.spans import lengths_of
from reservoir_ebm.heads.adjustment import band_means
from reservoir_ebm.heads.memory.ensemble import Ensemble
from reservoir_ebm.heads.strip import Completion

BEAT = 0.4  # a member this far from the fill, somewhere, differs from it by a beat
SAMPLES_AT_ONCE = 2048  # keeps the members of one batch in the processor's cache
PROBES = (np.arange(24) + 0.5) / 24  # the places in a gap at which the features are taken


def completions(ensemble: Ensemble, draft: bool) -> list[Completion]:
    """One for each of the ensemble's gaps. A `draft` has only the fill and its interval."""
    done: dict[int, Completion] = {}
    for rows in padded_batches(lengths_of(ensemble.gaps), SAMPLES_AT_ONCE):
        done.update(zip(rows.tolist(), _summarise(ensemble, rows, draft), strict=True))
    return [done[row] for row in range(len(done))]


def _summarise(ensemble: Ensemble, rows: Indices, draft: bool) -> Iterator[Completion]:
    gaps = ensemble.gaps[rows]
    lengths = lengths_of(gaps)[:, None]
    steps = np.arange(-(-lengths.max() // 16) * 16)  # whole vectors
    places = (gaps[:, :1] + np.minimum(steps, lengths - 1)).astype(np.float64)
    joined, members, weights = (each.cpu() for each in ensemble.at(places, rows))
    bands = band_means(members.numpy(), weights.numpy())
    fills, lower, upper = bands.astype(np.float64).swapaxes(0, 1)
    curves = np.stack([fills, np.maximum(fills - lower, 0), np.maximum(upper - fills, 0)], 1)
    cut = [own[:, :length] for own, length in zip(curves, lengths[:, 0].tolist(), strict=True)]
    if draft:
        yield from (Completion(own[0], own[1], own[2], 1.0) for own in cut)
        return
    apart = (members - torch.from_numpy(bands[:, :1])).abs_()
    shares = (weights @ torch.from_numpy((steps < lengths) / lengths).float()[..., None])[..., 0]
    disagreement = (apart.amax(-1) / BEAT).pow(3).square()
    energy, imputed, logits = (
        each[rows].cpu() for each in (ensemble.energy, ensemble.imputed_fraction, ensemble.logits)
    )
    each_member = torch.stack([energy.sum(-1).log(), disagreement / (1 + disagreement), imputed], 1)
    facts = (each_member @ shares[..., None])[..., 0]
    facts[:, 0].exp_()
    probes = torch.from_numpy(PROBES * lengths).long()[:, None].expand(-1, members.shape[1], -1)
    features = _features(
        energy, *(each.gather(2, probes) for each in (joined, members, weights, apart))
    )
    # A whole completion must fit at both ends, so it is drawn by its mean log weight.
    chances = (logits.mean(-1) + ensemble.source_logits[1].cpu() * imputed).double().softmax(1)
    shifts = ensemble.shifts[rows, : members.shape[1]].cpu().numpy()
    kept = joined.contiguous().numpy()  # a view would keep every candidate alive
    for row, (fill, below, above) in enumerate(cut):
        doubt, split, lent = facts[row].tolist()
        yield Completion(
            fill,
            below,
            above,
            doubt,
            split,
            lent,
            kept[row, :, : len(fill)],
            chances[row].numpy(),
            features[row],
            shifts=shifts[row],
        )


def _features(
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
