# @package optimizer
schedule:
  _target_: torch.optim.lr_scheduler.StepLR
  step_size: 3
  gamma: 0.3
  interval: epoch  # or step
