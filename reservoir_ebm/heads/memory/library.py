"""Strips with the keys by which the memory head looks for their look-alikes."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from reservoir_ebm.core.arrays import Array32, Indices, Spans
from reservoir_ebm.core.spans import lengths_of
from reservoir_ebm.heads.analogs.context import Context
from reservoir_ebm.heads.memory.search import Totals
from reservoir_ebm.heads.strip import BRIDGED, Strip

BEYOND_S, MOST_STRETCH = 0.5, 1.2  # how far past a strip's end a candidate and its flanks can lie


@dataclass(frozen=True)
class Library:
    """Strips of the same samples in several leads, whose gaps are worked on as one batch.

    `keys` (2, leads, rank, time) are the projected states, the backward ones in backward order.
    For a gradient in the `projection`, a lone lead comes with its `states` (2, time, units).
    """

    contexts: Sequence[Context]
    keys: Array32
    projection: Tensor
    states: Tensor | None = None

    @cached_property
    def leads(self) -> Indices:
        """Of each gap."""
        counts = [len(each.strip.gaps) for each in self.contexts]
        return np.arange(len(counts)).repeat(counts)

    @cached_property
    def own_gaps(self) -> Spans:
        """Each in its own strip."""
        return np.concatenate([each.strip.gaps for each in self.contexts])

    @cached_property
    def joined(self) -> Context:
        """The strips end to end, so far apart that no candidate reaches from one to the next."""
        first, strips = self.contexts[0], [each.strip for each in self.contexts]
        if len(strips) == 1:
            return first
        size, fs = len(first.strip.values), first.strip.fs
        pad = round(MOST_STRETCH * lengths_of(self.own_gaps).max() + BEYOND_S * fs)
        values = np.array([each.values for each in strips]).take(
            np.arange(-pad, size + pad), 1, mode="clip"
        )
        source = np.full(values.shape, BRIDGED, np.uint8)
        source[:, pad:-pad] = [each.source for each in strips]
        gaps = self.own_gaps + (pad + self.leads * values.shape[1])[:, None]
        return Context(Strip(values.ravel(), source.ravel(), fs, gaps), first.step)

    @cached_property
    def totals(self) -> Totals:
        return np.array([each.grid_weight for each in self.contexts])

    def keys_at(self, leads: Indices, steps: Indices) -> tuple[Tensor, Tensor]:
        """The keys at `steps` (gaps, candidates, 2) and their slopes: (..., 2, rank) each."""
        last, ways = self.keys.shape[-1] - 1, np.arange(2)
        around = steps + np.arange(-1, 2)[:, None, None, None]
        around = (ways * last + (1 - 2 * ways) * around).clip(0, last)
        if self.states is None:
            rows = self.keys[ways, leads[:, None, None], :, around]
            before, here, after = torch.from_numpy(rows).to(self.projection.device)
            return here, after.sub_(before).mul_(0.5)
        before, here, after = self.states[torch.from_numpy(ways), torch.from_numpy(around)]
        both = torch.stack([here, after.sub_(before).mul_(0.5)])
        here, slope = torch.einsum("...wu,wur->...wr", both, self.projection)
        return here, slope
