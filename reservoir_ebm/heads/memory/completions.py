"""From the memory head's weighted members to each gap's fill, raw interval and evidence."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from reservoir_ebm.heads.analogs.batches import padded_batches
from reservoir_ebm.heads.analogs.quantiles import BANDS, band_means
from reservoir_ebm.heads.energy import Misfit
from reservoir_ebm.heads.memory.ensemble import Ensemble
from reservoir_ebm.heads.strip import Completion

BEAT = 0.4  # a member this far from the fill, somewhere, differs from it by a beat
SAMPLES_AT_ONCE = 2048  # keeps the members of one batch in the processor's cache
PROBES = 24  # places in a gap at which the features are taken


def completions(ensemble: Ensemble, keep_members: bool) -> list[Completion]:
    """One for each of the ensemble's gaps, which come sorted by length."""
    batches = padded_batches(np.diff(ensemble.gaps)[:, 0], SAMPLES_AT_ONCE)
    return [each for rows in batches for each in _summarise(ensemble, rows, keep_members)]


def _summarise(ensemble: Ensemble, rows: slice, keep_members: bool) -> Iterator[Completion]:
    gaps = ensemble.gaps[rows]
    lengths = np.diff(gaps)
    steps = np.arange(-(-lengths.max() // 16) * 16)  # whole vectors
    places = (gaps[:, :1] + np.minimum(steps, lengths - 1)).astype(np.float64)
    joined, members, weights = (each.cpu() for each in ensemble.at(places, rows))
    bands = band_means(members.numpy(), weights.numpy(), BANDS)
    apart = (members - torch.from_numpy(bands[:, :1])).abs_()
    spreads = (weights * apart).sum(1).numpy()
    shares = (weights @ torch.from_numpy((steps < lengths) / lengths).float()[..., None])[..., 0]
    disagreement = (apart.amax(-1) / BEAT).pow(6)
    energy, imputed_fraction = (
        ensemble.matches.energy[rows].cpu(),
        ensemble.imputed_fraction[rows].cpu(),
    )
    each_member = torch.stack(
        [energy.sum(-1).log(), disagreement / (1 + disagreement), imputed_fraction], 1
    )
    means = (each_member @ shares[..., None])[..., 0].tolist()
    facts = [(float(np.exp(log_energy)), split, lent) for log_energy, split, lent in means]
    probes = torch.from_numpy((np.arange(PROBES) + 0.5) / PROBES * lengths).long()[:, None]
    probes = probes.expand(-1, members.shape[1], -1)
    features = _features(
        energy, *(each.gather(2, probes) for each in (joined, members, weights, apart))
    )
    # A whole completion must fit at both ends, so it is drawn by its mean log weight.
    whole = (
        ensemble.logits[rows].mean(-1).cpu() + ensemble.source_logits[1].cpu() * imputed_fraction
    )
    for row, length in enumerate(lengths[:, 0]):
        fill, lower, upper = bands[row, :, :length].astype(np.float64)
        below, above = np.maximum(fill - lower, 0), np.maximum(upper - fill, 0)
        misfit = Misfit(fill, spreads[row, :length].copy())
        done = Completion(fill, below, above, *facts[row], features=features[row], energy_of=misfit)
        if keep_members:
            chances = whole[row].double().softmax(0).numpy()
            done = replace(done, members=joined[row, :, :length].double().numpy(), weights=chances)
        yield done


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
