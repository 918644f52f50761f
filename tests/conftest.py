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
