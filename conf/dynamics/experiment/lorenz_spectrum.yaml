# All three Lyapunov exponents, from all three coordinates.
defaults:
  - lorenz_closed_loop
  - _self_

source:
  observed: [0, 1, 2]
recipe:
  units: 3  # As many as the source has, so that no exponent is spurious.
  slowest: 100.0
  fastest: 300.0
  degree: 6
  tanh_units: null
  washout: null
  jitter: null
step: null
