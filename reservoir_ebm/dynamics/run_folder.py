"""What a run leaves behind: metrics.json, TensorBoard events, figures and a model."""

import json
from pathlib import Path
from types import TracebackType
from typing import Any

import torch
from matplotlib.figure import Figure
from torch import Tensor
from torch.utils.tensorboard import SummaryWriter

from reservoir_ebm.dynamics.storage import save

METRICS_VERSION = 1


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._writer = SummaryWriter(str(path))

    def __enter__(self) -> "RunFolder":
        return self

    def __exit__(self, kind: type | None, error: Any, trace: TracebackType | None) -> None:
        self._writer.close()

    def scalar(self, name: str, value: float, step: int) -> None:
        self._writer.add_scalar(name, value, step)

    def figure(self, name: str, figure: Figure) -> None:
        figure.savefig(self.path / f"{name}.png")
        self._writer.add_figure(name, figure, close=False)

    def model(self, model: Any) -> None:
        save(model, self.path / "model.pt")

    def metrics(self, metrics: dict[str, Any]) -> dict[str, float | None]:
        """Write metrics.json, and return the plain numbers at its top level, None for a miss."""
        content = {"format_version": METRICS_VERSION, **metrics}
        text = json.dumps(content, indent=2, allow_nan=False, default=_plain)
        (self.path / "metrics.json").write_text(text + "\n", encoding="utf-8")
        numbers = {
            k: v for k, v in json.loads(text).items() if not isinstance(v, str | list | dict)
        }
        del numbers["format_version"], numbers["seed"]
        for name, value in numbers.items():
            if value is not None:
                self._writer.add_scalar(f"result/{name}", value)
        return numbers


def _plain(value: Tensor) -> Any:
    """Complex numbers become [re, im] pairs."""
    return (torch.view_as_real(value) if value.is_complex() else value).tolist()
