# @package _global_
learn: rhythm
network:
  hidden: 96    # units in the field's network
  channels: 64  # in the labeller

weights: {field: 0.5, classes: 2, rhythms: 0.5, trusted: 1}  # of the terms of the loss
optimizer: {_target_: torch.optim.AdamW, lr: 3e-3, weight_decay: 0.02, schedule: cosine}
data:
  detector: ???  # the weights.ckpt whose evidence it learns to weigh
  frames: 8000
  batch_size: 8
  train_batches: 1500
  val_batches: 60
trainer: {max_epochs: -1, max_steps: 6500, num_sanity_val_steps: 0}
