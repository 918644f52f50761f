"""What earlier releases stored, in today's terms. The stored files themselves never change."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from reservoir_ebm.errors import InputError
from reservoir_ebm.runs.files import BASELINES, FORMAT, read_json
from reservoir_ebm.zoo.head_settings import migrated_head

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
# Options that a class gained, at the values that give what it did without them.
ADDED = {
    "reservoir_ebm.reservoirs.LiquidStateMachine": {"backend": "kernel"},
    "reservoir_ebm.training.samplers.WindowSampler": {"episodes": 0},
}
# Defaults that changed with the heads of checkpoint format 3. A run that began with one keeps it.
FORMER_DEFAULTS = {
    "head.decays": [0, 0.7, 0.93],
    "optimizer.lr": 3e-4,
    "sampler.episodes": 0,
}


def read_record(path: Path) -> dict[str, Any]:
    """A `run.json` or `metrics.json`, as this release would have written it."""
    record = read_json(path)
    if record.get("format") != FORMAT:
        raise InputError(f"{path.name} has format {record.get('format')}; upgrade reservoir-ebm")
    config = _upgraded(record["config"])
    config.pop("calibration.blend", None)  # there is no blend to fit; the settings may be flat
    config.get("calibration", {}).pop("blend", None)
    if "provenance" not in record:
        config |= {name: implied | config.get(name, {}) for name, implied in IMPLIED.items()}
    return {"provenance": UNRECORDED} | record | {"config": config}


def _upgraded(node: Any) -> Any:
    """Stored settings, with each `_target_` where it is now, and the options that it gained."""
    if isinstance(node, list):
        return [_upgraded(child) for child in node]
    if not isinstance(node, dict):
        return node
    node = {key: _upgraded(child) for key, child in node.items()}
    if target := MOVED.get(node.get("_target_"), node.get("_target_")):
        return migrated_head(ADDED.get(target, {}) | node | {"_target_": target})
    return node


def upgraded_windows(windows: "pd.DataFrame", config: dict[str, Any]) -> "pd.DataFrame":
    """A `windows.csv` with every column: a baseline's is NaN, and the others follow."""
    windows = windows.assign(**{name: np.nan for name in BASELINES.values() if name not in windows})
    if "gain" not in windows:
        gain = (windows.risk / np.sqrt(windows.energy)).fillna(0)
        shared = np.allclose(gain, gain.mean(), rtol=1e-5, atol=0)  # but for the CSV's rounding
        windows = windows.assign(gain=1.0 if shared else gain)
    if "patient" in windows:
        return windows
    records = windows.record
    if config.get("data.lead") == "all":
        records = records.str.partition(":")[0]
    together = config.get("data.same_person") or ()
    person = {str(name): str(names[0]) for names in together for name in names}
    return windows.assign(patient=records.replace(person))
