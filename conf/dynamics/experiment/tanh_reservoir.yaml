# A tanh reservoir beside a linear one, as the noise in the samples of ξ grows.
_target_: reservoir_ebm.dynamics.experiments.Comparison
source:
  _target_: reservoir_ebm.dynamics.lorenz
repeats: 3
lyapunov_exponent: 0.906  # Only a unit for the valid times.
threshold: 0.4  # A forecast is valid until its error reaches this many standard deviations.
stochastic: false
levels: [1.0e-8, 1.0e-4, 1.0e-2, 0.3]

runs:
  _target_: reservoir_ebm.dynamics.experiments.Runs
  count: 45
  spread: 3.0
  settle: 10.0
  duration: 18.0
  dt: 0.02
scored_runs: 40
history: 6.0
horizon: 14.0

trials: [[1.0e-14, 30], [1.0e-10, 2], [1.0e-7, 1]]  # Ridge, and jitter per error.
recipe:
  _target_: reservoir_ebm.dynamics.experiments.Recipe
  units: 10
  slowest: 6.0
  fastest: 50.0
  tanh_units: 300
  tanh_scale: 1.3
  activation: cos
  washout: 5.0
leak: 20.0
input_scale: 0.08  # ξ has a standard deviation of 8.
