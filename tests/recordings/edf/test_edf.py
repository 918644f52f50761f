import datetime as dt
from dataclasses import replace

import edfio
import mne
import numpy as np
import pyedflib
import pytest
import wfdb

from reservoir_ebm.errors import InputError
from reservoir_ebm.recordings import Recording, read, write

KINDS = {
    ".edf": (edfio.Edf, edfio.EdfSignal, edfio.read_edf),
    ".bdf": (edfio.Bdf, edfio.BdfSignal, edfio.read_bdf),
}


@pytest.fixture
def save(tmp_path, beats):
    """Twelve records of a second. With `late_s`, the last two start that much later."""

    def patch(suffix=".edf", late_s=0):
        file, signal, _ = KINDS[suffix]
        signals = [
            signal(
                np.sin(np.arange(300)),
                25,
                label="Accel X",
                physical_dimension="g",
                physical_range=(-3.89943, 3.066037),
            ),
            signal(
                beats,
                250,
                label="ECG I",
                physical_dimension="mV",
                physical_range=(-5, 5),
                prefiltering="HP:0.05Hz",
            ),
        ]
        content = file(
            signals,
            patient=edfio.Patient(name="Ann_Lee", birthdate=dt.date(1961, 2, 3)),
            recording=edfio.Recording(startdate=dt.date(2024, 3, 9)),
            starttime=dt.time(10, 0, 1),
            annotations=[edfio.EdfAnnotation(1.5, 2.0, "Schwindel, übel")],
        ).to_bytes()
        if late_s:
            content = content.replace(b"DF+C", b"DF+D")
            for second in (11, 10):
                onset = f"+{second + late_s}\x14\x14".encode()
                content = content.replace(
                    f"+{second}\x14\x14".encode().ljust(len(onset), b"\0"), onset
                )
        (tmp_path / f"in{suffix}").write_bytes(content)
        return tmp_path / f"in{suffix}"

    return patch


@pytest.mark.parametrize("suffix", KINDS)
def test_a_file_comes_back_with_all_it_had(suffix, save, tmp_path):
    path, out = save(suffix), tmp_path / f"out{suffix}"
    recording = read(path)
    assert (recording.leads, recording.units, recording.fs) == (("ECG I",), ("mV",), 250)
    assert write(out, recording) == []
    before, after = KINDS[suffix][2](path), KINDS[suffix][2](out)
    np.testing.assert_array_equal(recording.signal[:, 0], before.signals[1].data)
    for name in (
        "local_patient_identification",
        "startdatetime",
        "annotations",
        "data_record_duration",
    ):
        assert getattr(after, name) == getattr(before, name)
    for old, new in zip(before.signals, after.signals, strict=True):
        for name in (
            "label",
            "physical_dimension",
            "physical_range",
            "digital_range",
            "prefiltering",
        ):
            assert getattr(new, name) == getattr(old, name)
        np.testing.assert_array_equal(new.digital, old.digital)


@pytest.mark.parametrize("suffix", KINDS)
@pytest.mark.parametrize("late_s", [2, 0.3])
def test_a_break_is_a_gap_and_only_the_ecg_is_filled(suffix, late_s, save, tmp_path, fill, gaps_of):
    recording, stop = read(save(suffix, late_s)), 2500 + round(250 * late_s)
    assert gaps_of(recording.signal[:, 0]) == [[2500, stop]]
    out = tmp_path / f"out{suffix}"
    write(out, recording, [fill(0, 2500, stop)])
    after = KINDS[suffix][2](out)
    assert after.is_continuous
    assert (10, late_s, "reservoir-ebm: filled, reliable@@ECG I") in after.annotations
    assert "reservoir-ebm: missing, left_open@@Accel X" in [a.text for a in after.annotations]
    again = read(out)
    np.testing.assert_array_equal(again.filled, np.isnan(recording.signal))
    np.testing.assert_array_equal(np.where(again.filled, np.nan, again.signal), recording.signal)
    np.testing.assert_array_equal(
        again.source.channels[0].values, recording.source.channels[0].values
    )


def test_wfdb_holds_the_values_although_its_baseline_is_a_whole_number(save, tmp_path):
    path = save()
    assert write(tmp_path / "out", read(path)) == ["the patient and recording fields"]
    after = wfdb.rdrecord(str(tmp_path / "out"), smooth_frames=False)
    assert after.base_datetime == dt.datetime(2024, 3, 9, 10, 0, 1)
    for values, signal in zip(after.e_p_signal, edfio.read_edf(path).signals, strict=True):
        np.testing.assert_allclose(values, signal.data, rtol=0, atol=1e-11)
    assert wfdb.rdann(str(tmp_path / "out"), "note").sample.tolist() == [375]


def test_what_a_format_cannot_hold_is_named(save, tmp_path):
    left_out = write(tmp_path / "out.npy", read(save()))
    assert {"the channel Accel X", "1 annotation", "the start time"} <= set(left_out)
    fine = Recording(np.random.default_rng(0).normal(size=500), 250, units=("mV",))
    (note,) = write(tmp_path / "fine.edf", fine)
    moved = np.abs(read(tmp_path / "fine.edf").signal - fine.signal).max()
    assert f"moves by up to {moved:.2g} mV" in note


@pytest.mark.parametrize(
    ("fs", "size"), [(130.16, 2603), (512.508, 2999), (250, 2999), (1000 / 3, 1001)]
)
def test_any_rate_and_length_can_be_written(fs, size, beats, tmp_path):
    write(tmp_path / "out.edf", Recording(beats[:size], fs))
    again, peer = read(tmp_path / "out.edf"), edfio.read_edf(tmp_path / "out.edf")
    assert peer.is_continuous
    assert again.fs == pytest.approx(fs, rel=1e-7) == peer.signals[0].sampling_frequency
    np.testing.assert_allclose(again.signal[:, 0], beats[:size], rtol=0, atol=1e-12)


