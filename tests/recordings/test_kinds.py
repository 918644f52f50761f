import edfio
import numpy as np
import pytest

from reservoir_ebm.datasets import read_segments
from reservoir_ebm.errors import InputError
from reservoir_ebm.recordings import Recording, read, write

TIME = np.arange(3000) / 250
PULSE = (np.sin(7 * TIME) + 0.4 * np.sin(14 * TIME) + 0.1 * np.sin(TIME)).round(4)
BREATH = (np.sin(1.3 * TIME) + 0.02 * TIME).round(4)


@pytest.fixture
def save(tmp_path):
    def saved(columns, fs=250, name="in.csv"):
        rows = np.column_stack([np.arange(3000) / fs, *columns.values()])
        np.savetxt(
            tmp_path / name, rows, "%.6f", ",", header=",".join(["time", *columns]), comments=""
        )
        return tmp_path / name

    return saved


@pytest.mark.parametrize(
    ("names", "options", "leads", "kinds"),
    [
        ("II PLETH RESP", {}, "II", "ecg"),
        ("II PLETH RESP", {"leads": ["pleth"]}, "PLETH", "ppg"),
        ("II PLETH RESP", {"kind": "respiration"}, "RESP", "respiration"),
        ("II PLETH CH3", {"all_leads": True}, "II PLETH CH3", "ecg ppg other"),
        ("II CH2 HR", {"all_leads": True, "kind": "PPG"}, "II CH2", "ecg ppg"),
        ("II CH2 CH3", {"leads": ["II", "CH2"], "kind": "ppg"}, "II CH2", "ecg ppg"),
        ("A B C", {"leads": ["C", "B"], "kind": ["other", "ppg"]}, "C B", "other ppg"),
        ("EMG PLETH RESP", {}, "PLETH RESP", "ppg respiration"),
        ("CH1 RESP", {}, "CH1", "ecg"),
        ("RED IR PLETH", {}, "PLETH", "ppg"),
        ("Fp1", {}, "Fp1", "eeg"),
        ("Fp1", {"kind": "ecg"}, "Fp1", "ecg"),
        ("AccX AccY", {}, "AccX AccY", "other other"),
    ],
)
def test_channels_are_picked_and_given_their_kinds(beats, save, names, options, leads, kinds):
    path = save(dict(zip(names.split(), (beats, PULSE, BREATH), strict=False)))
    recording = read(path, **options)
    assert (recording.leads, recording.kinds) == (tuple(leads.split()), tuple(kinds.split()))


def test_a_watch_is_read_at_its_low_rate(save):
    assert read(save({"BVP": PULSE}, fs=25)).fs == 25
    nameless = save({"green": PULSE}, fs=25)
    assert read(nameless, kind="ppg").fs == 25
    with pytest.raises(InputError, match="--kind"):
        read(nameless)


@pytest.mark.parametrize("suffix", [".csv", ".edf", ".hea", ".npy"])
@pytest.mark.parametrize(("name", "kind"), [("CH1", "ppg"), ("Fp1", "ecg"), ("PLETH", "ppg")])
def test_a_result_reopens_with_its_kind_and_marks(tmp_path, hide, fill, suffix, name, kind):
    recording = Recording(hide(PULSE, (100, 150)), 250, (name,), kinds=(kind,))
    write(tmp_path / f"out{suffix}", recording, [fill(0, 100, 150)])
    again = read(tmp_path / f"out{suffix}")
    assert (again.leads, again.kinds, again.filled.sum()) == ((name,), (kind,), 50)


def test_leads_at_a_lower_rate_are_named_in_a_note(tmp_path, beats):
    rates = {"ECG": (beats, 250), "Resp": (BREATH[::10], 25), "SpO2": (BREATH[::250], 1)}
    edfio.Edf([edfio.EdfSignal(*each, label=n) for n, each in rates.items()]).write(
        tmp_path / "a.edf"
    )
    recording = read(tmp_path / "a.edf", all_leads=True)
    assert recording.leads == ("ECG",)
    assert recording.source.notes[0].startswith("Resp: at another rate")
    assert read(tmp_path / "a.edf", leads=["Resp"]).fs == 25


def test_coarse_breathing_rests_for_long_and_is_flat_only_where_it_drops_out():
    time = np.arange(15000) / 125
    breath = np.round(6 * np.sin(1.2 * time) * (1 + 0.4 * np.sin(time / 7)))
    assert not Recording(breath, 125, kinds=("respiration",)).suspect.any()
    breath[5000:6000] = 0.5
    found = Recording(breath, 125, kinds=("respiration",)).suspect_spans(0)
    assert found == [(5000, 6000, "flat")]


def test_segments_take_any_channel_and_skip_records_without_it(beats, save, tmp_path):
    save({"II": beats, "PLETH": PULSE, "RESP": BREATH}, name="a.csv")
    save({"II": beats}, name="b.csv")
    (pulse,) = read_segments(tmp_path, lead="pleth")
    assert pulse.kinds == ("ppg", "respiration", "ecg")
    np.testing.assert_array_equal(pulse.signal, PULSE)
    assert [s.kinds for s in read_segments(tmp_path, lead="all")] == [("ecg",)] * 2
    wider = read_segments(tmp_path, lead="all", kinds=["ecg", "ppg"])
    assert [s.name for s in wider] == ["a:II", "a:PLETH", "b:II"]
    with pytest.raises(InputError, match="no lead 'ABP'"):
        read_segments(tmp_path, lead="ABP")


def test_a_rail_that_ripples_is_one_span_a_visit():
    breath = np.minimum(np.sin(1.3 * TIME) * (1 + 0.01 * TIME), 0.7)
    breath[(breath == 0.7) & (np.arange(3000) % 2 == 1)] -= 0.0002
    spans = Recording(breath, 250, kinds=("respiration",)).suspect_spans(0)
    assert [cause for *_, cause in spans] == ["clipped"] * 3


def test_blanks_between_a_slower_columns_samples_are_no_gaps(beats, save, tmp_path):
    path = save({"ECG": beats, "PPG": np.where(np.arange(3000) % 5, np.nan, PULSE)})
    assert read(path, all_leads=True).leads == ("ECG",)
    pulse = read(path, leads=["PPG"])
    assert pulse.fs == 50 and not np.isnan(pulse.signal).any()
    write(tmp_path / "out.csv", read(path))
    with pytest.raises(InputError, match="Fill it in the original"):
        read(tmp_path / "out.csv", leads=["PPG"])
    write(tmp_path / "pulse.csv", pulse)
    np.testing.assert_array_equal(read(tmp_path / "pulse.csv", leads=["PPG"]).signal, pulse.signal)
    np.testing.assert_array_equal(read(tmp_path / "pulse.csv").signal[:, 0], beats)
