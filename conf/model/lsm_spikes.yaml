# @package _global_
defaults:
  - /reservoir: lsm

name: lsm_spikes
reservoir: {output: spikes}
