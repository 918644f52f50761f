"""Filling a gap whose beats are settled: each is copied from the other beats of its lead."""
