# Theorem 7.1.
_target_: reservoir_ebm.dynamics.experiments.NoisyObservations
source:
  _target_: reservoir_ebm.dynamics.lorenz

# The covariance, from `paths` solutions of eq. 16.
reservoir:
  _target_: reservoir_ebm.dynamics.geometric_reservoir
  _partial_: true
  units: 5
  slowest: 15.0
  fastest: 60.0
sigma: 1.0
paths: 10000
duration: 5.0
dt: 0.001

# The eigenvalues, with noise of each standard deviation added to every sample.
repeats: 5
sample_noise: [1.0e-10, 1.0e-8, 1.0e-6, 1.0e-5, 1.0e-4, 1.0e-3, 1.0e-2]
bursts:
  _target_: reservoir_ebm.dynamics.experiments.Runs
  count: 40
  spread: 0.5
  duration: 1.0
  dt: 0.002
recipe:
  _target_: reservoir_ebm.dynamics.experiments.Recipe
  units: 3
  slowest: 60.0
  fastest: 180.0
  degree: 5
  washout: 0.35

# From this noise on, the fit is refined on free runs, which need hardly any washout.
noisy_from: 1.0e-5
noisy_recipe:
  _target_: reservoir_ebm.dynamics.experiments.Recipe
  units: 3
  slowest: 60.0
  fastest: 180.0
  degree: 4
  washout: 0.1
  span: 1.0
