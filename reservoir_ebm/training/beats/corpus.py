"""The databases that beats are learned from, with what their people labelled."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import cached_property
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from scipy.signal import resample_poly

from reservoir_ebm.core.arrays import Array, Signal
from reservoir_ebm.core.resampling import interpolate_linear
from reservoir_ebm.core.running import box_means
from reservoir_ebm.core.spans import mask_of
from reservoir_ebm.evaluation import patients
from reservoir_ebm.signals.kinds import kind_of
from reservoir_ebm.signals.scaling import BLOCK_S, blocks_of, ranges_of
from reservoir_ebm.training.beats import labels
from reservoir_ebm.training.beats.labels import Beats, Bits

FS = 125
STEPS = 256  # in a usual beat's height
QRS, MOST_MOVE_S = 5, 0.035  # samples on each side of a beat's centre
NOISE_SHARE = 2 / 3  # of each record of noise; the rest is for tests
CLASSES = {
    labels.NORMAL: "NLRB/",
    labels.EARLY: "AaJS",
    labels.VENTRICULAR: "VErF",
    labels.ANY_CLASS: "ejnfQ?",
}
NO_ARTERY = ("CVP", "PAP", "ICP")
AFIB_CODE, SINUS_CODES = "164889003", ("427084000", "426177001")  # SNOMED CT, in Chapman's headers
ECTOPY_CODES = ("284470004", "17338001")


@dataclass(frozen=True)
class Source:
    """The leads of one kind in a record. `counts` and `states` are (leads, samples), at `FS`."""

    database: str
    name: str
    is_pulse: bool
    counts: NDArray[np.int16]
    states: Bits
    beats: Beats
    usual_class: int = labels.ANY_CLASS  # what a record says of beats that it does not time
    usual_rhythm: int = labels.ANY_RHYTHM

    @property
    def seconds(self) -> float:
        return float(self.counts.shape[1] / FS)

    @cached_property
    def interval_s(self) -> float:
        return float(np.median(np.diff(self.beats.times))) if len(self.beats.times) > 2 else 0.8


def sources(physionet: Path, stage: str) -> Iterator[Source]:
    """Those of `train` or `val`."""
    for database, names in patients.of_the_beats(physionet, stage).items():
        for name in names:
            if database == "butppg":
                yield from _phone_pulses(physionet / "butppg.npz", name)
            elif database == "cudb":
                yield _fibrillation(physionet / "cudb", name)
            else:
                yield from _record(physionet / database, name)


def noises(physionet: Path) -> dict[str, NDArray[np.int16]]:
    """`nstdb`'s electrode motion, muscle and baseline wander: (leads, samples) each."""
    import wfdb

    records = {name: wfdb.rdrecord(physionet / "nstdb" / name) for name in ("em", "ma", "bw")}
    return {
        name: _counts(record.p_signal[: int(NOISE_SHARE * record.sig_len)].T, record.fs)
        for name, record in records.items()
    }


def centred(beats: Beats, counts: NDArray[np.int16]) -> Beats:
    """With each beat moved toward the centre of its slopes' energy.

    One database marks a beat at its R peak and another near its start, which would blur the target.
    """
    energy, times = np.square(np.gradient(counts.astype(np.float32), axis=1)).sum(0), beats.times
    for _ in range(3):
        places = np.rint(times * FS).astype(int)[:, None] + np.arange(-2 * QRS, 2 * QRS + 1)
        weights = energy.take(places, mode="clip") * np.exp(
            -0.5 * np.square((places - times[:, None] * FS) / QRS)
        )
        times = ((weights * places).sum(1) + times * FS) / (weights.sum(1) + 1) / FS
    return replace(beats, times=times.clip(beats.times - MOST_MOVE_S, beats.times + MOST_MOVE_S))


def _record(folder: Path, name: str) -> Iterator[Source]:
    import wfdb

    if folder.name == "cinc2017":  # wfdb refuses the date in its headers
        signal, fs, kinds, notes = _matlab(folder / f"{name}.mat").T, 300, ["ecg"], ""
    else:
        record = wfdb.rdrecord(folder / name, return_res=32)
        signal, fs, notes = record.p_signal, record.fs, " ".join(record.comments)
        names = [lead.strip(", ") for lead in record.sig_name]
        kinds = ["other" if lead in NO_ARTERY else kind_of(lead) or "ecg" for lead in names]
    for is_pulse, wanted in ((False, ["ecg"]), (True, ["ppg", "pressure"])):
        leads = signal.T[np.isin(kinds, wanted) & (np.fmax.reduce(signal) > np.fmin.reduce(signal))]
        if len(leads):
            source = _unlabelled(folder.name, name, is_pulse, leads, fs)
            if (folder / f"{name}.atr").exists() and not is_pulse:
                source = _annotated(source, folder, fs)
            yield _with_notes(source, folder, notes)


def _unlabelled(database: str, name: str, is_pulse: bool, leads: Signal, fs: float) -> Source:
    counts = _counts(leads, fs)
    states = np.full(counts.shape, labels.UNKNOWN, np.uint8)
    return Source(database, name, is_pulse, counts, states, Beats.of(np.empty(0)))


