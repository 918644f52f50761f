"""What is damage, what is not, and what a fill makes of it."""

import numpy as np
import pytest
from scipy.signal import lfilter, resample_poly

import reservoir_ebm
from reservoir_ebm import Recording
from reservoir_ebm.beats import damage, detection
from reservoir_ebm.cli import main
from reservoir_ebm.core.spans import mask_of
from reservoir_ebm.errors import InputError
from reservoir_ebm.evaluation.gap_report import fill_recording

FS = 360


def at(start_s, stop_s):
    return slice(round(start_s * FS), round(stop_s * FS))


def noise(size, seed=0):
    values = lfilter([1], [1, -0.95], np.random.default_rng(seed).standard_normal(size))
    return values / values.std()


def seconds(damage, fs=FS):
    return [(each.cause, round(each.start / fs), round(each.stop / fs)) for each in damage]


@pytest.fixture
def leads(heart):
    return heart(0.8 + 0.04 * np.sin(np.arange(110) / 2))[0]


@pytest.fixture
def shaken(leads):
    signal = leads[:, 0].copy()
    signal[at(20, 23)] += noise(3 * FS)
    return signal


@pytest.mark.parametrize("loudness", [0.6, 50])
@pytest.mark.parametrize(("fs", "gain", "level"), [(360, 1, 0), (128, -2e-6, 0), (1000, 400, 2e6)])
def test_a_burst_is_one_span_in_any_unit(default_model, leads, loudness, fs, gain, level):
    signal = leads[:, 0]
    signal[at(20, 23)] += loudness * noise(3 * FS)
    found = default_model.find_damage(level + gain * resample_poly(signal, fs, FS), fs)
    assert [each[1:] for each in seconds(found, fs)] == [(20, 23)]


def test_a_burst_takes_in_its_clipped_peaks_and_a_dropout_stays_flat(default_model, shaken):
    shaken[at(50, 52)] = 0.0
    found = default_model.find_damage(shaken.clip(-1.3, 1.3), FS)
    assert seconds(found) == [("artefact", 20, 23), ("flat", 50, 52)]


def test_a_lifted_electrode_is_found_though_it_is_most_of_the_recording(default_model, leads):
    time = np.arange(240 * FS) / FS
    off = 0.05 * np.sin(2 * np.pi * 50 * time) + 0.02 * noise(len(time))
    signal = np.r_[leads[at(0, 40), 0], off, leads[at(40, 80), 0]]
    found = seconds(default_model.find_damage(signal, FS))
    assert (found[0][1], found[-1][2]) == (40, pytest.approx(280, abs=2))
    assert sum(stop - start for _, start, stop in found) > 0.95 * 240
    assert max(found, key=lambda span: span[2] - span[1])[0] == "lead_off"


def test_hum_in_place_of_beats_is_no_pause(default_model, leads):
    leads[at(32.5, 40.5), 0] = 0.1 * np.sin(2 * np.pi * 50 * np.arange(8 * FS) / FS)
    assert [each.cause for each in default_model.find_damage(leads[:, 0], FS)] == ["lead_off"]


def test_a_swamped_amplifier_is_damage_until_it_settles(default_model, leads):
    leads[at(20, 30), 0] += 40 * np.exp(-np.arange(10 * FS) / (0.7 * FS))
    assert seconds(default_model.find_damage(leads[:, 0], FS)) == [("artefact", 20, 23)]


def test_a_silence_is_a_pause_unless_another_lead_shows_beats(default_model, heart, leads):
    paused = heart([0.8] * 40 + [5.0] + [0.8] * 40)[0]
    assert default_model.find_damage(paused, FS) == []
    leads[at(32.5, 36.5), 1] = paused[at(32.5, 36.5), 1]
    assert [(d.lead, d.cause) for d in default_model.find_damage(leads, FS)] == [(1, "lead_off")]


@pytest.mark.parametrize(
    ("hz", "size", "unrest"), [(3, 1.5, 0.02), (4.2, 0.8, 0.1), (5.5, 0.3, 0.2)]
)
def test_tachycardia_and_fibrillation_are_never_replaced(default_model, leads, hz, size, unrest):
    phase = 2 * np.pi * np.cumsum(hz * (1 + unrest * noise(4 * FS))) / FS
    wave = (np.sin(phase) + 0.3 * np.sin(2 * phase + 1)) * (1 + 2 * unrest * np.sin(phase / 7))
    leads[at(40.3, 44.3), 0] = size * wave + 0.008 * noise(4 * FS, 1)
    result = default_model.impute(leads[:, 0], FS, fill_artefacts=True)
    np.testing.assert_array_equal(result.signal, leads[:, 0])


