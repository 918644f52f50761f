init_from: null
seed: 0
gap: 10
window: 64
placement: r_peak
pca: false
threads: 1
monitor: val/mae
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
  guided_gaps: 60
  seconds: 20
  per_strip: 8
preset:
  esn:
    leak:
    - 0.6
    - 1.0
    spectral_radius: 1.1
    input_scale: 0.5
    bias: 0.5
  lsm:
    tau_membrane:
    - 1
    - 8
    tau_rate:
    - 1
    - 6
    input_scale: 1.0
    bias: 2.0
    analog_scale: 8.0
    tau_synapse: 1
  episodes: auto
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
  weight_decay: 1.0e-05
  schedule: cosine
logger: {}
sampler:
  _target_: reservoir_ebm.training.samplers.WindowSampler
  gap: ${gap}
  placement: ${placement}
  fs: ${head.fs}
  window: ${window}
  stride: 256
  batch_size: 64
  scaling: local
  episodes: ${oc.select:preset.episodes,0}
head:
  _target_: reservoir_ebm.heads.StateSpaceHead
  decays:
  - 0
  - 0.85
  pca: ${pca}
  pca_variance: 0.9
  pca_min_components: 96
  fs: 100
  reach_s: 60
  rank: 4
  candidates:
  - 28
  - 10
  - 10
  members: 16
  hidden: 64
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
  density: 0.1
  topology: random
  spectral_radius: ${preset.esn.spectral_radius}
  activation: tanh
  leak: ${preset.esn.leak}
  input_scale: ${preset.esn.input_scale}
  bias: ${preset.esn.bias}
  seed: ${seed}
name: esn_tanh_raw
