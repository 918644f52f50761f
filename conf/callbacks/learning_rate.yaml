# Logs the learning rate at each step.
learning_rate:
  _target_: lightning.pytorch.callbacks.LearningRateMonitor
