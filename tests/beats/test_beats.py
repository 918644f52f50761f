"""The beats of hearts whose intervals are known."""

import numpy as np
import pytest
from scipy.signal import lfilter
from scipy.signal.windows import gaussian

from reservoir_ebm import Recording, hrv
from reservoir_ebm.errors import InputError

FS = 360


def rhythm(count=375):
    """Waves of 40 ms at 0.1 Hz and of 20 ms at 0.25 Hz, whose powers are 800 and 200 ms²."""
    time = 0.8 * np.arange(count)
    return 0.8 + 0.04 * np.sin(2 * np.pi * 0.1 * time) + 0.02 * np.sin(2 * np.pi * 0.25 * time)


def rmssd(intervals):
    return 1000 * np.sqrt(np.mean(np.diff(intervals) ** 2))


def lose(signal, *spans_s):
    signal = signal.copy()
    for start, stop in spans_s:
        signal[round(start * FS) : round(stop * FS)] = np.nan
    return signal


@pytest.mark.parametrize(("gain", "level"), [(1, 0), (-1e-6, 0), (500, 1e6)])
def test_each_beat_says_what_it_is(default_model, heart, gain, level):
    intervals = rhythm(100)
    intervals[20:22] += [-0.25, 0.25]
    leads, truth = heart(intervals)
    wide = truth[80:81] / FS
    leads[truth[80] - 90 : truth[80] + 140, 0] = leads[truth[80] - 90, 0]
    leads[:, 0] += waves(wide, -1.5, 0.03, len(leads)) + waves(wide + 0.26, 0.5, 0.06, len(leads))
    beats = default_model.impute(level + gain * lose(leads[:, 0], (40.2, 43.5)), FS).beats()
    filled = beats["filled"].to_numpy()
    assert np.array_equal(filled, (truth > 40.2 * FS) & (truth < 43.5 * FS))
    assert np.flatnonzero(beats["ectopic"] & ~filled).tolist() == [20, 80]
    assert not beats["nn"][[0, 20, 21, 80, 81]].any()
    assert beats["rr_ms"][1:40].to_numpy() == pytest.approx(1000 * intervals[1:40], abs=1)
    assert beats["time_s"][:40].to_numpy() == pytest.approx(truth[:40] / FS, abs=0.004)
    assert beats["doubt_s"][~filled].drop(80).max() < 0.0015 < beats["doubt_s"][filled].min()


def waves(times_s, size, width_s, samples):
    spikes = np.bincount(np.rint(times_s * FS).astype(int), minlength=samples)[:samples]
    return size * np.convolve(spikes, gaussian(FS + 1, width_s * FS), "same")


@pytest.mark.parametrize(
    ("lag_s", "size", "width_s", "hum"),
    [(0.25, 1.3, 0.04, 0), (0.25, -2, 0.04, 0), (0.25, 1.3, 0.04, 0.05), (-0.25, 1.3, 0.035, 0)],
)
def test_a_tall_t_or_p_wave_is_no_beat(default_model, heart, lag_s, size, width_s, hum):
    leads, truth = heart(rhythm(80))
    signal = leads[:, 0] + waves(truth / FS + lag_s, size, width_s, len(leads))
    signal += hum * np.sin(2 * np.pi * 50 * np.arange(len(signal)) / FS)
    result = default_model.impute(lose(signal, (20.3, 22)), FS)
    beats = result.beats()
    assert beats["time_s"].to_numpy() == pytest.approx(truth / FS, abs=0.05)
    assert not beats["ectopic"].any()
    assert beats["doubt_s"].max() < 0.1
    counted = beats["nn"].to_numpy()
    assert counted.mean() > 0.9
    assert beats["rr_ms"][counted].to_numpy() == pytest.approx(1000 * rhythm(80)[counted], abs=2)
    assert result.hrv()["rmssd_ms"].item() == pytest.approx(rmssd(rhythm(80)), 0.05)


def test_early_wide_beats_and_a_racing_heart_are_beats(default_model, heart):
    leads, truth = heart(np.r_[rhythm(40), np.full(30, 0.28), rhythm(20)])
    early = truth[5:35:5] / FS + 0.35
    signal = leads[:, 0] + waves(early, -1.5, 0.025, len(leads))
    beats = default_model.impute(signal, FS).beats()
    assert beats["time_s"].to_numpy() == pytest.approx(np.sort(np.r_[truth / FS, early]), abs=0.06)


