# What a run leaves, and where.
test: true  # false: score on validation data only

hydra:
  job:
    name: train
    chdir: false
  output_subdir: null  # the app writes .hydra, once it knows that the folder is this run's
  run:
    dir: outputs/runs/${now:%Y-%m-%d_%H-%M-%S_%f}
  sweep:
    dir: outputs/sweeps/${now:%Y-%m-%d_%H-%M-%S}
    subdir: ${job_name:${hydra.overrides.task}}
  callbacks:
    sweep:
      _target_: reservoir_ebm.training.launch.sweeps.Sweep
