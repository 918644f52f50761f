# Theorem 5.2.
_target_: reservoir_ebm.dynamics.experiments.CentralLimit
point: [0.5, -0.3, 0.8]
widths: [4, 8, 16, 32, 64, 128, 256, 512, 1024]
trials: 2000
