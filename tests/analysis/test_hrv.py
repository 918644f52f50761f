"""Beats and HRV of hearts whose intervals are known."""

import numpy as np
import pytest
from scipy.signal.windows import gaussian

from reservoir_ebm import Recording
from reservoir_ebm.analysis.figures import in_frequency, in_time
from reservoir_ebm.analysis.hrv import FIGURES
from reservoir_ebm.errors import InputError

FS = 360


def rhythm(count=375):
    """Waves of 40 ms at 0.1 Hz and of 20 ms at 0.25 Hz, whose powers are 800 and 200 ms²."""
    time = 0.8 * np.arange(count)
    return 0.8 + 0.04 * np.sin(2 * np.pi * 0.1 * time) + 0.02 * np.sin(2 * np.pi * 0.25 * time)


def lose(signal, *spans_s):
    signal = signal.copy()
    for start, stop in spans_s:
        signal[round(start * FS) : round(stop * FS)] = np.nan
    return signal


def test_the_figures_are_the_task_forces():
    rate, sdnn, rmssd, pnn50 = in_time(np.tile([0.8, 0.86, 0.9, np.nan], 20))
    assert (rate, pnn50) == (pytest.approx(60 / 0.85333, 1e-4), 50)
    assert (sdnn, rmssd) == pytest.approx((41.44, np.sqrt((60**2 + 40**2) / 2)), 1e-3)
    assert in_frequency(np.cumsum(rhythm()), rhythm()) == pytest.approx([800, 200, 4], 0.03)


def test_gaps_and_a_burst_leave_each_figure_within_its_interval(default_model, heart):
    intervals = rhythm()
    signal = lose(heart(intervals)[0][:, 0], (30, 32), (90, 93.5), (150.2, 151), (240, 242))
    signal[200 * FS : 203 * FS] += np.random.default_rng(0).normal(0, 1, 3 * FS)
    row = default_model.impute(signal, FS, fill_artefacts=True).hrv().iloc[0]
    truths = np.r_[in_time(intervals), in_frequency(np.cumsum(intervals), intervals)]
    for name, truth in zip(FIGURES, truths, strict=True):
        assert row[f"{name}_lower"] <= truth < row[f"{name}_upper"] < 2 * truth + 1, name
    assert row["rmssd_ms"] == pytest.approx(truths[2], 0.02)
    assert (row["measured_share"], row["reason"]) == (pytest.approx(0.962, abs=0.003), "")


@pytest.mark.parametrize(("gain", "level"), [(1, 0), (-1e-6, 0), (500, 1e6)])
def test_each_beat_says_what_it_is(default_model, heart, gain, level):
    intervals = rhythm(100)
    intervals[20:22] += [-0.25, 0.25]
    leads, truth = heart(intervals)
    leads[truth[80] - 40 : truth[80] + 40, 0] = leads[truth[80] - 40 : truth[80] + 40, 2]
    beats = default_model.impute(level + gain * lose(leads[:, 0], (40.2, 43.5)), FS).beats()
    filled = beats["filled"].to_numpy()
    assert np.array_equal(filled, (truth > 40.2 * FS) & (truth < 43.5 * FS))
    assert np.flatnonzero(beats["ectopic"] & ~filled).tolist() == [20, 80]
    assert not beats["nn"][[0, 20, 21, 80, 81]].any()
    assert beats["rr_ms"][1:40].to_numpy() == pytest.approx(1000 * intervals[1:40], abs=1)
    assert beats["time_s"][:40].to_numpy() == pytest.approx(truth[:40] / FS, abs=0.004)
    assert beats["doubt_s"][~filled].max() < 0.001 < beats["doubt_s"][filled].min()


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
    assert result.hrv()["rmssd_ms"].item() == pytest.approx(in_time(rhythm(80))[2], 0.05)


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
    assert result.hrv()["heart_rate_bpm"].item() == pytest.approx(60 / normal.mean(), 0.005)


@pytest.mark.parametrize(("pattern", "width_s"), [("NV" * 40, 0.011), ("NNV" * 30, 0.02)])
def test_large_ectopic_beats_do_not_give_the_rate(default_model, pattern, width_s):
    """Bigeminy has no normal interval, and a small wide beat could be a P wave."""
    signal = two_sizes(pattern, 8, width_s)[0]
    row = default_model.impute(signal, FS).hrv().iloc[0]
    assert np.isnan(row["heart_rate_bpm"]) and row["reason"]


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


