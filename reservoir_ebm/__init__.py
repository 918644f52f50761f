"""Fill gaps in an ECG, and say how far each fill can be trusted."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from reservoir_ebm.analysis.hrv import hrv
    from reservoir_ebm.evaluation.held_out import evaluate
    from reservoir_ebm.recordings import Recording, read, write
    from reservoir_ebm.zoo import load

__all__ = ["Recording", "evaluate", "hrv", "load", "read", "write"]

# Imported on first use, so that `--help` and reading a file do not wait for PyTorch.
_HOMES = {
    "Recording": "recordings",
    "read": "recordings",
    "write": "recordings",
    "load": "zoo",
    "evaluate": "evaluation.held_out",
    "hrv": "analysis.hrv",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
