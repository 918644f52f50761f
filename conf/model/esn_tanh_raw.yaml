# @package _global_
defaults:
  - /reservoir: esn

name: esn_tanh_raw
