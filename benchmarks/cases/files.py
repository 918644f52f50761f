"""Each reader and writer, beside the libraries that give or take plain arrays."""

from collections.abc import Callable
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
from measure import Case, Work, Works

import reservoir_ebm
from cases.inputs import STEPS_PER_MV, ecg, elsewhere, recording

FS, LEADS = 250, ["I", "II"]
HOUR_S = 3600


def _call(library: str, function: str, *arguments: Any, **options: Any) -> Any:
    return getattr(import_module(library), function)(*arguments, **options)


def _columns(signal: np.ndarray) -> dict[str, np.ndarray]:
    return {"time": np.arange(len(signal)) / FS} | dict(zip(LEADS, signal.T, strict=True))


def save_wfdb(path: str, signal: np.ndarray) -> None:
    scale = {"fmt": ["16"] * 2, "adc_gain": [STEPS_PER_MV] * 2, "baseline": [0] * 2}
    _call("wfdb", "wrsamp", Path(path).stem, FS, ["mV"] * 2, LEADS, signal, **scale)


def save_edf(path: str, signal: np.ndarray) -> None:
    import edfio

    named = zip(LEADS, np.nan_to_num(signal).T, strict=True)
    edfio.Edf([edfio.EdfSignal(lead, FS, label=f"ECG {name}") for name, lead in named]).write(path)


def save_csv(path: str, signal: np.ndarray) -> None:
    _call("pandas", "DataFrame", _columns(signal)).to_csv(path, index=False)


def save_stamped_csv(path: str, signal: np.ndarray) -> None:
    stamps = np.datetime64("2024-05-01T22:00", "ms") + np.arange(len(signal)) * (1000 // FS)
    _call("pandas", "DataFrame", _columns(signal) | {"time": stamps}).to_csv(path, index=False)


def save_with_polars(path: str, signal: np.ndarray) -> None:
    _call("polars", "DataFrame", _columns(signal)).write_csv(path)


def save_sheet(path: str, signal: np.ndarray) -> None:
    _call("pandas", "DataFrame", _columns(signal)).to_excel(path, index=False)


def save_matlab(path: str, signal: np.ndarray) -> None:
    _call("scipy.io", "savemat", path, {"ecg": signal, "fs": FS}, do_compression=True)


def save_dicom(path: str, signal: np.ndarray) -> None:
    import pydicom

    def item(**fields: Any) -> Any:
        dataset: Any = pydicom.Dataset()
        dataset.update(fields)
        return dataset

    step = str(1 / STEPS_PER_MV)
    waveform = item(
        NumberOfWaveformChannels=len(LEADS),
        NumberOfWaveformSamples=len(signal),
        SamplingFrequency=FS,
        ChannelDefinitionSequence=[item(ChannelLabel=n, ChannelSensitivity=step) for n in LEADS],
        WaveformBitsAllocated=16,
        WaveformSampleInterpretation="SS",
        WaveformData=(signal * STEPS_PER_MV).round().astype("<i2").tobytes(),
    )
    kind = pydicom.uid.GeneralECGWaveformStorage
    dataset = item(SOPClassUID=kind, SOPInstanceUID="2.25.1", WaveformSequence=[waveform])
    dataset.save_as(path, implicit_vr=True, enforce_file_format=True)


Save = Callable[[str, np.ndarray], object]

LOADS: dict[str, Callable[[str], object]] = {
    "wfdb": lambda path: _call("wfdb", "rdrecord", Path(path).stem),
    "edfio": lambda path: [each.data for each in _call("edfio", "read_edf", path).signals],
    "pyEDFlib": partial(_call, "pyedflib.highlevel", "read_edf"),
    "pandas": partial(_call, "pandas", "read_csv"),
    "pandas with dates": partial(_call, "pandas", "read_csv", parse_dates=["time"]),
    "Polars": partial(_call, "polars", "read_csv", try_parse_dates=True),
    "pandas with calamine": partial(_call, "pandas", "read_excel", engine="calamine"),
    "NumPy": np.load,
    "SciPy": partial(_call, "scipy.io", "loadmat"),
    "pydicom": lambda path: _call("pydicom", "dcmread", path).waveform_array(0),
}


def _read(name: str, seconds: int, save: Save, *peers: str) -> Callable[[int], Works]:
    def prepare(scale: int) -> Works:
        elsewhere(lambda: save(name, ecg(seconds * scale, FS, len(LEADS))))
        ours: Work = partial(reservoir_ebm.read, name, fs=FS if name.endswith(".npy") else None)
        return {"ours": ours} | {peer: partial(LOADS[peer], name) for peer in peers}

    return prepare


def _write(name: str, seconds: int, **peers: Save) -> Callable[[int], Works]:
    def prepare(scale: int) -> Works:
        given = recording(seconds * scale, FS, len(LEADS))
        ours: Work = partial(reservoir_ebm.write, name, given, force=True)
        theirs = {peer: partial(save, f"peer-{name}", given.signal) for peer, save in peers.items()}
        return {"ours": ours, **theirs}

    return prepare


CASES = [
    Case("read/wfdb", "WFDB, 1 h", _read("a.hea", HOUR_S, save_wfdb, "wfdb")),
    Case("read/edf", "EDF, 1 h", _read("a.edf", HOUR_S, save_edf, "edfio", "pyEDFlib")),
    Case("read/npy", "NumPy, 1 h", _read("a.npy", HOUR_S, np.save, "NumPy")),
    Case("read/csv", "CSV, 10 min", _read("a.csv", 600, save_csv, "pandas", "Polars")),
    Case(
        "read/stamps",
        "CSV with dates, 10 min",
        _read("a.csv", 600, save_stamped_csv, "pandas with dates", "Polars"),
    ),
    Case("read/gzip", "Gzipped CSV, 2 min", _read("a.csv.gz", 120, save_csv, "pandas", "Polars")),
    Case("read/xlsx", "Excel, 20 s", _read("a.xlsx", 20, save_sheet, "pandas with calamine")),
    Case("read/mat", "MATLAB, 10 min", _read("a.mat", 600, save_matlab, "SciPy")),
    Case("read/dicom", "DICOM, 10 min", _read("a.dcm", 600, save_dicom, "pydicom")),
    Case("write/wfdb", "WFDB, 1 h", _write("a.hea", HOUR_S, wfdb=save_wfdb)),
    Case("write/edf", "EDF, 1 h", _write("a.edf", HOUR_S, edfio=save_edf)),
    Case("write/npy", "NumPy, 1 h", _write("a.npy", HOUR_S, NumPy=np.save)),
    Case(
        "write/csv", "CSV, 10 min", _write("a.csv", 600, pandas=save_csv, Polars=save_with_polars)
    ),
]
