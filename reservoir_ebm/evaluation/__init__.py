"""How good fills are: hide samples, fill them, and score beside the baselines."""
