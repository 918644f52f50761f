# @package _global_
# An echo state network and a liquid state machine, side by side on one drive.
defaults:
  - /reservoir@parts.first: esn
  - /reservoir@parts.second: lsm

name: esn_lsm
parts:
  first: {units: 128}
  second: {units: 128}
reservoir:
  _target_: reservoir_ebm.reservoirs.Parallel
  members: ["${parts.first}", "${parts.second}"]