def test_two_leads_with_one_label_keep_their_own_marks(beats, tmp_path, fill):
    write(
        tmp_path / "out.edf",
        Recording(np.column_stack([beats, -beats]), 250, ("ECG", "ECG")),
        [fill(1, 5, 9)],
    )
    assert read(tmp_path / "out.edf").filled.sum(axis=0).tolist() == [0, 4]


def test_a_fill_stays_marked_when_another_tool_renames_its_lead(beats, tmp_path, fill):
    write(tmp_path / "out.edf", Recording(beats, 250), [fill(0, 5, 9)])
    renamed = edfio.read_edf((tmp_path / "out.edf").read_bytes())
    renamed.signals[0].label = "EKG"
    renamed.write(tmp_path / "renamed.edf")
    assert read(tmp_path / "renamed.edf").filled.sum() == 4


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda data: data[:700], "truncated"),
        (lambda data: data[:100], "truncated"),
        (lambda data: b"time,ecg\n" * 99, "no EDF or BDF"),
        (lambda data: data[:236] + b"99999999" + data[244:], "the limit is"),
        (
            lambda data: data.replace(
                b"+11\x14\x14" + bytes(7), b"+9999999999\x14\x14"[:10] + b"\x14\x14"
            ),
            "the limit is",
        ),
        (lambda data: data.replace(b"+7\x14\x14", b"+2\x14\x14"), "backwards at data record 8"),
    ],
)
def test_a_damaged_file_is_refused_with_its_cause(change, message, save):
    path = save()
    path.write_bytes(change(path.read_bytes()))
    with pytest.raises(InputError, match=message):
        read(path)


@pytest.mark.parametrize(
    ("at", "field"),
    [(0, b"0\xa0"), (1, b"\0" * 7), (184, b"0       "), (236, b"        "), (244, b"1,0")],
)
def test_a_header_that_is_slightly_off_is_read_with_a_note(at, field, save):
    path = save()
    whole, content = read(path), path.read_bytes()
    path.write_bytes(content[:at] + field + content[at + len(field) :])
    np.testing.assert_array_equal(read(path).signal, whole.signal)
    assert "mended" in read(path).source.notes[0]


def test_the_whole_records_of_a_truncated_file_are_read(save):
    path = save()
    whole = read(path)
    path.write_bytes(path.read_bytes()[:-700])
    np.testing.assert_array_equal(read(path).signal, whole.signal[:2500])
    assert "truncated: 10 of its 12" in read(path).source.notes[0]


def test_an_annotation_in_latin_1_is_read(save):
    path = save()
    path.write_bytes(path.read_bytes().replace(" ü".encode(), "  ü".encode("latin-1")))
    assert read(path).source.annotations == [(1.5, 2.0, "Schwindel,  übel")]


@pytest.mark.parametrize("suffix", KINDS)
@pytest.mark.parametrize(
    ("date", "details"),
    [
        (dt.date(2024, 3, 9), ["Müller, Jürgen", "Startdate unknown"]),
        (dt.date(1979, 3, 9), ["7 F 02-MAY-1951 Ann", "Startdate 09-MAR-1979 a b c"]),
        (dt.date(2131, 3, 9), []),
    ],
)
def test_peers_open_what_we_write_and_mne_rejects_open_gaps(suffix, date, details, save, tmp_path):
    recording, out = read(save(suffix, late_s=2)), tmp_path / f"out{suffix}"
    recording.source.date, recording.source.details = date, details
    other = recording.other_channels[0]
    other.name, other.unit = "Temp [°C]", "breaths/min"
    left_out = " ".join(write(out, replace(recording, leads=("Dérivation II",), units=("µV",))))
    assert all(words in left_out for words in ("Dérivation II", "breaths/min"))
    assert ("start date" in left_out) == (date.year != 2024)
    with pyedflib.EdfReader(str(out)) as peer:
        assert (peer.getLabel(1), peer.getPhysicalDimension(1)) == ("Derivation II", "uV")
        np.testing.assert_allclose(peer.readSignal(1)[:2500], recording.signal[:2500, 0], atol=1e-9)
    raw = mne.io.read_raw(out, verbose="error")
    kept = raw.get_data(reject_by_annotation="NaN", verbose="error")[1]
    np.testing.assert_array_equal(np.isnan(kept), np.isnan(recording.signal[:, 0]))


def test_a_crowd_of_marks_does_not_swell_every_record(beats, tmp_path, fill):
    signal, fills = np.resize(beats, 150_000), [fill(0, n, n + 1) for n in range(500, 750, 2)]
    write(tmp_path / "out.edf", Recording(signal, 250), fills)
    assert (tmp_path / "out.edf").stat().st_size < 1.25 * 2 * len(signal)
    assert np.flatnonzero(read(tmp_path / "out.edf").filled).tolist() == list(range(500, 750, 2))


def test_a_fill_may_lie_beyond_the_rail_of_the_adc(beats, tmp_path, fill):
    clipped = edfio.EdfSignal(
        beats.clip(-1, 0.1).round(2),
        250,
        label="ECG",
        physical_range=(-1, 0.1),
        digital_range=(-100, 10),
    )
    edfio.Edf([clipped]).write(tmp_path / "in.edf")
    recording = read(tmp_path / "in.edf")
    assert write(tmp_path / "out.edf", recording, [fill(0, 0, 11)]) == []
    after = read(tmp_path / "out.edf").signal[:, 0]
    np.testing.assert_allclose(
        after, np.r_[np.linspace(0.1, 0.2, 11), recording.signal[11:, 0]], atol=1e-9
    )
