"""Ways to move a system through time: on torchdiffeq, by exact steps, and with noise."""
