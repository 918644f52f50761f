import datetime as dt
import os
import zipfile

import numpy as np
import pytest
import wfdb

from reservoir_ebm.errors import InputError
from reservoir_ebm.recordings import find_recordings, read, write
from reservoir_ebm.recordings.wfdb.annotations import read_beats

START = dt.datetime(2024, 3, 9, 10, 0, 1)


@pytest.fixture
def save(tmp_path, beats):
    """Saves lead II and a pressure, with `changes` to the lead's codes."""

    def record(name="rec", fmt="212", gain=200.0, changes=(), **options):
        codes = np.column_stack([np.rint(beats * gain), np.arange(3000) % 90]).astype(int)
        for at, code in changes:
            codes[at, 0] = code
        fields = {"fmt": [fmt] * 2, "adc_gain": [gain, 1.25], "baseline": [0, -100]}
        wfdb.wrsamp(
            name,
            360,
            ["mV", "mmHg"],
            ["II", "ABP"],
            d_signal=codes,
            write_dir=str(tmp_path),
            **fields,
            **options,
        )
        return tmp_path / name

    return record


def peer(path):
    return wfdb.rdrecord(str(path), smooth_frames=False)


@pytest.mark.parametrize(
    ("fmt", "invalid"), [("212", -(2**11)), ("16", -(2**15)), ("516", -(2**15)), ("24", -(2**23))]
)
def test_a_record_comes_back_with_all_it_had(fmt, invalid, save, tmp_path, fill, gaps_of):
    changes = [(slice(500, 560), invalid), (slice(900, 950), invalid)]
    path = save(fmt=fmt, changes=changes, base_datetime=START, comments=["age: 61"])
    wfdb.wrann("rec", "atr", np.array([77, 370]), ["N", "V"], write_dir=str(tmp_path))
    recording = read(path)
    assert (recording.leads, recording.units, recording.fs) == (("II",), ("mV",), 360)
    assert gaps_of(recording.signal[:, 0]) == [[500, 560], [900, 950]]

    assert write(tmp_path / "out", recording, [fill(0, 500, 560, "uncertain")]) == []
    before, after = peer(path), peer(tmp_path / "out")
    for name in ("sig_name", "units", "adc_gain", "baseline", "fs", "base_datetime", "adc_res"):
        assert getattr(after, name) == getattr(before, name)
    assert "age: 61" in after.comments
    np.testing.assert_allclose(after.e_p_signal[0][500:560], np.linspace(0.1, 0.2, 60), atol=0.0025)
    after.e_p_signal[0][500:560] = np.nan
    np.testing.assert_array_equal(after.e_p_signal, before.e_p_signal)
    assert wfdb.rdann(str(tmp_path / "out"), "atr").symbol == ["N", "V"]
    marks = wfdb.rdann(str(tmp_path / "out"), "fill")
    assert (marks.sample.tolist(), marks.symbol) == ([500, 559, 900, 949], list("()()"))
    assert marks.aux_note[::2] == [
        "reservoir-ebm: filled, uncertain",
        "reservoir-ebm: missing, left_open",
    ]


@pytest.mark.parametrize("suffix", ["", ".hea", ".dat"])
def test_a_record_is_named_by_any_of_its_files(suffix, save, beats):
    np.testing.assert_array_equal(read(f"{save()}{suffix}").signal[:, 0], beats)


def test_a_skewed_record_at_two_rates_is_not_shifted_again(tmp_path, beats, fill):
    frames = np.column_stack([np.rint(beats * 200).reshape(-1, 4), np.arange(750)])
    frames[100:110, :4] = -32768
    frames.astype("<i2").tofile(tmp_path / "rec.dat")
    (tmp_path / "rec.hea").write_text(
        "rec 2 90 750\nrec.dat 16x4 200 16 0 0 0 0 MCL1\nrec.dat 16:4 10/NU 16 0 0 0 0 RESP\n"
    )
    recording = read(tmp_path / "rec")
    assert (recording.fs, recording.signal.shape) == (360, (3000, 1))
    write(tmp_path / "out", recording, [fill(0, 400, 440)])
    np.testing.assert_array_equal(
        peer(tmp_path / "out").e_p_signal[1], peer(tmp_path / "rec").e_p_signal[1]
    )
    assert np.flatnonzero(read(tmp_path / "out").filled).tolist() == list(range(400, 440))


