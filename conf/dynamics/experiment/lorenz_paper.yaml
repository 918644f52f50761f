# §6 as written.
_target_: reservoir_ebm.dynamics.experiments.PaperEmbedding
repeats: 20
units: 7
neurons: 300
offset: 1.0e-4  # Added to ξ at the start, where the paper relies on round-off to leave m*.
duration: 200.0
dt: 0.02
solver:  # SciPy's RK45, at the paper's rtol and SciPy's default atol.
  _target_: reservoir_ebm.dynamics.Solver
  method: dopri5
  rtol: 1.0e-9
  atol: 1.0e-6
