"""Reading a sweep's folder: the runs that finished, and why the others did not."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from omegaconf import OmegaConf

from reservoir_ebm.errors import InputError
from reservoir_ebm.runs.files import FAILURE, FORMAT, PLAN, flat

ERRORS = ["mae", "mae_linear", "mae_ar2"]
WINDOW = ["record", "start_s", "length_s"]


@dataclass(frozen=True, eq=False)
class Run:
    """`config` is flat, with dotted keys. `windows` has one row per gap, with its `patient`."""

    config: dict[str, Any]
    overrides: dict[str, str]
    unit: str
    windows: pd.DataFrame
    examples: dict[str, np.ndarray]

    @property
    def seeds(self) -> tuple[Any, ...]:
        """The run's seed, the split's, and any other that was set, such as `reservoir.seed`."""
        given = {key: value for key, value in self.overrides.items() if key.endswith(".seed")}
        given.pop("split.seed", None)
        return self.config["seed"], self.config["split.seed"], *sorted(given.items())

    @property
    def spiking(self) -> bool:
        return "LiquidStateMachine" in str(self.config)


def read_runs(sweep: Path, validation: bool) -> tuple[list[Run], dict[str, str]]:
    """The finished runs anywhere under a folder, and what became of each other job."""
    if not sweep.is_dir():
        raise InputError(f"{sweep} is not a folder; give the folder of a sweep or of a run")
    marks = ("metrics.json", "run.json", FAILURE, ".hydra")
    folders = {path.parent for mark in marks for path in sweep.rglob(mark)}
    runs, problems = [], {}
    for plan in sweep.rglob(PLAN):
        try:
            folders |= {plan.parent / name for name in json.loads(plan.read_text("utf-8"))["jobs"]}
        except (ValueError, KeyError, TypeError):
            problems[plan.relative_to(sweep).as_posix()] = "unreadable: it lists no jobs"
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
    if not (folder / "metrics.json").exists():
        if (folder / FAILURE).exists():
            raise InputError("failed: " + (folder / FAILURE).read_text("utf-8").partition("\n")[0])
        started = (folder / ".hydra").exists() or (folder / "run.json").exists()
        raise InputError("unfinished: running, or stopped" if started else "missing: never started")
    metrics = json.loads((folder / "metrics.json").read_text("utf-8"))
    if "val_mae" not in metrics:
        raise InputError("unreadable: not a run of reservoir-ebm-train")
    if metrics["format"] != FORMAT:
        raise InputError(f"unreadable: it has format {metrics['format']}; upgrade reservoir-ebm")
    if f"{prefix}n" not in metrics:
        raise InputError(f"not scored on {'validation' if prefix else 'test'} data")
    config = flat(metrics["config"])
    windows = pd.read_csv(folder / f"{prefix}windows.csv", converters={"record": str})
    if len(windows) != metrics[f"{prefix}n"] or not np.isfinite(windows[ERRORS]).all(axis=None):
        raise InputError(f"unreadable: {prefix}windows.csv has lost rows or values")
    scale = (windows.risk / np.sqrt(windows.energy)).fillna(0)
    if np.allclose(scale, scale.mean(), rtol=1e-5, atol=0):  # one scale, but for the CSV's rounding
        scale = 1.0
    windows = windows.assign(patient=_patients(windows.record, config), scale=scale)
    with np.load(folder / f"{prefix}examples.npz") as stored:
        return Run(config, _overrides(folder), metrics["unit"], windows, dict(stored))


def _patients(records: pd.Series, config: dict[str, Any]) -> pd.Series:
    """The leads of one record, and the records of one person, are one patient."""
    if config.get("data.lead") == "all":
        records = records.str.partition(":")[0]
    together = config.get("data.same_person") or ()
    return records.replace({str(name): str(names[0]) for names in together for name in names})


def _overrides(folder: Path) -> dict[str, str]:
    path = folder / ".hydra" / "overrides.yaml"
    lines = OmegaConf.to_container(OmegaConf.load(path)) if path.exists() else None
    parts = (str(line).lstrip("+~").partition("=") for line in lines or ())
    return {key: value for key, _, value in parts}
