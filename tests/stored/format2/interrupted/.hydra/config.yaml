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
  gaps: 0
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
  max_epochs: 2
  gradient_clip_val: 1.0
  enable_progress_bar: false
optimizer:
  _target_: torch.optim.Adam
  lr: 0.0003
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
head:
  _target_: reservoir_ebm.heads.StateSpaceHead
  fs: 100
  window: ${window}
  masking: line
  mask_input: 2.0
  centred: true
  hilbert: true
  pca: ${pca}
  pca_variance: 0.9
  pca_min_components: 96
  kappa: 0.9
  rank: 4
  clamp: 8.0
  energy: quadratic
  student_nu: 3.0
  scope: gap
  transition: hold
  ridge: 0.0001
  reweightings: 3
  max_radius: 0.99
  max_norm: 100.0
  max_log_scale: 3.0
  negatives:
  - zeros
  - line
  - noise
  - shifted
  margin: 2.0
  contrastive_weight: 0.05
  decoder_weight: 0.01
  teacher_weight: 0.01
  teacher_steps: 3
  l2_weight: 1.0e-05
  rollout_weight: 1.0
  refit:
    reach_s: 60
    rank: 4
    decays:
    - 0
    - 0.7
    - 0.93
    neighbours:
    - 32
    - 16
    - 16
    context_s:
    - 0.5
    - 2.5
    strips: 3
    margin: 1.0
    contrastive_weight: 0.2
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
