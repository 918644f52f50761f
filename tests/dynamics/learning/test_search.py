"""`embed` with no setting given."""

import numpy as np
import pytest
import torch

from reservoir_ebm import dynamics as dyn
from reservoir_ebm.errors import InputError

DT = 0.02


def pulse(count, seed=0):
    """A beat with a notch, a slow swing in its height, and noise: in mmHg, say."""
    times = np.arange(count) * DT
    beat = np.exp(2 * np.sin(7 * times)) + 0.6 * np.sin(14 * times + 1)
    return 70 + (6 + np.sin(1.3 * times)) * beat + np.random.default_rng(seed).normal(0, 0.5, count)


def relative_error(forecast, truth):
    return np.sqrt(np.mean((forecast.numpy() - truth) ** 2, axis=0)) / truth.std(0)


def test_a_noisy_rhythm_is_forecast_and_the_choice_is_told_and_saved(tmp_path):
    series = pulse(1600)
    model = dyn.embed(series[:1500], DT)
    forecast = model.forecast(series[:1500], DT, 2)
    assert relative_error(forecast, series[1500:]) < 0.15
    assert model.choice.horizon > 2 and model.choice.error < 0.15
    assert all(word in str(model) for word in ("reservoir", "neurons", "jitter", "ridge", "valid"))
    dyn.save(model, tmp_path / "model.pt")
    loaded = dyn.load(tmp_path / "model.pt")
    assert torch.equal(loaded.forecast(series[:1500], DT, 2), forecast)
    assert loaded.choice == model.choice


def test_unequal_runs_in_unlike_units_may_have_long_gaps_and_scattered_dropouts():
    truth = np.stack([pulse(1800), 1e-6 * pulse(1810, seed=1)[10:]], -1)
    series = truth.copy()
    series[np.random.default_rng(0).random(len(series)) < 0.03] = np.nan
    series[300:360, 0] = np.nan
    model = dyn.embed([series[:700], series[800:1700]], DT)
    assert relative_error(model.forecast(series[:1700], DT, 2), truth[1700:]).max() < 0.2


def test_noise_is_not_said_to_be_predictable():
    noise = np.random.default_rng(0).normal(size=600)
    choice = dyn.embed(noise, 1).choice
    assert choice.horizon <= 1 and choice.error > 0.9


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
