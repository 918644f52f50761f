# Training runs on one NVIDIA or AMD GPU. Calibration and scoring stay on the CPU.
defaults:
  - cpu

accelerator: cuda  # gpu would take a Mac's MPS, which lacks the float64 that heads use
