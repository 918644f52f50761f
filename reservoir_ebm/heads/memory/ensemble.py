"""Each gap's weighted set of completions, in a form that can be read at any of its samples."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from reservoir_ebm.core.arrays import Array, Indices, Spans
from reservoir_ebm.heads.adjustment import GaussianProcess
from reservoir_ebm.heads.memory.context import Context

KNOTS = 5  # places across the gap at which a candidate has its own weight
NEVER = -30.0  # a log weight that counts as none


@dataclass(frozen=True)
class Ensemble:
    """For candidate k at time t, with x the lead and s its shift:

    joined[k, t]  = x[t + s_k(t)] + ramps[k] · shapes(t)
    members[:, t] = mixing · joined[:, t]
    weights[:, t] = softmax(logits, interpolated between the knots, + the sample's source logit)

    The members are the first of the candidates.
    """

    context: Context
    process: GaussianProcess
    gaps: Spans
    leads: Indices
    ends: Array  # (gaps, 2): the positions at which the shifts hold
    shifts: Tensor  # (gaps, candidates, 2)
    ramps: Tensor  # (gaps, candidates, shapes)
    mixing: Tensor  # (gaps, members, candidates)
    logits: Tensor  # (gaps, members, KNOTS)
    source_logits: Tensor  # (2,): for a sample that is an earlier fill, and for a bridged one
    imputed_fraction: Tensor  # (gaps, members): the share of each that was not measured
    energy: Tensor  # (gaps, members, 2)

    def at(
        self, places: Array, rows: Indices | slice = slice(None)
    ) -> tuple[Tensor, Tensor, Tensor]:
        """`joined`, `members` and `weights`: (gaps, members, places) each."""
        start, stop = self.gaps[rows].T[..., None]
        left, right = self.ends[rows].T[..., None]
        along = ((places - left) / np.maximum(right - left, 1e-6)).clip(0, 1)
        shifts, ramps, mixing, logits = (
            each[rows] for each in (self.shifts, self.ramps, self.mixing, self.logits)
        )
        copies, sources = self.context.values.read(places, along, shifts, self.leads[rows])
        joined = copies.baddbmm_(ramps, self.process.curves(places, copies, rows))
        knot = ((places - start + 0.5) / (stop - start) * (KNOTS - 1)).astype(np.float32)
        hats = np.maximum(1 - np.abs(knot[:, None] - np.arange(KNOTS, dtype="f")[:, None]), 0)
        kept, (filled, bridged) = slice(mixing.shape[1]), self.source_logits
        # The parabola through 0, `filled` and `bridged` is quicker than looking each one up.
        slopes = torch.addcmul(2 * filled - bridged / 2, sources[:, kept], bridged / 2 - filled)
        logits = logits.clamp(min=NEVER) @ torch.from_numpy(hats).to(logits)
        return (
            joined[:, kept],
            mixing @ joined,
            logits.addcmul_(sources[:, kept], slopes).softmax(1),
        )
