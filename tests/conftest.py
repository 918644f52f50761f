import numpy as np
import pytest
import torch
from sleepecg import get_toy_ecg

import reservoir_ebm

torch.set_num_threads(1)  # the test runner has one worker per core


@pytest.fixture(scope="session")
def heartbeat():
    """The embedded ECG: five minutes at 360 Hz, from a patient that no model was trained on."""
    signal = get_toy_ecg()[0]
    signal.flags.writeable = False
    return signal


@pytest.fixture(scope="session")
def default_model():
    return reservoir_ebm.load()


@pytest.fixture(scope="session")
def hide():
    """Makes a copy of a signal with NaN in each (start, stop)."""

    def hidden(signal, *spans):
        damaged = np.array(signal)
        for start, stop in spans:
            damaged[start:stop] = np.nan
        return damaged

    return hidden


@pytest.fixture(scope="session")
def steady(heartbeat):
    """A minute of one normal beat, repeated at a slowly changing rate, with a little noise."""
    beat = heartbeat[270:480] - np.linspace(heartbeat[270], heartbeat[479], 210)
    rests = (80 + 6 * np.sin(np.arange(80) / 2)).astype(int)
    signal = np.concatenate([np.pad(beat, (0, rest)) for rest in rests])[:21600]
    return signal + np.random.default_rng(0).normal(0, 0.005, len(signal))
