# @package _global_
# The paper's observers, with the settings that did best on validation data.
defaults:
  - /sampler: windows

head:
  _target_: reservoir_ebm.heads.ObserverHead
  fs: 100
  window: ${window}
  masking: line      # what the reservoir gets in the gap: zero or line
  mask_input: 2.0    # the size of a second input that marks the gap; 0 for none
  centred: true      # take each window's mean away
  hilbert: true
  pca: ${pca}
  pca_variance: 0.9
  pca_min_components: 96
  kappa: 0.9
  rank: 4
  clamp: 8.0
  energy: quadratic  # or student_t
  student_nu: 3.0
  scope: gap         # where the ridge start and the decoder loss look: gap or window
  transition: hold   # how A starts: ridge (with the SVD) or hold (as the identity)
  ridge: 1e-4
  reweightings: 3    # of the ridge start, toward the least absolute error
  max_radius: 0.99   # the limits to which each step is clipped
  max_norm: 100.0
  max_log_scale: 3.0
  negatives: [zeros, line, noise, shifted]  # the wrong completions
  margin: 2.0
  contrastive_weight: 0.05
  decoder_weight: 0.01
  teacher_weight: 0.01
  teacher_steps: 3
  l2_weight: 1e-5
  rollout_weight: 1.0  # the mean absolute error of a rollout over the whole gap

optimizer: {lr: 3e-4, weight_decay: 1e-5, schedule: cosine}
trainer: {max_epochs: 4}

preset:
  lsm: {tau_synapse: 5, tau_membrane: [3, 40], input_scale: 4.0, bias: 0.5, analog_scale: 4.0}
