import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.signal import resample_poly

import reservoir_ebm
from reservoir_ebm.evaluation.baselines import linear, template
from reservoir_ebm.imputation.imputer import Imputer

FS = 360
GAPS = [(start, start + 150) for start in range(1000, 20000, 1900)]


def error(filled, truth, damaged):
    return np.abs(filled - truth)[np.isnan(damaged)].mean()


@settings(max_examples=20, deadline=None, derandomize=True)
@given(
    spans=st.lists(st.tuples(st.integers(0, 5399), st.integers(1, 2500)), max_size=6),
    dtype=st.sampled_from([np.float32, np.float64]),
    name=st.sampled_from(["default", "lsm_rates"]),
)
def test_any_gaps_leave_measured_samples_alone(heartbeat, hide, spans, dtype, name):
    damaged = hide(heartbeat[:5400].astype(dtype), *((at, at + size) for at, size in spans))
    before, missing = damaged.copy(), np.isnan(damaged)
    result = reservoir_ebm.load(name).impute(damaged, FS)
    np.testing.assert_array_equal(damaged, before)
    for array in (result.signal, result.lower, result.upper):
        assert array.dtype == dtype
        np.testing.assert_array_equal(array[~missing], damaged[~missing])
    reported = np.zeros(len(damaged), dtype=bool)
    for gap in result.gaps:
        part = slice(gap.start, gap.stop)
        reported[part] = True
        if gap.verdict == "left_open":
            assert np.isnan(result.signal[part]).all()
            assert gap.stop - gap.start > 5 * FS or (~missing).sum() < 2 * FS
        else:
            assert (result.lower[part] <= result.signal[part]).all()
            assert (result.signal[part] <= result.upper[part]).all()
            assert 0 < gap.expected_error < np.inf
    np.testing.assert_array_equal(reported, missing)


def test_it_beats_the_simple_methods(default_model, heartbeat, hide):
    damaged = hide(heartbeat, *((at, at + 250) for at in range(2000, 106000, 2100)))
    result = default_model.impute(damaged, FS)
    ours = error(result.signal, heartbeat, damaged)
    theirs = error(template(damaged, FS), heartbeat, damaged)
    assert error(result.estimate, heartbeat, damaged) < 0.9 * theirs
    assert ours < theirs
    assert ours < 0.65 * error(linear(damaged, FS), heartbeat, damaged)
    inside = (result.lower <= heartbeat) & (heartbeat <= result.upper)
    assert 0.8 < inside[np.isnan(damaged)].mean() < 0.97
    assert np.mean([gap.expected_error for gap in result.gaps]) == pytest.approx(ours, rel=0.35)


@pytest.mark.parametrize("name", ["default", "esn_tanh_raw"])
@pytest.mark.parametrize(("gain", "offset"), [(1000, 0), (-1, 0), (1e-3, 5), (-200, 1024)])
def test_unit_offset_and_polarity_do_not_matter(heartbeat, hide, name, gain, offset):
    model, damaged = reservoir_ebm.load(name), hide(heartbeat[:21600], *GAPS)
    plain, moved = model.impute(damaged, FS), model.impute(gain * damaged + offset, FS)
    np.testing.assert_allclose((moved.signal - offset) / gain, plain.signal, atol=2e-3)
    lower = moved.lower if gain > 0 else moved.upper
    np.testing.assert_allclose((lower - offset) / gain, plain.lower, atol=5e-3)
    for one, other in zip(plain.gaps, moved.gaps, strict=True):
        assert other.expected_error == pytest.approx(abs(gain) * one.expected_error, rel=0.01)