def test_segments_keep_their_gains_and_the_break_between_them_is_a_gap(
    save, tmp_path, fill, gaps_of
):
    save("a", gain=200.0)
    save("b", gain=77.0)
    (tmp_path / "lay.hea").write_text(
        "lay 2 360 0\n~ 0 200/mV 12 0 0 0 0 II\n~ 0 1/mmHg 12 0 0 0 0 ABP\n"
    )
    (tmp_path / "rec.hea").write_text("rec/4 2 360 6100\nlay 0\na 3000\n~ 100\nb 3000\n")
    assert find_recordings(tmp_path) == [tmp_path / "rec.hea"]
    recording = read(tmp_path / "rec")
    assert gaps_of(recording.signal[:, 0]) == [[3000, 3100]]
    write(tmp_path / "out", recording, [fill(0, 3000, 3100)])
    before, after = (wfdb.rdrecord(str(tmp_path / name)).p_signal for name in ("rec", "out"))
    assert not np.isnan(after[:, 0]).any()
    after[3000:3100, 0] = np.nan
    np.testing.assert_array_equal(after, before)
    segments = wfdb.rdrecord(str(tmp_path / "out"), m2s=False).segments[1:]
    assert [segment.adc_gain[0] for segment in segments] == [200, 77]
    assert read(tmp_path / "out").filled.sum() == 100


def test_a_matlab_record_with_the_date_first_and_microvolts(tmp_path, beats):
    (tmp_path / "A1.mat").write_bytes(bytes(24) + np.rint(beats * 1000).astype("<i2").tobytes())
    header = "A1 1 300 3000 2024-03-09 10:00:01 \nA1.mat 16+24 1/µV 16 0 0 0 0 ECG \n"
    (tmp_path / "A1.hea").write_text(header, "utf-8")
    recording = read(tmp_path / "A1.mat")
    assert (recording.units, recording.source.date, recording.source.time) == (
        ("uV",),
        START.date(),
        START.time(),
    )
    np.testing.assert_array_equal(recording.signal[:, 0], np.rint(beats * 1000))


def test_invalid_samples_at_the_rail_are_clipping_in_every_later_format(save, tmp_path):
    changes = [
        (slice(497, 500), [-900, -1500, -2000]),
        (slice(500, 520), -2048),
        (slice(900, 950), -2048),
    ]
    recording = read(save(changes=changes))
    assert recording.suspect_spans(0) == [(500, 520, "clipped")]
    for name in ("out.hea", "out.edf", "out.csv", "out.npy"):
        write(tmp_path / name, recording)
        again = read(tmp_path / name)
        assert again.suspect_spans(0) == [(500, 520, "clipped")]
        np.testing.assert_array_equal(np.isnan(again.signal), np.isnan(recording.signal))
    assert (tmp_path / "out.edf").read_bytes().count(b"left_open") == 1  # of the other gap


def test_a_gap_in_a_record_scaled_to_its_full_range_is_not_clipping(tmp_path, beats):
    signal = beats.copy()
    for start in range(100, 2900, 200):
        signal[start : start + 20] = np.nan
    wfdb.wrsamp("rec", 360, ["mV"], ["ECG"], signal[:, None], fmt=["16"], write_dir=str(tmp_path))
    assert not read(tmp_path / "rec").suspect.any()


def test_a_record_scaled_to_its_full_range_keeps_its_codes_as_edf(tmp_path, beats):
    wfdb.wrsamp("full", 360, ["mV"], ["II"], beats[:, None], fmt=["16"], write_dir=str(tmp_path))
    recording = read(tmp_path / "full")
    write(tmp_path / "out.edf", recording)
    step = np.ptp(beats) / 2**16
    assert np.abs(read(tmp_path / "out.edf").signal - recording.signal).max() < step / 10


def test_a_filled_record_is_refused_without_its_marks(save, tmp_path, fill):
    write(tmp_path / "out", read(save(changes=[(slice(5, 9), -2048)])), [fill(0, 5, 9)])
    (tmp_path / "out.fill").unlink()
    with pytest.raises(InputError, match=r"out\.fill is missing"):
        read(tmp_path / "out")


def test_annotations_reach_other_formats(save, tmp_path):
    path = save()
    wfdb.wrann(
        "rec",
        "atr",
        np.array([90, 360]),
        ["N", "+"],
        aux_note=["", "(AFIB"],
        write_dir=str(tmp_path),
    )
    write(tmp_path / "out.edf", read(path))
    assert read(tmp_path / "out.edf").source.annotations == [
        (0.25, None, "N"),
        (1, None, "+ (AFIB"),
    ]


@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        ("rec.dat", None, r"needs the signal file rec\.dat"),
        ("rec.dat", lambda data: data[:4000], "truncated at 1,333"),
        ("rec.hea", lambda data: data.replace(b" 3000", b" 9" + b"0" * 12), "the limit is"),
        ("rec.hea", lambda data: data.replace(b" 360", b" 0"), "0 Hz"),
        ("rec.hea", lambda data: data.replace(b" 212", b" 213"), "not a WFDB signal format"),
        ("rec.hea", lambda data: b"\n".join(data.splitlines()[:2]), "truncated"),
        ("rec.hea", lambda data: b"", "empty"),
        ("rec.hea", lambda data: bytes(range(256)), "no WFDB record"),
    ],
)
def test_a_damaged_record_is_refused_with_its_cause(name, change, message, save, tmp_path):
    path, damaged = save(), tmp_path / name
    damaged.write_bytes(change(damaged.read_bytes())) if change else damaged.unlink()
    with pytest.raises(InputError, match=message):
        read(path)


