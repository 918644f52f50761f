"""One ECG with one gap, in each format that is only read."""

import datetime as dt
import gzip
import json
import struct
import subprocess
import sys
import zipfile

import numpy as np
import openpyxl
import pydicom
import pytest
from scipy.io import savemat, wavfile

from reservoir_ebm.errors import InputError
from reservoir_ebm.recordings import find_recordings, read, write
from reservoir_ebm.recordings.leads import NothingToFillError


@pytest.fixture(scope="module")
def ecg(beats):
    return np.r_[beats[:1000], np.full(100, np.nan), beats[1100:]]


def matlab(folder, ecg, /, **variables):
    savemat(folder / "in.mat", variables or {"ecg": ecg, "resp": ecg**2, "Fs": 250, "age": 61})
    return folder / "in.mat"


def matlab_struct(folder, ecg):
    data = {"signal": ecg[:, None], "t": np.arange(3000) / 250, "peaks": np.arange(120)}
    return matlab(folder, ecg, data=data)


def matlab_labelled(folder, ecg):
    about = {"labels": ["RSP ", "ECG "], "units": ["Volts", "mV   "], "isi": 4, "isi_units": "ms"}
    return matlab(folder, ecg, data=np.column_stack([ecg**2, ecg]), **about)


def sheet(folder, ecg):
    book = openpyxl.Workbook()
    book.active.append(["Patient", "Ann Lee"])
    data = book.create_sheet("Data")
    data.append([None, "Resting"])
    data.append([None, "Time", "ECG (mV)"])
    for n in np.flatnonzero(~np.isnan(ecg)).tolist():
        data.append([None, dt.datetime(2024, 3, 9) + dt.timedelta(seconds=n / 250), ecg[n]])
    book.save(folder / "in.xlsx")
    return folder / "in.xlsx"


def bids(folder, ecg):
    about = {"SamplingFrequency": 250, "Columns": ["respiratory", "cardiac", "x"]}
    (folder / "task-rest_physio.json").write_text(json.dumps(about))
    rows = "".join(f"{np.sin(n)}\t{value}\t{np.cos(n)}\n" for n, value in enumerate(ecg))
    path = folder / "sub-01" / "sub-01_task-rest_physio.tsv.gz"
    path.parent.mkdir()
    path.write_bytes(gzip.compress(rows.replace("nan", "n/a").encode()))
    return path


def dicom(folder, ecg, change=lambda _: None, order="<"):
    def item(**fields):
        dataset = pydicom.Dataset()
        dataset.update(fields)
        return dataset

    def group(values, originality):
        lead = item(
            ChannelSourceSequence=[item(CodeMeaning="Lead I (Einthoven)")],
            ChannelSensitivity="0.005",
            ChannelSensitivityUnitsSequence=[item(CodeValue="mV")],
        )
        codes = np.nan_to_num(values * 200, nan=-32768).round().astype(f"{order}i2")
        found = item(
            WaveformOriginality=originality,
            NumberOfWaveformChannels=1,
            NumberOfWaveformSamples=len(values),
            SamplingFrequency="250",
            ChannelDefinitionSequence=[lead],
            WaveformBitsAllocated=16,
            WaveformSampleInterpretation="SS",
            WaveformPaddingValue=np.array(-32768, f"{order}i2").tobytes(),
            WaveformData=codes.tobytes(),
        )
        found["WaveformPaddingValue"].VR = found["WaveformData"].VR = "OW"
        return found

    dataset = item(
        SOPClassUID=pydicom.uid.GeneralECGWaveformStorage,
        SOPInstanceUID="2.25.1",
        WaveformSequence=[group(ecg[:250], "DERIVED"), group(ecg, "ORIGINAL")],
    )
    change(dataset.WaveformSequence)
    syntax = {"implicit_vr": order == "<", "little_endian": order == "<"}
    dataset.save_as(folder / "IM0001", **syntax, enforce_file_format=True)
    return folder / "IM0001"


def big_endian_dicom(folder, ecg):
    return dicom(folder, ecg, order=">")


