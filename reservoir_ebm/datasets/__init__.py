"""Intact signal to train and test on, its splits, and the damage that is done to it."""