def _annotated(source: Source, folder: Path, fs: float) -> Source:
    """With the cardiologists' beats, rhythms and stretches of noise."""
    import wfdb

    marks = wfdb.rdann(str(folder / source.name), "atr")
    symbols, times = np.array(marks.symbol), marks.sample / fs
    classes = np.select([np.isin(symbols, list(own)) for own in CLASSES.values()], list(CLASSES))
    rhythms = np.full(len(times), labels.ORGANISED)
    states = np.full_like(source.states, labels.READABLE)
    for at in np.flatnonzero(np.isin(symbols, ["+", "~"])):
        if symbols[at] == "+":
            note = marks.aux_note[at].strip("\0")
            named = {"(AFIB": labels.ATRIAL_FIBRILLATION, "(AFL": labels.ANY_RHYTHM}
            rhythms[at:] = named.get(note, labels.ORGANISED)
        else:
            noisy = marks.subtype[at] >> np.arange(len(states))[:, None] & 1
            states[:, round(times[at] * FS) :] = labels.READABLE | noisy * labels.DROWNED
    flutter = np.rint(FS * (times[symbols == "!", None] + [-0.25, 0.25])).astype(int)
    states[:, mask_of(flutter, states.shape[1])] = labels.FIBRILLATING
    if source.database == "wrist":  # whose ECG was taken in motion
        states |= labels.DROWNED
    if source.database != "mitdb":  # the others name no rhythm
        steps = np.abs(np.diff(np.log(np.diff(times[classes == labels.NORMAL]))))
        rhythms[:] = labels.ORGANISED if np.quantile(steps, 0.3) < 0.03 else labels.ANY_RHYTHM
    beats = Beats(
        times, classes.astype(np.uint8), rhythms.astype(np.uint8), np.zeros(len(times), bool)
    )
    return replace(source, states=states, beats=centred(beats[classes > 0], source.counts))


def _with_notes(source: Source, folder: Path, notes: str) -> Source:
    """With what a database says of the whole record."""
    if source.database in ("cinc2011", "cinc2017"):
        notes = patients.verdicts(folder)[source.name]
    if notes == "acceptable":
        source.states[:] = labels.READABLE | labels.UNTIMED
    if notes == "~":
        source.states[:] = labels.DROWNED | labels.LEAD_OFF | labels.UNTIMED
    if "True alarm" in notes:  # a sick heart is no damage
        sick = labels.READABLE | labels.STILL | labels.FIBRILLATING | labels.UNTIMED
        source.states[:, (patients.ALARM_S - 10) * FS : patients.ALARM_S * FS] = sick
    ectopy = any(code in notes for code in ECTOPY_CODES)
    if notes == "A" or AFIB_CODE in notes:
        either = labels.NORMAL | labels.VENTRICULAR
        return replace(source, usual_class=either, usual_rhythm=labels.ATRIAL_FIBRILLATION)
    if notes == "N" or (any(code in notes for code in SINUS_CODES) and not ectopy):
        return replace(source, usual_class=labels.NORMAL, usual_rhythm=labels.ORGANISED)
    return source


def _fibrillation(folder: Path, name: str) -> Source:
    source = _unlabelled("cudb", name, False, _matlab(folder / f"{name}m.mat"), patients.CUDB_FS)
    for start, stop in patients.FIBRILLATION[name]:
        source.states[:, start * FS : stop * FS] = labels.FIBRILLATING
    return source


def _phone_pulses(path: Path, person: str) -> Iterator[Source]:
    """A camera sees less light at each pulse. `beats` are the R peaks of the ECG beside it."""
    with np.load(path) as stored:
        rows = stored["person"] == int(person)
        strips = zip(*(stored[key][rows] for key in ("ppg", "r_peaks_s", "good")), strict=True)
    for strip, peaks, good in strips:
        source = _unlabelled("butppg", person, True, -1.0 * strip[None], patients.BUTPPG_FS)
        source.states[:] = labels.UNTIMED | (labels.READABLE if good else labels.DROWNED)
        yield replace(source, beats=Beats.of(peaks[~np.isnan(peaks)].astype(np.float64)))


def _matlab(path: Path) -> Array:
    from scipy.io import loadmat

    values = loadmat(path)["val"]
    return np.where(values == np.iinfo(np.int16).min, np.nan, values)


def _counts(leads: Signal, fs: float) -> NDArray[np.int16]:
    """At `FS`, with `STEPS` in the usual height of each lead's waves."""
    ratio, counts = Fraction(FS, round(fs)), []
    for lead in leads:
        raw = resample_poly(interpolate_linear(lead), *ratio.as_integer_ratio(), padtype="line")
        values = (raw - np.median(raw)).astype(np.float32)
        waves = blocks_of(values - box_means(values, FS // 4), round(BLOCK_S * FS))
        counts.append(values * STEPS / np.nanmedian(np.r_[ranges_of(waves), np.ptp(values)]))
    rounded: NDArray[np.int16] = np.rint(np.clip(counts, -32767, 32767)).astype(np.int16)
    return rounded
