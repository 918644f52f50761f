"""The state-space head as it ships: refitted on the recording, or else as it was trained."""

import numpy as np
import pytest
import torch

import reservoir_ebm
from reservoir_ebm.core.spans import mask_of
from reservoir_ebm.errors import InputError
from reservoir_ebm.evaluation.baselines import linear
from reservoir_ebm.heads import StateSpaceHead, Strip
from reservoir_ebm.heads.energy import wrong_completions
from reservoir_ebm.signals.ecg.beats import find_beats
from reservoir_ebm.zoo.catalogue import MODELS


@pytest.fixture(scope="module")
def hidden_beats(heartbeat):
    truth = heartbeat[:43200]
    beats = find_beats(truth, 360)[5:-5:8]
    return truth, np.where(mask_of(beats[:, None] + np.array([-36, 36]), len(truth)), np.nan, truth)


@pytest.mark.parametrize("name", MODELS)
def test_a_hidden_beat_comes_back_and_has_less_energy_than_wrong_ones(name, hidden_beats):
    model, (truth, damaged) = reservoir_ebm.load(name), hidden_beats
    result, line = model.impute(damaged, 360), linear(damaged, 360)
    assert np.abs(result.estimate - truth).sum() < 0.8 * np.abs(line - truth).sum()
    right, *wrongs = model.energy(damaged, 360, [truth, line, np.roll(truth, 24), -truth])
    for wrong in wrongs:
        assert (right < wrong).double().mean() > 0.8


@pytest.mark.parametrize("seconds", [2.4, 3.5, 40])  # learned, mixed, refitted
def test_the_estimate_is_the_minimum_of_the_energy(heartbeat, seconds):
    model, damaged = reservoir_ebm.load("esn_tanh_raw"), heartbeat[: round(360 * seconds)].copy()
    damaged[400:472] = np.nan
    estimate, energy = model.impute(damaged, 360).estimate, model.energy_function(damaged, 360)
    guess = torch.tensor(estimate[None], requires_grad=True)
    energy(guess).sum().backward()
    assert guess.grad.abs().max() < 1e-6
    others = estimate + np.random.default_rng(0).normal(0, 0.01, (20, len(estimate)))
    assert (energy(others) > energy(guess)).all()


def test_with_no_signal_to_refit_on_it_gives_what_it_learned(heartbeat):
    model, signal = reservoir_ebm.load("esn_tanh_raw").module, heartbeat[:720].copy()
    signal[200:500] = np.nan
    strip = Strip.of(signal, 360)
    (with_refit,) = model.head.fill(model.reservoir, [strip])
    model.head.refit = None
    np.testing.assert_allclose(
        with_refit.values, model.head.fill(model.reservoir, [strip])[0].values
    )


def test_each_kind_of_wrong_completion():
    truth, before = torch.tensor([[1.0, 5, 3, 4]]), torch.zeros(1)

    def wrong(kind):
        return wrong_completions([kind], truth, before, torch.Generator().manual_seed(0))[
            0
        ].tolist()

    assert wrong("zeros") == [0, 0, 0, 0]
    assert wrong("line") == [1, 2, 3, 4]
    assert wrong("flipped") == [1, -1, 3, 4]
    assert wrong("shifted") in ([3, 4, 1, 5], [4, 1, 5, 3])
    assert 0 < np.abs(wrong("noise") - truth[0].numpy()).max() < 1
    with pytest.raises(InputError, match="give a list of zeros, line"):
        StateSpaceHead(negatives=["lines"])
