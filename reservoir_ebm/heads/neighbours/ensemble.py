"""Each gap's weighted set of completions, and from that its fill and its raw interval."""

from collections.abc import Iterator
from dataclasses import dataclass
from math import exp

import numpy as np
import torch
from torch import Tensor

from reservoir_ebm.core.arrays import Array, Indices
from reservoir_ebm.core.ragged import padded_batches
from reservoir_ebm.core.spans import lengths_of
from reservoir_ebm.heads.adjustment import GaussianProcess, Tape, band_means
from reservoir_ebm.heads.neighbours.matching import FLOOR, Matches
from reservoir_ebm.heads.strip import Completion

KNOTS = 5  # places across the gap at which a member has its own weight
NEVER = -30.0  # a log weight that counts as none
BEAT, BEAT_POWER = 0.4, 6  # a member this far from the fill, somewhere, differs from it by a beat
SAMPLES_AT_ONCE, LANES = 2048, 16  # a batch that stays in the cache, of whole vectors
PROBES = 24  # places in a gap at which calibration's features are taken


@dataclass(frozen=True)
class Ensemble:
    """For neighbour k at time t, with x the lead and sₖ its shift:

    joinedₖ[t]    = x[t + sₖ(t)] + the Gaussian process's mean, given k's residual on the flanks
    corrected[t]  = mixing · joined[t]
    weights[t]    = softmax(logits, interpolated between the knots, + the sample's source logit)

    The likeliest neighbours come first, and are the members.
    """

    tape: Tape
    matches: Matches
    process: GaussianProcess
    shifts: Tensor  # (gaps, neighbours, 2)
    coefficients: Tensor  # (gaps, neighbours, the process's curves)
    mixing: Tensor  # (gaps, members, neighbours)
    logits: Tensor  # (gaps, members, KNOTS)
    source_logits: Tensor  # (2,): for a sample that is an earlier fill, and for a bridged one
    imputed: Tensor  # (gaps, members): the share of each that was not measured
    distance: Tensor  # (gaps, members, 2)

    def at(self, places: Array, rows: Indices) -> tuple[Tensor, Tensor, Tensor]:
        """The members' `joined`, `corrected` and `weights`: (rows, members, places) each."""
        start, stop = self.matches.gaps[rows].T[..., None]
        left, right = self.matches.ends[rows].T[..., None]
        along = ((places - left) / np.maximum(right - left, FLOOR)).clip(0, 1)
        copies, sources = self.tape.read(places, along, self.shifts[rows], self.matches.leads[rows])
        joined = copies.baddbmm_(self.coefficients[rows], self.process.curves(places, copies, rows))

        knot = ((places - start + 1 / 2) / (stop - start) * (KNOTS - 1)).astype(np.float32)
        hats = np.maximum(1 - np.abs(knot[:, None] - np.arange(KNOTS, dtype="f")[:, None]), 0)
        logits = self.logits[rows].clamp(min=NEVER) @ torch.from_numpy(hats).to(copies)
        members, (filled, bridged) = slice(logits.shape[1]), self.source_logits
        # The parabola through 0, `filled` and `bridged` is quicker than looking each one up.
        slopes = torch.addcmul(2 * filled - bridged / 2, sources[:, members], bridged / 2 - filled)
        weights = logits.addcmul_(sources[:, members], slopes).softmax(1)
        return joined[:, members], self.mixing[rows] @ joined, weights

    def chances(self) -> Tensor:
        """(gaps, members). A whole member must fit both ends, so its logits are averaged."""
        return (self.logits.mean(-1) + self.source_logits[1] * self.imputed).double().softmax(1)

    def completions(self, draft: bool) -> list[Completion]:
        """One for each gap. A `draft` has only the fill and its interval."""
        done: dict[int, Completion] = {}
        for rows in padded_batches(lengths_of(self.matches.gaps), SAMPLES_AT_ONCE):
            done.update(zip(rows.tolist(), self._completions(rows, draft), strict=True))
        return [done[row] for row in range(len(done))]

    def _completions(self, rows: Indices, draft: bool) -> Iterator[Completion]:
        gaps = self.matches.gaps[rows]
        lengths = np.diff(gaps)
        steps = np.arange(-(-lengths.max() // LANES) * LANES)
        places = (gaps[:, :1] + np.minimum(steps, lengths - 1)).astype(np.float64)
        joined, corrected, weights = (part.cpu() for part in self.at(places, rows))
        fills, lower, upper = band_means(corrected.numpy(), weights.numpy()).swapaxes(0, 1)
        curves = np.stack([fills, (fills - lower).clip(0), (upper - fills).clip(0)], 1, dtype=float)
        cut = [padded[:, :length] for padded, (length,) in zip(curves, lengths, strict=True)]
        if draft:
            yield from (Completion(fill, below, above, 1.0) for fill, below, above in cut)
            return

        apart = (corrected - torch.from_numpy(fills)[:, None]).abs_()
        shares = weights @ weights.new_tensor((steps < lengths) / lengths)[..., None]
        differing = 1 - 1 / (1 + (apart.amax(-1) / BEAT) ** BEAT_POWER)
        distance = self.distance[rows].cpu()
        by_member = torch.stack([distance.sum(-1).log(), differing, self.imputed[rows].cpu()], 1)
        log_distance, disagreement, imputed = (by_member @ shares)[..., 0].T.tolist()
        probes = torch.from_numpy((np.arange(PROBES) + 1 / 2) / PROBES * lengths).long()[:, None]
        probes = probes.expand(-1, joined.shape[1], -1)
        probed = (part.gather(2, probes) for part in (joined, corrected, weights, apart))
        features = _features(distance, *probed)
        members = joined.contiguous().numpy()  # a view would keep every neighbour alive
        chances, shifts = (part[rows].cpu().numpy() for part in (self.chances(), self.shifts))
        for row, (fill, below, above) in enumerate(cut):
            yield Completion(
                fill,
                below,
                above,
                exp(log_distance[row]),
                disagreement[row],
                imputed[row],
                members[row, :, : len(fill)],
                chances[row],
                features[row],
                shifts=shifts[row, : members.shape[1]],
            )


def _features(
    distance: Tensor, joined: Tensor, corrected: Tensor, weights: Tensor, apart: Tensor
) -> list[list[float]]:
    """By gap, as logs: how far the members scatter, were corrected, and are from matching."""
    shares = weights.mean(-1)
    scatter = (joined - (joined * weights).sum(1, keepdim=True)).abs()
    deviations = apart, (joined - corrected).abs(), scatter
    sizes = [(deviation * weights).sum(1).mean(-1) for deviation in deviations]
    sizes += [shares.square().sum(1), distance.sum(-1).amin(1)]
    by_member = torch.cat([apart.mean(-1, keepdim=True), distance], -1)
    typical = (shares[:, None] @ (by_member + FLOOR).log())[:, 0]
    return torch.cat([(torch.stack(sizes, 1) + FLOOR).log(), typical], 1).tolist()