def two_sizes(pattern, size, width_s=0.011):
    """A lead of normal (N) and early ventricular (V) beats, their times, and which are the Vs."""
    early = np.array(list(pattern)) == "V"
    times = np.cumsum(rhythm(len(early))) - 0.32 * early
    normal, wide, samples = times[~early], times[early], round((times[-1] + 0.6) * FS)
    signal = np.random.default_rng(0).normal(0, 0.02, samples)
    for lag_s, height, width in [(-0.17, 0.1, 0.025), (0, 1, width_s), (0.24, 0.25, 0.05)]:
        signal += waves(normal + lag_s, height, width, samples)
    signal += waves(wide, -size, 0.026, samples) + waves(wide + 0.26, size / 3, 0.06, samples)
    return signal, times, early


@pytest.mark.parametrize(
    ("pattern", "size"),
    [("NNV" * 30, 5), ("NNV" * 30, 12), ("NNV" * 6, 8), ("NNVNV" * 20, 8), ("NNV" * 30, 0.25)],
)
def test_beats_of_two_sizes_are_all_found(default_model, pattern, size):
    signal, times, early = two_sizes(pattern, size)
    result = default_model.impute(signal, FS)
    assert result.beats()["time_s"].to_numpy() == pytest.approx(times, abs=0.06)
    assert result.beats()["ectopic"].tolist() == early.tolist()
    normal = np.diff(times)[~early[1:] & ~early[:-1]]
    assert result.hrv()["mean_nn_ms"].item() == pytest.approx(1000 * normal.mean(), 0.005)


def test_bigeminy_of_large_beats_has_no_normal_interval(default_model):
    row = default_model.impute(two_sizes("NV" * 40, 8)[0], FS).hrv().iloc[0]
    assert np.isnan(row["mean_nn_ms"]) and row["reason"]


def test_large_ectopic_beats_do_not_give_the_rate(default_model):
    """A small wide beat could be a P wave."""
    signal, times, _ = two_sizes("NNV" * 30, 8, 0.02)
    row = default_model.impute(signal, FS).hrv().iloc[0]
    rate = 60 / np.diff(times).mean()
    assert row["verdict"] == "uncertain" and row["reason"]
    assert not (row["heart_rate_bpm_lower"] > rate or row["heart_rate_bpm_upper"] < rate)


P_WAVES = np.arange(0.5, 60, 0.77)


@pytest.mark.parametrize("p_width_s", [0.013, 0.022])
@pytest.mark.parametrize(
    ("times", "width_s"),
    [
        (P_WAVES[::2] + 0.17, 0.011),
        (P_WAVES[::2] + 0.4, 0.011),
        (np.delete(P_WAVES, np.s_[2::3]) + 0.2, 0.025),
        (np.arange(0.7, 60, 1.63), 0.025),
    ],
    ids=["2:1", "long PR", "3:2 with a wide QRS", "complete"],
)
def test_the_p_waves_of_heart_block_are_no_beats(default_model, times, width_s, p_width_s):
    samples = round((max(times[-1], P_WAVES[-1]) + 0.5) * FS)
    signal = waves(times, 1, width_s, samples) + waves(times + 0.26, 0.25, 0.05, samples)
    signal += waves(P_WAVES, 0.18, p_width_s, samples)
    signal += np.random.default_rng(0).normal(0, 0.005, samples)
    beats = default_model.impute(signal, FS).beats()
    assert beats["time_s"].to_numpy() == pytest.approx(times, abs=0.02)


AS_SHARP_AS_A_QRS = pytest.mark.xfail(reason="a limit that docs/beats.md states", strict=True)


@pytest.mark.parametrize("p_width_s", [0.022, pytest.param(0.012, marks=AS_SHARP_AS_A_QRS)])
def test_the_blocked_p_wave_of_a_small_beat_is_no_beat(default_model, p_width_s):
    signal, times, early = two_sizes("NNNV" * 25, 5)
    blocked, samples = times[1::4], len(signal)
    signal -= waves(blocked, 1, 0.011, samples) + waves(blocked + 0.24, 0.25, 0.05, samples)
    signal -= waves(times[~early] - 0.17, 0.6, p_width_s, samples)
    beats = default_model.impute(signal, FS).beats()
    assert beats["time_s"].to_numpy() == pytest.approx(np.setdiff1d(times, blocked), abs=0.06)


