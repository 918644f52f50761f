"""The electroencephalogram. It has no beats to copy, but its channels say much of each other."""

from reservoir_ebm.signals.kind import Kind

# The electrodes of the 10-20 and 10-10 systems, alone or as a pair.
_SITE = r"(?:fp|af|ft|fc|cp|tp|po|[fctpo]) ?(?:z|10|[1-9])"
_NAMES = rf"eeg|^{_SITE}(?: (?:{_SITE}|[am] [12]|ref|le|avg))?$"

# Alone, a channel foretells about one cycle of its alpha rhythm from each side.
EEG = Kind("eeg", _NAMES, longest_alone_s=0.25)
