# Training runs on one GPU. Calibration and scoring stay on the CPU.
defaults:
  - cpu

accelerator: gpu
