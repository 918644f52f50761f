"""Filling a gap from its neighbours: the stretches of the lead whose keys match its ends."""
