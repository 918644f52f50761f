# @package _global_
# What every search shares. Alone, it searches the intervals on the command line.
defaults:
  - override /hydra/sweeper: optuna

test: false

hydra:
  mode: MULTIRUN
  sweeper:
    direction: minimize
    n_trials: 20  # finished ones, in all; a rerun makes up the rest
    n_jobs: 1     # trials at a time; more needs a launcher that runs them side by side
    max_failure_rate: 1.0
    storage: sqlite:///${hydra.sweep.dir}/optuna.db
    study_name: ${hydra.runtime.choices.search}-${job_name:${hydra.overrides.task}}
    sampler: {seed: 0, n_startup_trials: 6}
