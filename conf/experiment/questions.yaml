# @package _global_
# Small runs for comparing settings, on patients that a model did not train on.
defaults:
  - override /data: wfdb

gap: 20
data: {start_s: 300, seconds: 25}
split: {by: record, shares: [0.6, 0.2, 0.2]}
calibration: {gaps: 0, guided_gaps: 0}  # these models call no fill reliable
