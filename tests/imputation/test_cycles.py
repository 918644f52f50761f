"""A fill keeps the heartbeat, in every lead, and believes only leads that are alive."""

from dataclasses import astuple

import numpy as np
import pytest
from scipy.signal import find_peaks

import reservoir_ebm
from reservoir_ebm.core.spans import mask_of
from reservoir_ebm.imputation import head_fills
from reservoir_ebm.imputation.cycles import fill
from reservoir_ebm.imputation.request import Request

FS = 360
RNG = np.random.default_rng(0)
SINUS = 0.8 + 0.05 * np.sin(np.arange(110) * 1.3) + RNG.normal(0, 0.015, 110)
IRREGULAR = RNG.uniform(0.5, 1.1, 110)


def gaps_of(seconds):
    return [(at, at + round(seconds * FS)) for at in range(2500, 27000, 4900)]


def find_beats(signal, fs):
    return find_peaks(signal, height=0.55, distance=0.2 * fs)[0]


def longest_interval(signal):
    return np.diff(find_beats(signal, FS)).max() / FS


@pytest.mark.parametrize("name", ["default", "lsm_rates"])
@pytest.mark.parametrize("seconds", [1, 2, 5])
def test_a_fill_shows_no_pause_that_never_was(heart, hide, name, seconds):
    truth = heart(IRREGULAR)[0][:, 0]
    result = reservoir_ebm.load(name).impute(hide(truth, *gaps_of(seconds)), FS)
    assert longest_interval(result.signal) < 1.3 * IRREGULAR.max()
    assert result.signal[find_beats(result.signal, FS)].min() > 0.75
    edges = np.ravel(gaps_of(seconds))
    steps, true_steps = (np.diff(each)[edges - 1] for each in (result.signal, truth))
    assert np.abs(steps - true_steps)[np.abs(true_steps) < 0.04].max() < 0.1


def test_the_estimate_errs_less_than_the_whole_beats(default_model, heart, hide):
    truth = heart(IRREGULAR)[0][:, 0]
    result = default_model.impute(hide(truth, *gaps_of(5)), FS)
    assert np.abs(result.estimate - truth).sum() < 0.95 * np.abs(result.signal - truth).sum()


def test_a_stream_keeps_the_beats_too(default_model, heart, hide):
    truth, beats = heart(SINUS)
    stream = default_model.stream(FS)
    parts = [stream.push(each) for each in np.array_split(hide(truth[:, 0], *gaps_of(4)), 50)]
    assert len(find_beats(np.concatenate([*parts, stream.close()]), FS)) == len(beats)


def test_leads_and_their_draws_share_one_set_of_beats(default_model, heart, hide):
    result = default_model.impute(hide(heart(IRREGULAR)[0][:, ::2] * [1, -1], *gaps_of(3)), FS)
    draws = result.sample(4, seed=0)
    for leads in (result.signal, *draws):
        one, other = (find_beats(lead, FS) for lead in leads.T)
        np.testing.assert_allclose(one, other, atol=0.04 * FS)
    assert np.abs(draws[0] - draws[1]).max() > 0.5


def test_a_surviving_lead_times_the_fill_and_its_draws(default_model, heart, hide):
    truth, beats = heart(IRREGULAR)
    result = default_model.impute(np.c_[hide(truth[:, 0], *gaps_of(3)), truth[:, 2]], FS)
    for leads in (result.signal, *result.sample(3, seed=0)):
        np.testing.assert_allclose(find_beats(leads[:, 0], FS), beats, atol=4)


@pytest.mark.parametrize("overrun", [0, 200, 10**6])
@pytest.mark.parametrize("fault", ["noise", "hum", "line", "zeros"])
def test_a_dead_lead_is_no_proof_that_no_beat_came(default_model, heart, hide, fault, overrun):
    truth, beats = heart(SINUS)
    time, gaps = np.arange(len(truth)) / FS, gaps_of(1.5)
    dead = {
        "noise": np.random.default_rng(1).normal(0, 0.002, len(time)),
        "hum": 0.1 * np.sin(2 * np.pi * 50 * time),
        "line": time / 1000,
        "zeros": 0 * time,
    }[fault]
    second = np.where(mask_of(np.add(gaps, [-overrun, overrun]), len(time)), dead, truth[:, 1])
    result = default_model.impute(np.c_[hide(truth[:, 0], *gaps), second], FS)
    assert len(find_beats(result.signal[:, 0], FS)) == len(beats)


def test_a_pause_that_a_live_lead_shows_is_kept(default_model, heart, hide):
    truth, beats = heart(np.where(np.arange(110) == 50, 2.6, SINUS))
    damaged = hide(truth[:, 0], (beats[49] + 150, beats[50] - 150))
    result = default_model.impute(np.c_[damaged, truth[:, 1]], FS)
    assert longest_interval(result.signal[:, 0]) == pytest.approx(2.6, abs=0.02)


