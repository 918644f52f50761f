import numpy as np
import pytest
import torch
from reservoir_ebm.imputation.calibration.blend import Blend
from reservoir_ebm.imputation.calibration.evidence import Batch, Evidence
from scipy.signal import butter, sosfilt, square

import reservoir_ebm
from reservoir_ebm.heads import Completion
from reservoir_ebm.imputation.calibration import verdicts
from reservoir_ebm.imputation.calibration.verdicts import Calibration, Cases
from reservoir_ebm.imputation.head_fills import HeadFill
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


@pytest.mark.parametrize(("seconds", "verdict"), [(10, "uncertain"), (60, "reliable")])
def test_more_beats_than_were_seen_are_never_reliable(
    default_model, heart, hide, monkeypatch, seconds, verdict
):
    monkeypatch.setattr(verdicts, "CHANCES", (0, 0))
    signal = hide(heart(np.full(75, 0.8))[0][: seconds * FS, 0], (900, 2600))
    assert [gap.verdict for gap in default_model.impute(signal, FS).gaps] == [verdict]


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
    rng, ones = np.random.default_rng(0), np.ones(32)
    sizes = np.exp(rng.uniform(-5, -1, 1500))
    completions = [Completion(0 * ones, size * ones, size * ones, 1.0) for size in sizes]
    evidence = [
        Evidence(0, HeadFill(0, 32, 100.0, each, 0 * ones, ones, 0, 2, True))
        for each in completions
    ]
    raw = Blend()(Batch(evidence, list(range(len(sizes)))))
    bulge = np.exp(np.sin(np.linspace(0, np.pi, 32)))  # which the raw interval lacks
    truths = [rng.normal(0, 2 * size * bulge / bulge.mean()) for size in sizes]
    calibration = Calibration()
    assert {fill.gap.verdict for fill in calibration(raw)} == {"uncertain"}
    calibration.fit([Cases(raw, np.concatenate(truths), sizes < 0.05)])
    fills = calibration(raw)
    errors = [fill.gap.expected_error for fill in fills]
    np.testing.assert_allclose(errors, 2 * sizes * np.sqrt(2 / np.pi), rtol=0.1)
    np.testing.assert_allclose((np.abs(truths) <= [f.upper for f in fills]).mean(0), 0.9, atol=0.04)
    reliable = np.array([fill.gap.verdict == "reliable" for fill in fills])
    assert reliable[sizes < 0.02].all()
    assert not reliable[sizes > 0.06].any()


def test_a_blend_that_is_fitted_on_few_gaps_does_not_learn_their_noise():
    blend, rng = Blend(), np.random.default_rng(0)
    seen, unseen = rng.standard_normal((2, 500, len(blend.centre)))
    noise = torch.from_numpy(rng.standard_normal((500, 1)))
    blend.fit_in_batches(seen, lambda alphas, rows: (alphas - noise[rows]).square().mean())
    assert blend.scores(unseen).std() < 0.5


def test_draws_do_not_run_the_head_again(default_model, steady, hide, monkeypatch):
    result = default_model.impute(hide(steady, (9000, 9400)), FS)
    monkeypatch.setattr(default_model.model.head, "fill", None)
    assert np.isfinite(result.sample(2)).all()
