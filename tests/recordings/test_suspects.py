import numpy as np
import pytest
from sleepecg import get_toy_ecg

from reservoir_ebm.core.spans import chunks, find_spans, spans_of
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
    values[2000:2094] = 0.001  # 0.26 s, as coarse but intact ECG can be
    assert suspects(values) == [(start, start + 180, "flat")]


def test_peaks_cut_off_by_a_rail_are_clipped_however_briefly(beats):
    clipped = np.minimum(beats, 1.0)
    runs = [(a, b, "clipped") for a, b in spans_of(clipped == 1).tolist() if b - a > 1]
    assert len(runs) > 5
    assert suspects(clipped) == runs


def test_a_code_for_no_signal_is_suspect_however_briefly(beats):
    values = np.rint(beats * 1000)
    values[300:303] = -32768
    assert suspects(values) == [(300, 303, "clipped")]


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
