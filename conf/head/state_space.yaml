# @package _global_
# As the memory head, but a state-space filter reads the reservoir's states into keys.
defaults:
  - /sampler: windows

head:
  _target_: reservoir_ebm.heads.StateSpaceHead
  decays: [0, 0.85]  # of the filter
  pca: ${pca}
  pca_variance: 0.9
  pca_min_components: 96
  # conf/head/memory.yaml explains the rest.
  fs: 100
  reach_s: 60
  rank: 24
  candidates: [28, 10, 10]
  members: 16
  hidden: 64
  passes: 2
  scored_samples: 24
  negatives: [line, shifted, hiss, scrambled, smeared, backward]
  margin: 0.3
  contrastive_weight: 0.05

optimizer: {lr: 4e-3, weight_decay: 1e-5, schedule: cosine}
trainer: {max_epochs: 4}

preset:
  episodes: auto
  # A quick liquid with a strong analog input: a slow one smears the QRS complex.
  lsm: {tau_synapse: 1, tau_membrane: [1, 8], input_scale: 1.0, bias: 2.0, analog_scale: 8.0}
