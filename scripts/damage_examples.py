"""Examples for `train_damage.py`: real records, with damage and sick rhythms put into them."""

from collections.abc import Iterator
from dataclasses import dataclass
from enum import IntEnum
from pathlib import Path

import numpy as np
import wfdb
from scipy.io import loadmat
from scipy.signal import lfilter

from reservoir_ebm.core.arrays import Array, Array32, Indices
from reservoir_ebm.core.resampling import interpolate_linear
from reservoir_ebm.core.spans import mask_of
from reservoir_ebm.damage.cues import FRAME_S, cues_of

EXCERPT_S = 40
NOISE_FS, NOISE_SAMPLES = 360, 432_000  # the last third of each noise record is for tests
CUDB_FS, HANDHELD_FS = 250, 300
# Seconds of tachycardia or fibrillation, model-labelled from plots of the records.
FIBRILLATION = {
    "cu01": [(215, 505)],
    "cu04": [(156, 208)],
    "cu10": [(318, 478)],
    "cu15": [(408, 505)],
    "cu22": [(339, 365), (395, 440)],
    "cu29": [(380, 445)],
}
HELD_OUT_FIBRILLATION = {
    "cu06": [(186, 280)],
    "cu12": [(262, 300)],
    "cu24": [(358, 423)],
    "cu32": [(444, 488)],
}
HELD_OUT_ALARMS = ("f545l", "v318s", "v534s", "v607l", "v788s", "v842s")
ALARM_S = 300
# Noise under which a heart still shows, as a standard deviation in beat heights.
BEARABLE = {"bw": 0.4, "ma": 0.13, "em": 0.08, "hum": 0.2, "white": 0.12}
PULSES = ("PLETH", "ABP", "ART", "CVP", "PAP", "ICP")


class Label(IntEnum):
    PRESUMED = 0  # intact, as far as anyone has said
    HEART = 1  # that shows, though it be sick or the lead noisy
    FIBRILLATING = 2
    PAUSE = 3
    LEAD_OFF = 4
    ARTEFACT = 5
    UNKNOWN = 6
    ACCEPTED = 7  # part of a record that people found good enough


@dataclass
class Source:
    values: Array32
    fs: float
    labels: np.ndarray
    is_pulse: bool = False

    def label(self, start_s: float, stop_s: float, label: Label) -> None:
        self.labels[max(round(start_s * self.fs), 0) : round(stop_s * self.fs)] = label

    def cut(self, start_s: float, stop_s: float) -> "Source":
        part = slice(max(round(start_s * self.fs), 0), round(stop_s * self.fs))
        return Source(self.values[part], self.fs, self.labels[part], self.is_pulse)


def leads_of(path: Path) -> Iterator[Source]:
    record = wfdb.rdrecord(path, return_res=32)
    labels = np.zeros(record.sig_len, np.int8)
    if path.parent.name in ("mitdb", "qtdb") and path.with_suffix(".atr").exists():
        marks = wfdb.rdann(str(path), "atr")
        noisy = np.isin(marks.symbol, ["~"])
        ends = np.r_[marks.sample[noisy][1:], record.sig_len]
        for start, stop, leads in zip(
            marks.sample[noisy], ends, marks.subtype[noisy], strict=False
        ):
            labels[start:stop] = Label.UNKNOWN if leads else Label.PRESUMED
        for symbols, label in (("VEFL", Label.HEART), ("!", Label.FIBRILLATING)):
            at = marks.sample[np.isin(marks.symbol, list(symbols))]
            spans = at[:, None] + np.round(np.array([-0.2, 0.4]) * record.fs).astype(int)
            labels[mask_of(spans, len(labels))] = label
    for name, values in zip(record.sig_name, record.p_signal.T, strict=True):
        name = name.strip(", ").upper()
        if name != "RESP" and np.isfinite(values).mean() > 0.5 and np.nanstd(values) > 0:
            yield Source(values.copy(), record.fs, labels.copy(), name in PULSES)


def cudb(data: Path, name: str) -> Array32:
    values = loadmat(data / "cudb" / f"{name}m.mat")["val"][0]
    return np.where(values == -32768, np.nan, values).astype(np.float32)


def handheld(data: Path, name: str) -> Source:
    values = loadmat(data / "cinc2017" / f"{name}.mat")["val"][0].astype(np.float32)
    return Source(values, HANDHELD_FS, np.zeros(len(values), np.int8))


def is_ventricular_alarm(path: Path) -> bool:
    return path.name[0] in "vf" and "True alarm" in wfdb.rdheader(path).comments


def judged(data: Path, held_out: bool) -> list[tuple[Path, bool]]:
    """Every second record of CinC 2011, and whether it is acceptable."""
    rows = [row.split(",") for row in (data / "cinc2011/labels.csv").read_text().split()]
    return [(data / "cinc2011" / name, word == "acceptable") for name, word in rows[held_out::2]]


