# @package _global_
defaults:
  - base
  - override /model: lsm_rates

hydra:
  sweeper:
    params:
      reservoir.units: tag(log, int(interval(64, 512)))
      reservoir.density: tag(log, interval(0.02, 0.3))
      reservoir.tau_membrane: tag(log, interval(2.0, 40.0))
      reservoir.spectral_radius: interval(0.3, 1.5)
      reservoir.input_scale: tag(log, interval(0.5, 16.0))