def test_beats_painted_into_a_pause_are_never_reliable(default_model, heart, hide):
    truth, beats = heart(np.where(np.arange(110) == 50, 2.6, SINUS))
    result = default_model.impute(hide(truth[:, 0], (beats[49] + 150, beats[49] + 510)), FS)
    assert result.gaps[0].verdict == "uncertain"


def test_a_long_gap_is_filled_only_as_far_as_a_lead_carries_it(default_model, heart, hide):
    truth = heart(IRREGULAR)[0]
    damaged = np.c_[hide(truth[:, 0], (6000, 24000)), truth[:, 1]]
    result = default_model.impute(damaged, FS)
    assert [gap.verdict for gap in result.gaps] == ["uncertain"]
    assert np.corrcoef(result.signal[6000:24000, 0], truth[6000:24000, 0])[0, 1] > 0.93
    assert default_model.impute(damaged, FS, max_gap_s=20).gaps[0].verdict == "left_open"

    damaged[13000:16000, 1] = np.random.default_rng(0).normal(0, 0.002, 3000)
    result = default_model.impute(damaged, FS)
    assert [gap.verdict for gap in result.gaps] == ["uncertain", "left_open", "uncertain"]
    assert np.isnan(result.signal[13050:15950, 0]).all()


def test_a_printout_is_completed(default_model, heart):
    truth = heart(IRREGULAR)[0][:3600]
    hidden = np.arange(3600)[:, None] // 900 != [0, -1, 3]
    hidden[:, 1] = False
    filled = default_model.impute(np.where(hidden, np.nan, truth), FS).signal
    for lead in (0, 2):
        assert np.corrcoef(*(x[hidden[:, lead], lead] for x in (filled, truth)))[0, 1] > 0.88


def test_a_lead_with_little_signal_is_left_to_a_live_lead_but_not_to_a_dead_one(
    default_model, heart, hide
):
    truth = heart(SINUS)[0][:3600]
    short = hide(truth[:, 0], (1800, 3500))
    for other, has_head in [(truth[:, 1], False), (np.zeros(3600), True)]:
        request = Request.of(np.c_[short, other], FS)
        (piece,) = default_model.model.engine(request).run(request.wanted, lambda piece: piece)
        assert piece.ensembles.feature("has a head").tolist() == [has_head]


def test_a_leads_fill_does_not_depend_on_the_batch(default_model, heart, hide, monkeypatch):
    truth = heart(IRREGULAR)[0][:9000]
    damaged = hide(truth, (0, 200), (4000, 4500), (8890, 9000))
    damaged[6000:6300, 0] = damaged[6100:6400, 2] = np.nan
    together = default_model.impute(damaged, FS)
    for module in (fill, head_fills):
        monkeypatch.setattr(module, "SAMPLES_AT_ONCE", 1)
    apart = default_model.impute(damaged, FS)
    for curve in ("signal", "estimate", "upper"):
        np.testing.assert_allclose(getattr(apart, curve), getattr(together, curve), atol=1e-4)
    for one, other in zip(apart.gaps, together.gaps, strict=True):
        assert astuple(one)[:-1] == pytest.approx(astuple(other)[:-1], rel=1e-3)


def test_leads_that_each_lose_their_own_packets_make_few_tasks(default_model, heart, monkeypatch):
    rng, counts = np.random.default_rng(0), []
    truth = heart(SINUS)[0][:14400] @ rng.normal(size=(3, 8))
    hidden = np.repeat(rng.random((400, 8)) < 0.15, 36, 0)
    tasks = fill.Heart._tasks
    monkeypatch.setattr(
        fill.Heart, "_tasks", lambda *a: counts.append(len(got := tasks(*a))) or got
    )
    result = default_model.impute(np.where(hidden, np.nan, truth), FS)
    assert max(counts) < 20 < len(result.gaps) / 16
    assert np.abs(result.signal - truth)[hidden].mean() < 0.25 * np.abs(truth).mean()


def test_a_beat_that_a_surviving_lead_shows_late_is_still_filled_on_time(
    default_model, heart, hide
):
    normal, beats = heart(IRREGULAR, noise=0.003)
    odd = np.convolve(np.isin(np.arange(len(normal)), beats[::3]), np.ones(91), "same") > 0
    truth = np.c_[normal[:, 0], np.where(odd, -np.roll(normal[:, 0], 12), normal[:, 0])]
    truth[:, 1] += np.random.default_rng(0).normal(0, 0.06, len(truth))
    gaps = [(at - 60, at + 60) for at in beats[12::15]]
    filled = default_model.impute(np.c_[hide(truth[:, 0], *gaps), truth[:, 1]], FS).signal
    assert max(np.abs(filled - truth)[start:stop].max() for start, stop in gaps) < 0.2


def test_a_gap_inside_a_long_pause_stays_silent(default_model, heart, hide):
    truth, beats = heart(np.where(np.arange(110) == 50, 9.0, SINUS))
    gap = beats[49] + round(2.5 * FS), beats[50] - round(2.5 * FS)
    result = default_model.impute(hide(truth[:, 0], gap), FS)
    assert np.ptp(result.signal[slice(*gap)]) < 0.25
    assert not result.beats()["filled"].any()
