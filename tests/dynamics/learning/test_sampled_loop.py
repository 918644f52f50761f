from dataclasses import replace

import numpy as np
import pytest
import torch
from torch.testing import assert_close

from reservoir_ebm import dynamics as dyn
from reservoir_ebm.dynamics.analysis.stability import growth_rates
from reservoir_ebm.errors import InputError

DT = 0.05
WAVE = 3 + (2 * dyn.time_grid(40, DT)).sin()
PARTS = dyn.geometric_reservoir(2, 10, 30), dyn.PolynomialFeatures(2, 1)


@pytest.fixture(scope="module", params=[1, 7])
def model(request):
    return dyn.fit_sampled_loop(WAVE, DT, *PARTS, block=request.param)


def test_a_sine_wave_is_continued_exactly_by_any_block(model):
    assert_close(model.forecast(WAVE[:500], DT, 5), WAVE[500:600], rtol=0, atol=1e-10)


@pytest.mark.parametrize("gap", [slice(100, 200), slice(470, 490), slice(495, 500)])
def test_a_gap_in_the_history_is_forecast_across(model, gap):
    history = torch.stack([WAVE[:500], WAVE[20:520]], 1)[..., None]
    history[gap, 0] = torch.nan
    expected = torch.stack([WAVE[500:520], WAVE[520:540]], 1)[..., None]
    assert_close(model.forecast(history, DT, 1), expected)


def test_a_damped_fit_forecasts_alike_at_any_level():
    low, high = (
        dyn.fit_sampled_loop(WAVE + level, DT, *PARTS, ridge=1e-2).forecast(WAVE + level, DT, 2)
        for level in (0, 1000)
    )
    assert_close(high - 1000, low, rtol=0, atol=1e-8)


def test_the_maps_exponents_are_those_of_the_source():
    times = dyn.time_grid(12, DT)
    series = (-0.1 * times).exp() * (3 * times).sin()
    _, exponents = dyn.fit_sampled_loop(series, DT, *PARTS, block=2).free_run(series, DT, 100)
    assert exponents.tolist() == pytest.approx([-0.1, -0.1], abs=0.02)


def test_a_tanh_reservoir_goes_on_with_a_wave_and_has_the_exponents_of_its_own_steps():
    medium = dyn.tanh_reservoir(30, leak=10, scale=0.3)
    parts = medium, dyn.PolynomialFeatures(30, 1)
    with pytest.raises(InputError, match="give washout"):
        dyn.fit_sampled_loop(WAVE, DT, *parts)
    model = dyn.fit_sampled_loop(WAVE, DT, *parts, washout=10, ridge=1e-8, jitter=1e-3)
    assert_close(model.forecast(WAVE[:500], DT, 5), WAVE[500:600], rtol=0, atol=1e-2)
    states, _ = model.trace(model.synchronise(WAVE, DT), DT, 200)
    expected, _ = growth_rates([dyn.jacobian(model, states)], DT)
    run = model.free_run(WAVE, DT, 10)
    assert_close(run.exponents, expected, rtol=1e-5, atol=1e-5)
    assert run.spread is None


def test_an_unstable_loop_stays_within_bounds_and_gives_no_exponents(model):
    wild = replace(model, readout=replace(model.readout, weights=50 * model.readout.weights))
    assert (wild.forecast(WAVE, DT, 50) - 3).abs().max() <= 1.5
    with pytest.raises(dyn.BlowUpError, match="left the training data's range"):
        wild.free_run(WAVE, DT, 50)


@pytest.mark.parametrize(
    ("history", "dt", "message"),
    [
        (WAVE, 0.1, "steps by dt 0.05"),
        (WAVE[:20], DT, "too short"),
        (np.full(500, np.nan), DT, "too short"),
        (1000 * WAVE, DT, "same unit"),
        (3 + 10 * (WAVE - 3), DT, "same unit"),
        (WAVE + 1, DT, "same unit"),
        (np.ones((500, 2)), DT, "1 input"),
    ],
)
def test_a_history_that_does_not_fit_the_model_is_refused(model, history, dt, message):
    with pytest.raises(InputError, match=message):
        model.forecast(history, dt, 1)
