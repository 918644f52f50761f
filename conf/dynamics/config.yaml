defaults:
  - _self_
  - experiment: lorenz_embedding

# An experiment with `repeats` runs this seed and the ones that follow it.
seed: 0

hydra:
  job:
    name: dynamics
    chdir: false
  run:
    dir: outputs/dynamics/${hydra.runtime.choices.experiment}/${now:%Y-%m-%d_%H-%M-%S-%f}
  sweep:
    dir: outputs/dynamics/sweeps/${now:%Y-%m-%d_%H-%M-%S-%f}
    subdir: ${hydra.job.num}
  help:
    app_name: reservoir-ebm-dynamics