def test_beats_are_counted_in_samples_of_the_lead_not_in_frames(tmp_path, beats):
    np.rint(beats * 200).astype("<i2").tofile(tmp_path / "rec.dat")
    (tmp_path / "rec.hea").write_text("rec 1 90 750\nrec.dat 16x4 200 16 0 0 0 0 MCL1\n")
    wfdb.wrann("rec", "atr", np.array([10, 20, 30]), ["N", "+", "V"], write_dir=str(tmp_path))
    samples, symbols = read_beats(tmp_path / "rec", read(tmp_path / "rec").fs)
    assert (samples.tolist(), symbols.tolist()) == ([40, 120], ["N", "V"])


@pytest.mark.parametrize(
    ("old", "new", "note"),
    [
        ("200.0(0)/mV", "2.0E+02/mV", ""),
        ("200.0(0)/mV", "200,0(0)/mV", ""),
        ("/mmHg", "/deg.C", ""),
        (" 3000", " 0", ""),
        (" 3000", "", ""),
        (" 3000", " 3001", "counts 3,001"),
        (" 3000", " 3000 2024", "no date"),
        (" 3000", " 3000 10:00:00 19/03/202", "no date"),
        ("rec 2", "\ufeffexports/my.rec 2", ""),
        ("rec.dat", "C:\\exports\\rec.dat", "rec.dat was read"),
        ("rec.dat", "before_renaming.dat", "rec.dat was read"),
        (" ", "\t ", ""),
        ("\n", "\r\n\r\n", ""),
    ],
)
def test_a_header_that_is_unusual_or_slightly_off_gives_the_same_signal(
    old, new, note, save, beats
):
    header = save().with_suffix(".hea")
    assert old in header.read_text()
    header.write_bytes(header.read_text().replace(old, new).encode())
    recording = read(header)
    np.testing.assert_array_equal(recording.signal[:, 0], beats)
    assert [channel.name for channel in recording.other_channels] == ["ABP"]
    assert [note in said for said in recording.source.notes] == [True] * bool(note)


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_comments_and_the_counter_come_back(encoding, save, tmp_path):
    header = save().with_suffix(".hea")
    text = header.read_text().replace(" 360 ", " 360/720(5) ") + "# Müller, 3 µg/kg\n"
    header.write_bytes(text.encode(encoding))
    assert write(tmp_path / "out", read(header)) == []
    assert "# Müller, 3 µg/kg\n" in (tmp_path / "out.hea").read_text("utf-8")
    assert (peer(tmp_path / "out").counter_freq, peer(tmp_path / "out").base_counter) == (720, 5)


def test_a_wrong_checksum_is_told_and_a_fresh_one_does_not_hide_it(save, tmp_path):
    path = save(fmt="16")
    with path.with_suffix(".dat").open("r+b") as file:
        file.write(b"\x07\0")
    write(tmp_path / "out", read(path))
    for record in (path, tmp_path / "out"):
        (note,) = read(record).source.notes
        assert note.startswith("II: the samples do not match the checksum")


def test_only_annotations_travel_with_a_record_and_those_of_a_replaced_one_go(save, tmp_path):
    path = save()
    wfdb.wrann("rec", "mine", np.array([77, 2900]), ["N", "V"], write_dir=str(tmp_path))
    for size, suffix in enumerate([".docx", ".odt"]):  # one is of even length
        with zipfile.ZipFile(path.with_suffix(suffix), "w") as letter:
            letter.writestr("text", "Dear Ann" + " " * size)
    write(tmp_path / "filled" / "out", read(path))
    suffixes = {file.suffix for file in (tmp_path / "filled").iterdir()}
    assert suffixes == {".hea", ".dat", ".fill", ".mine"}
    (tmp_path / "filled" / "out.txt").write_text("kept")
    write(tmp_path / "filled" / "out", read(save("other")), force=True)
    suffixes = {file.suffix for file in (tmp_path / "filled").iterdir()}
    assert suffixes == {".hea", ".dat", ".fill", ".txt"}


def test_marks_are_refused_beside_another_signal_but_outlive_the_comments(save, tmp_path, fill):
    write(tmp_path / "out", read(save()), [fill(0, 5, 9)])
    header = tmp_path / "out.hea"
    header.write_text(header.read_text().partition("#")[0])
    assert read(header).filled.sum() == 4
    with pytest.raises(InputError, match="another signal"):
        read(save("out", gain=100.0))


def test_a_folder_is_listed_once_however_many_records_are_read(save, tmp_path, monkeypatch):
    records, listed, listdir = [save(f"r{n}") for n in range(3)], [], os.listdir
    os.utime(tmp_path, (0, 0))
    monkeypatch.setattr(os, "listdir", lambda folder: listed.append(folder) or listdir(folder))
    for record in records:
        read(record)
    assert listed.count(tmp_path) == 1
