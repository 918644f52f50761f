import numpy as np
import pytest


@pytest.fixture(scope="session")
def rhythm():
    """Waves of 40 ms at 0.1 Hz and of 20 ms at 0.25 Hz, whose powers are 800 and 200 ms²."""

    def made(count=375):
        time = 0.8 * np.arange(count)
        return 0.8 + 0.04 * np.sin(2 * np.pi * 0.1 * time) + 0.02 * np.sin(2 * np.pi * 0.25 * time)

    return made
