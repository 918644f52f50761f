import numpy as np
import pytest
import torch
from sleepecg import get_toy_ecg

import reservoir_ebm

torch.set_num_threads(1)  # the test runner has one worker per core


@pytest.fixture(scope="session")
def heartbeat():
    """The embedded ECG: five minutes at 360 Hz, of a patient new to the default head."""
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


@pytest.fixture(scope="session")
def heart():
    """Makes (samples, 3) of a synthetic heart at 360 Hz with these intervals, and its beats."""
    waves = [(-0.17, 0.025), (-0.025, 0.01), (0.0, 0.011), (0.028, 0.012), (0.24, 0.05)]
    sizes = np.array(
        [[0.1, -0.1, 1.0, -0.2, 0.25], [0.15, 0.0, 0.7, -0.6, 0.35], [0.0, 0.3, -0.4, -0.8, -0.2]]
    )

    def made(intervals_s, noise=0.008):
        beats = np.cumsum(intervals_s)
        time = np.arange(round((beats[-1] + 0.5) * 360)) / 360
        since = time[:, None] - beats.take(
            np.searchsorted(beats, time)[:, None] + [-1, 0], mode="wrap"
        )
        leads = (
            sizes @ [np.exp(-(((since - at) / width) ** 2) / 2).sum(1) for at, width in waves]
        ).T
        rng = np.random.default_rng(0)
        wander = 0.05 * np.sin(time[:, None] * [1.5, 1.1, 0.9])
        return leads + wander + rng.normal(0, noise, leads.shape), np.round(beats * 360).astype(int)

    return made
