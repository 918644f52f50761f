# @package _global_
# A readout that is refitted on each recording. With too little signal for that, it falls back on
# the paper's observers, here with the settings that did best on validation data.
defaults:
  - /sampler: windows

head:
  _target_: reservoir_ebm.heads.StateSpaceHead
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
  negatives: [zeros, line, noise, shifted]  # the wrong completions; flipped is a fifth
  margin: 2.0
  contrastive_weight: 0.05
  decoder_weight: 0.01
  teacher_weight: 0.01
  teacher_steps: 3
  l2_weight: 1e-5
  rollout_weight: 1.0  # the mean absolute error of a rollout over the whole gap
  refit:               # null for the observers alone
    reach_s: 60        # how far from a gap it is fitted
    rank: 24           # of the state, each way
    decays: [0, 0.7, 0.93]  # of the filters from the reservoir's features to the state
    neighbours: [32, 16, 16]  # moments with the nearest states: at both ends, the left, the right
    context_s: [0.5, 2.5]     # of such moments in reach, over which it takes over from the observers
    strips: 3          # of each batch, on which it trains
    margin: 1.0
    contrastive_weight: 0.2

optimizer: {lr: 3e-4, weight_decay: 1e-5, schedule: cosine}
trainer: {max_epochs: 4}

# A quick liquid with a strong analog input: a slow one smears the QRS complex.
preset:
  lsm: {tau_synapse: 1, tau_membrane: [1, 8], input_scale: 1.0, bias: 2.0, analog_scale: 8.0}
