"""The shipped weights, which `reservoir-ebm-train-beats` makes."""

from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import TypeVar

import torch
from torch import nn

WEIGHTS = Path(__file__).parent / "weights"
Network = TypeVar("Network", bound=nn.Module)


def load(kind: Callable[..., Network], path: Path) -> Network:
    stored = torch.load(path, weights_only=True)
    with torch.random.fork_rng(devices=[]):  # a caller's seeded draws stay as they are
        network = kind(**stored["options"]).float()
    network.load_state_dict(stored["state_dict"])
    return network.eval().requires_grad_(False)


@cache
def shipped(kind: type[Network]) -> Network:
    return load(kind, WEIGHTS / f"{kind.__name__.lower()}.ckpt")
