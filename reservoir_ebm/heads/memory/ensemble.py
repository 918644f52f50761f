"""Each gap's weighted set of completions, in a form that can be read at any of its samples."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from reservoir_ebm.core.arrays import Array, Spans
from reservoir_ebm.heads.analogs.context import Context
from reservoir_ebm.heads.analogs.copies import read_copies
from reservoir_ebm.heads.memory.flanks import shapes
from reservoir_ebm.heads.memory.matching import Matches

KNOTS = 5  # places across the gap at which a candidate has its own weight
NEVER = -30.0  # a log weight that counts as none


@dataclass(frozen=True)
class Ensemble:
    """For candidate k at time t, with x the lead and s its shift:

    joined[k, t]  = x[t + s_k(t)] + ramps[k] · shapes(t)
    members[:, t] = mixing · joined[:, t]
    weights[:, t] = softmax(logits, interpolated between the knots, + the sample's source logit)
    """

    context: Context
    gaps: Spans
    matches: Matches
    ramps: Tensor  # (gaps, candidates, shapes)
    mixing: Tensor  # (gaps, candidates, candidates)
    logits: Tensor  # (gaps, candidates, KNOTS)
    source_logits: Tensor  # (2,): for a sample that is an earlier fill, and for a bridged one
    imputed_fraction: Tensor  # (gaps, candidates): the share of a candidate that was not measured

    def at(self, places: Array, rows: slice = slice(None)) -> tuple[Tensor, Tensor, Tensor]:
        """`joined`, `members` and `weights`: (gaps, candidates, places) each."""
        strip, (start, stop) = self.context.strip, self.gaps[rows].T[..., None]
        left, right = self.matches.ends[rows].T[..., None]
        along = np.clip((places - left) / np.maximum(right - left, 1e-6), 0, 1)
        shifts = self.matches.shifts[rows]
        copies, sources = read_copies(self.context.values, strip.source, places, along, shifts)
        seconds = torch.as_tensor(np.stack([places - start, stop - 1 - places]) / strip.fs)
        joined = copies.baddbmm(self.ramps[rows], shapes(*seconds.to(copies)))
        knot = torch.as_tensor((places - start + 0.5) / (stop - start) * (KNOTS - 1)).to(copies)
        hats = (1 - (knot[:, None] - torch.arange(KNOTS).to(copies)[:, None]).abs()).relu()
        sources, (filled, bridged) = sources.float(), self.source_logits
        # The parabola through 0, `filled` and `bridged` is quicker than looking each one up.
        slopes = torch.addcmul(2 * filled - bridged / 2, sources, bridged / 2 - filled)
        logits = (self.logits[rows].clamp(min=NEVER) @ hats).addcmul_(sources, slopes)
        return joined, self.mixing[rows] @ joined, logits.softmax(1)
