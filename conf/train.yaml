defaults:
  - _self_
  - folders
  - data: demo
  - trainer: cpu
  - optimizer: adam
  - logger: tensorboard
  - callbacks: null
  - head: state_space
  - model: esn_tanh_raw
  - fine_tuning: null  # init_from picks gentle
  - optional experiment: null
  - schedule: null  # the head's own
  - search: null

init_from: null    # a shipped model or a checkpoint to fine-tune
seed: 0            # draws the reservoir, the head and the order of training
gap: 10            # samples at 100 Hz, or mixed
window: 256        # samples in one of the state-space head's examples
placement: r_peak  # r_peak, random or mixed
pca: false         # reduce the states before the state-space head
threads: 1         # a result repeats exactly only with the same number
monitor: val/mae   # what best.ckpt is lowest in
callbacks: {}      # by name; a run adds those that write its folder

split:
  by: time  # time, record, random or auto
  shares: [0.7, 0.15, 0.15]
  seed: 0
  train_minutes: null

noise:
  _target_: reservoir_ebm.datasets.Noise
  records: null         # a folder of WFDB noise records, such as PhysioNet's nstdb
  losses: null          # a text file of the gaps of real recordings: see docs/training.md
  share: 0.2            # of the examples
  levels: [0.01, 0.15]  # its standard deviation over the ECG's range

calibration:
  gaps: 150        # of validation data, filled from their own lead
  guided_gaps: 60  # and with the help of other leads, if there are any
  seconds: 20      # in one strip
  per_strip: 8

# Reservoir settings that conf/reservoir reads. These suit the state-space head; others set theirs.
preset:
  esn: {leak: [0.6, 1.0], spectral_radius: 1.1, input_scale: 0.5, bias: 0.5}
  lsm: {tau_membrane: [3, 40], tau_rate: [1, 6], input_scale: 4.0, bias: 0.5, analog_scale: 4.0}
