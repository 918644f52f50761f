# @package _global_
# Fills a gap from the stretches of the same lead whose reservoir states match its ends.
defaults:
  - /sampler: episodes

gap: mixed
placement: mixed
monitor: val/loss

head:
  _target_: reservoir_ebm.heads.MemoryHead
  fs: 120                   # the rate at which the reservoir reads
  reach_s: 60               # how far from a gap it looks
  rank: 32                  # of the keys, each way
  candidates: [28, 10, 10]  # neighbours that match both ends, the left end, the right end
  members: 16               # the likeliest of them, which are pooled; null for all
  hidden: 64                # units in the small networks that weigh them
  passes: 2                 # over crowded gaps; all but the last are quick drafts
  scored_samples: 24        # of each gap, in the loss
  negatives: [line, shifted, hiss, scrambled, smeared, backward]  # whose energy must be higher
  margin: 0.3               # by this much
  contrastive_weight: 0.05  # the weight of that term

optimizer: {lr: 4e-3, weight_decay: 0, schedule: cosine}
trainer: {max_epochs: 10}
calibration: {gaps: 600, guided_gaps: 200, seconds: 130, per_strip: 12}

# Reservoir settings that suit this head. conf/reservoir reads them.
preset:
  esn: {leak: [0.02, 0.8], spectral_radius: 0.9, input_scale: 1.0, bias: 0.5}
  lsm: {tau_membrane: [3, 40], tau_rate: [2, 40], input_scale: 4.0, bias: 0.5, analog_scale: 4.0}
