"""The state-space head as it ships: refitted on the recording, or else as it was trained."""

import numpy as np
import pytest

import reservoir_ebm
from reservoir_ebm.core.spans import mask_of
from reservoir_ebm.evaluation.baselines import linear
from reservoir_ebm.heads import Strip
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


def test_with_no_signal_to_refit_on_it_gives_what_it_learned(heartbeat):
    model, signal = reservoir_ebm.load("esn_tanh_raw").module, heartbeat[:720].copy()
    signal[200:500] = np.nan
    strip = Strip.of(signal, 360)
    (with_refit,) = model.head.fill(model.reservoir, [strip])
    model.head.refit = None
    np.testing.assert_allclose(
        with_refit.values, model.head.fill(model.reservoir, [strip])[0].values
    )