def biopac(folder, ecg):
    """A file of AcqKnowledge 3.7, with breathing at half the ECG's rate."""
    graph = bytearray(1896)
    struct.pack_into("<hiih", graph, 0, 0, 38, len(graph), 2)
    struct.pack_into("<d", graph, 16, 4.0)
    headers = b""
    for number, (name, divider) in enumerate([(b"RSP", 2), (b"ECG", 1)]):
        header = bytearray(252)
        struct.pack_into("<ih40s", header, 0, len(header), number + 1, name)
        struct.pack_into("<20sidd", header, 68, b"mV", 3000 // divider, 1.0, 0.0)
        struct.pack_into("<h", header, 250, divider)
        headers += header
    samples = np.column_stack([np.sin(np.arange(1500)), ecg.reshape(-1, 2)]).astype("<f8")
    types, markers = struct.pack("<hh", 8, 1) * 2, struct.pack("<ii", 0, 0)
    content = graph + headers + struct.pack("<hh", 4, 0) + types + samples.tobytes() + markers
    (folder / "in.acq").write_bytes(content)
    return folder / "in.acq"


MAKERS = [matlab, matlab_struct, matlab_labelled, sheet, bids, dicom, big_endian_dicom, biopac]


@pytest.mark.parametrize("make", MAKERS)
def test_each_is_found_read_and_written_as_any_other(make, ecg, tmp_path, fill):
    path = make(tmp_path, ecg)
    assert find_recordings(tmp_path) == [path]
    recording = read(path)
    assert recording.fs == 250
    np.testing.assert_allclose(recording.signal, ecg[:, None], rtol=0, atol=1e-12)
    for name in ("out.csv", "out.hea", "out.edf", "out.npy"):
        write(tmp_path / name, recording, [fill(0, 1000, 1100)])
        again = read(tmp_path / name)
        assert again.fs == 250
        measured = np.where(again.filled, np.nan, again.signal)
        np.testing.assert_allclose(measured, recording.signal, rtol=0, atol=1e-9)


@pytest.mark.parametrize("make", MAKERS)
@pytest.mark.parametrize("share", [0.01, 0.6])
def test_a_truncated_file_is_refused(make, share, ecg, tmp_path):
    path = make(tmp_path, ecg)
    path.write_bytes(path.read_bytes()[: int(share * path.stat().st_size)])
    with pytest.raises(InputError, match=r"damaged|binary") as refusal:
        read(path)
    assert not isinstance(refusal.value, NothingToFillError)


def test_a_cardiac_column_that_is_a_pulse_wave_is_no_ecg(tmp_path):
    turns = 2 * np.pi * 1.1 * np.arange(3000) / 250
    noise = np.random.default_rng(0).normal(0, 0.02, 3000)
    path = bids(tmp_path, np.sin(turns) + 0.4 * np.sin(2 * turns) + noise)
    assert read(path).kinds == ("ppg",)
    assert read(path, kind="ecg").kinds == ("ecg",)


@pytest.mark.parametrize(
    ("opening", "name"),
    [
        (b"\xef\xbb\xbf<?xml version='1.0'?>", "XML"),
        ("<?xml version='1.0'?>".encode("utf-16"), "XML"),
        (b"\x89HDF\r\n\x1a\n", "HDF5"),
        (b"MATLAB 7.3 MAT-file", "save -v7"),
        (bytes(16) + b"SCPECG", "SCP-ECG"),
        (b"ISHNE1.0", "ISHNE"),
        (b"XDF:", "XDF"),
        (b"ALIVE\0\0\0", "ATC"),
        (b"", "WAV"),
    ],
)
def test_another_format_is_refused_by_its_name_whatever_its_suffix(opening, name, tmp_path):
    path = tmp_path / "ecg.txt"
    path.write_bytes(opening + b"1\n" * 999) if opening else wavfile.write(path, 500, np.ones(99))
    with pytest.raises(InputError, match=rf"(?=.*Export it as).*{name}"):
        read(path)


def test_a_library_is_imported_only_for_its_own_format(tmp_path):
    np.save(tmp_path / "in.npy", np.arange(999) % 7)
    code = (
        "import sys; from reservoir_ebm import read; read(sys.argv[1], fs=250)\n"
        "print({'pandas', 'scipy.io', 'wfdb', 'edfio', 'pydicom', 'bioread'} & set(sys.modules))"
    )
    command = [sys.executable, "-c", code, tmp_path / "in.npy"]
    assert subprocess.run(command, capture_output=True, text=True, check=True).stdout == "set()\n"


def test_stray_bytes_in_a_biopac_channel_are_missing_samples(beats, tmp_path, gaps_of):
    recording = read(biopac(tmp_path, np.r_[beats[:-2], 1e300, 1e-200]))
    assert gaps_of(recording.signal[:, 0]) == [[2998, 3000]]
    assert any("nothing measures" in note for note in recording.source.notes)


@pytest.mark.parametrize(
    ("others", "fs"),
    [
        ({"resp": np.sin(np.arange(1500)), "resp_fs": 125}, None),
        ({"resp": np.sin(np.arange(1500)), "fs": 125}, None),
        ({"resp": np.sin(np.arange(1500)), "resp_fs": 125, "fs": 250}, 250),
        ({"ppg": {"v": np.sin(np.arange(6000)), "fs": 500}}, None),
        ({"filter": {"freq": 150}, "rate": 120}, None),
        ({"fs": 250, "ecg_fs_orig": 500}, 250),
        ({"fs": 500, "FsECG": 250}, 250),
        ({"hdr": {"SamplingRate": 250}}, 250),
    ],
)
def test_matlab_gives_a_signal_only_its_own_rate(others, fs, ecg, tmp_path):
    path = matlab(tmp_path, ecg, ecg=ecg, **others)
    assert read(path, fs=None if fs else 250).fs == 250
    if not fs:
        with pytest.raises(InputError, match="--fs"):
            read(path)


@pytest.mark.parametrize("name", ["patient_name", "name", "title", "label"])
def test_a_persons_name_is_no_label(name, ecg, tmp_path):
    recording = read(matlab(tmp_path, ecg, data=ecg, fs=250, **{name: "Ann Lee"}))
    assert (recording.leads, recording.source.left_out) == (("data",), [f"the variable {name}"])


def test_physionets_info_names_and_scales_its_export(ecg, tmp_path):
    path = matlab(tmp_path, ecg, val=np.nan_to_num(ecg * 200 + 9, nan=-32768).round().astype("i2"))
    info = "Sampling frequency: 250 Hz\nRow\tSignal\tGain\tBase\tUnits\n1\tMLII\t200\t9\tmV\n"
    path.with_suffix(".info").write_text(info)
    recording = read(path)
    assert (recording.fs, recording.leads, recording.units) == (250, ("MLII",), ("mV",))
    np.testing.assert_allclose(recording.signal[:, 0], ecg)


def test_what_only_looks_like_plain_matlab_is_refused_by_name(ecg, tmp_path):
    with pytest.raises(InputError, match="LabChart"):
        read(matlab(tmp_path, ecg, data=ecg, datastart=[1, 1501], dataend=[1500, 3000]))
    with pytest.raises(InputError, match="EEGLAB"):
        read(matlab(tmp_path, ecg).rename(tmp_path / "in.set"))


@pytest.mark.parametrize("wrap", [lambda zeros: zeros, lambda zeros: {"inner": zeros}])
def test_matlab_arrays_are_sized_before_they_are_unpacked(wrap, tmp_path, monkeypatch):
    monkeypatch.setattr("reservoir_ebm.recordings.limits.MAX_MOSTLY_EMPTY", 10**5)
    monkeypatch.setattr("reservoir_ebm.recordings.read_only.matlab.loadmat", None)
    savemat(tmp_path / "in.mat", {"x": wrap(np.zeros(10**6))}, do_compression=True)
    with pytest.raises(InputError, match="claims 1,000,0"):
        read(tmp_path / "in.mat")


def test_only_the_main_sheet_and_general_settings_count(beats, tmp_path):
    book, path = openpyxl.Workbook(), tmp_path / "in.xlsx"
    hidden, stray, other = (book.create_sheet(name) for name in ("ECG", "Notes", "Accelerometer"))
    for row in [["ECG"], *([value] for value in beats[:500])]:
        book.active.append(row), hidden.append(row), hidden.append([1])
    hidden.sheet_state, stray["A1"], stray["CU1000000"] = "hidden", "x", "x"
    other.append(["Sample rate", 200])
    book.save(path)
    np.testing.assert_array_equal(read(path, fs=250).signal[:, 0], beats[:500])
    other.title = "Settings"
    book.save(path)
    assert read(path).fs == 200
    book.active["CU1000000"] = "x"
    book.save(path)
    with pytest.raises(InputError, match="reaches row 1,000,000 and column 99"):
        read(path)


def binary_sheet(path, cells):
    """An `.xlsb` with these values, by row and column."""

    def record(kind, body=b""):
        return (
            bytes([kind] if kind < 128 else [128 + kind % 128, kind // 128])
            + bytes([len(body)])
            + body
        )

    def wide(text):
        return struct.pack("<I", len(text)) + text.encode("utf-16-le")

    rows = b"".join(
        record(0, struct.pack("<I13x", row)) + record(5, struct.pack("<I4xd", column, value))
        for (row, column), value in cells.items()
    )
    sheets = record(156, struct.pack("<II", 0, 1) + wide("rId1") + wide("Data"))
    link = '<Relationships><Relationship Id="rId1" Target="worksheets/sheet1.bin"/></Relationships>'
    with zipfile.ZipFile(path, "w") as book:
        book.writestr("xl/workbook.bin", sheets + record(144) + record(157))
        book.writestr("xl/_rels/workbook.bin.rels", link)
        content = (
            record(129) + record(148, bytes(16)) + record(145) + rows + record(146) + record(130)
        )
        book.writestr("xl/worksheets/sheet1.bin", content)
    return path


def test_an_xlsb_sheet_is_sized_before_it_is_loaded(beats, tmp_path):
    cells = {(row, 0): value for row, value in enumerate(beats)}
    recording = read(binary_sheet(tmp_path / "in.xlsb", cells), fs=250)
    np.testing.assert_array_equal(recording.signal[:, 0], beats)
    with pytest.raises(InputError, match="Data reaches row 1,000,000 and column 12"):
        read(binary_sheet(tmp_path / "in.xlsb", cells | {(999_999, 11): 1.0}), fs=250)


def test_an_ods_sheet_is_sized_before_it_is_loaded(tmp_path):
    rows = '<table:table-row table:number-rows-repeated="999999"/><table:table-row>'
    cells = '<table:table-cell table:number-columns-repeated="98"/>'
    with zipfile.ZipFile(tmp_path / "in.ods", "w") as book:
        stray = '<table:table-cell office:value-type="float"/>'
        book.writestr("content.xml", f"<table:table >{rows}{cells}{stray}")
    with pytest.raises(InputError, match="stray cells"):
        read(tmp_path / "in.ods")


def test_dicom_leads_go_by_their_code_and_doubts_are_named(ecg, tmp_path):
    def change(groups):
        lead = groups[1].ChannelDefinitionSequence[0]
        code = {
            "CodeMeaning": "Defibrillator",
            "CodingSchemeDesignator": "MDC",
            "CodeValue": "2:73",
        }
        lead.ChannelSourceSequence[0].update(code)
        lead.ChannelStatus, lead.ChannelTimeSkew = "DISCONNECTED", "0.1"
        groups[1].NumberOfWaveformSamples = 2000

    recording = read(path := dicom(tmp_path, ecg, change))
    assert (recording.leads, recording.kinds) == (("Defibrillator",), ("ecg",))
    assert all(said in str(recording.source.notes) for said in ("2,000", "offset", "DISCONNECTED"))
    assert len(read(path, leads=["Lead I"]).signal) == 250


def test_a_sidecar_is_inherited_through_any_path_and_its_start_is_named(ecg, tmp_path):
    path, sidecar = bids(tmp_path, ecg), tmp_path / "task-rest_physio.json"
    sidecar.write_text(json.dumps(json.loads(sidecar.read_text()) | {"StartTime": -3}))
    (path.parent / "a/b").mkdir(parents=True)
    recording = read(path.parent / "a/b/../.." / path.name)
    assert "StartTime, -3 s" in write(tmp_path / "out.csv", recording)[0]
