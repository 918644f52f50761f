"""Beats and heart rate variability, from plain arrays. A result's methods call it."""
