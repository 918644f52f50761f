"""Pulse waves, breathing and EEG, alone and with each other."""

import numpy as np
import pytest
from scipy.signal import butter, find_peaks, lfilter, resample_poly, sosfiltfilt

import reservoir_ebm
from reservoir_ebm.evaluation.baselines import linear

FS = 360
IRREGULAR = np.random.default_rng(0).uniform(0.6, 1.1, 110)


@pytest.fixture(scope="module")
def bedside(heart):
    """ECG, a pulse wave 0.35 s behind it that sways with breathing, and that breathing."""
    (leads, beats), rng = heart(IRREGULAR), np.random.default_rng(1)
    since = np.arange(FS) / FS
    pulses = np.bincount(beats + round(0.35 * FS), minlength=len(leads))[: len(leads)]
    wave = lfilter(since**2 * np.exp(-since / 0.07), 1, pulses)
    phase = np.cumsum(
        sosfiltfilt(butter(1, 0.2, fs=FS, output="sos"), 0.25 + rng.normal(0, 2, len(leads)))
    )
    breath = np.sin(2 * np.pi * phase / FS)
    return np.c_[
        leads[:, 0], wave / wave.max() + 0.1 * breath + rng.normal(0, 0.002, len(leads)), breath
    ]


def peaks(signal):
    return find_peaks(signal, prominence=0.5, distance=0.3 * FS)[0]


def error(filled, truth, damaged):
    return np.abs(filled - truth)[np.isnan(damaged)].mean()


@pytest.mark.parametrize("lost", [0, 1])
@pytest.mark.parametrize("seconds", [2, 30])
def test_an_ecg_and_a_pulse_wave_time_each_other(default_model, bedside, lost, seconds):
    damaged = bedside.copy()
    damaged[9000 : 9000 + seconds * FS, lost] = np.nan
    filled = default_model.impute(damaged, FS, kinds=["ecg", "ppg", "respiration"]).signal
    np.testing.assert_allclose(peaks(filled[:, lost]), peaks(bedside[:, lost]), atol=0.03 * FS)


@pytest.mark.parametrize("order", [[0, 1], [1, 0]])
@pytest.mark.parametrize("gap", [slice(0, 70), slice(0, 400), slice(-70, None), slice(-400, None)])
def test_a_gap_at_either_end_is_filled_whatever_its_leads_lag(default_model, bedside, order, gap):
    truth, kinds = bedside[:9000, order], np.array(["ecg", "ppg"])[order].tolist()
    for lead in range(2):
        damaged = truth.copy()
        damaged[gap, lead] = np.nan
        filled = default_model.impute(damaged, FS, kinds=kinds).signal
        assert error(filled, truth, damaged) < 0.25 * np.ptp(truth[:, lead])


def test_breathing_informs_a_pulse_waves_baseline(default_model, bedside):
    damaged = bedside.copy()
    damaged[9000:16000, 1] = np.nan
    errors = [
        error(
            default_model.impute(damaged[:, : len(kinds)], FS, kinds=kinds).signal[:, 1],
            bedside[:, 1],
            damaged[:, 1],
        )
        for kinds in (["ecg", "ppg", "respiration"], ["ecg", "ppg"])
    ]
    assert errors[0] < 0.75 * errors[1]


@pytest.mark.parametrize(("column", "kind"), [(1, "ppg"), (1, "pressure"), (2, "respiration")])
def test_a_watchs_rate_is_enough(default_model, bedside, hide, column, kind):
    truth = resample_poly(bedside[:, column], 25, FS)
    damaged = hide(truth, *((at, at + 12) for at in range(150, 2200, 157)))
    result = default_model.impute(damaged, 25, kinds=[kind])
    assert error(result.signal, truth, damaged) < 0.6 * error(linear(damaged, 25), truth, damaged)
    stream = default_model.stream(25, kinds=[kind])
    assert np.isfinite(np.concatenate([stream.push(damaged), stream.close()])).all()


@pytest.mark.parametrize("kind", ["ppg", "pressure", "respiration"])
def test_noise_is_never_reliable_as_any_kind(default_model, hide, kind):
    noise = np.random.default_rng(2).standard_normal(7500)
    damaged = hide(noise, *((at, at + 2) for at in range(500, 7000, 500)))
    assert {gap.verdict for gap in default_model.impute(damaged, 125, kinds=kind).gaps} == {
        "uncertain"
    }


def test_a_model_trusts_only_the_kinds_that_it_was_calibrated_for(bedside, hide):
    model = reservoir_ebm.load("esn_tanh_raw")
    gaps = [(at, at + 2) for at in range(2000, 30000, 2000)]
    verdicts = [
        {gap.verdict for gap in model.impute(hide(bedside[:, column], *gaps), FS, kinds=kind).gaps}
        for column, kind in enumerate(["ecg", "ppg"])
    ]
    assert "reliable" in verdicts[0] - verdicts[1]


def test_an_eeg_is_filled_from_its_other_channels_and_alone_only_briefly(default_model):
    rng = np.random.default_rng(3)
    sources = sosfiltfilt(
        butter(2, [2, 20], "band", fs=250, output="sos"), rng.standard_normal((4, 10000))
    )
    truth = sources.T @ rng.standard_normal((4, 6)) + rng.normal(0, 0.01, (10000, 6))
    damaged = truth.copy()
    damaged[2000:2020, 0] = damaged[5000:7000, 0] = np.nan
    damaged[4900:7100, 5] = 0  # a dead channel, which must not be believed
    filled = default_model.impute(damaged, 250, kinds="eeg").signal[:, 0]
    assert error(filled, truth[:, 0], damaged[:, 0]) < 0.15 * truth[:, 0].std()
    alone = default_model.impute(damaged[:, 0], 250, kinds="eeg").gaps
    assert [gap.verdict == "left_open" for gap in alone] == [False, True]


@pytest.mark.parametrize(
    ("fs", "kinds", "cause"),
    [
        (25, ["ecg"], "for ecg"),
        (10, ["ppg"], "from 20"),
        (100, ["ppg"] * 2, "one for each"),
        (100, ["emg"], "choose"),
    ],
)
def test_bad_kinds_and_rates_name_their_cause(default_model, fs, kinds, cause):
    with pytest.raises(ValueError, match=cause):
        default_model.impute(np.zeros(900), fs, kinds=kinds)
