# Validation and the checkpoints get a moving average of the head's weights.
weight_averaging:
  _target_: lightning.pytorch.callbacks.EMAWeightAveraging
  decay: 0.9  # per step
