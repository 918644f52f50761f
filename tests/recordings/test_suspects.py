import numpy as np
import pytest
from sleepecg import get_toy_ecg

from reservoir_ebm.core.spans import chunks, find_spans, mask_of, spans_of
from reservoir_ebm.recordings import Recording
from reservoir_ebm.recordings.contents import Channel, Mark
from reservoir_ebm.recordings.suspects import mark_suspects


def suspects(values, marks=()):
    channel = Channel("ECG", "mV", values, marks=list(marks))
    mark_suspects(channel, 360, invalid_at_rail=False)
    return [mark[:3] for mark in channel.marks]


def test_intact_ecg_is_not_suspect():
    assert suspects(get_toy_ecg()[0]) == []


@pytest.mark.parametrize("start", [0, 1000, 2820])
def test_a_flat_stretch_is_found_to_the_sample(start, beats):
    values = beats.copy()
    values[start : start + 180] = 0.001
    assert suspects(values) == [(start, start + 180, "flat")]


def test_peaks_cut_off_by_a_rail_are_clipped_however_briefly(beats):
    clipped = np.minimum(beats, 1.0)
    runs = [(a, b, "clipped") for a, b in spans_of(clipped == 1).tolist()]
    assert len(runs) > 5
    assert suspects(clipped) == runs


@pytest.mark.parametrize("every", [1, 3])
@pytest.mark.parametrize("percentile", [2.5, 90, 97.5])
@pytest.mark.parametrize("wild", [0, 9, -9999])
def test_an_array_shows_its_rail_whatever_lies_beyond_it(every, percentile, wild):
    ecg = get_toy_ecg()[0][: 3600 * every : every]
    rail = np.percentile(ecg, percentile)
    clipped = np.minimum(ecg, rail) if percentile > 50 else np.maximum(ecg, rail)
    clipped[5] = wild or clipped[5]
    spans = Recording(clipped, 360 / every).suspect_spans(0)
    on_rail = [[start, stop] for start, stop, cause in spans if cause == "clipped"]
    assert on_rail == spans_of(clipped == rail).tolist()


def test_a_mask_that_the_caller_gives_is_kept_and_its_causes_are_named(beats):
    clipped = np.minimum(beats, 1.0)
    assert not Recording(clipped, 360, suspect=np.zeros(3000, bool)).suspect.any()
    start, stop = spans_of(clipped == 1)[0]
    given = Recording(clipped, 360, suspect=mask_of([(start - 5, stop)], 3000))
    assert given.suspect_spans(0) == [(start - 5, start, "flat"), (start, stop, "clipped")]


@pytest.mark.parametrize("length", [1, 3, 200])
def test_codes_for_no_signal_are_suspect_however_brief_and_are_no_rail(length, beats):
    values = np.rint(beats * 1000)
    starts = {300: -32768, 900: -9999, 1500: 9999}
    for start, code in starts.items():
        values[start : start + length] = code
    assert suspects(values) == [(start, start + length, "flat") for start in starts]


@pytest.mark.parametrize("length", [25, 60, 110])
@pytest.mark.parametrize("stored_as", ["zero", "held"])
def test_short_dropouts_that_were_stored_as_values_are_flat(length, stored_as, beats):
    values, starts = beats.copy(), [100, 320, 1700]
    for start in starts:
        values[start : start + length] = 0 if stored_as == "zero" else values[start - 1]
    found = [mark[:2] for mark in suspects(values)]
    np.testing.assert_allclose(found, [(start, start + length) for start in starts], atol=2)


def test_coarse_ecg_that_rests_on_one_value_is_not_flat(beats):
    coarse = (np.convolve(beats, np.ones(9) / 9, "valid") * 12).round()
    assert np.diff(spans_of(np.diff(coarse) == 0)).max() > 0.1 * 360
    assert [mark for mark in suspects(coarse) if mark[2] == "flat"] == []


def test_the_repeated_peaks_of_a_clean_wave_are_no_rail():
    assert suspects(np.rint(300 * np.sin(np.arange(9000) / 20))) == []


def test_a_constant_lead_is_flat():
    assert suspects(np.ones(999)) == [(0, 999, "flat")]


def test_a_flat_fill_is_a_fill(beats):
    values = beats.copy()
    values[1000:1400] = 0.001
    assert suspects(values, [Mark(1000, 1400, "uncertain")]) == [(1000, 1400, "uncertain")]


@pytest.mark.parametrize("shortest", [1, 4])
def test_spans_are_the_same_whatever_pieces_they_cross(shortest, monkeypatch):
    monkeypatch.setitem(chunks.__kwdefaults__, "size", 7)
    mask = np.random.default_rng(0).random(2000) < 0.8
    expected = [[a, b] for a, b in spans_of(mask).tolist() if b - a >= shortest]
    assert find_spans(mask.__getitem__, 2000, shortest).tolist() == expected