@pytest.mark.parametrize("p_height", [0.6, -0.6])
@pytest.mark.parametrize("p_width_s", [0.012, 0.022])
def test_a_tall_p_wave_that_is_blocked_is_no_beat(default_model, p_width_s, p_height):
    signal, times, _ = two_sizes("N" * 100, 1)
    blocked, samples = times[1::4], len(signal)
    signal -= waves(blocked, 1, 0.011, samples) + waves(blocked + 0.24, 0.25, 0.05, samples)
    signal += waves(times - 0.17, p_height, p_width_s, samples)
    beats = default_model.find_beats(signal, FS)
    assert beats["time_s"].to_numpy() == pytest.approx(np.setdiff1d(times, blocked), abs=0.02)


def test_a_raised_st_segment_is_no_r_peak(default_model):
    times, samples = np.cumsum(rhythm(30)), 25 * FS
    signal = waves(times, -1, 0.011, samples) + waves(times + 0.14, 1, 0.06, samples)
    signal += np.random.default_rng(0).normal(0, 0.005, samples)
    beats = default_model.impute(signal, FS).beats()
    assert beats["time_s"].to_numpy() == pytest.approx(times, abs=0.01)


def test_an_earlier_fill_is_not_taken_for_measured(default_model, heart):
    signal = heart(rhythm(60))[0][:, 0]
    earlier = np.isnan(lose(signal, (20.3, 24.3)))
    beats = default_model.find_beats(Recording(signal, FS, filled=earlier))
    assert beats["filled"].equals(beats["time_s"].between(20.3, 24.3))
    assert not beats["nn"][beats["filled"]].any()


def test_finding_beats_gives_the_results_table_and_fills_nothing(default_model, heart, monkeypatch):
    signal = lose(heart(rhythm(80))[0][:, 0], (20.3, 22.1))
    filled = default_model.impute(signal, FS).beats()
    monkeypatch.setattr(default_model.model.head, "fill", None)
    found = default_model.find_beats(signal, FS)
    flags = ["filled", "ectopic", "nn"]
    assert found.columns.equals(filled.columns) and found[flags].equals(filled[flags])
    assert found["time_s"].to_numpy() == pytest.approx(filled["time_s"].to_numpy(), abs=0.05)
    assert found["time_s"][~found["filled"]].equals(filled["time_s"][~found["filled"]])


@pytest.mark.parametrize("bpm", [22, 210, 380, 780])
def test_a_slow_or_a_small_heart_is_read_at_its_own_pace(default_model, heart, bpm):
    speed = max(bpm / 130, 1)
    intervals = rhythm(120) / 0.8 * 60 / bpm * speed
    leads, truth = heart(intervals)
    signal, fs = (leads[::2, 0], FS * speed / 2) if speed > 3 else (leads[:, 0], FS * speed)
    beats = default_model.find_beats(signal, fs)
    assert beats["time_s"].to_numpy() * speed == pytest.approx(truth / FS, abs=0.01)
    assert beats["nn"].mean() > 0.9


def test_beats_are_found_through_noise_and_hum(default_model, heart):
    leads, truth = heart(rhythm(120))
    noise = lfilter([1], [1, -0.9], np.random.default_rng(0).standard_normal(len(leads)))
    hum = np.sin(2 * np.pi * 60 * np.arange(len(leads)) / FS)
    beats = default_model.find_beats(leads[:, 0] + 0.2 * noise / noise.std() + 0.6 * hum, FS)
    assert beats["time_s"].to_numpy() == pytest.approx(truth / FS, abs=0.03)
    assert not beats["ectopic"].any()