@pytest.mark.parametrize("fs", [100, 128, 500, 1600, 2000])
def test_a_ten_second_strip_at_any_rate(default_model, steady, hide, fs):
    truth = resample_poly(steady[:3600], fs, FS)
    damaged = hide(truth, (0, fs // 5), (3 * fs, 3 * fs + 1), (5 * fs, 6 * fs), (-fs // 5, None))
    result = default_model.impute(damaged, fs)
    assert error(result.signal, truth, damaged) < 0.5 * error(linear(damaged, fs), truth, damaged)


def test_packet_loss(default_model, heartbeat):
    truth = heartbeat[:10800]
    damaged = np.where(np.repeat(np.random.default_rng(0).random(600) < 0.3, 18), np.nan, truth)
    filled = default_model.impute(damaged, FS).signal
    assert error(filled, truth, damaged) < 0.8 * error(template(damaged, FS), truth, damaged)


def test_five_seconds_are_filled_and_one_sample_more_is_not(default_model, steady, hide):
    damaged = hide(steady, (3000, 4800), (9000, 10801))
    first, second = default_model.impute(damaged, FS).gaps
    assert (first.verdict != "left_open", second.verdict) == (True, "left_open")
    assert default_model.impute(damaged, FS, max_gap_s=6).gaps[1].verdict == "uncertain"


@pytest.mark.parametrize(("context", "is_open"), [(719, True), (720, False)])
def test_a_gap_needs_two_seconds_of_signal_near_it(
    default_model, heartbeat, hide, context, is_open
):
    damaged = hide(heartbeat[:30000], (300, 400), (100 + context, 20000))
    assert (default_model.impute(damaged, FS).gaps[0].verdict == "left_open") == is_open


def test_dead_leads_are_left_open_and_the_others_filled(default_model, steady, hide):
    leads = hide(np.stack([np.ones(21600), steady, np.full(21600, np.nan)], 1), (5000, 5100))
    result = default_model.impute(leads, FS)
    assert [(gap.lead, gap.verdict == "left_open") for gap in result.gaps] == [
        (0, True),
        (1, False),
        (2, True),
    ]


@pytest.mark.parametrize("name", ["default", "lsm_spikes"])
def test_a_surviving_lead_informs_the_fill(heartbeat, hide, name):
    model, truth = reservoir_ebm.load(name), heartbeat[:21600]
    damaged = hide(truth, *((at, at + 500) for at, _ in GAPS))
    other = np.roll(truth, 4) - 0.6 * np.roll(truth, 12)
    helped = model.impute(np.stack([damaged, other], 1), FS).signal[:, 0]
    alone = model.impute(damaged, FS).signal
    assert error(helped, truth, damaged) < 0.75 * error(alone, truth, damaged)


def test_untrusted_samples_are_kept_and_never_used(default_model, heartbeat, hide):
    damaged, untrusted = hide(heartbeat[:7200], (3000, 3200)), np.zeros(7200, dtype=bool)
    untrusted[2500:3000] = True
    changed = np.where(untrusted, 99.0, damaged)
    one, other = (default_model.impute(x, FS, untrusted=untrusted) for x in (damaged, changed))
    np.testing.assert_array_equal(one.signal[3000:3200], other.signal[3000:3200])
    assert (other.signal[untrusted] == 99).all()


def test_piece_size_and_threads_hardly_move_a_fill(default_model, heartbeat, hide):
    damaged = hide(heartbeat, *((at, at + 200) for at in range(2000, 107700, 2113)))
    whole = default_model.impute(damaged, FS)
    torch.set_num_threads(2)
    try:
        cut = Imputer(default_model.model, piece_s=47).impute(damaged, FS)
    finally:
        torch.set_num_threads(1)
    moves = [
        np.abs(one.values - other.values).mean() / one.gap.expected_error
        for one, other in zip(whole.fills, cut.fills, strict=True)
    ]
    assert max(moves) < 0.01
    assert np.quantile(moves, 0.95) < 3e-4  # only rounding, even near the recording's end


def test_only_signal_near_a_gap_is_encoded(default_model, heartbeat, hide, monkeypatch):
    head, sizes = default_model.model.head, []
    fill = head.fill
    monkeypatch.setattr(
        head, "fill", lambda r, s, m: sizes.append(len(s[0].values)) or fill(r, s, m)
    )
    default_model.impute(hide(np.tile(heartbeat, 12), (500_000, 500_100)), FS)
    assert 0 < sum(sizes) < 150 * FS


@pytest.mark.parametrize(
    ("signal", "fs", "cause"),
    [
        (np.r_[np.zeros(9), np.inf], FS, "infinite at sample 9"),
        (np.zeros((9, 2, 2)), FS, "shape"),
        (np.zeros((2, 900)), FS, "swapped"),
        (np.zeros(0), FS, "empty"),
        (["a", "b"], FS, "real numbers"),
        (np.zeros(9), None, "absent"),
        (np.zeros(9), 0, "positive"),
        (np.zeros(9), float("nan"), "positive"),
        (np.zeros(9), 50, "out of range"),
        (np.zeros(9), 44100, "out of range"),
    ],
)
def test_bad_input_names_its_cause(default_model, signal, fs, cause):
    with pytest.raises(ValueError, match=cause):
        default_model.impute(signal, fs)


@pytest.mark.parametrize("seed", range(6))
def test_huge_spikes_leave_every_fill_finite(default_model, steady, hide, seed):
    rng = np.random.default_rng(seed)
    leads = np.c_[steady[:3600], steady[:3600], np.zeros(3600)]
    leads[rng.integers(3600, size=(3, 1)), [0, 2]] = [-1e9, 1]
    result = default_model.impute(hide(leads, (1, 8), (1200, 1300)), FS)
    for fill in result.fills:
        if fill.gap.verdict != "left_open":
            assert np.isfinite([fill.values, fill.lower, fill.upper]).all()
            assert np.isfinite(fill.gap.expected_error)
