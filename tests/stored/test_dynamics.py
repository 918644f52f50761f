"""Dynamics models of format 1, one of each kind, with what the first release computed from them.

Never write these files again: they stand for the ones that users have kept.
"""

from pathlib import Path

import numpy as np
import pytest
import torch

from reservoir_ebm import dynamics as dyn

FOLDER = Path(__file__).parent / "format1" / "dynamics"
EXPECTED = dict(np.load(FOLDER / "expected.npz"))


@pytest.mark.parametrize("name", ["polynomial_loop", "tanh_loop"])
def test_a_closed_loop_forecasts_as_before(name):
    forecast = dyn.load(FOLDER / f"{name}.pt").forecast(
        EXPECTED["series"], EXPECTED["dt"].item(), 2
    )
    assert forecast.numpy() == pytest.approx(EXPECTED[name], abs=1e-6)


@pytest.mark.parametrize("name", ["linear_reservoir", "leaky_reservoir", "sine_reservoir"])
def test_a_reservoir_is_driven_as_before(name):
    path = dyn.drive(dyn.circle(), dyn.load(FOLDER / f"{name}.pt"), [0, 0.5, 1])
    assert path.states.numpy() == pytest.approx(EXPECTED[name], abs=1e-9)


@pytest.mark.parametrize(
    "name", ["leaky_loop", "cos_readout", "polynomial_features", "random_features"]
)
def test_a_function_of_the_state_has_the_same_values(name):
    values = dyn.load(FOLDER / f"{name}.pt")(torch.from_numpy(EXPECTED["states"]))
    assert values.numpy() == pytest.approx(EXPECTED[name], abs=1e-12)
