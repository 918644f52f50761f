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
    - 3
    - 40
    tau_rate:
    - 1
    - 6
    input_scale: 4.0
    bias: 0.5
    analog_scale: 4.0
    tau_synapse: 5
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
  episodes: ${oc.select:preset.episodes,0}
head:
  _target_: reservoir_ebm.heads.ObserverHead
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
reservoir:
  _target_: reservoir_ebm.reservoirs.LiquidStateMachine
  units: 16
  density: 0.1
  topology: random
  spectral_radius: 0.7
  excitatory: 0.8
  tau_membrane: ${preset.lsm.tau_membrane}
  tau_synapse: ${oc.select:preset.lsm.tau_synapse,5}
  threshold: 1.0
  refractory: 2
  levels: 4
  level_range:
  - -1.0
  - 1.0
  input_scale: ${preset.lsm.input_scale}
  analog_scale: ${preset.lsm.analog_scale}
  bias: ${preset.lsm.bias}
  output: rates
  tau_rate: ${preset.lsm.tau_rate}
  backend: kernel
  seed: ${seed}
name: lsm_rates
