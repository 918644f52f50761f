# Each logger is given the run's folder as its save_dir.
tensorboard:
  _target_: lightning.pytorch.loggers.TensorBoardLogger
  name: tensorboard
  version: ""
  default_hp_metric: false
