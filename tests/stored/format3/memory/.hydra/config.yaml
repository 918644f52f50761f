init_from: null
seed: 0
gap: mixed
window: 256
placement: mixed
pca: false
threads: 1
monitor: val/loss
callbacks: {}
split:
  by: time
  shares:
  - 0.7
  - 0.15
  - 0.15
  seed: 0
  train_minutes: null
noise:
  _target_: reservoir_ebm.datasets.Noise
  records: null
  losses: null
  share: 0.2
  levels:
  - 0.01
  - 0.15
calibration:
  gaps: 60
  guided_gaps: 200
  seconds: 130
  per_strip: 12
preset:
  esn:
    leak:
    - 0.02
    - 0.8
    spectral_radius: 0.9
    input_scale: 1.0
    bias: 0.5
  lsm:
    tau_membrane:
    - 3
    - 40
    tau_rate:
    - 2
    - 40
    input_scale: 4.0
    bias: 0.5
    analog_scale: 4.0
test: true
data:
  _target_: reservoir_ebm.datasets.read_segments
  records: synthetic.npy
  lead: 0
  kinds: null
  fs: 100
  start_s: 0
  seconds: null
  same_person:
  - - '201'
    - '202'
  - - sele0121
    - sele0122
  - - sele0124
    - sele0126
  - - sele0129
    - sele0133
trainer:
  accelerator: cpu
  devices: 1
  max_epochs: 1
  gradient_clip_val: 1.0
  enable_progress_bar: false
optimizer:
  _target_: torch.optim.Adam
  lr: 0.004
  weight_decay: 0
  schedule: cosine
logger: {}
sampler:
  _target_: reservoir_ebm.training.samplers.EpisodeSampler
  gap: ${gap}
  placement: ${placement}
  seconds:
  - 70
  - 130
  short_share: 0.12
  packet_share: 0.18
  flipped_share: 0.25
  resampled_share: 0.3
  rates:
  - 100
  - 128
  - 200
  - 250
  - 500
  - 1000
  gaps: 20
  batch_size: 1
  batches:
  - 6
  - 2
  - 2
head:
  _target_: reservoir_ebm.heads.MemoryHead
  fs: 120
  reach_s: 60
  rank: 8
  candidates:
  - 28
  - 10
  - 10
  members: 16
  hidden: 8
  passes: 2
  scored_samples: 24
  negatives:
  - line
  - shifted
  - hiss
  - scrambled
  - smeared
  - backward
  margin: 0.3
  contrastive_weight: 0.05
reservoir:
  _target_: reservoir_ebm.reservoirs.EchoStateNetwork
  units: 16
  density: 0.3
  topology: random
  spectral_radius: ${preset.esn.spectral_radius}
  activation: softsign
  leak: ${preset.esn.leak}
  input_scale: ${preset.esn.input_scale}
  bias: ${preset.esn.bias}
  seed: ${seed}
name: default
