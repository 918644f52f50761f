"""A sweep's folder: what its jobs are called, which were asked for, and which failed."""

import hashlib
import itertools
import json
import re
from collections.abc import Iterable
from pathlib import Path

from hydra.core.override_parser.overrides_parser import OverridesParser
from omegaconf import DictConfig

from reservoir_ebm.training.folder import FAILURE, write_json

UNNAMED = {"trainer.enable_progress_bar", "search", "test"}  # they do not change the model
LONGEST_VALUE, LONGEST_NAME = 20, 72


def job_name(overrides: Iterable[str]) -> str:
    """Such as `lsm_rates-gap20-seed0-units64-3fa9c1d2`, whatever the order of the overrides.

    Long values are left out; the digest at the end covers them too.
    """
    given = {"seed": "0"}  # so that a sweep can gain seeds later
    for override in overrides:
        key, _, value = override.lstrip("+").partition("=")
        if key not in UNNAMED:
            given[key] = value
    digest = hashlib.sha256(json.dumps(given, sort_keys=True).encode()).hexdigest()[:8]
    first = [key for key in ("model", "experiment", "gap", "seed") if key in given]
    words: list[str] = []
    for key in first + sorted(given.keys() - first):
        value = re.sub(r"\d\.\d{5,}", lambda number: f"{float(number[0]):.3g}", given[key])
        label = "" if key in ("model", "experiment") else key.rpartition(".")[2]
        word = f"{label}_{value}" if value[:1].isalpha() else label + value
        word = re.sub(r"[^A-Za-z0-9.]+", "_", word).strip("_.")
        if len(value) <= LONGEST_VALUE and len("-".join([*words, word])) <= LONGEST_NAME:
            words.append(word)
    return "-".join([*filter(None, words), digest])


def plan(config: DictConfig) -> list[str]:
    """Add a grid's jobs to `jobs.json`, so that the report can name those that never ran."""
    params = config.hydra.sweeper.get("params") or {}
    lines = [f"{key}={value}" for key, value in params.items()] + list(config.hydra.overrides.task)
    choices = {}
    for override in OverridesParser.create().parse_overrides(lines):
        if override.is_interval_sweep():  # Hydra refuses it next
            return []
        key = override.get_key_element()
        if override.is_sweep_override():
            choices[key] = [f"{key}={value}" for value in override.sweep_string_iterator()]
        else:
            choices[key] = [f"{key}={override.get_value_element_as_str()}"]
    jobs = {job_name(job): job for job in itertools.product(*choices.values())}
    path = Path(config.hydra.sweep.dir, "jobs.json")
    before = json.loads(path.read_text("utf-8"))["jobs"] if path.exists() else {}
    write_json(path, {"jobs": before | jobs})
    return list(jobs)


def failures(folders: Iterable[Path]) -> dict[str, list[str]]:
    """The names of the jobs that failed, by cause."""
    causes: dict[str, list[str]] = {}
    for folder in folders:
        if (folder / FAILURE).exists():
            cause = (folder / FAILURE).read_text("utf-8").partition("\n")[0]
            causes.setdefault(cause, []).append(folder.name)
    return causes
