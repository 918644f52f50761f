"""Stray samples, clipped samples and limb leads."""

import numpy as np
import pytest

from reservoir_ebm import Recording
from reservoir_ebm.imputation.strays import find_strays

FS = 360
INTERVALS = 0.8 + 0.05 * np.sin(np.arange(70) * 1.3)


@pytest.mark.parametrize("value", [-32.768, 5.115])
@pytest.mark.parametrize("at", [4999, 4995, 5100])
def test_a_wild_sample_beside_a_gap_informs_nothing(default_model, heart, hide, value, at):
    truth = heart(INTERVALS)[0][:, 0]
    damaged = hide(truth, (5000, 5100))
    damaged[at] = value
    result = default_model.impute(damaged, FS)
    assert (result.signal[at], len(result.gaps)) == (value, 1)
    assert np.abs(result.signal - truth)[5000:5100].mean() < 0.04


@pytest.mark.parametrize("step", [1, 3])
def test_a_real_ecg_has_no_strays(heartbeat, step):
    assert not len(find_strays(heartbeat[::step], FS / step))


@pytest.mark.parametrize("side", [1, -1])
def test_a_clipped_peak_is_restored_beyond_its_rail(default_model, heart, side):
    truth = heart(INTERVALS)[0][:, :1]
    rail = np.percentile(truth, 97.5)
    recording = Recording(side * np.minimum(truth, rail), FS)
    np.testing.assert_array_equal(default_model.impute(recording).signal, recording.signal)
    result, clipped = default_model.impute(recording, fill_suspect=True), truth > rail
    for curve in (result.signal, result.estimate, result.lower, result.upper, *result.sample(2)):
        assert (side * curve[clipped] >= rail).all()
    assert np.abs(side * result.signal - truth).sum() < 0.5 * (truth - rail)[clipped].sum()
    assert {gap.verdict for gap in result.gaps} == {"uncertain"}


@pytest.fixture
def limbs(heart):
    one, two = heart(INTERVALS)[0].T[:2]
    return np.c_[one, two, two - one, 1000 * (two - one / 2)]


def recording_of(leads):
    return Recording(leads, FS, ("I", "ECG II", "Lead III", "aVF"), ("mV", "mV", "mV", "uV"))


def test_a_limb_lead_is_derived_though_all_of_it_is_missing(default_model, limbs):
    result = default_model.impute(recording_of(np.where([0, 0, 1, 0], np.nan, limbs)))
    np.testing.assert_allclose(result.signal, limbs, atol=1e-9)
    assert [(gap.lead, gap.stop, gap.verdict) for gap in result.gaps] == [
        (2, len(limbs), "reliable")
    ]


def test_no_lead_is_derived_from_leads_that_contradict_their_names(default_model, limbs):
    damaged = np.where([0, 0, 1, 0], np.nan, limbs * [2, 1, 1, 1])
    assert [gap.verdict for gap in default_model.impute(recording_of(damaged)).gaps] == [
        "left_open"
    ]


def test_no_lead_is_derived_from_a_dead_one(default_model, limbs):
    damaged = limbs.copy()
    damaged[9000:9300, 2:] = np.nan
    damaged[8700:9600, 0] = np.random.default_rng(0).normal(0, 0.002, 900)
    result = default_model.impute(recording_of(damaged))
    assert np.abs(result.signal - limbs)[9000:9300, 2].mean() < 0.05


def test_a_limit_on_gaps_holds_for_derived_leads_too(default_model, limbs):
    result = default_model.impute(recording_of(np.where([0, 0, 1, 0], np.nan, limbs)), max_gap_s=5)
    assert np.isnan(result.signal[:, 2]).all()
