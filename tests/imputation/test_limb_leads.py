"""A derived limb lead is right, or says how wrong it may be."""

import numpy as np
import pytest

from reservoir_ebm import Recording
from reservoir_ebm.signals.ecg.limbs import limb_lead

GAP = slice(9000, 9540)


@pytest.fixture
def limbs(heart):
    one, two = heart(0.8 + 0.05 * np.sin(np.arange(70) * 1.3))[0].T[:2]
    return np.c_[one, two, two - one, (one + two) / 2]


@pytest.mark.parametrize(
    ("names", "axis"),
    [
        (["aVR", "ECG-aVR", "ECG - aVR", "Derived Lead aVR"], (-0.5, -0.5)),
        (["-aVR", "\N{MINUS SIGN}aVR", "Lead -aVR", "(-)aVR", "ECG_-aVR"], (0.5, 0.5)),
        (["aVR-", "aVR (-)", "neg aVR", "I-II", "Frank Lead I"], None),
    ],
)
def test_a_name_gives_its_sign_or_no_lead(names, axis):
    assert [limb_lead(name) for name in names] == [axis] * len(names)


def test_a_lead_is_derived_with_its_sign_and_never_with_a_guessed_unit(default_model, limbs):
    damaged, names = np.where([0, 0, 0, 1], np.nan, limbs), ("I", "II", "III", "-aVR")
    result = default_model.impute(Recording(damaged, 360, names, ("uV",) * 4))
    np.testing.assert_allclose(result.signal, limbs, atol=1e-9)
    result = default_model.impute(Recording(damaged, 360, names, ("uV", "uV", "uV", "")))
    assert np.isnan(result.signal[:, 3]).all()


@pytest.mark.parametrize("count", [3, 4])
@pytest.mark.parametrize("fault", ["noise", "slip"])
def test_a_fault_in_a_source_reaches_the_expected_error(default_model, limbs, fault, count):
    damaged = limbs[:, :count].copy()
    noise = np.random.default_rng(0).normal(0, 0.02, len(limbs))
    damaged[GAP, 0] = (limbs[:, 0] + noise if fault == "noise" else np.roll(limbs[:, 0], 4))[GAP]
    damaged[GAP, 2] = np.nan
    result = default_model.impute(Recording(damaged, 360, ("I", "II", "III", "-aVR")[:count]))
    error = np.abs(result.signal - limbs[:, :count])[GAP, 2].mean()
    assert result.gaps[0].expected_error == pytest.approx(error, rel=0.6) and error > 0.005