def test_no_beat_is_inferred_in_a_pause_nor_across_a_long_gap(default_model, heart):
    leads, truth = heart(np.r_[rhythm(40), 4.2, rhythm(60)])
    signal, times = lose(leads[:, 0], (60.1, 68.2)), truth / FS
    beats = default_model.find_beats(signal, FS)
    outside = (times < 60.1) | (times > 68.2)
    assert beats["time_s"].to_numpy() == pytest.approx(times[outside], abs=0.01)
    assert beats["rr_ms"].isna().sum() == 2
    assert not beats["nn"][beats["rr_ms"] > 4000].any()
    asked = default_model.find_beats(signal, FS, max_gap_s=10)
    assert np.array_equal(asked["filled"], ~outside)


def test_the_intervals_of_atrial_fibrillation_count_and_a_run_of_ectopy_does_not(
    default_model, heart
):
    irregular = np.random.default_rng(0).lognormal(np.log(0.7), 0.2, 150)
    times, samples = np.cumsum(irregular), round((irregular.sum() + 0.5) * FS)
    signal = waves(times, 1, 0.011, samples) + waves(times + 0.24, 0.25, 0.05, samples)
    signal += np.random.default_rng(0).normal(0, 0.01, samples)
    beats = default_model.find_beats(signal, FS)
    assert beats["nn"].mean() > 0.9
    assert beats["p_af"].median() > 0.9
    leads = heart(np.r_[rhythm(50), np.full(40, 0.4), 1.0, rhythm(50)])[0]
    assert not default_model.find_beats(leads[:, 0], FS)["nn"][50:91].any()


def test_the_leads_are_pooled_and_a_pulse_serves(default_model, heart):
    leads, truth = heart(rhythm(80))
    time = np.arange(2 * FS) / FS
    pulse = np.convolve(np.bincount(truth, minlength=len(leads)), time**2 * np.exp(-time / 0.07))
    pulse = pulse[: len(leads)] + np.random.default_rng(0).normal(0, 3e-6, len(leads))
    signal = np.c_[-pulse, lose(leads[:, 0], (10.3, 40)), lose(leads[:, 1], (50.3, 57))]
    kinds = ["ppg", "ecg", "ecg"]
    beats = default_model.find_beats(signal, FS, kinds)
    assert (hrv(beats)["lead"].item(), beats["filled"].any()) == (2, False)
    assert beats["time_s"].to_numpy() == pytest.approx(truth / FS, abs=0.015)
    by_pulse = default_model.find_beats(-pulse, FS, "ppg")
    assert by_pulse["rr_ms"][1:].to_numpy() == pytest.approx(1000 * rhythm(80)[1:], abs=4)
    result = default_model.impute(signal, FS, kinds=kinds)
    assert result.hrv()["lead"].item() == 2
    assert result.hrv(lead=0)["rmssd_ms"].item() == pytest.approx(rmssd(rhythm(80)), 0.05)


@pytest.mark.parametrize("signal", [np.zeros(5000), np.full(5000, np.nan), np.arange(9.0), [1.0]])
def test_no_heart_gives_no_beat(default_model, signal):
    assert default_model.find_beats(signal, FS).empty


def test_what_shows_no_beats_is_refused(default_model, steady):
    with pytest.raises(InputError, match="only in an ECG"):
        default_model.find_beats(steady, FS, "eeg")
    with pytest.raises(InputError, match="lead 1"):
        default_model.find_beats(steady, FS, lead=1)


def test_the_rhythm_does_not_overrule_a_clear_lead_around_an_asystole(default_model, heart):
    leads, truth = heart(np.r_[rhythm(60), 5.6, 2.3, 2.7, 7.5, 3.1, 16.3, 2.5, 9, rhythm(5)])
    beats = default_model.find_beats(leads[:, 0], FS)
    assert beats["time_s"].to_numpy() == pytest.approx(truth / FS, abs=0.02)


def test_beats_that_cannot_be_timed_give_no_reliable_figure(default_model, heart):
    leads, truth = heart(rhythm(150))
    spoilt = truth[50:, None] + np.arange(-15, 15)
    leads[spoilt, 0] = np.random.default_rng(0).uniform(-1, 1, spoilt.shape)  # as if it overflowed
    row = default_model.impute(Recording(leads[:, 0], FS)).hrv().iloc[0]
    is_right = row["rmssd_ms"] == pytest.approx(rmssd(rhythm(150)), 0.1)
    assert is_right or row["verdict"] == "uncertain"
    assert row["rmssd_ms_lower"] < rmssd(rhythm(150)) < row["rmssd_ms_upper"]
