"""A sweep's results, compared. `page` writes them out."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from reservoir_ebm.errors import InputError
from reservoir_ebm.reports.sweep import tables
from reservoir_ebm.reports.sweep.settings import Setting, settings_of
from reservoir_ebm.runs.reading import read_runs
from reservoir_ebm.runs.settings import INERT, under

SPLITS = {
    "record": "Split by record: these patients are not in the training data.",
    "time": "Split by time: these patients are in the training data, at other times.",
    "random": "Split at random: these windows overlap training windows, so errors may be too low.",
}
DEMO = "reservoir_ebm.datasets.demo"
UNLIKE = {
    "version": "Runs of different releases are kept apart.",
    "data_fingerprint": "Some runs with the same settings met other data, and are kept apart.",
    "code_fingerprint": "Some runs with the same settings ran other code, and are kept apart.",
}


@dataclass(frozen=True)
class Task:
    """The settings that can be compared, as they share a gap size and a unit."""

    gap: str
    unit: str
    settings: list[Setting]
    summary: pd.DataFrame
    differences: pd.DataFrame
    tests: pd.DataFrame

    @property
    def title(self) -> str:
        return "Gaps of mixed length" if self.gap == "mixed" else f"Gap of {self.gap} samples"

    @property
    def rows(self) -> pd.DataFrame:
        return tables.with_baselines(self.summary)

    def pairs(self) -> tuple[pd.DataFrame, pd.DataFrame, pd.DataFrame]:
        """The differences in one thing, in several, and from a baseline."""
        rows = self.differences
        several = rows.differs_in.str.contains(" ")
        return rows[~several & ~rows.baseline], rows[several], rows[rows.baseline]


@dataclass(frozen=True)
class Study:
    """`problems` says, by job, why it is not among the results."""

    folder: Path
    stage: str
    tasks: list[Task]
    problems: dict[str, str]

    @property
    def settings(self) -> list[Setting]:
        return [setting for task in self.tasks for setting in task.settings]

    def shared(self) -> list[str]:
        """The overrides that every run was given."""
        first, *others = (run.overrides for setting in self.settings for run in setting.runs)
        return [
            f"{key}={value}"
            for key, value in first.items()
            if not under(key, INERT) and all(other.get(key) == value for other in others)
        ]

    def notes(self) -> list[str]:
        """What a reader must know before trusting the intervals."""
        rows = pd.concat(task.summary for task in self.tasks)
        splits = {setting.runs[0].config["split.by"] for setting in self.settings}
        notes = [f"Scored on {self.stage} data.", *(SPLITS[by] for by in sorted(splits))]
        if any(setting.runs[0].config.get("data._target_") == DEMO for setting in self.settings):
            notes.append("The data are the embedded ECG of one person, not the paper's records.")
        if rows.patients.max() > 1:
            notes.append(f"95% intervals count {_span(rows.patients)} patients, not windows.")
        if rows.patients.min() == 1:
            notes.append("With one patient, a 95% interval holds for that recording only.")
        if rows.seeds.max() > 1:
            notes.append(f"They include the spread over {_span(rows.seeds)} seeds.")
        if rows.seeds.min() == 1:
            notes.append("With one seed, an interval leaves out the luck of the reservoir's draw.")
        varied = {key for setting in self.settings for key in setting.values}
        notes += [note for key, note in UNLIKE.items() if key in varied]
        if self.stage == "validation":
            notes.append("Validation data chose each checkpoint, so these errors may be too low.")
        return notes


def read_study(folder: Path, *, validation: bool = False) -> Study:
    """On test data, unless `validation` is asked for or is all that the runs were scored on."""
    runs, problems = read_runs(folder, validation)
    if not runs and not validation and (searched := read_runs(folder, True))[0]:
        (runs, problems), validation = searched, True
    if not runs:
        reasons = "".join(f"; {name}: {why}" for name, why in list(problems.items())[:3])
        raise InputError(f"{folder} holds no finished run of reservoir-ebm-train{reasons}")
    alike: dict[tuple[str, str], list[Setting]] = {}
    for setting in settings_of(runs):
        alike.setdefault(setting.task, []).append(setting)
    tasks = [
        Task(*task, own, tables.summary(own), tables.differences(own), tables.pairwise_tests(own))
        for task, own in alike.items()
    ]
    return Study(folder, "validation" if validation else "test", tasks, problems)


def interval(row: pd.Series, name: str) -> str:
    """A metric with its interval, as text; nothing where it is not defined."""
    value, low, high = (row.get(name + end, np.nan) for end in ("", "_low", "_high"))
    if np.isnan(value):
        return ""
    scale = np.nanmax(np.abs([value, (high - low) / 2]))
    digits = int(np.clip(2 - np.floor(np.log10(scale or 1)), 0, 4 if scale > 1e-3 else 6))
    places = digits if name.startswith("mae") else 2
    ends = "" if np.isnan(low) else f" ({low:z.{places}f} to {high:z.{places}f})"
    return f"{value:z.{places}f}{ends}"


def _span(counts: pd.Series) -> str:
    return " to ".join(map(str, sorted({counts.min(), counts.max()})))
