"""Signals and files to work on, all made of the embedded ECG."""

from collections.abc import Callable
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import numpy as np

import reservoir_ebm

ECG_FS = 360
STEPS_PER_MV = 200
GAPS_AN_HOUR = 2000 / 24


def ecg(seconds: float, fs: int = ECG_FS, leads: int = 1) -> np.ndarray:
    """`(samples, leads)` in mV. Each lead has its own filter and noise, and no stretch recurs."""
    from sleepecg import get_toy_ecg

    source, rng = get_toy_ecg()[0], np.random.default_rng(0)
    times = np.arange(len(source) * fs // ECG_FS) * ECG_FS / fs
    source = np.interp(times, np.arange(len(source)), source)
    signal = np.empty((round(seconds * fs), leads), order="F")
    for lead, values in enumerate(signal.T):
        taps = rng.normal(size=fs // 30) / np.sqrt(fs / 30) if lead else [1.0]
        steps = np.round(np.convolve(source, taps, "same") * STEPS_PER_MV)
        for start in range(0, len(values), len(steps)):
            part = values[start : start + len(steps)]
            part[:] = (steps[: len(part)] + rng.integers(-1, 2, len(part))) / STEPS_PER_MV
    return signal


def with_gaps(signal: np.ndarray, fs: int) -> np.ndarray:
    """Put in gaps of 0.1 to 2 s, each in one lead: 2,000 a day, and at least three."""
    count, rng = max(round(len(signal) / fs / 3600 * GAPS_AN_HOUR), 3), np.random.default_rng(0)
    slot = len(signal) // count
    for n in range(count):
        start = n * slot + rng.integers(slot // 4, slot // 2)
        signal[start : start + round(rng.uniform(0.1, 2) * fs), n % signal.shape[1]] = np.nan
    return signal


def recording(seconds: float, fs: int = 250, leads: int = 2) -> Any:
    signal = with_gaps(ecg(seconds, fs, leads), fs)
    return reservoir_ebm.Recording(signal, fs, units=("mV",) * leads)


def elsewhere(make: Callable[[], object]) -> None:
    """Make files in another process, since a peak of memory stays with ours and its children."""
    maker = get_context("fork").Process(target=make)
    maker.start()
    maker.join()
    if maker.exitcode:
        raise RuntimeError("the input could not be made")


def damaged_file(name: str, seconds: float, fs: int = 250, leads: int = 2) -> Path:
    elsewhere(lambda: reservoir_ebm.write(name, recording(seconds, fs, leads)))
    return Path(name)
