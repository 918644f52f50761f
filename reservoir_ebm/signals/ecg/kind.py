"""The electrocardiogram as a kind of signal."""

from reservoir_ebm.signals.ecg import names
from reservoir_ebm.signals.ecg.beats import find_beats, qrs_height
from reservoir_ebm.signals.ecg.plausibility import looks_like_ecg
from reservoir_ebm.signals.kind import Beats, Kind

# A slope over 20 ms each way spans a whole period of 50 Hz hum, and nearly one of 60 Hz.
QRS = Beats(slope_s=0.02, energy_s=0.07, rising=False, detector=find_beats)
ECG = Kind("ecg", names.ECG, least_fs=100.0, beats=QRS, plausible=looks_like_ecg, height=qrs_height)
