"""Scoring a beat finder against reference beats, in clean and in spoiled signal."""

import re
import time
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from numpy.random import Generator

from reservoir_ebm.core.arrays import Array, Indices, Mask
from reservoir_ebm.core.gaps import MAX_FS
from reservoir_ebm.core.resampling import interpolate_linear
from reservoir_ebm.core.running import running_median
from reservoir_ebm.core.spans import covered, mask_of, nearest
from reservoir_ebm.datasets import Noise, Segment, faults
from reservoir_ebm.errors import InputError
from reservoir_ebm.evaluation.ectopy import NORMAL, Labelled
from reservoir_ebm.evaluation.fillers import Method, model
from reservoir_ebm.signals.ecg.beats import find_beats
from reservoir_ebm.signals.kind import usual_range

CONDITIONS = ("clean", "noise-6", "noise-0", "bursts", "hum", "rate-100", "speed-3", "speed-7")
BEAT_S, INTERVAL_S = {False: 0.075, True: 0.15}, {False: 0.03, True: 0.05}  # for ECG and pulses
LAGS_S = np.arange(-1, 1.5, 0.01)
EDGE_S, BURSTS_APART_S, BURST_S, LOUDNESS = 1.0, 15.0, (1, 4), (0.3, 1.0)
PEER_TOLERANCE, PEER_AROUND = 0.2, 5  # a peer's interval counts if it is this near to the median

Finder = Callable[[Segment], tuple[Array, Mask]]  # the beats' times, and which end an `nn` interval


@dataclass(frozen=True)
class Reference:
    """One lead, with its true beats in seconds. Only those in the `scored` spans count."""

    segment: Segment
    times: Array
    normal: Mask
    scored: Array
    speed: float = 1.0

    @classmethod
    def of(cls, segment: Segment, path: Path) -> "Reference":
        """A record that has no labels takes its beats from its ECG, and calls them all normal."""
        if path.with_suffix(".atr").exists():
            record = Labelled.of(segment, path)
            beats, normal = record.beats, np.isin(record.codes, list(NORMAL))
        elif segment.kind.is_pulse and "ecg" in segment.kinds:
            beats = find_beats(segment.leads[:, segment.kinds.index("ecg")], segment.fs)
            normal = np.ones(len(beats), bool)
        else:
            raise InputError(f"{path} has no beat labels (.atr), and is no pulse beside an ECG")
        whole = replace(segment.of_leads([0]), leads=interpolate_linear(segment.signal)[:, None])
        return cls(
            whole, beats / segment.fs, normal, np.array([[EDGE_S, segment.seconds - EDGE_S]])
        )

    def spoiled(self, condition: str, noises: Sequence[Noise], rng: Generator) -> "Reference":
        """`noises` are electrode motion and muscle."""
        parsed = re.fullmatch(r"clean|bursts|hum|(noise|rate|speed)-(\d+\.?\d*)", condition)
        if not parsed:
            raise InputError(f"{condition} is no condition; they are like {', '.join(CONDITIONS)}")
        segment, signal, fs = self.segment, self.segment.signal, self.segment.fs
        name, amount = parsed[1] or condition, float(parsed[2] or 0)
        if name in ("noise", "bursts") and not noises:
            raise InputError(f"{condition} needs --noise, the folder of PhysioNet's nstdb")
        if name == "rate":
            return replace(self, segment=segment.resampled(amount))
        if name == "speed":
            slow = segment.resampled(min(fs, MAX_FS / amount))
            fast = replace(slow, fs=slow.fs * amount)
            return Reference(fast, self.times / amount, self.normal, self.scored / amount, amount)
        scored, height = self.scored, usual_range(signal, fs)
        if name == "hum":
            mains = rng.choice(faults.MAINS_HZ) * np.arange(len(signal)) / fs
            signal = signal + height / 2 * np.sin(2 * np.pi * mains)
        elif name == "noise":  # so many decibels below a sine that is as tall as a beat
            loudness = height / np.sqrt(8) * 10 ** (-amount / 20)
            signal = signal + loudness * noises[0].drawn(len(signal), fs, "test", rng)
        elif name == "bursts":
            starts = np.arange(
                BURSTS_APART_S, segment.seconds - BURST_S[1] - EDGE_S, BURSTS_APART_S
            )
            scored = np.c_[starts, starts + rng.uniform(*BURST_S, len(starts))]
            for burst in np.rint(scored * fs).astype(np.int64):
                noise = noises[int(rng.integers(len(noises)))].drawn(len(signal), fs, "test", rng)
                loudness = height * rng.uniform(*LOUDNESS)
                signal = faults.with_bursts(signal, mask_of(burst, len(signal)), loudness, noise)
        return replace(self, segment=replace(segment, leads=signal[:, None]), scored=scored)

    def counts(self, found: Array, nn: Mask) -> Counter[str]:
        is_pulse, true = self.segment.kind.is_pulse, self.times
        if is_pulse and len(found):  # which lags its ECG by a time that is not known
            misses = np.abs(nearest(found, true + LAGS_S[:, None]) - true - LAGS_S[:, None])
            found = found - LAGS_S[np.minimum(misses, BEAT_S[True]).mean(1).argmin()]
        partners = _partners(found, true, BEAT_S[is_pulse] / self.speed)
        counted, wanted = covered(self.scored, found), covered(self.scored, true)
        slips = np.abs(np.diff(found - true[partners], prepend=np.inf))
        right = (partners > 0) & (np.diff(partners, prepend=0) == 1) & nn & counted
        right &= slips <= INTERVAL_S[is_pulse] / self.speed
        true_nn = wanted & self.normal & np.r_[False, self.normal[:-1]]
        masks = {
            "true": wanted,
            "hits": wanted[partners[partners >= 0]],
            "extra": counted & (partners < 0),
            "nn": nn & counted,
            "right": right,
            "normal": right & true_nn[partners],
            "true_nn": true_nn,
        }
        return Counter({name: int(mask.sum()) for name, mask in masks.items()})


