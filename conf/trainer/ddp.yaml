# Processes on one machine share out the batches. Add trainer.accelerator=cuda for several GPUs.
defaults:
  - cpu

devices: 2
strategy: ddp_fork_find_unused_parameters_true  # on macOS and Windows, ddp_spawn_...
