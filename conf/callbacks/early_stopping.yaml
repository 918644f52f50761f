early_stopping:
  _target_: lightning.pytorch.callbacks.EarlyStopping
  monitor: ${monitor}
  patience: 3  # validations without a new best
