# §3. Nothing in it is random.
_target_: reservoir_ebm.dynamics.experiments.MultiSynchronisation
coupling: 1.0  # λ
duration: 100.0
washout: 35.0
dt: 0.05
largest_coupling: 2.0  # The end of confinement is sought below this.
