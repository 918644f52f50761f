defaults:
  - _self_
  - folders
  - data: demo
  - trainer: cpu
  - head: state_space
  - model: esn_tanh_raw
  - optional experiment: null
  - search: null

seed: 0            # draws the reservoir, the head and the order of training
gap: 10            # samples at 100 Hz, or mixed
placement: r_peak  # r_peak, random or mixed
pca: false         # reduce the states before the state-space head
threads: 1         # a result repeats exactly only with the same number
monitor: val/mae   # what best.ckpt is lowest in

split:
  by: time  # time, record or random
  shares: [0.7, 0.15, 0.15]
  seed: 0
  train_minutes: null

noise:
  _target_: reservoir_ebm.training.noise.Noise
  records: null         # a folder of WFDB noise records, such as PhysioNet's nstdb
  share: 0.2            # of the examples
  levels: [0.01, 0.15]  # its standard deviation over the ECG's range

calibration:
  gaps: 150        # of validation data, filled from their own lead
  guided_gaps: 60  # and with the help of other leads, if there are any
  seconds: 20      # in one strip
  per_strip: 8
