# @package _global_
defaults:
  - base

hydra:
  sweeper:
    params:
      reservoir.units: tag(log, int(interval(64, 512)))
      reservoir.density: tag(log, interval(0.02, 0.3))
      reservoir.leak: tag(log, interval(0.05, 1.0))
      reservoir.spectral_radius: interval(0.3, 1.5)
      reservoir.input_scale: tag(log, interval(0.1, 4.0))
