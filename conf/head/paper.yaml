# @package _global_
# The observers, their training and their reservoirs, as the paper gives them.
defaults:
  - observers

head:
  masking: zero
  mask_input: 0
  centred: false
  scope: window
  transition: ridge
  ridge: 1e-3
  reweightings: 0
  max_norm: 10.0
  kappa: 0.3
  pca_min_components: 8
  contrastive_weight: 1.0
  decoder_weight: 0.4
  teacher_weight: 0.4
  rollout_weight: 0

sampler: {scaling: global}
optimizer: {lr: 3e-4, weight_decay: 1e-5, schedule: constant}
trainer: {max_epochs: 8}
monitor: val/loss

preset:
  esn: {leak: 0.05, spectral_radius: 0.9, input_scale: 1.0, bias: 0}
  lsm: {tau_synapse: 5, tau_membrane: 20, tau_rate: 5, input_scale: 4.0, bias: 0, analog_scale: 0}
