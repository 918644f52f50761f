import numpy as np
import pytest
from sleepecg import get_toy_ecg

from reservoir_ebm.core.gaps import Fill, Gap
from reservoir_ebm.core.spans import spans_of


@pytest.fixture(scope="session")
def beats():
    """3,000 samples of real ECG in mV, on the grid of 0.005 that its ADC has."""
    ecg = get_toy_ecg()[0][:3000].round(3)
    ecg.flags.writeable = False
    return ecg


@pytest.fixture(scope="session")
def gaps_of():
    return lambda values: spans_of(np.isnan(values)).tolist()


@pytest.fixture(scope="session")
def fill():
    """Makes a fill that rises from 0.1 to 0.2."""

    def make(lead, start, stop, verdict="reliable"):
        values = np.linspace(0.1, 0.2, stop - start)
        return Fill(Gap(lead, start, stop, 1.0, 0.05, verdict), values, values - 0.1, values + 0.1)

    return make
