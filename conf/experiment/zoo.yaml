# @package _global_
# What all shipped models share; scripts/build_zoo.py gives the records and the rest.
defaults:
  - override /data: wfdb

gap: mixed
placement: mixed
data: {lead: all, fs: 250}  # the rate is for cudb, whose files state none
# This seed keeps the embedded demo record, 208, out of training.
split: {by: record, shares: [0.73, 0.25, 0.02], seed: 107}