def finder(method: Method) -> Finder:
    """A model, or the peer `sleepecg` or `neurokit2`."""
    if method in PEERS:
        return lambda segment: _with_usual_intervals(PEERS[str(method)](segment) / segment.fs)
    imputer = model(method)

    def ours(segment: Segment) -> tuple[Array, Mask]:
        beats = imputer.find_beats(segment.signal, segment.fs, kinds=segment.kind.name)
        return beats["time_s"].to_numpy(), beats["nn"].to_numpy()

    return ours


def beat_metrics(find: Finder, references: Sequence[Reference]) -> dict[str, float]:
    began = time.process_time()
    total = sum((case.counts(*find(case.segment)) for case in references), Counter[str]())
    seconds = sum(case.segment.seconds for case in references)
    return {
        "f1": 2 * total["hits"] / max(total["hits"] + total["extra"] + total["true"], 1),
        "nn_right": total["right"] / total["nn"] if total["nn"] else np.nan,
        "nn_normal": total["normal"] / total["right"] if total["right"] else np.nan,
        "nn_kept": total["normal"] / max(total["true_nn"], 1),
        "nn_share": total["nn"] / max(total["true"], 1),
        "x_realtime": seconds / (time.process_time() - began),
    }


def _partners(found: Array, true: Array, tolerance: float) -> Indices:
    """For each found beat, the true one that is nearest to it as it is to that one; or -1."""
    if not len(found) or not len(true):
        return np.full(len(found), -1)
    closest = nearest(true, found)
    mutual = (nearest(found, closest) == found) & (np.abs(closest - found) <= tolerance)
    return np.where(mutual, true.searchsorted(closest), -1)


def _with_usual_intervals(times: Array) -> tuple[Array, Mask]:
    intervals = np.diff(times, prepend=np.nan)
    return times, np.abs(intervals / running_median(intervals, PEER_AROUND) - 1) <= PEER_TOLERANCE


def _neurokit(segment: Segment) -> Indices:
    try:
        import neurokit2
    except ImportError as error:
        raise InputError("scoring neurokit2 needs it installed: pip install neurokit2") from error
    kind, peaks = ("ppg", "PPG_Peaks") if segment.kind.is_pulse else ("ecg", "ECG_R_Peaks")
    cleaned = getattr(neurokit2, f"{kind}_clean")(segment.signal, segment.fs)
    return np.array(getattr(neurokit2, f"{kind}_findpeaks")(cleaned, segment.fs)[peaks], np.int64)


PEERS: dict[str, Callable[[Segment], Indices]] = {
    "sleepecg": lambda segment: find_beats(segment.signal, segment.fs),
    "neurokit2": _neurokit,
}
