import numpy as np
import pytest
from scipy.signal import butter, sosfilt, square

import reservoir_ebm
from reservoir_ebm.imputation.calibration import verdicts
from reservoir_ebm.imputation.calibration.features import RawFills
from reservoir_ebm.imputation.calibration.verdicts import Calibration, Cases
from reservoir_ebm.imputation.ensembles import Ensembles
from reservoir_ebm.imputation.lead import Lead
from reservoir_ebm.signals.ecg.beats import find_beats
from reservoir_ebm.signals.ecg.kind import ECG

FS = 360
GAPS = [(1000 + 1500 * at, 1000 + 1500 * at + size) for at, size in enumerate([1, 9, 40, 150] * 3)]
WHITE, TIME = np.random.default_rng(0).standard_normal(21600), np.arange(21600) / FS
NOT_ECG = {
    "white": WHITE,
    "brown": np.cumsum(WHITE),
    "band": sosfilt(butter(2, [4, 20], "band", fs=FS, output="sos"), WHITE),
    "sine": np.sin(2 * np.pi * 1.2 * TIME),
    "mains": np.sin(2 * np.pi * 50 * TIME) + 0.01 * WHITE,
    "square": square(2 * np.pi * TIME),
    "calibration": sosfilt(butter(2, 40, fs=FS, output="sos"), TIME % 1 < 0.1) + 0.005 * WHITE,
    "spikes": 1.0 * (np.arange(21600) % 300 == 0),
    "ramp": TIME,
}


def test_short_gaps_in_a_steady_rhythm_are_reliable(default_model, steady, hide):
    assert {gap.verdict for gap in default_model.impute(hide(steady, *GAPS), FS).gaps} == {
        "reliable"
    }


@pytest.mark.parametrize("name", ["default", "esn_tanh_raw", "lsm_rates"])
@pytest.mark.parametrize("kind", NOT_ECG)
def test_what_is_not_ecg_is_never_reliable(hide, name, kind):
    result = reservoir_ebm.load(name).impute(hide(NOT_ECG[kind], *GAPS), FS)
    assert {gap.verdict for gap in result.gaps} == {"uncertain"}


@pytest.mark.parametrize("kind", ["white", "brown", "sine"])
def test_noise_inside_an_ecg_is_never_reliable(default_model, steady, hide, kind):
    signal, noise = steady.copy(), NOT_ECG[kind][:2200]
    signal[9000:11200] = 0.1 * (noise - noise.mean()) / noise.std()
    result = default_model.impute(hide(signal, (9900, 9905), (10100, 10130)), FS)
    assert {gap.verdict for gap in result.gaps} == {"uncertain"}


def test_reliable_fills_are_right_more_often_than_the_rest(default_model, heartbeat, hide):
    gaps = np.array([(at, at + 30 + at % 190) for at in range(1000, 107000, 1013)])
    result = default_model.impute(hide(heartbeat, *gaps), FS)
    right = ECG.right(result.signal, heartbeat, FS, gaps)
    reliable = np.array([gap.verdict == "reliable" for gap in result.gaps])
    assert reliable.sum() > 10
    assert right[reliable].mean() > 0.9 > right[~reliable].mean()


def test_half_of_a_short_strip_is_not_reliable(default_model, heart, hide):
    signal = hide(heart(0.8 + 0.02 * WHITE[:75])[0][: 10 * FS, 0], (900, 2600))
    assert [gap.verdict for gap in default_model.impute(signal, FS).gaps] == ["uncertain"]


def test_only_reliable_leaves_the_other_gaps_open(default_model, heartbeat, hide):
    damaged = hide(heartbeat, *[(at, at + 2 ** (at % 10)) for at in range(1000, 60000, 3013)])
    every, some = (default_model.impute(damaged, FS, only_reliable=only) for only in (False, True))
    assert {gap.verdict for gap in every.gaps} == {"reliable", "uncertain"}
    for fill, chosen in zip(every.fills, some.fills, strict=True):
        reliable = fill.gap.verdict == "reliable"
        assert chosen.gap.verdict == ("reliable" if reliable else "left_open")
        np.testing.assert_array_equal(chosen.values, fill.values if reliable else np.nan)
    np.testing.assert_array_equal(np.isnan(some.sample(1)[0]), np.isnan(some.signal))


def test_peaks_that_survive_in_a_gap_do_not_lift_its_baseline(default_model, heart):
    leads, beats = heart(np.random.default_rng(0).normal(0.8, 0.02, 75))
    damaged, gap = leads.copy(), slice(9000, 10400)
    damaged[gap, 0], damaged[beats] = np.nan, leads[beats]
    result = default_model.impute(damaged, FS)
    assert np.abs(result.signal - leads)[gap, 0].mean() < 0.05


def test_draws_are_whole_beats_that_differ_and_repeat_by_seed(default_model, steady, hide):
    damaged = hide(steady, (9000, 10400))
    result = default_model.impute(damaged, FS)
    draws, seen = result.sample(8, seed=1), ~np.isnan(damaged)
    np.testing.assert_array_equal(draws, result.sample(8, seed=1))
    assert not np.array_equal(draws, result.sample(8, seed=2))
    assert (draws[:, seen] == steady[seen]).all()
    assert len(np.unique(draws, axis=0)) > 1
    assert {len(find_beats(draw, FS)) for draw in draws} == {len(find_beats(steady, FS))}


def test_calibration_learns_the_size_of_the_errors():
    rng, count, size = np.random.default_rng(0), 1500, 32
    sizes = np.exp(rng.uniform(-5, -1, count))
    gaps = size * np.arange(count)[:, None] * [1, 1, 0] + [0, size, 0]
    flat, sides = np.zeros(count * size), np.tile(sizes.repeat(size), (2, 1))
    ensembles = Ensembles(gaps, flat, flat, sides, [], [], [], {"beats": np.ones(count)})
    raw = RawFills(ensembles, [Lead(flat, 100.0)])
    bulge = np.exp(np.sin(np.linspace(0, np.pi, size)))  # which the raw interval lacks
    truths = rng.normal(0, 2 * sizes[:, None] * bulge / bulge.mean())
    calibration = Calibration()
    assert not calibration.reliable(calibration.scores(raw.features()), raw.kinds).any()
    calibration.fit(Cases.of(raw, truths.ravel(), sizes < 0.05))
    scores = calibration.scores(raw.features())
    errors = np.exp(scores[:, 0]) * raw.errors
    np.testing.assert_allclose(errors, 2 * sizes * np.sqrt(2 / np.pi), rtol=0.1)
    above = raw.interval(scores[:, 2:])[1].reshape(count, size)
    np.testing.assert_allclose((np.abs(truths) <= above).mean(0), 0.9, atol=0.04)
    reliable = calibration.reliable(scores, raw.kinds)
    assert reliable[sizes < 0.02].all()
    assert not reliable[sizes > 0.06].any()


def test_the_threshold_keeps_the_stated_risk_where_the_chances_promise_too_much():
    rng = np.random.default_rng(0)
    log_odds = rng.uniform(0, 8, 20000)
    right = rng.random(20000) < 1 / (1 + np.exp(2.5 - log_odds))
    reliable = log_odds >= float(verdicts._threshold(log_odds, right).logit())
    assert 1 - right[reliable].mean() == pytest.approx(verdicts.RISK, rel=0.1)
