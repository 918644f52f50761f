"""Whose run a folder holds, and how far it has come. Nothing here waits for PyTorch."""

from collections.abc import Collection
from importlib.metadata import version
from pathlib import Path
from typing import Any

from reservoir_ebm.errors import InputError
from reservoir_ebm.runs.files import METRICS, RUN, write_json
from reservoir_ebm.runs.migrations import read_record
from reservoir_ebm.runs.settings import changes

VERSION = version("reservoir-ebm")


def finished(folder: Path, settings: dict[str, Any], asked: Collection[str]) -> bool:
    """Whether the folder's run has nothing left to do. Another run's folder is refused.

    `asked` are the settings that the command names.
    """
    stored = read_record(folder / RUN)
    same_release = stored["provenance"]["version"] == VERSION
    if changed := changes(stored["config"], settings, None if same_release else asked):
        raise InputError(
            f"{folder} holds a run with another {', '.join(changed)}; use a new folder"
        )
    longer = settings["trainer"]["max_epochs"] > stored["config"]["trainer"]["max_epochs"]
    if longer or not (folder / METRICS).exists():
        return False
    return "mae" in read_record(folder / METRICS) or not settings["test"]


def begin(folder: Path, settings: dict[str, Any]) -> dict[str, Any]:
    """Mark the folder's run as under way, and return what `run.json` now says of it."""
    record = {"config": settings, "provenance": {"version": VERSION}}
    (folder / METRICS).unlink(missing_ok=True)
    write_json(folder / RUN, record)
    return record