def test_the_blocked_p_wave_of_a_small_beat_is_no_beat(default_model):
    signal, times, early = two_sizes("NNNV" * 25, 5)
    blocked, samples = times[1::4], len(signal)
    signal -= waves(blocked, 1, 0.011, samples) + waves(blocked + 0.24, 0.25, 0.05, samples)
    signal -= waves(times[~early] - 0.17, 0.6, 0.012, samples)
    beats = default_model.impute(signal, FS).beats()
    assert beats["time_s"].to_numpy() == pytest.approx(np.setdiff1d(times, blocked), abs=0.06)


def test_a_raised_st_segment_is_no_r_peak(default_model):
    times, samples = np.cumsum(rhythm(30)), 25 * FS
    signal = waves(times, -1, 0.011, samples) + waves(times + 0.14, 1, 0.06, samples)
    signal += np.random.default_rng(0).normal(0, 0.005, samples)
    beats = default_model.impute(signal, FS).beats()
    assert beats["time_s"].to_numpy() == pytest.approx(times, abs=0.01)


def test_beats_that_cannot_be_told_give_no_figure(default_model, heart):
    leads, truth = heart(rhythm(150))
    spoilt = truth[50:, None] + np.arange(-15, 15)
    leads[spoilt, 0] = np.random.default_rng(0).uniform(-1, 1, spoilt.shape)  # as if it overflowed
    result = default_model.impute(Recording(leads[:, 0], FS))
    assert result.hrv()[list(FIGURES)].isna().all(axis=None)
    assert "cannot be told" in result.hrv()["reason"].item()
    assert not result.beats()["nn"].any()
    assert result.hrv(window_s=40)["heart_rate_bpm"][0] == pytest.approx(75, 0.01)


def test_no_interval_spans_an_open_gap_or_kept_damage(default_model, heart):
    signal = lose(heart(rhythm())[0][:, 0], (100, 205))
    signal[50 * FS : 53 * FS] += np.random.default_rng(0).normal(0, 1, 3 * FS)
    result = default_model.impute(signal, FS)
    beats = result.beats()
    assert beats["rr_ms"].max() < 900
    assert beats["time_s"][beats["rr_ms"].isna()].to_numpy() == pytest.approx([1, 54, 205], abs=1)
    assert not beats["time_s"].between(50, 53).any()
    whole = result.hrv().iloc[0]
    assert whole[["lf_ms2", "lf_hf", "lf_hf_upper"]].isna().all()
    assert whole["reason"].startswith("lf_ms2 needs 120 s")
    windows = result.hrv(window_s=100)
    assert windows["rmssd_ms"][:3].isna().tolist() == [False, True, False]
    assert "heart_rate_bpm needs" in windows["reason"][1]


def test_an_earlier_fill_is_not_taken_for_measured(default_model, heart):
    signal = heart(rhythm(60))[0][:, 0]
    earlier = np.isnan(lose(signal, (20.3, 24.3)))
    beats = default_model.impute(Recording(signal, FS, filled=earlier)).beats()
    assert beats["filled"].equals(beats["time_s"].between(20.3, 24.3))
    assert not beats["nn"][beats["filled"]].any()


def test_the_best_lead_is_taken_and_a_pulse_serves(default_model, heart):
    leads, truth = heart(rhythm(80))
    pulse = np.zeros(len(leads))
    pulse[truth] = 1
    time = np.arange(2 * FS) / FS
    pulse = np.convolve(pulse, time**2 * np.exp(-time / 0.07))[: len(leads)]
    pulse += np.random.default_rng(0).normal(0, 3e-6, len(pulse))
    signal = np.c_[-pulse, lose(leads[:, 0], (10, 40)), leads[:, 1]]
    result = default_model.impute(signal, FS, kinds=["ppg", "ecg", "ecg"])
    assert result.hrv()["lead"].item() == 2
    assert result.hrv(lead=0)["rmssd_ms"].item() == pytest.approx(in_time(rhythm(80))[2], 0.05)


@pytest.mark.parametrize("signal", [np.zeros(5000), np.full(5000, np.nan), np.arange(9.0)])
def test_no_heart_gives_no_figure(default_model, signal):
    result = default_model.impute(signal, FS)
    assert result.beats().empty
    assert result.hrv()[list(FIGURES)].isna().all(axis=None)


def test_what_cannot_be_done_is_refused(default_model, steady):
    with pytest.raises(InputError, match="only in an ECG"):
        default_model.impute(steady, FS, kinds="eeg").hrv()
    with pytest.raises(InputError, match="lead 1"):
        default_model.impute(steady, FS).beats(lead=1)
    with pytest.raises(InputError, match="window"):
        default_model.impute(steady, FS).hrv(window_s=0)
