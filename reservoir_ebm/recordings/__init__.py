"""ECG files in and out: WFDB, EDF and BDF, `.npy` and tables of text. Knows nothing of models."""

from reservoir_ebm.recordings.formats import find_recordings
from reservoir_ebm.recordings.reading import read
from reservoir_ebm.recordings.recording import Recording
from reservoir_ebm.recordings.writing import write

__all__ = ["Recording", "find_recordings", "read", "write"]
