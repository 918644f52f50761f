"""The projected states by which the memory head looks for look-alikes."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from reservoir_ebm.core.arrays import Array32, Indices
from reservoir_ebm.heads.memory.context import Context
from reservoir_ebm.reservoirs import Reservoir

WASHOUT = 300  # steps in which the reservoir forgets a change
SAME_SHARE, SAME_SIZE = 0.1, 0.1  # a drive that moved by less than this share, plus this, stands


class _Kept(NamedTuple):
    """What a stream's lead keeps for its next fill."""

    first_step: int
    signal: Array32  # (time,): the drive that gave the keys
    keys: Array32  # (2, rank, time)


_NOTHING = _Kept(0, np.empty(0, np.float32), np.empty((2, 0, 0), np.float32))


@dataclass(frozen=True)
class Keys:
    """`values` are (2, leads, rank, time): forward, and backward in backward order.

    For a gradient in the `projection`, a lone lead comes with its `states` (2, time, units).
    """

    values: Array32
    projection: Tensor
    states: Tensor | None = None

    @classmethod
    def of_states(cls, states: Tensor, projection: Tensor) -> "Keys":
        keys = projection.detach().mT @ states.mT
        return cls(keys.numpy(force=True)[:, None], projection, states)

    @classmethod
    def of(cls, reservoir: Reservoir, context: Context, projection: Tensor) -> "Keys":
        """No state is stored. Of a stream, only what changed since its last fill is encoded."""
        ahead, behind = context.drive().unflatten(0, (2, -1))
        signals, first, size = ahead[..., 0].numpy(), context.first_step, len(context.grid)
        kept: list[_Kept] = [(strip.memo or {}).get("keys", _NOTHING) for strip in context.strips]
        same = min(_unchanged(old, first, new) for old, new in zip(kept, signals, strict=True))
        begin = max(same - WASHOUT, 0)
        tails = torch.cat([ahead[:, begin:], behind[:, : size - begin]]).to(projection.device)
        keys = reservoir.run_projected(tails, projection)[0].unflatten(0, (2, -1)).numpy(force=True)
        if begin:
            new, keys = keys, np.empty((*keys.shape[:-1], size), np.float32)
            keys[0, ..., same:], keys[1, ..., :-begin] = new[0, ..., WASHOUT:], new[1]
            for lead, old in enumerate(kept):
                part = slice(first - old.first_step, first - old.first_step + same)
                signals[lead, :same], keys[0, lead, :, :same] = (
                    old.signal[part],
                    old.keys[0, :, part],
                )
                end = len(old.signal) - part.start
                keys[1, lead, :, -begin:] = old.keys[1, :, end - begin : end]
        for lead, strip in enumerate(context.strips):
            if strip.memo is not None:
                strip.memo["keys"] = _Kept(first, signals[lead], keys[:, lead])
        return cls(keys, projection)

    def at(self, leads: Indices, steps: Indices) -> tuple[Tensor, Tensor]:
        """The keys at `steps` (gaps, candidates, 2) and their slopes: (..., 2, rank) each."""
        last, ways = self.values.shape[-1] - 1, np.arange(2)
        around = np.array([steps[..., 0], last - steps[..., 1]]).transpose(1, 2, 0)
        around = (around + np.array([[-1, 1], [0, 0], [1, -1]])[:, None, None]).clip(0, last)
        if self.states is None:
            rows = self.values[ways, leads[:, None, None], :, around]
            before, here, after = torch.from_numpy(rows).to(self.projection.device)
            return here, after.sub(before).mul_(0.5)
        before, here, after = self.states[torch.from_numpy(ways), torch.from_numpy(around)]
        both = torch.stack([here, after.sub(before).mul_(0.5)])
        here, slope = torch.einsum("...wu,wur->...wr", both, self.projection)
        return here, slope


def _unchanged(old: _Kept, first_step: int, signal: Array32) -> int:
    """The steps up to the first that a fill, a new scale or new samples have changed."""
    if first_step < old.first_step:
        return 0
    before = old.signal[first_step - old.first_step :][: len(signal)]
    moved = np.abs(signal[: len(before)] - before) > SAME_SHARE * np.abs(before) + SAME_SIZE
    moved[:WASHOUT] = False  # where the filter starts up
    return int(moved.argmax()) if moved.any() else len(before)
