# @package _global_
# For `make demo`. The embedded ECG has an artefact at 210 s, where validation would start
# otherwise, and the beat detector sets its thresholds on the first two seconds of each part.
split: {shares: [0.6, 0.2, 0.2]}
calibration: {gaps: 80, per_strip: 10}
