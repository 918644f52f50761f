"""Whose run a folder holds, and how far it has come. Nothing here waits for PyTorch."""

import logging
from collections.abc import Collection
from importlib.metadata import version
from pathlib import Path
from typing import Any

from reservoir_ebm.errors import InputError
from reservoir_ebm.runs.files import LAST, METRICS, RUN, write_json
from reservoir_ebm.runs.migrations import FORMER_DEFAULTS, read_record
from reservoir_ebm.runs.settings import changes, flat

FINGERPRINTS = {
    "data": "on other data",
    "code": "with another version of your own code",
    "start": "from other weights",
}
RESUMED = ("head", "sampler", "optimizer")  # as the run began, whatever the defaults are now

log = logging.getLogger(__name__)


def check_settings(folder: Path, settings: dict[str, Any], asked: Collection[str]) -> None:
    """Refuse the folder of a run with other settings. `asked` are those that the command names."""
    stored = read_record(folder / RUN)
    same_release = stored["provenance"]["version"] == version("reservoir-ebm")
    before = flat(stored["config"])
    kept = {key for key, value in FORMER_DEFAULTS.items() if before.get(key) == value} - set(asked)
    differing = changes(stored["config"], settings, None if same_release else asked)
    if changed := ", ".join(key for key in differing if key not in kept):
        raise InputError(f"{folder} holds a run with another {changed}; use a new folder")


def finished(folder: Path, settings: dict[str, Any], provenance: dict[str, str]) -> bool:
    """Whether the folder's run has nothing left to do. One on other data or code is refused."""
    stored = read_record(folder / RUN)
    known = provenance | stored["provenance"]  # a run with no fingerprint passes
    if made := [how for key, how in FINGERPRINTS.items() if known.get(key) != provenance.get(key)]:
        raise InputError(f"{folder} holds a run made {' and '.join(made)}; use a new folder")
    if _longer(stored, settings) or not (folder / METRICS).exists():
        return False
    return "mae" in read_record(folder / METRICS) or not settings["test"]


def begin(folder: Path, settings: dict[str, Any], provenance: dict[str, str]) -> dict[str, Any]:
    """Mark the folder's run as under way, and return what `run.json` now says of it.

    A run that is given more epochs must end as a fresh one would. Under a schedule its earlier
    epochs would have had other learning rates, so it starts again.
    """
    (folder / METRICS).unlink(missing_ok=True)
    if (folder / RUN).exists() and (folder / LAST).exists():
        stored = read_record(folder / RUN)
        if _longer(stored, settings) and settings["optimizer"]["schedule"] == "cosine":
            epochs = stored["config"]["trainer"]["max_epochs"]
            kept = (folder / LAST).parent.rename(folder / f"checkpoints_of_{epochs}_epochs")
            log.info("Starting again, as the schedule spans all epochs; kept %s", kept)
        else:
            settings = settings | {part: stored["config"][part] for part in RESUMED}
            versions = [*stored["provenance"]["version"].split(", "), provenance["version"]]
            provenance = provenance | {"version": ", ".join(dict.fromkeys(versions))}
    record = {"config": settings, "provenance": provenance}
    write_json(folder / RUN, record)
    return record


def _longer(stored: dict[str, Any], settings: dict[str, Any]) -> bool:
    return bool(settings["trainer"]["max_epochs"] > stored["config"]["trainer"]["max_epochs"])
