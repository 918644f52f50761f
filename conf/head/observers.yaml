# @package _global_
# The state-space head with no refit: only the paper's observers, and the liquid that suits them.
defaults:
  - state_space

head: {refit: null}
preset:
  lsm: {tau_synapse: 5, tau_membrane: [3, 40], input_scale: 4.0, bias: 0.5, analog_scale: 4.0}
