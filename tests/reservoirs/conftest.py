import numpy as np
import pytest
import scipy.signal
import sleepecg
import torch


@pytest.fixture(scope="session")
def ecg_drive():
    """Makes a (batch, steps, inputs) drive from the embedded ECG, z-scored at 100 Hz."""
    signal = scipy.signal.resample_poly(sleepecg.get_toy_ecg()[0], 5, 18)
    signal = (signal - signal.mean()) / signal.std()

    def make(batch, steps, inputs=1):
        windows = np.resize(signal, (inputs, batch, steps))
        return torch.from_numpy(windows).permute(1, 2, 0).float()

    return make
