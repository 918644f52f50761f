"""Dynamics models of each kind, with what the release that stored them computed from them.

Never write these files again: they stand for the ones that users have kept.
"""

from pathlib import Path

import numpy as np
import pytest
import torch

from reservoir_ebm import dynamics as dyn
from reservoir_ebm.reservoirs import EchoStateNetwork, RidgeReadout

FOLDER = Path(__file__).parent / "format1" / "dynamics"
EXPECTED = dict(np.load(FOLDER / "expected.npz"))
FOLDER_2 = Path(__file__).parent / "format2" / "dynamics"
EXPECTED_2 = dict(np.load(FOLDER_2 / "expected.npz"))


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


@pytest.mark.parametrize(
    ("name", "duration"), [("sampled_loop", 1), ("noisy_loop", 1), ("polynomial_loop", 0.2)]
)
def test_a_loop_of_format_2_forecasts_as_before(name, duration):
    model = dyn.load(FOLDER_2 / f"{name}.pt")
    forecast = model.forecast(EXPECTED_2["series"], EXPECTED_2["dt"].item(), duration)
    assert forecast.numpy() == pytest.approx(EXPECTED_2[name], abs=1e-6)


@pytest.mark.parametrize("name", ["sampled_loop", "noisy_loop"])
def test_a_sampled_loop_keeps_its_choice(name):
    model = dyn.load(FOLDER_2 / f"{name}.pt")
    assert model.choice.horizon == EXPECTED_2[f"{name}_horizon"]
    assert "geometric reservoir of 10 units" in str(model)


def test_a_ridge_readout_predicts_and_generates_as_before():
    stored = torch.load(FOLDER_2 / "ridge_readout.pt")
    esn, readout = EchoStateNetwork(units=16, leak=0.5, bias=0.5), RidgeReadout()
    esn.load_state_dict(stored["reservoir"])
    readout.load_state_dict(stored["readout"])
    wave = torch.from_numpy(EXPECTED_2["wave"])
    assert readout(esn(wave)).numpy() == pytest.approx(EXPECTED_2["ridge_readout"], abs=1e-4)
    generated = readout.generate(esn, wave, 20)
    assert generated.numpy() == pytest.approx(EXPECTED_2["generated"], abs=1e-3)


def test_a_tanh_loop_of_format_3_forecasts_as_before():
    folder = FOLDER.parents[1] / "format3" / "dynamics"
    expected, model = np.load(folder / "expected.npz"), dyn.load(folder / "noisy_loop.pt")
    forecast = model.forecast(expected["series"], expected["dt"].item(), 0.5)
    assert forecast.numpy() == pytest.approx(expected["noisy_loop"], abs=1e-6)
