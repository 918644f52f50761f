"""Recordings in and out; `formats` lists the kinds. Knows nothing of models."""

from reservoir_ebm.recordings.folders import find_recordings
from reservoir_ebm.recordings.reading import read
from reservoir_ebm.recordings.recording import Recording
from reservoir_ebm.recordings.writing import write

__all__ = ["Recording", "find_recordings", "read", "write"]
