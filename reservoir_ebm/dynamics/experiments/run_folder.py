"""What a run leaves behind: metrics.json, TensorBoard events, figures and a model."""

from pathlib import Path
from typing import Any

import torch
from matplotlib.figure import Figure
from torch import Tensor
from torch.utils.tensorboard import SummaryWriter

from reservoir_ebm import dynamics as dyn
from reservoir_ebm.core.atomic import atomic
from reservoir_ebm.core.export import to_json

METRICS_VERSION = 1


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._writer = SummaryWriter(str(path))

    def close(self) -> None:
        self._writer.close()

    def scalar(self, name: str, value: float, step: int) -> None:
        self._writer.add_scalar(name, value, step)

    def figure(self, name: str, figure: Figure) -> None:
        with atomic(self.path / f"{name}.png") as part:
            figure.savefig(part)
        self._writer.add_figure(name, figure, close=False)

    def model(self, model: Any) -> None:
        dyn.save(model, self.path / "model.pt")

    def metrics(self, metrics: dict[str, Any]) -> dict[str, float | None]:
        """Write metrics.json, and return the plain numbers at its top level, None for a miss."""
        plain = _plain(metrics)
        with atomic(self.path / "metrics.json") as part:
            part.write_text(to_json({"format_version": METRICS_VERSION, **plain}), encoding="utf-8")
        numbers = {k: v for k, v in plain.items() if not isinstance(v, str | list | dict)}
        del numbers["seed"]
        for name, value in numbers.items():
            if value is not None:
                self._writer.add_scalar(f"result/{name}", value)
        return numbers


def _plain(value: Any) -> Any:
    """Tensors become lists, and complex numbers [re, im] pairs."""
    if isinstance(value, dict):
        return {key: _plain(each) for key, each in value.items()}
    if isinstance(value, Tensor):
        return (torch.view_as_real(value) if value.is_complex() else value).tolist()
    return [_plain(each) for each in value] if isinstance(value, list) else value
