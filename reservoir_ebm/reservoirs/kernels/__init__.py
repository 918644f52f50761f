"""Compiled CPU kernels. They take NumPy arrays, release the GIL and share no state."""
