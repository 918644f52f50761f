# lorenz_embedding, for Rössler's inner fixed point and its slower motion.
defaults:
  - lorenz_embedding
  - _self_

source:
  _target_: reservoir_ebm.dynamics.rossler
bursts:
  duration: 3.0
  dt: 0.01
recipe:
  slowest: 30.0
  fastest: 90.0
  washout: 0.8
trajectory:
  spread: 0.5
  settle: 100.0
  duration: 600.0
  dt: 0.05
trajectory_recipe:
  slowest: 12.0
  fastest: 48.0
