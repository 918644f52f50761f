"""Whose run a folder holds, and how far it has come. Nothing here waits for PyTorch."""

import json
import math
from pathlib import Path
from typing import Any

from reservoir_ebm.errors import InputError
from reservoir_ebm.runs.files import FORMAT, flat

FREE = {"threads", "test"} | {
    f"trainer.{name}"
    for name in ("max_epochs", "enable_progress_bar", "accelerator", "devices", "strategy")
}  # the settings that may change between two visits to a folder


def finished(folder: Path, settings: dict[str, Any]) -> dict[str, Any] | None:
    """The folder's metrics, if nothing is left to do. Another run's folder is refused."""
    if not (folder / "run.json").exists():
        return None
    before, now = flat(read_json(folder / "run.json")["config"]), flat(settings)
    changed = {name for name in before | now if before.get(name) != now.get(name)} - FREE
    if now["trainer.max_epochs"] < before["trainer.max_epochs"]:
        changed.add("trainer.max_epochs")
    if changed:
        raise InputError(
            f"{folder} holds a run with another {', '.join(sorted(changed))}; use a new folder"
        )
    if now["trainer.max_epochs"] > before["trainer.max_epochs"]:
        return None
    metrics = read_json(folder / "metrics.json") if (folder / "metrics.json").exists() else None
    return metrics if metrics and ("mae" in metrics or not settings["test"]) else None


def write_json(path: Path, contents: dict[str, Any]) -> None:
    """Strict JSON, with null for a figure that is not defined; whole or absent."""
    plain = {
        name: None if isinstance(value, float) and not math.isfinite(value) else value
        for name, value in contents.items()
    }
    part = path.with_suffix(".part")
    part.write_text(json.dumps({"format": FORMAT} | plain, indent=1, allow_nan=False), "utf-8")
    part.replace(path)


def read_json(path: Path) -> dict[str, Any]:
    try:
        return json.loads(path.read_text("utf-8"))
    except ValueError as error:
        raise InputError(f"{path} is damaged; delete it, or use a new folder") from error
