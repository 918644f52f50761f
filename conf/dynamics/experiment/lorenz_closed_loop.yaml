# Forecasts of ξ, by the closed loop as a differential equation.
_target_: reservoir_ebm.dynamics.experiments.Forecast
source:
  _target_: reservoir_ebm.dynamics.lorenz
repeats: 1
lyapunov_exponent: 0.906  # Only a unit for the valid times.
threshold: 0.4  # A forecast is valid until its error reaches this many standard deviations.

runs:
  _target_: reservoir_ebm.dynamics.experiments.Runs
  count: 70
  spread: 3.0
  settle: 20.0
  duration: 25.0
  dt: 0.01
scored_runs: 20  # Held out of training. Each is forecast from its first `history` time units.
history: 6.0
horizon: 19.0
free_run: 100.0
step: 0.005  # Of fixed Runge-Kutta steps.

recipe:
  _target_: reservoir_ebm.dynamics.experiments.Recipe
  units: 5
  slowest: 4.0
  fastest: 40.0
  tanh_units: 1000
  tanh_scale: 0.2
  washout: 5.0
  ridge: 1.0e-14
  stride: 8
  jitter: 2.0e-6
