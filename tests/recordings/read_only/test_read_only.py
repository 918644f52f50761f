"""One ECG with one gap, in each format that is only read."""

import datetime as dt
import gzip
import json
import struct
import subprocess
import sys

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


def matlab(folder, ecg, **variables):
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


def dicom(folder, ecg):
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
        return item(
            WaveformOriginality=originality,
            NumberOfWaveformChannels=1,
            NumberOfWaveformSamples=len(values),
            SamplingFrequency="250",
            ChannelDefinitionSequence=[lead],
            WaveformBitsAllocated=16,
            WaveformSampleInterpretation="SS",
            WaveformPaddingValue=b"\0\x80",
            WaveformData=np.nan_to_num(values * 200, nan=-32768).round().astype("<i2").tobytes(),
        )

    dataset = item(
        SOPClassUID=pydicom.uid.GeneralECGWaveformStorage,
        SOPInstanceUID="2.25.1",
        WaveformSequence=[group(ecg[:250], "DERIVED"), group(ecg, "ORIGINAL")],
    )
    dataset.save_as(folder / "IM0001", implicit_vr=True, enforce_file_format=True)
    return folder / "IM0001"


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


MAKERS = [matlab, matlab_struct, matlab_labelled, sheet, bids, dicom, biopac]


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
