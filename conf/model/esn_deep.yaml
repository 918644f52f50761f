# @package _global_
# Two echo state networks in series. The head sees the states of both.
defaults:
  - /reservoir@parts.first: esn
  - /reservoir@parts.second: esn

name: esn_deep
parts:
  first: {units: 128}
  second: {units: 128, seed: "${oc.decode:100${seed}}"}
reservoir:
  _target_: reservoir_ebm.reservoirs.Series
  layers: ["${parts.first}", "${parts.second}"]
