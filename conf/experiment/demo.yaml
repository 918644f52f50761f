# @package _global_
# For `make demo`: a quicker calibration.
calibration: {gaps: 80, per_strip: 10}
