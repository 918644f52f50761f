"""A stream's keys, of which only those that have changed since its last fill are made anew."""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

from reservoir_ebm.heads.neighbours.context import Context

WASHOUT = 300  # steps in which the reservoir forgets a change
TOLERANCE = 0.1  # a drive that moved by less than this, and this share of itself, stands


class _Kept(NamedTuple):
    first_step: int
    signal: Tensor  # (time,): the drive that gave the keys
    keys: Tensor  # (2, rank, time)


def carried_keys(context: Context, drive: Tensor, keys_of: Callable[[Tensor], Tensor]) -> Tensor:
    """`keys_of(drive)`, (2, leads, rank, time), with the help of the strips' memos.

    Forward keys stand up to the first change, and backward ones up to a washout before it.
    """
    first, signals = context.first_step, drive[0, ..., 0].clone()
    kept = [(strip.memo or {}).get("keys") for strip in context.strips]
    same = min(_unchanged(old, first, new) for old, new in zip(kept, signals, strict=True))
    begin = max(same - WASHOUT, 0)
    if begin:
        drive = torch.stack([drive[0, :, begin:], drive[1, :, :-begin]])
    keys = keys_of(drive)
    if begin:
        before = [(old, slice(first - old.first_step, None)) for old in kept if old]
        earlier = torch.stack([old.keys[..., steps][..., :same] for old, steps in before], 1)
        keys = torch.cat([earlier[..., :begin], keys], -1)
        keys[0, ..., :same] = earlier[0]
        signals[:, :same] = torch.stack([old.signal[steps][:same] for old, steps in before])
    for lead, strip in enumerate(context.strips):
        if strip.memo is not None:
            strip.memo["keys"] = _Kept(first, signals[lead], keys[:, lead])
    return keys


def _unchanged(old: _Kept | None, first_step: int, signal: Tensor) -> int:
    """The steps up to the first that a fill, a new scale or new samples have changed."""
    if old is None or first_step < old.first_step:
        return 0
    before = old.signal[first_step - old.first_step :][: len(signal)]
    moved = ((signal[: len(before)] - before).abs() > TOLERANCE * (before.abs() + 1)).numpy(
        force=True
    )
    moved[:WASHOUT] = False  # where the filter starts up
    return int(moved.argmax()) if moved.any() else len(before)
