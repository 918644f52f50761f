"""Finding what a sweep varied. Runs that differ only in their seeds are one setting."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import PurePath
from typing import Any

from reservoir_ebm.runs.files import BASELINES
from reservoir_ebm.runs.reading import Run
from reservoir_ebm.runs.settings import INERT, under

LONG = 24  # characters, from which a path is shown by its last part


@dataclass(frozen=True, eq=False)
class Setting:
    """`values` holds the model, the gap, and whatever else was varied."""

    label: str
    values: dict[str, Any]
    runs: Sequence[Run]

    @property
    def task(self) -> tuple[str, str]:
        """Only errors at one gap size and in one unit are compared."""
        return str(self.values["gap"]), self.runs[0].unit

    def baseline(self, name: str) -> "Setting":
        """A baseline's errors on this setting's windows; NaN in a run that did not score it."""
        runs = [
            replace(run, windows=run.windows.assign(mae=run.windows[BASELINES[name]]))
            for run in self.runs
        ]
        return Setting(name, self.values | {"model": name}, runs)


def settings_of(runs: Sequence[Run]) -> list[Setting]:
    """In order of gap, then of what was varied. A run that was made twice counts once."""
    alike: dict[str, dict[tuple[Any, ...], Run]] = {}
    for run in runs:
        alike.setdefault(json.dumps(_seedless(run.config), sort_keys=True), {})[run.seeds] = run
    groups = [[group[seeds] for seeds in sorted(group)] for group in alike.values()]
    columns = _columns([group[0] for group in groups])
    shown = [key for key in columns if key != "gap" and _count(columns[key]) > 1] or ["model"]
    texts = {key: _texts(columns[key]) for key in shown}
    leaves = [key.rpartition(".")[2] for key in shown]
    names = {
        key: "" if key == "model" else f"{leaf if leaves.count(leaf) == 1 else key}="
        for key, leaf in zip(shown, leaves, strict=True)
    }
    settings = [
        Setting(
            " ".join(names[key] + texts[key][at] for key in shown if columns[key][at] != ""),
            {key: column[at] for key, column in columns.items()},
            group,
        )
        for at, group in enumerate(groups)
    ]
    settings = [each if each.label else replace(each, label="default") for each in settings]
    return sorted(settings, key=lambda each: [_rank(value) for value in each.values.values()])


def is_number(value: Any) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)


def _seedless(node: Any) -> Any:
    if isinstance(node, list):
        return [_seedless(each) for each in node]
    if isinstance(node, dict):
        return {key: _seedless(value) for key, value in node.items() if _matters(key)}
    return node


def _matters(key: str) -> bool:
    return not under(key, INERT) and key.rpartition(".")[2] != "seed"


def _columns(runs: Sequence[Run]) -> dict[str, list[Any]]:
    """The overrides that vary; then, of the config, only what else tells two settings apart."""
    columns = {"gap": [run.config["gap"] for run in runs]}
    columns["model"] = [run.config["name"] for run in runs]
    # The choice of a trainer shows in the settings that it brings.
    asked = dict.fromkeys(key for run in runs for key in run.overrides if key != "trainer")
    everything = dict.fromkeys(key for run in runs for key in run.config)
    for key in filter(_matters, asked | {"version": None} | everything):
        column = [_seedless(run.config.get(key, run.overrides.get(key, ""))) for run in runs]
        known = _count(*columns.values())
        varied = key in asked and key not in ("model", "name") and _count(column) > 1
        if varied or _count(*columns.values(), column) > known:
            columns["model_file" if key == "model" else key] = column
    return columns


def _count(*columns: Sequence[Any]) -> int:
    return len({repr(row) for row in zip(*columns, strict=True)})


def _texts(column: Sequence[Any]) -> list[str]:
    """Short, unless that would make two values look alike."""
    full = [value if isinstance(value, str) else json.dumps(value) for value in column]
    short = list(map(_short, column, full))
    return short if len(set(short)) == len(set(full)) else full


def _short(value: Any, text: str) -> str:
    if isinstance(value, float):
        return f"{value:.3g}"
    return PurePath(text).name if isinstance(value, str) and len(text) > LONG else text


def _rank(value: Any) -> tuple[bool, Any]:
    return (False, value) if is_number(value) else (True, str(value))
