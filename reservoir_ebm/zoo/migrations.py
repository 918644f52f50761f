"""The heads of checkpoint formats 1 and 2, in today's terms."""

from typing import Any

from reservoir_ebm.heads.energy import ResidualModel

HEAD = "model.head."


def migrated(stored: dict[str, Any]) -> dict[str, Any]:
    """A checkpoint's settings and weights. Its residual model starts untrained."""
    residual = ResidualModel().state_dict(prefix=f"{HEAD}residual.")
    stored = stored | {"state_dict": residual | stored["state_dict"]}
    if f"{HEAD}matcher.metric" in stored["state_dict"]:
        states = stored.get("optimizer_states", [])
        stored["optimizer_states"] = [_preceded(state, len(residual)) for state in states]
    return stored


def _preceded(optimizer: dict[str, Any], count: int) -> dict[str, Any]:
    """An optimiser's state, with so many new parameters before its own."""
    (group,) = optimizer["param_groups"]
    return {
        "state": {place + count: moments for place, moments in optimizer["state"].items()},
        "param_groups": [group | {"params": list(range(count + len(group["params"])))}],
    }
