"""DICOM waveforms: the longest group of channels that was recorded, and not derived."""

import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import numpy as np
import pydicom
from pydicom.valuerep import DT
from pydicom.waveforms.numpy_handler import multiplex_array

from reservoir_ebm.recordings.contents import AdcScale, Channel, FileContents, Request
from reservoir_ebm.recordings.leads import NothingToFillError
from reservoir_ebm.recordings.limits import refusing
from reservoir_ebm.signals.kind import KindName
from reservoir_ebm.signals.kinds import kind_of, says_ecg
from reservoir_ebm.signals.words import words

# The codes of ECG leads (CID 3001), today's and those of SCP-ECG, whatever text goes with them.
_LEAD_CODE = re.compile(r"MDC 2:\d+|SCPECG 5\.6\.3-9-\d+")
_DELAYS = ("ChannelTimeSkew", "ChannelSampleSkew", "ChannelOffset")


def read_dicom(path: Path, request: Request) -> FileContents:
    with refusing(path, "DICOM file"):
        return _read(path, pydicom.dcmread(path, stop_before_pixels=True, force=True), request)


def _read(path: Path, dataset: pydicom.Dataset, request: Request) -> FileContents:
    if not (groups := list(dataset.get("WaveformSequence", []))):
        if "SOPClassUID" not in dataset or "Waveform" in dataset.SOPClassUID.name:
            raise ValueError("its waveform is missing")
        raise NothingToFillError(
            f"{path} has nothing to fill: it is a DICOM image or report, with no waveform."
        )
    chosen = max(range(len(groups)), key=lambda n: _merit(groups[n], request))
    group, digital = groups[chosen], multiplex_array(dataset, chosen)
    if group.WaveformSampleInterpretation in ("MB", "AB"):
        raise ValueError("its samples are companded, as sound is")
    padding = group.get("WaveformPaddingValue")
    absent = np.frombuffer(padding or b"", digital.dtype, int(bool(padding)))
    if dataset.original_encoding[1] is False:  # big-endian, which pydicom leaves to its caller
        digital, absent = digital.byteswap(), absent.byteswap()
    channels = [
        _channel(n, about, digital[:, n], absent)
        for n, about in enumerate(group.ChannelDefinitionSequence)
    ]
    contents = FileContents("DICOM", float(group.SamplingFrequency), channels, [path])
    contents.notes = list(_doubts(group, channels, digital))
    with suppress(AttributeError, ValueError):
        start = DT(dataset.AcquisitionDateTime)
        contents.date, contents.time = start.date(), start.time()
    contents.left_out = ["DICOM's patient, study and annotation fields"] + [
        f"the waveform {other.get('MultiplexGroupLabel', n + 1)}"
        for n, other in enumerate(groups)
        if n != chosen
    ]
    return contents


def _merit(group: pydicom.Dataset, request: Request) -> tuple[bool, bool, bool, float]:
    defined, asked = group.ChannelDefinitionSequence, set(map(words, request.leads or ()))
    return (
        any(words(_name(about)) in asked for about in defined),
        any(_kind(about) in (request.kinds or ["ecg"]) for about in defined),
        group.get("WaveformOriginality") != "DERIVED",
        group.NumberOfWaveformSamples / float(group.SamplingFrequency),
    )


def _doubts(group: pydicom.Dataset, channels: list[Channel], digital: np.ndarray) -> Iterator[str]:
    if len(group.WaveformData) > digital.nbytes + 1:
        yield f"the waveform holds more samples than the {len(digital):,} that it counts"
    if offset_ms := float(group.get("MultiplexGroupTimeOffset") or 0):
        yield f"the waveform begins {offset_ms:g} ms after the start that the file gives"
    for channel, about in zip(channels, group.ChannelDefinitionSequence, strict=True):
        if any(float(about.get(delay) or 0) for delay in _DELAYS):
            yield f"{channel.name} has an offset in time from the others, which was not made up for"
        if (status := about.get("ChannelStatus") or "OK") != "OK":
            yield f"the file gives {channel.name} the status {status}"


def _kind(about: pydicom.Dataset) -> KindName | None:
    for code in about.get("ChannelSourceSequence", []):
        if _LEAD_CODE.fullmatch(f"{code.get('CodingSchemeDesignator')} {code.get('CodeValue')}"):
            return "ecg"
    return kind_of(_name(about))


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
    name, unit = _name(about) or f"column {n + 1}", unit.replace("[Hg]", "Hg")
    return Channel(name, unit, values, 1, [scale], stated_kind=_kind(about))
