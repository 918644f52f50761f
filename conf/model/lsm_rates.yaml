# @package _global_
defaults:
  - /reservoir: lsm

name: lsm_rates
reservoir: {output: rates}
