"""Hydra config groups, shipped in the wheel as `reservoir_ebm.conf`."""
