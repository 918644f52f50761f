# Forecasts of ξ, by the closed loop as a map.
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
horizon: 36.0
free_run: 100.0  # The length of five runs that give the Lyapunov exponents.

recipe:
  _target_: reservoir_ebm.dynamics.experiments.SampledRecipe
  units: 18
  slowest: 17.0  # Above the source's contraction, which keeps the spurious exponents below it.
  fastest: 135.0
  tanh_units: 2000
  tanh_scale: 2.6
  activation: cos  # In place of tanh, which does not forecast as far.
  ridge: 1.0e-17
  jitter_per_error: 3.0  # With fewer neurons, give about 30.