def test_frequent_ventricular_beats_and_other_kinds_are_left_alone(
    default_model, heartbeat, shaken
):
    assert default_model.find_damage(heartbeat[at(0, 35)], FS) == []
    assert default_model.find_damage(shaken, FS, "eeg") == []


def test_the_spans_do_not_depend_on_where_pieces_are_cut(default_model, shaken, monkeypatch):
    whole = default_model.find_damage(shaken, FS)
    monkeypatch.setattr(damage, "FRAMES_AT_ONCE", 2200)
    monkeypatch.setattr(detection, "BLOCKS_AT_ONCE", 1)
    assert default_model.find_damage(shaken, FS) == whole != []


@pytest.mark.parametrize("signal", [[0.1], np.arange(30.0), np.full(999, np.nan)])
def test_next_to_no_signal_has_no_damage(default_model, signal):
    assert default_model.find_damage(signal, FS) == []


def test_damage_is_kept_and_never_copied(default_model, shaken):
    shaken[at(24, 24.5)] = np.nan
    report = fill_recording(Recording(shaken, FS), default_model)
    kept, gap = report.findings
    assert (kept.cause, kept.verdict, gap.cause) == ("artefact", "kept", "missing")
    untrusted = mask_of([(kept.start, kept.stop)], len(shaken))
    blind = default_model.impute(np.where(untrusted, 9.0, shaken), FS, untrusted=untrusted)
    np.testing.assert_allclose(report.fills[0].values, blind.signal[at(24, 24.5)], atol=0.02)
    result = default_model.impute(Recording(shaken, FS))
    np.testing.assert_array_equal(result.signal[at(0, 24), 0], shaken[at(0, 24)])


def test_damage_and_marks_are_replaced_on_request(default_model, shaken):
    marked = [(40, 41.5), (60, 70)]
    report = fill_recording(
        Recording(shaken, FS), default_model, fill_artefacts=True, marked=marked
    )
    assert seconds(report.findings) == [
        ("artefact", 20, 23),
        ("marked", 40, 42),
        ("marked", 60, 70),
    ]
    assert [each.verdict == "kept" for each in report.findings] == [False, False, True]
    assert np.abs(report.fills[0].values).max() < 1.3 < np.abs(shaken).max()
    changed = default_model.impute(shaken, FS, marked=marked).signal != shaken
    assert changed[at(40, 41.5)].all()
    assert changed.sum() == 1.5 * FS


@pytest.mark.parametrize("marked", [[(3, 2)], [(-1, 2)], [(500, 501)], (1, 2), [(1, np.nan)]])
def test_a_mark_that_names_no_samples_is_refused(default_model, shaken, marked):
    with pytest.raises(InputError, match="mark"):
        default_model.impute(shaken, FS, marked=marked)


@pytest.mark.parametrize("seconds", [3, 11])
def test_noise_is_repaired_with_the_beats_that_show_through_it(default_model, heart, seconds):
    leads, beats = heart(np.random.default_rng(0).uniform(0.55, 1.1, 110))
    truth, burst = leads[:, 0], at(30, 30 + seconds)
    noisy = truth.copy()
    noisy[burst] += 0.22 * noise(seconds * FS)
    result = default_model.impute(noisy, FS, fill_artefacts=True)
    assert np.abs(result.signal - truth)[burst].mean() < 0.25 * np.abs(noisy - truth)[burst].mean()
    assert result.signal[beats].min() > 0.6
    assert not result.beats()["filled"].any()
    np.testing.assert_array_equal(result.signal[at(0, 29)], noisy[at(0, 29)])


def test_noise_with_no_clean_beats_near_it_is_kept(default_model, leads):
    noisy = leads[:, 0] + 0.45 * noise(len(leads))
    result = default_model.impute(noisy, FS, fill_artefacts=True)
    assert sum(span.stop - span.start for span in result.damage) > 0.9 * len(noisy)
    np.testing.assert_array_equal(result.signal, noisy)


def test_a_result_is_written_as_the_command_writes_it(default_model, shaken, tmp_path):
    shaken[at(40, 41)] = np.nan
    reservoir_ebm.write(tmp_path / "given.csv", Recording(shaken.round(4), FS))
    with pytest.raises(SystemExit):
        main(["impute", str(tmp_path / "given.csv"), "-o", str(tmp_path / "command.csv")])
    recording = reservoir_ebm.read(tmp_path / "given.csv")
    reservoir_ebm.write(tmp_path / "python.csv", recording, default_model.impute(recording))
    written = (tmp_path / "python.csv").read_text()
    assert written == (tmp_path / "command.csv").read_text()
    assert "artefact" in written
