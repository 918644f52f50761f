"""The electrocardiogram as a kind of signal."""

from reservoir_ebm.signals.ecg import names
from reservoir_ebm.signals.ecg.beats import find_beats, qrs_height
from reservoir_ebm.signals.kind import Kind

ECG = Kind(
    "ecg", names.ECG, least_fs=100.0, precision=1.0, find_beats=find_beats, height=qrs_height
)
