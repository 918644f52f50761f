# @package _global_
# For `make demo`, with the state-space head. On the embedded ECG, these 24 large steps reach the
# validation error of the head's own 56. The closed-form start is fitted on one epoch's strips.
sampler: {episodes: 3}
optimizer: {lr: 2.5e-2}
trainer:
  max_epochs: 8
  check_val_every_n_epoch: ${trainer.max_epochs}
calibration: {gaps: 80, per_strip: 10}
