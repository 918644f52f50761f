"""Going on with an Optuna study. Hydra's sweeper alone would start its count and its draws anew."""

import warnings
from typing import Any

from omegaconf import DictConfig, read_write


def searching(hydra: Any) -> bool:
    return "optuna" in hydra.sweeper._target_


def resume(sweeper: DictConfig) -> None:
    """Leave only the trials that are still owed, with the interrupted ones first."""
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
