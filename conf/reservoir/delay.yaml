# No reservoir: the last samples of the drive, as they are.
_target_: reservoir_ebm.reservoirs.DelayLine
units: 256
