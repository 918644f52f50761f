# Where runs go.
hydra:
  job:
    chdir: false
  run:
    dir: outputs/runs/${now:%Y-%m-%d_%H-%M-%S_%f}
  sweep:
    dir: outputs/sweeps/${now:%Y-%m-%d_%H-%M-%S}
