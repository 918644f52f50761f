"""DICOM waveforms: the longest group of channels that was recorded, and not derived."""

import re
import warnings
from contextlib import suppress
from pathlib import Path

import numpy as np
import pydicom
from pydicom.valuerep import DT
from pydicom.waveforms import multiplex_array

from reservoir_ebm.errors import InputError
from reservoir_ebm.recordings.contents import AdcScale, Channel, FileContents, Request
from reservoir_ebm.recordings.leads import NothingToFillError
from reservoir_ebm.signals.kinds import says_ecg


def read_dicom(path: Path, _: Request) -> FileContents:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # of fields that break the standard, as most files have
        try:
            return _read(path, pydicom.dcmread(path, stop_before_pixels=True, force=True))
        except (InputError, MemoryError):
            raise
        except Exception as error:  # pydicom raises every kind on a damaged file
            reason = str(error)[:80]
            raise InputError(
                f"{path} is truncated, damaged or no DICOM file ({reason})."
            ) from error


def _read(path: Path, dataset: pydicom.Dataset) -> FileContents:
    if not (groups := list(dataset.get("WaveformSequence", []))):
        if "SOPClassUID" not in dataset or "Waveform" in dataset.SOPClassUID.name:
            raise ValueError("its waveform is missing")
        raise NothingToFillError(
            f"{path} has nothing to fill: it is a DICOM image or report, with no waveform."
        )
    chosen = max(range(len(groups)), key=lambda n: _merit(groups[n]))
    group, digital = groups[chosen], multiplex_array(dataset, chosen)
    if group.WaveformSampleInterpretation in ("MB", "AB"):
        raise ValueError("its samples are companded, as sound is")
    padding = group.get("WaveformPaddingValue")
    absent = np.frombuffer(padding or b"", digital.dtype, int(bool(padding)))
    channels = [
        _channel(n, about, digital[:, n], absent)
        for n, about in enumerate(group.ChannelDefinitionSequence)
    ]
    contents = FileContents("DICOM", float(group.SamplingFrequency), channels, [path])
    with suppress(AttributeError, ValueError):
        start = DT(dataset.AcquisitionDateTime)
        contents.date, contents.time = start.date(), start.time()
    contents.left_out = ["DICOM's patient, study and annotation fields"] + [
        f"the waveform {other.get('MultiplexGroupLabel', n + 1)}"
        for n, other in enumerate(groups)
        if n != chosen
    ]
    return contents


def _merit(group: pydicom.Dataset) -> tuple[bool, bool, float]:
    seconds = group.NumberOfWaveformSamples / float(group.SamplingFrequency)
    has_ecg = any(says_ecg(_name(about)) for about in group.ChannelDefinitionSequence)
    return has_ecg, group.get("WaveformOriginality") != "DERIVED", seconds


def _name(about: pydicom.Dataset) -> str:
    """`Lead I (Einthoven)` -> `Lead I`, and `aVR, augmented voltage, right` -> `aVR`."""
    sources = [code.get("CodeMeaning", "") for code in about.get("ChannelSourceSequence", [])]
    names = [
        re.split(r" \(|,", name)[0].strip() for name in (*sources, about.get("ChannelLabel") or "")
    ]
    return next(filter(says_ecg, names), next(filter(None, names), ""))


def _channel(n: int, about: pydicom.Dataset, digital: np.ndarray, absent: np.ndarray) -> Channel:
    step = float(about.get("ChannelSensitivity") or 1)
    step *= float(about.get("ChannelSensitivityCorrectionFactor") or 1)
    baseline, limits = float(about.get("ChannelBaseline") or 0), np.iinfo(digital.dtype)
    scale = AdcScale(1 / step, -baseline / step, limits.min, limits.max)
    values = np.where(np.isin(digital, absent), np.nan, scale.physical(digital))
    unit = next((code.CodeValue for code in about.get("ChannelSensitivityUnitsSequence", [])), "")
    return Channel(
        _name(about) or f"column {n + 1}", unit.replace("[Hg]", "Hg"), values, 1, [scale]
    )
