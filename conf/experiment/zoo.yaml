# @package _global_
# What all shipped models share; scripts/build_zoo.py gives the records and the rest.
defaults:
  - override /data: wfdb

gap: mixed
placement: mixed
data: {lead: all}
# This seed keeps the embedded demo record, 208, out of training.
split: {by: record, shares: [0.68, 0.27, 0.05], seed: 5}
