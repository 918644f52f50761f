"""Reading a sweep's folder: the runs that finished, and why the others did not."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import yaml

from reservoir_ebm.errors import InputError
from reservoir_ebm.runs.files import FAILURE, JOBS, METRICS, RUN, cause_of_failure, read_json
from reservoir_ebm.runs.migrations import read_record, upgraded_windows
from reservoir_ebm.runs.settings import by_key, flat

ERRORS = ["mae", "mae_linear", "mae_ar2"]
PROVENANCE = {"version": "version", "data": "data_fingerprint", "code": "code_fingerprint"}
WINDOW = ["record", "start_s", "length_s"]


@dataclass(frozen=True, eq=False)
class Run:
    """`config` is flat, with dotted keys, and ends with the run's provenance. `windows` has one
    row per gap, with its `patient`."""

    config: dict[str, Any]
    overrides: dict[str, str]
    unit: str
    windows: pd.DataFrame
    examples: dict[str, np.ndarray]
    spiking: bool

    @property
    def seeds(self) -> tuple[Any, ...]:
        """The run's seed, the split's, and any other that was set, such as `reservoir.seed`."""
        given = {key: value for key, value in self.overrides.items() if key.endswith(".seed")}
        given.pop("split.seed", None)
        return self.config["seed"], self.config["split.seed"], *sorted(given.items())


def read_runs(sweep: Path, validation: bool) -> tuple[list[Run], dict[str, str]]:
    """The finished runs anywhere under a folder, and what became of each other job."""
    if not sweep.is_dir():
        raise InputError(f"{sweep} is not a folder; give the folder of a sweep or of a run")
    marks = (METRICS, RUN, FAILURE, ".hydra")
    folders = {path.parent for mark in marks for path in sweep.rglob(mark)}
    runs, problems = [], {}
    for listing in sweep.rglob(JOBS):
        try:
            folders |= {listing.parent / name for name in read_json(listing)["jobs"]}
        except (ValueError, KeyError, TypeError):
            problems[listing.relative_to(sweep).as_posix()] = "unreadable: it lists no jobs"
    for folder in sorted(folders):
        name = folder.relative_to(sweep).as_posix()
        try:
            runs.append(_run(folder, "val_" * validation))
        except InputError as error:
            problems[name] = str(error)
        except Exception as error:  # whatever is wrong with one run, the others are reported
            problems[name] = f"unreadable: {type(error).__name__}: {error}".partition("\n")[0]
    return runs, problems


def _run(folder: Path, prefix: str) -> Run:
    if not (folder / METRICS).exists():
        if (folder / FAILURE).exists():
            raise InputError(f"failed: {cause_of_failure(folder)}")
        started = (folder / ".hydra").exists() or (folder / RUN).exists()
        raise InputError("unfinished: running, or stopped" if started else "missing: never started")
    try:
        if "val_mae" not in read_json(folder / METRICS):
            raise InputError("not a run of reservoir-ebm-train")
        metrics = read_record(folder / METRICS)
    except InputError as error:
        raise InputError(f"unreadable: {error}") from error
    if f"{prefix}n" not in metrics:
        raise InputError(f"not scored on {'validation' if prefix else 'test'} data")
    config = flat(metrics["config"]) | {
        PROVENANCE[name]: value for name, value in metrics["provenance"].items()
    }
    windows = pd.read_csv(
        folder / f"{prefix}windows.csv", converters={"record": str, "patient": str}
    )
    if len(windows) != metrics[f"{prefix}n"] or not np.isfinite(windows[ERRORS]).all(axis=None):
        raise InputError(f"unreadable: {prefix}windows.csv has lost rows or values")
    windows = upgraded_windows(windows, config)
    spiking = metrics.get(f"{prefix}firing_rate") is not None
    with np.load(folder / f"{prefix}examples.npz") as stored:
        return Run(config, _overrides(folder), metrics["unit"], windows, dict(stored), spiking)


def _overrides(folder: Path) -> dict[str, str]:
    path = folder / ".hydra" / "overrides.yaml"
    return by_key(yaml.safe_load(path.read_bytes()) or ()) if path.exists() else {}
