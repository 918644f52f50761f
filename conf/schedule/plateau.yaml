# @package optimizer
schedule:
  _target_: torch.optim.lr_scheduler.ReduceLROnPlateau
  factor: 0.3
  patience: 1  # epochs without a new best
  monitor: ${monitor}
