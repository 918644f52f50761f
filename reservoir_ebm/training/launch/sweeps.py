"""A sweep's folder: what its jobs are called, which were asked for, and which failed."""

import hashlib
import itertools
import json
import re
import warnings
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from hydra.core.global_hydra import GlobalHydra
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.experimental.callback import Callback
from omegaconf import DictConfig, read_write

from reservoir_ebm.runs.files import FAILURE, JOBS, cause_of_failure, read_json, write_json
from reservoir_ebm.runs.settings import COSMETIC, by_key, under

LONGEST_VALUE, LONGEST_NAME = 20, 72


def job_name(overrides: Iterable[str]) -> str:
    """Such as `lsm_rates-gap20-seed0-units64-3fa9c1d2`, whatever the order of the overrides.

    Long values are left out; the digest at the end covers them too.
    """
    given = {"seed": "0"}  # so that a sweep can gain seeds later
    given |= {key: value for key, value in by_key(overrides).items() if not under(key, COSMETIC)}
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


class Sweep(Callback):
    """Keeps a sweep's folder. Hydra makes the instance, so the app finds it as `current`."""

    current: "Sweep | None" = None

    def on_multirun_start(self, config: DictConfig, **kwargs: Any) -> None:
        """A grid's jobs are listed, so that the report can name those that never ran."""
        self.folder = Path(config.hydra.sweep.dir)
        self.folder.mkdir(parents=True, exist_ok=True)
        self.earlier, Sweep.current = self._failed(), self
        listing = self.folder / JOBS
        self.planned = read_json(listing)["jobs"] if listing.exists() else {}
        if searching(config.hydra):
            _resume_search(config.hydra.sweeper)
        else:
            write_json(listing, {"jobs": self.planned | _grid(config)})

    def withdraw(self) -> None:
        """Forget the jobs of a command that Hydra refused."""
        write_json(self.folder / JOBS, {"jobs": self.planned})

    def failures(self) -> list[str]:
        """One line for each cause of failure since the start, with the jobs that it struck."""
        causes: dict[str, list[str]] = {}
        for path, _ in sorted(self._failed() - self.earlier):
            causes.setdefault(cause_of_failure(path.parent), []).append(path.parent.name)
        return [
            f"{cause} (in {names[0]}{f' and {len(names) - 1} more' if names[1:] else ''})"
            for cause, names in causes.items()
        ]

    def _failed(self) -> set[tuple[Path, int]]:
        return {(path, path.stat().st_mtime_ns) for path in self.folder.glob(f"*/{FAILURE}")}


def searching(hydra: Any) -> bool:
    return "optuna" in hydra.sweeper._target_


def _resume_search(sweeper: DictConfig) -> None:
    """Leave Optuna the trials still owed, interrupted ones first. Hydra would start anew."""
    import optuna  # an extra

    optuna.logging.set_verbosity(optuna.logging.WARNING)
    study = optuna.create_study(sweeper.storage, study_name=sweeper.study_name, load_if_exists=True)
    states, trials = optuna.trial.TrialState, study.trials
    for trial in trials:
        if trial.state == states.RUNNING:
            study.tell(trial.number, state=states.FAIL)
            with warnings.catch_warnings(action="ignore"):  # that the method is experimental
                study.enqueue_trial(trial.params)
    with read_write(sweeper):
        sweeper.n_trials -= sum(trial.state == states.COMPLETE for trial in trials)
        if sweeper.sampler.get("seed") is not None:
            sweeper.sampler.seed += len(trials)


def _grid(config: DictConfig) -> dict[str, tuple[str, ...]]:
    params = config.hydra.sweeper.get("params") or {}
    lines = [f"{key}={value}" for key, value in params.items()] + list(config.hydra.overrides.task)
    parser = OverridesParser.create(GlobalHydra.instance().config_loader())  # which glob() asks
    choices = {}
    for override in parser.parse_overrides(lines):
        if override.is_interval_sweep():  # Hydra refuses it next
            return {}
        key = override.get_key_element()
        if override.is_sweep_override():
            choices[key] = [f"{key}={value}" for value in override.sweep_string_iterator()]
        else:
            choices[key] = [f"{key}={override.get_value_element_as_str()}"]
    return {job_name(job): job for job in itertools.product(*choices.values())}
