"""Score `result.hrv()` against cardiologists' beat labels. docs/hrv.md has the figures.

python scripts/score_hrv.py LISTING NSTDB [--held-out] [--fit]

Five-minute excerpts of each record's first lead lose 10-15% to gaps and to bursts of recorded
noise. NeuroKit2 is scored beside it, if it is installed.
"""

import argparse
from collections.abc import Iterator
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pandas as pd
import wfdb
from scipy.signal import resample_poly

import reservoir_ebm
from reservoir_ebm.analysis.figures import in_frequency, in_time
from reservoir_ebm.analysis.hrv import FIGURES, LEAST, OFFSETS, WIDER
from reservoir_ebm.core.arrays import Array
from reservoir_ebm.core.resampling import interpolate_linear
from reservoir_ebm.evaluation.ectopy import BEAT_CODES, NORMAL

EXCERPT_S, STARTS_S = 300, (0, 300, 600, 900, 1200, 1500)
LOST, LENGTHS_S, LOUDNESS = (0.1, 0.15), (0.5, 4.0), (0.3, 1.0)
NOISE_FS, TRAINING_NOISE = 360, 432_000


def cases(listing: Path, nstdb: Path, held_out: bool) -> Iterator[tuple[Array, float, Array]]:
    """A damaged excerpt, its rate, and the figures of the labelled beats."""
    part = slice(TRAINING_NOISE, None) if held_out else slice(TRAINING_NOISE)
    noises = [wfdb.rdrecord(nstdb / name).p_signal[part, 0] for name in ("em", "ma")]
    rng = np.random.default_rng(0)
    for name in listing.read_text().split():
        record = wfdb.rdrecord(listing.parent / name, channels=[0])
        labels, fs = wfdb.rdann(str(listing.parent / name), "atr"), record.fs
        is_beat = np.isin(labels.symbol, list(BEAT_CODES))
        times = labels.sample[is_beat] / fs
        normal = np.isin(labels.symbol, list(NORMAL))[is_beat]
        intervals = np.where(normal & np.roll(normal, 1), np.diff(times, prepend=np.nan), np.nan)
        for start in STARTS_S:
            own = (times - intervals >= start) & (times < start + EXCERPT_S)
            inside = np.where(own, intervals, np.nan)
            truth = np.r_[in_time(inside), in_frequency(times, inside)]
            signal = record.p_signal[start * fs : (start + EXCERPT_S) * fs, 0]
            if len(signal) == EXCERPT_S * fs:
                yield damaged(signal, fs, noises, rng), fs, truth


def damaged(signal: Array, fs: int, noises: list[Array], rng: np.random.Generator) -> Array:
    signal, lengths = signal.copy(), rng.uniform(*LENGTHS_S, 100)
    lengths = lengths[np.cumsum(lengths) < rng.uniform(*LOST) * EXCERPT_S + np.mean(LENGTHS_S) / 2]
    rests = rng.dirichlet(np.ones(len(lengths) + 1))[:-1] * (EXCERPT_S - lengths.sum())
    height = np.median(np.ptp(signal.reshape(-1, 2 * fs), axis=1))
    for stop, length in zip(np.cumsum(rests + lengths), lengths, strict=True):
        part, at = signal[round((stop - length) * fs) : round(stop * fs)], rng.integers(210_000)
        noise = noises[rng.integers(2)][at : at + 5 * NOISE_FS]
        noise = resample_poly(noise, fs, NOISE_FS, padtype="line")[: len(part)]
        noise = noise - np.linspace(noise[0], noise[-1], len(noise))
        loudness = rng.uniform(*LOUDNESS) if rng.random() < 0.5 else np.nan
        part += noise / noise.std() * loudness * height
    return signal


def peer_rmssd(signal: Array, fs: float) -> float:
    """NeuroKit2's defaults with its Kubios correction, on straight lines across the gaps."""
    import neurokit2 as nk

    clean = nk.ecg_clean(interpolate_linear(signal), sampling_rate=fs)
    peaks = nk.ecg_peaks(clean, sampling_rate=fs, correct_artifacts=True)[1]["ECG_R_Peaks"]
    return float(in_time(np.diff(peaks) / fs)[FIGURES.index("rmssd_ms")])


def fitted(errors: Array, spreads: Array) -> tuple[float, float]:
    """The factor and the floor with the best interval score, of those that hold 90%."""
    wider, least = np.meshgrid(np.arange(1, 3.01, 0.1), np.geomspace(0.001, 1, 150))
    reach = np.hypot(wider[..., None] * spreads, least[..., None])
    scores = (reach + 10 * np.maximum(errors - reach, 0)).mean(-1)
    best = np.where((errors <= reach).mean(-1) >= 0.9, scores, np.inf).argmin()
    return float(wider.flat[best]), float(least.flat[best])


def report(table: pd.DataFrame, truths: Array, fit: bool) -> None:
    for index, name in enumerate(FIGURES):
        value, lower, upper = (table[name + end].to_numpy() for end in ("", "_lower", "_upper"))
        truth, offset = truths[:, index], OFFSETS[index]
        both = ~np.isnan(value + truth)
        value, lower, upper, truth = value[both], lower[both], upper[both], truth[both]
        scale, unit = (1, "points") if name == "pnn50_percent" else (truth / 100, "%")
        print(
            f"{name:15} {both.sum()} of {np.isfinite(truths[:, index]).sum()} excerpts: "
            f"median error {np.median(np.abs(value - truth) / scale):.2f} {unit}, "
            f"interval ±{np.median((upper - lower) / scale) / 2:.1f}, "
            f"holds {np.mean((lower <= truth) & (truth <= upper)):.0%}"
        )
        if fit:
            errors, reach = np.abs(np.log((np.array([truth, upper]) + offset) / (value + offset)))
            spreads = np.sqrt(np.maximum(reach**2 - LEAST[index] ** 2, 0)) / WIDER[index]
            print("  WIDER {:.1f}, LEAST {:.3f}".format(*fitted(errors, spreads)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("listing", type=Path)
    parser.add_argument("nstdb", type=Path)
    parser.add_argument("--held-out", action="store_true", help="use the noise's last third")
    parser.add_argument("--fit", action="store_true", help="print the intervals' constants")
    args = parser.parse_args()
    model, rows, truths, peers = reservoir_ebm.load(), [], [], []
    for signal, fs, truth in cases(args.listing, args.nstdb, args.held_out):
        rows.append(model.impute(signal, fs, fill_artefacts=True).hrv())
        truths.append(truth)
        if find_spec("neurokit2") and not args.fit:
            peers.append(peer_rmssd(signal, fs) / truth[FIGURES.index("rmssd_ms")])
    report(pd.concat(rows), np.array(truths), args.fit)
    if peers:
        print(f"NeuroKit2's rmssd_ms: median error {np.nanmedian(np.abs(np.add(peers, -1))):.1%}")


if __name__ == "__main__":
    main()
