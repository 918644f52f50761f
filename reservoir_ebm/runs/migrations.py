"""What earlier releases stored, in today's terms. The stored files themselves never change.

A setting that is added needs nothing here. One that is renamed or removed does, and so does one
whose default changes.
"""

from collections.abc import Collection
from pathlib import Path
from typing import TYPE_CHECKING, Any

from reservoir_ebm.errors import InputError
from reservoir_ebm.runs.files import FORMAT, read_json

if TYPE_CHECKING:
    import pandas as pd

MOVED = {
    "reservoir_ebm.evaluation.sources.read_sources": "reservoir_ebm.datasets.read_segments",
    "reservoir_ebm.training.datasets.demo": "reservoir_ebm.datasets.demo",
    "reservoir_ebm.training.datasets.nsrdb": "reservoir_ebm.datasets.nsrdb",
    "reservoir_ebm.training.noise.Noise": "reservoir_ebm.datasets.Noise",
    "reservoir_ebm.training.episodes.Episodes": "reservoir_ebm.training.samplers.EpisodeSampler",
    "reservoir_ebm.training.windows.Windows": "reservoir_ebm.training.samplers.WindowSampler",
}
# What the first release did without a setting for it, so that another choice counts as a change.
IMPLIED: dict[str, Any] = {"callbacks": {}, "optimizer": {"_target_": "torch.optim.Adam"}}
UNRECORDED = {"version": "unrecorded"}  # the provenance of a run that has none
# Defaults that have changed since the first release, by `_target_`: what they were, and are.
CHANGED: dict[str, dict[str, tuple[Any, Any]]] = {
    "reservoir_ebm.reservoirs.LiquidStateMachine": {
        "tau_synapse": (5, 1),
        "tau_membrane": ([3, 40], [1, 8]),
        "input_scale": (4, 1),
        "bias": (0.5, 2),
        "analog_scale": (4, 8),
    }
}


def read_record(path: Path) -> dict[str, Any]:
    """A `run.json` or `metrics.json`, as this release would have written it."""
    record = read_json(path)
    if record.get("format") != FORMAT:
        raise InputError(f"{path.name} has format {record.get('format')}; upgrade reservoir-ebm")
    config = with_moves(record["config"])
    if "provenance" not in record:
        config |= {name: implied | config.get(name, {}) for name, implied in IMPLIED.items()}
    return {"provenance": UNRECORDED} | record | {"config": config}


def with_moves(node: Any) -> Any:
    """Settings, stored or from a user's own YAML, with each `_target_` where it is now."""
    if isinstance(node, list):
        return [with_moves(each) for each in node]
    if not isinstance(node, dict):
        return node
    return {
        key: MOVED.get(value, value) if key == "_target_" else with_moves(value)
        for key, value in node.items()
    }


def with_its_defaults(
    settings: dict[str, Any], record: dict[str, Any], asked: Collection[str] = ()
) -> dict[str, Any]:
    """`settings` as they would be with the defaults of the release that began the `record`'s run.

    A setting that the command `asked` for by name is no default.
    """
    if not record["provenance"]["version"].startswith(UNRECORDED["version"]):
        return settings
    named = {key.rpartition(".")[2] for key in asked}

    def restored(now: Any, then: Any) -> Any:
        if isinstance(now, list) and isinstance(then, list) and len(now) == len(then):
            return list(map(restored, now, then))
        if not isinstance(now, dict) or not isinstance(then, dict):
            return now
        return {key: restored(value, then.get(key)) for key, value in now.items()} | {
            key: then[key]
            for key, change in CHANGED.get(now.get("_target_", ""), {}).items()
            if key not in named and (then.get(key), now.get(key)) == change
        }

    return restored(settings, record["config"])


def with_patients(windows: "pd.DataFrame", config: dict[str, Any]) -> "pd.DataFrame":
    """The first release stored no `patient`; its records' names and flat `config` tell."""
    if "patient" in windows:
        return windows
    records = windows.record
    if config.get("data.lead") == "all":
        records = records.str.partition(":")[0]
    together = config.get("data.same_person") or ()
    person = {str(name): str(names[0]) for names in together for name in names}
    return windows.assign(patient=records.replace(person))
