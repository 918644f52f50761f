"""Nearest-neighbour tools: find stretches that look like a gap's, copy them and pool them."""
