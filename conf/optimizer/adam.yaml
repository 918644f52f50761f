# The head sets lr, weight_decay and schedule.
_target_: torch.optim.Adam
