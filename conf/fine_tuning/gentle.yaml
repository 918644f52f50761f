# @package _global_
# What init_from brings on the command line: settings for a few minutes of signal.
name: fine_tuned
gap: mixed
placement: mixed
split: {by: auto, shares: [0.55, 0.3, 0.15]}
optimizer: {lr: 3e-4}
trainer: {max_epochs: 3}
calibration: {gaps: 600, guided_gaps: 200, per_strip: 6}
