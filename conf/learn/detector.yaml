# @package _global_
learn: detector
network:
  fine: 48         # channels at 25 Hz,
  coarse: 80       # at 12.5 Hz,
  memory: 64       # and in the LSTM, each way
  reservoir: null  # the options of an echo state network, as a fixed front end

weights: {beat: 10, classes: 3, states: 0.5, suited: 0.2}  # of the terms of the loss
optimizer: {_target_: torch.optim.AdamW, lr: 2e-3, weight_decay: 0.02, schedule: cosine}
data:
  frames: 2560
  batch_size: 24
  train_batches: ${trainer.max_steps}
  val_batches: 20
trainer: {max_epochs: 1, max_steps: 30000, val_check_interval: 0.25, num_sanity_val_steps: 0}
