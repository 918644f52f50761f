"""`embed` with no setting given."""

import numpy as np
import pytest
import torch
from reservoirpy.datasets import santafe_laser
from scipy.integrate import solve_ivp

from reservoir_ebm import dynamics as dyn
from reservoir_ebm.dynamics.learning.sampled_fit import fit_through_noise
from reservoir_ebm.dynamics.learning.series import Joined, as_batches
from reservoir_ebm.errors import InputError
from reservoir_ebm.reservoirs import EchoStateNetwork, RidgeReadout

DT = 0.02


def pulse(count, seed=0):
    """A beat with a notch, a slow swing in its height, and noise: in mmHg, say."""
    times = np.arange(count) * DT
    beat = np.exp(2 * np.sin(7 * times)) + 0.6 * np.sin(14 * times + 1)
    return 70 + (6 + np.sin(1.3 * times)) * beat + np.random.default_rng(seed).normal(0, 0.5, count)


def relative_error(forecast, truth):
    return np.sqrt(np.mean((forecast.numpy() - truth) ** 2, axis=0)) / truth.std(0)


def test_a_noisy_rhythm_is_forecast_and_the_choice_is_told():
    series = pulse(1600)
    model = dyn.embed(series[:1500], DT)
    assert relative_error(model.forecast(series[:1500], DT, 2), series[1500:]) < 0.15
    assert model.choice.horizon > 2 and model.choice.error < 0.15
    assert all(word in str(model) for word in ("reservoir", "neurons", "jitter", "ridge", "valid"))


@pytest.fixture(scope="module")
def rossler():
    """Rössler's x at a step of 0.2, the same with 2% noise, and the model of 3000 such samples."""

    def field(t, m):
        return [-m[1] - m[2], m[0] + 0.2 * m[1], 0.2 + m[2] * (m[0] - 5.7)]

    times = 0.2 * np.arange(6500)
    clean = solve_ivp(field, times[[0, -1]], [-6, 0, 0], "DOP853", times, rtol=1e-8).y[0, 500:]
    noisy = clean + np.random.default_rng(0).normal(0, 0.02 * clean.std(), len(clean))
    return clean, noisy, dyn.embed(noisy[:3000], 0.2)


def test_noisy_chaos_is_forecast_better_than_by_a_plain_echo_state_network(rossler):
    clean, noisy, model = rossler
    times = np.arange(2500, 5300, 50)[:, None] + np.arange(700)
    past, future = noisy[times[:, :500], None], clean[times[:, 500:], None]
    esn = EchoStateNetwork(units=300, spectral_radius=1.1, leak=0.3, bias=0.5, input_scale=0.5)
    scaled = noisy[None, :3000, None] / clean.std()
    readout = RidgeReadout().fit(esn(scaled[:, :-1]), scaled[:, 1:], washout=200)
    plain = readout.generate(esn, past / clean.std(), 200) * clean.std()
    ours = model.forecast(past.swapaxes(0, 1), 0.2, 40).numpy().swapaxes(0, 1)
    errors = [np.median(np.square(guess - future).mean(1)) ** 0.5 for guess in (ours, plain)]
    assert errors[0] < 0.8 * errors[1]


def test_its_exponents_hold_the_truth_or_are_withheld(rossler):
    _, noisy, model = rossler
    run = model.free_run(noisy[:3000], 0.2, 2000)
    assert abs(run.exponents[0] - 0.071) < min(run.spread[0], 0.2 * 0.071)
    assert abs(run.exponents[1]) < run.spread[1] and run.exponents[2:].isnan().all()
    _, exponents = model.free_run(noisy[:3000], 0.2, 30)
    assert exponents.isnan().all()


def test_a_few_wild_samples_do_not_spoil_the_filtered_fit(rossler):
    clean, noisy, _ = rossler
    spiked = noisy[:3000].copy()
    spiked[[900, 1900]] += 2 * clean.std()
    parts = dyn.geometric_reservoir(10, 0.6, 5), dyn.RandomFeatures.draw(10, 300, activation="cos")
    model = dyn.fit_sampled_loop(spiked, 0.2, *parts, ridge=1e-5, jitter=0)
    series = Joined.of(as_batches(spiked))
    model = fit_through_noise(model, series, window=240, doubt=5e-3, ridge=1e-6)
    times = np.arange(600)[:, None] + np.arange(3000, 5400, 100)
    forecast = model.forecast(noisy[times[:500], None], 0.2, 20)[..., 0]
    assert np.median(relative_error(forecast, clean[times[500:]])) < 0.04


def test_a_saved_model_forecasts_across_gaps_and_runs_free_as_it_did(rossler, tmp_path):
    clean, noisy, model = rossler
    dyn.save(model, tmp_path / "model.pt")
    loaded, history = dyn.load(tmp_path / "model.pt"), noisy[:3000].copy()
    history[[2900, 2950, *range(2980, 2999)]] = np.nan
    forecast = loaded.forecast(history, 0.2, 6)
    assert relative_error(forecast, clean[3000:3030]) < 0.1
    assert torch.equal(forecast, model.forecast(history, 0.2, 6))
    assert (loaded.choice, len(loaded.siblings)) == (model.choice, 3)


def test_the_lasers_horizon_is_that_of_forecasts_of_new_samples():
    laser = santafe_laser().astype(float)
    model = dyn.embed(laser[:3000], 1)
    past, future = np.split(laser[np.arange(600)[:, None] + np.arange(2700, 9400, 40)], [300])
    valid = dyn.valid_time(model.forecast(past, 1, 300), future, 1, 0.4 * laser.std()).median()
    assert 0.5 < model.choice.horizon / valid < 1.5


def test_unequal_runs_in_unlike_units_may_have_long_gaps_and_scattered_dropouts():
    truth = np.stack([pulse(1800), 1e-6 * pulse(1810, seed=1)[10:]], -1)
    series = truth.copy()
    series[np.random.default_rng(0).random(len(series)) < 0.03] = np.nan
    series[300:360, 0] = np.nan
    model = dyn.embed([series[:700], series[800:1700]], DT)
    assert relative_error(model.forecast(series[:1700], DT, 2), truth[1700:]).max() < 0.2


def test_no_exponent_is_given_below_one_that_is_withheld():
    wave = np.sin(np.arange(60) / 2) + 0.05 * np.random.default_rng(7).normal(size=60)
    withheld = dyn.embed(wave, 1).free_run(wave, 1, 1000).exponents.isnan()
    assert withheld[2:].all() and withheld[0] <= withheld[1]


def test_noise_is_not_said_to_be_predictable():
    noise = np.random.default_rng(0).normal(size=600)
    model = dyn.embed(noise, 1)
    assert model.choice.horizon <= 1 and model.choice.error > 0.9
    assert model.free_run(noise, 1, 500).exponents.isnan().all()


@pytest.mark.parametrize(
    ("series", "options", "message"),
    [
        (np.full(500, 2.0), {}, "flat"),
        (np.full(500, np.nan), {}, "no sample"),
        (np.r_[pulse(500), np.inf], {}, "infinite"),
        (pulse(20), {}, "20 sample"),
        (np.stack([pulse(500), -pulse(500)]), {}, "time must be its first axis"),
        ([np.ones((90, 2)), np.ones((80, 3))], {}, "must have 2 input"),
        (pulse(500), {"jitter": 1e-3}, "both a reservoir and features"),
        (pulse(500), {"reservoir": dyn.paper_reservoir()}, "both a reservoir and features"),
    ],
)
def test_what_cannot_be_used_is_named(series, options, message):
    with pytest.raises(InputError, match=message):
        dyn.embed(series, DT, **options)
