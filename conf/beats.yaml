# For reservoir-ebm-train-beats. docs/beats.md has the recipe.
defaults:
  - _self_
  - trainer: cpu
  - logger: tensorboard
  - learn: detector

seed: 0
threads: 1
init_from: null  # the weights.ckpt of an earlier run

data:
  physionet: ???  # the folder that holds the databases
  teacher: null   # a detector, which labels the databases that people did not
  cache: null     # a file of your own, in which the records are kept once they are read
  workers: 0
  shares:  # of the examples
    ecg:
      {mitdb: 0.17, svdb: 0.15, qtdb: 0.07, ptbxl: 0.025, ludb: 0.015, chapman: 0.025,
       cinc2011: 0.015, cinc2015: 0.04, cinc2017: 0.03, bidmc: 0.015, cudb: 0.01, wrist: 0.005,
       made-up: 0.28}
    pulse: {bidmc: 0.05, cinc2015: 0.06, butppg: 0.03, wrist: 0.015, made-up: 0.085}

hydra:
  job: {name: train, chdir: false}
  run:
    dir: outputs/beats/${now:%Y-%m-%d_%H-%M-%S}
