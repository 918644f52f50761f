# @package _global_
# One array of (trials, time, channels), in a .npy file.
data:
  _target_: reservoir_ebm.datasets.read_trials
  path: ???
  fs: ???
  lead: 0         # the channel that gets gaps, or all
  unit: ""
  patients: null  # one label a trial, or a .npy file of them; null makes each trial a patient

split: {by: record}
