# The three eigenvalues at m*, learned from ξ alone.
_target_: reservoir_ebm.dynamics.experiments.Embedding
source:
  _target_: reservoir_ebm.dynamics.lorenz
repeats: 20

# Short runs from around the fixed point, which show its contracting direction.
bursts:
  _target_: reservoir_ebm.dynamics.experiments.Runs
  count: 40
  spread: 0.1
  duration: 1.0
  dt: 0.002
recipe:
  _target_: reservoir_ebm.dynamics.experiments.Recipe
  units: 3  # As many as the source has, so that no eigenvalue is spurious.
  slowest: 100.0
  fastest: 300.0
  degree: 5
  washout: 0.25
  stride: 3

# One long run on the attractor; null skips it.
trajectory:
  _target_: reservoir_ebm.dynamics.experiments.Runs
  count: 1
  spread: 3.0
  settle: 20.0
  duration: 150.0
  dt: 0.01
trajectory_recipe:
  _target_: reservoir_ebm.dynamics.experiments.Recipe
  units: 4
  slowest: 60.0
  fastest: 240.0
  degree: 6
