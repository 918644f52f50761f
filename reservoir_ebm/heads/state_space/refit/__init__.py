"""The state-space head's readout, refitted in closed form on the recording itself."""