class Examples:
    def __init__(self, data: Path, seed: int) -> None:
        def listed(name: str) -> list[Path]:
            return [data / each for each in (data / f"{name}-train.txt").read_text().split()]

        def leads(paths: list[Path]) -> list[Source]:
            return [lead for path in paths for lead in leads_of(path)]

        self.rng = np.random.default_rng(seed)
        self.noises = {
            name: wfdb.rdrecord(data / "nstdb" / name, sampto=NOISE_SAMPLES).p_signal.T
            for name in ("em", "ma", "bw")
        }
        alarms, monitors, self.fibrillation = [], leads(listed("bidmc")), []
        for path in listed("cinc2015"):
            is_true = "True alarm" in wfdb.rdheader(path).comments
            for lead in leads_of(path) if path.name not in HELD_OUT_ALARMS else ():
                if is_true:
                    lead.label(ALARM_S - 10, ALARM_S, Label.HEART)
                    alarms.append(lead.cut(ALARM_S - EXCERPT_S, ALARM_S))
                if is_true or lead.is_pulse:  # a false alarm's ECG is too often damaged
                    monitors.append(lead)
        for name, spans in FIBRILLATION.items():
            values = cudb(data, name)
            lead = Source(values, CUDB_FS, np.full(len(values), Label.UNKNOWN, np.int8))
            for start, stop in spans:
                lead.label(start, stop, Label.FIBRILLATING)
                self.fibrillation.append(lead.cut(start, stop))
            alarms += [lead.cut(spans[0][0] - 30, spans[-1][1])] * 4
        rows = [row.split(",") for row in (data / "cinc2017/labels.csv").read_text().split()]
        acceptable = leads([path for path, good in judged(data, held_out=False) if good])
        for lead in acceptable:
            lead.labels[:] = Label.ACCEPTED
        self.groups = [
            (0.23, leads(listed("mitdb"))),
            (0.18, leads(listed("qtdb"))),
            (0.1, leads(listed("ludb"))),
            (0.11, acceptable),
            (0.05, [handheld(data, name) for name, kind in rows[::2] if kind != "~"]),
            (0.1, [lead for lead in monitors if not lead.is_pulse]),
            (0.15, [lead for lead in monitors if lead.is_pulse]),
            (0.08, alarms),
        ]

    def one(self) -> tuple[Array32, Indices]:
        """The cues and the label of each frame of a new example."""
        rng = self.rng
        group = self.groups[rng.choice(len(self.groups), p=[p for p, _ in self.groups])][1]
        source = group[rng.integers(len(group))]
        start = rng.uniform(0, max(len(source.values) / source.fs - EXCERPT_S, 0))
        source = source.cut(start, start + EXCERPT_S)
        fs, pulse = source.fs * self._between(0.75, 1.4), source.is_pulse
        x, labels = interpolate_linear(source.values), source.labels.copy()
        size, block = len(x), round(2 * fs)
        height = np.median(np.ptp(x[: size // block * block].reshape(-1, block), axis=1))
        x = (x - np.median(x)) / (height or 1) * (1 if pulse else rng.choice([-1, 1]))
        if rng.random() < 0.3:
            x *= np.exp(rng.uniform(0, 0.4) * np.tanh(self._recorded("bw", size, 4 * fs)))
        if rng.random() < 0.05:
            x = np.minimum(x, np.quantile(x, rng.uniform(0.9, 0.99)))
        at = round(rng.uniform(-2, 10) * fs)
        while at < size - fs:
            seconds = self._between(0.7, 5) if rng.random() < 0.85 else self._between(5, 40)
            part = slice(max(at, 0), min(max(at, 0) + round(seconds * fs), size))
            self._event(x, labels, part, fs, pulse)
            at = part.stop + round(rng.uniform(2, 18) * fs)
        if rng.random() < 0.05:
            x, labels[:] = self._dead(size, fs, pulse), Label.LEAD_OFF
        for name, loudest in BEARABLE.items():
            if rng.random() < 0.12:
                x += self._noise(name, size, fs) * self._between(loudest / 8, loudest)
        x[np.isnan(source.values)] = np.nan
        for first in rng.integers(size, size=rng.choice([0, 0, 0, 2, 6])):
            x[first : first + round(self._between(0.02, 4) * fs)] = np.nan
        cues = cues_of(x, fs, pulse)[0]
        frames = labels.take(((np.arange(len(cues)) + 0.5) * FRAME_S * fs).astype(int), mode="clip")
        return cues, np.where(cues[:, -2] > 0, frames, Label.UNKNOWN)

    def _event(self, x: Array, labels: np.ndarray, part: slice, fs: float, pulse: bool) -> None:
        rng, size = self.rng, part.stop - part.start
        ramp = np.minimum(np.arange(size), np.arange(size)[::-1]) / fs
        fade = np.minimum(ramp / self._between(0.01, 0.2), 1)
        choice, label = rng.random(), Label.ARTEFACT
        if choice < 0.04:  # beats of another size
            x[part] *= 1 + fade * (self._between(0.15, 3) - 1)
            return
        if choice < 0.17:
            x[part] += self._burst(size, fs, pulse) * self._between(0.04, 0.17) * fade
            labels[part][labels[part] == Label.PRESUMED] = Label.HEART
            return
        if choice < 0.62:
            if (labels[part] == Label.FIBRILLATING).any():
                return
            loudness = self._between(0.28, 1.1) if rng.random() < 0.8 else self._between(1, 50)
            burst = self._burst(size, fs, pulse) * loudness * (fade if rng.random() < 0.4 else 1)
            x[part] += burst
            if rng.random() < 0.1:
                x[part] = x[part].clip(*np.array([-1, 1]) * max(loudness, 1))
            labels[part] = label
            return
        if choice < 0.73:
            label, new = Label.LEAD_OFF, self._dead(size, fs, pulse) * self._between(0.07, 3)
        elif choice < 0.81 or pulse:
            label, new = Label.PAUSE, self._pause(size, fs, pulse)
        else:
            label, new = Label.FIBRILLATING, self._ventricular(size, fs) * self._between(0.07, 0.9)
        level = np.median(x[max(part.start - round(fs), 0) : part.stop + round(fs)])
        x[part] += fade * (level + new - x[part])
        labels[part] = label

    def _burst(self, size: int, fs: float, pulse: bool) -> Array:
        names, shares = ["em", "ma", "white", "coloured", "jolts"], [0.38, 0.34, 0.08, 0.1, 0.1]
        slowed = fs * (self._between(1, 3) if pulse else 1)
        noise = self._noise(self.rng.choice(names, p=shares), size, slowed)
        if self.rng.random() < 0.7:
            noise = noise - np.linspace(noise[0], noise[-1], size)
        return _standard(noise, centred=False)

    def _dead(self, size: int, fs: float, pulse: bool) -> Array:
        names = self.rng.choice(["em", "ma", "bw", "white", "coloured", "hum", "hum", "jolts"], 3)
        parts = [self._noise(name, size, fs) * self._between(0.03, 1) for name in names]
        return _standard(np.sum(parts[: self.rng.integers(1, 4)], 0))

    def _pause(self, size: int, fs: float, pulse: bool) -> Array:
        rng, time = self.rng, np.arange(size) / fs
        quiet = self._noise("bw", size, fs) * self._between(0.002, 0.04)
        quiet += self._noise(rng.choice(["ma", "white"]), size, fs) * self._between(0.001, 0.028)
        if not pulse and rng.random() < 0.4:  # the atria go on beating
            period = rng.uniform(0.5, 1.1)
            p_waves = np.exp(-(((time % period - period / 2) / rng.uniform(0.025, 0.045)) ** 2))
            quiet += p_waves * rng.uniform(-0.1, 0.2)
        return quiet

    def _ventricular(self, size: int, fs: float) -> Array:
        """Real fibrillation, or a wide wave whose rate, size and shape drift."""
        rng = self.rng
        if rng.random() < 0.65:
            source = self.fibrillation[rng.integers(len(self.fibrillation))]
            return self._stretch(interpolate_linear(source.values), CUDB_FS, size, fs, (0.6, 1.3))

        def drift(every_s: float) -> Array:
            knots = rng.standard_normal(int(size / fs / every_s) + 2)
            return np.interp(np.arange(size) / fs / every_s, np.arange(len(knots)), knots)

        unrest = rng.uniform(0, 1)
        phase = np.cumsum(self._between(2.2, 7) * np.exp(0.15 * unrest * drift(0.4))) / fs
        wave = sum(
            rng.uniform(0, 1) ** (n > 1)
            / n**1.3
            * np.cos(2 * np.pi * (n * phase + rng.random()) + unrest * drift(1.0) * (n > 1))
            for n in range(1, 5)
        )
        return _standard(wave * np.exp(0.5 * unrest * drift(0.8)))

    def _noise(self, name: str, size: int, fs: float) -> Array:
        rng = self.rng
        if name in self.noises:
            return self._recorded(name, size, fs)
        white = rng.standard_normal(size)
        if name == "hum":
            return np.sin(2 * np.pi * rng.choice([50, 60]) * np.arange(size) / fs) + 0.02 * white
        if name == "white":
            return white
        if name == "jolts":
            white *= (rng.random(size) < self._between(2, 8) / fs) + 0.003
        memory = np.exp(-1 / (fs * self._between(0.01 if name == "coloured" else 0.1, 1)))
        return _standard(lfilter([1], [1, -memory], white))

    def _recorded(self, name: str, size: int, fs: float) -> Array:
        noise = self.noises[name][self.rng.integers(2)]
        return self._stretch(noise, NOISE_FS, size, fs, (0.75, 1.3))

    def _stretch(
        self, values: Array, own_fs: float, size: int, fs: float, speeds: tuple[float, float]
    ) -> Array:
        places = np.arange(size) * own_fs / fs * self._between(*speeds)
        places = (places + self.rng.uniform(0, max(len(values) - places[-1] - 2, 0))) % (
            len(values) - 1
        )
        whole = places.astype(int)
        read = values[whole] + (places - whole) * (values[whole + 1] - values[whole])
        return _standard(read) * self.rng.choice([-1, 1])

    def _between(self, low: float, high: float) -> float:
        return float(np.exp(self.rng.uniform(np.log(low), np.log(high))))


def _standard(values: Array, centred: bool = True) -> Array:
    return (values - centred * values.mean()) / (values.std() or 1)
