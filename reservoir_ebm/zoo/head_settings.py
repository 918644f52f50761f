"""The settings of heads of checkpoint formats 1 and 2, in today's terms. It needs no PyTorch."""

from typing import Any

STATE_SPACE, OBSERVERS = "reservoir_ebm.heads.StateSpaceHead", "reservoir_ebm.heads.ObserverHead"
MEMORY = "reservoir_ebm.heads.MemoryHead"
# The defaults that trained the former energy, and would spoil the mixture.
FORMER_MARGIN = {"negatives": ["zeros", "line", "noise", "shifted"], "margin": 1.0}
# What a state-space head took for a setting that it was not given.
FORMER = {"fs": 100, "pca": False, "pca_variance": 0.9, "pca_min_components": 8}
FORMER_REFIT = {"reach_s": 60, "rank": 24, "decays": [0, 0.7, 0.93]}
SEARCH = {
    "candidates": [28, 10, 10],
    "members": 16,
    "hidden": 64,
    "passes": 2,
    "scored_samples": 24,
    "negatives": ["line", "shifted", "hiss", "scrambled", "smeared", "backward"],
    "margin": 0.3,
    "contrastive_weight": 0.05,
}


def migrated_head(head: dict[str, Any], *, former: bool = False) -> dict[str, Any]:
    """`StateSpaceHead` was the observers, and with a `refit` also today's filter.

    Only the former class had a `window`; a checkpoint's format tells even if none was set.
    """
    if head["_target_"] == MEMORY and head | FORMER_MARGIN == head:
        return head | {name: SEARCH[name] for name in FORMER_MARGIN}
    if head["_target_"] != STATE_SPACE or not (former or "window" in head):
        return head
    observers = {name: value for name, value in head.items() if name != "refit"}
    if (refit := head.get("refit")) is None:
        return observers | {"_target_": OBSERVERS}
    kept = {name: head.get(name, value) for name, value in FORMER.items()}
    kept |= {name: refit.get(name, value) for name, value in FORMER_REFIT.items()}
    kept["rank"] += -kept["rank"] % 4
    return (
        {"_target_": STATE_SPACE}
        | kept
        | SEARCH
        | ({} if head.get("mask_input") else {"inputs": 1})
    )
