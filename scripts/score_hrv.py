"""Score HRV on five-minute excerpts, or fit its calibration. docs/hrv.md has the figures.

python scripts/score_hrv.py LISTING... NSTDB [--held-out] [--fit]

A record with cardiologists' labels is scored on its first lead, and as a strap's list of beats. A
record with a pulse is scored on that, against its ECG. Signals lose 10-15% to gaps and to bursts of
recorded noise. NeuroKit2 is scored beside them, if it is installed.
"""

import argparse
import json
import warnings
from collections import defaultdict
from collections.abc import Iterator
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import wfdb
from numpy.random import Generator
from scipy.optimize import minimize
from scipy.signal import resample_poly
from scipy.special import expit

import reservoir_ebm
from reservoir_ebm.analysis.beats import Beats, Source
from reservoir_ebm.analysis.calibration import JUDGED, STORED, Calibration, predictors, room
from reservoir_ebm.analysis.figures import FIGURES, OFFSETS, SIGNS, Estimate
from reservoir_ebm.analysis.hrv import ENDS, FIBRILLATING, rows_of
from reservoir_ebm.core.arrays import Array, Mask
from reservoir_ebm.core.resampling import interpolate_linear
from reservoir_ebm.core.spans import nearest
from reservoir_ebm.recordings.beat_lists import read_beat_list
from reservoir_ebm.recordings.events import Event
from reservoir_ebm.signals.kind import usual_range
from reservoir_ebm.signals.kinds import kind_of

EXCERPT_S, SHORTEST_S = 300, 200
LOST, LENGTHS_S, LOUDNESS = (0.1, 0.15), (0.5, 4.0), (0.3, 1.0)
ANY_LOST, ANY_LENGTHS_S = (0.0, 0.35), ((0.2, 1.5), (0.5, 15.0))  # the fit sees more damage,
FIT_WINDOWS = ((0, 300), (0, 120), (200, 260), (270, 300))  # and of length
STEADY_LOUDNESS = 0.03, 0.3
QRS_HALF_S = 0.05
NOISE_FS, TRAINING_NOISE = 360, 432_000
SOUND_ECG = 0.95  # the share that is measured, of one that a pulse is held against
# The fit asks for more than is promised, since the detector has seen most of its patients.
HELD, RIGHT, FOLDS = 0.96, 0.955, 7
MOST_RISK = 0.1  # of any row that is `reliable`
SHRINK = 1e-4  # of the log weights towards their mean, so that no sign counts for nothing
RIDGE = 3.0
HEAVIEST = 4.0  # more would be fitted to a few patients
PLAUSIBLE_S, PLAUSIBLE_CHANGE = (0.3, 2.0), 0.1  # served the peer best on training records
MODEL = reservoir_ebm.load()


class Case(NamedTuple):
    record: str
    source: Source
    given: Array  # a signal, or for a list the times of beats
    fs: float
    truth: Beats
    seconds: float
    fibrillates: bool


def cases(records: list[Path], nstdb: Path, held_out: bool, varied: bool) -> Iterator[Case]:
    part = slice(TRAINING_NOISE, None) if held_out else slice(TRAINING_NOISE)
    noises = [wfdb.rdrecord(nstdb / name).p_signal[part, 0] for name in ("em", "ma")]
    rng, others = np.random.default_rng(0), np.random.default_rng(1)
    for path in records:
        record = wfdb.rdrecord(path)
        fs, kinds = record.fs, [kind_of(name.strip(", ")) for name in record.sig_name]
        is_labelled, is_pulse = Path(f"{path}.atr").exists(), "ppg" in kinds
        if not (is_labelled or (is_pulse and "ecg" in kinds)):
            continue
        signal = record.p_signal[:, kinds.index("ppg") if is_pulse else 0]
        if is_labelled:
            table = pd.DataFrame(read_beat_list(Path(f"{path}.atr")).columns)
            table["p_af"] = fibrillating(path, table["time_s"].to_numpy())
        else:
            table = MODEL.find_beats(record.p_signal[:, kinds.index("ecg")], fs)
        for start in range(0, len(signal) // fs - SHORTEST_S, EXCERPT_S):
            excerpt = signal[start * fs : (start + EXCERPT_S) * fs]
            seconds, shifted = len(excerpt) / fs, table.assign(time_s=table["time_s"] - start)
            truth = Beats.of(shifted[shifted["time_s"].between(0, seconds)])
            if (
                truth.seen.sum() < SOUND_ECG * len(truth.seen)
                or np.nansum(truth.intervals) < SOUND_ECG * seconds
            ):
                continue
            facts = fs, truth, seconds, bool(np.mean(truth.atrial_fibrillation) >= FIBRILLATING)
            versions = [damaged(excerpt, fs, noises, rng, LOST, LENGTHS_S)]
            if varied:
                lengths_s = ANY_LENGTHS_S[rng.integers(len(ANY_LENGTHS_S))]
                versions += [excerpt, damaged(excerpt, fs, noises, rng, ANY_LOST, lengths_s)]
                versions += [
                    noisy(excerpt, fs, noises, truth.times, others)
                    for _ in range(2 * (not is_pulse))
                ]
            for version in versions:
                yield Case(path.name, "pulse" if is_pulse else "ecg", version, *facts)
            if not is_pulse:
                yield Case(path.name, "list", as_listed(truth.times, others), *facts)


def fibrillating(path: Path, times: Array) -> Array:
    """1 for each beat that the labels put in atrial fibrillation."""
    labels = wfdb.rdann(str(path), "atr")
    changes = [n for n, note in enumerate(labels.aux_note) if note.startswith("(")]
    states = np.array([0, *(labels.aux_note[n].startswith("(AFIB") for n in changes)], np.float64)
    return states[np.searchsorted(labels.sample[changes] / labels.fs, times)]


def noisy(signal: Array, fs: int, noises: list[Array], beats: Array, rng: Generator) -> Array:
    """With noise throughout, or with a share of the QRS complexes garbled."""
    height, places = usual_range(np.nan_to_num(signal), fs), np.arange(len(signal)) / fs
    if rng.random() < 0.5:
        track, size = noises[rng.integers(2)], EXCERPT_S * NOISE_FS
        noise = track[rng.integers(len(track) - size) :][:size]
        noise = resample_poly(noise, fs, NOISE_FS)[: len(signal)]
        return signal + rng.uniform(*STEADY_LOUDNESS) * height / float(noise.std()) * noise
    garbled = np.r_[-np.inf, beats[rng.random(len(beats)) < 2 * rng.random()]]
    inside = np.abs(places - nearest(garbled, places)) < QRS_HALF_S
    under = signal if rng.random() < 0.5 else np.nanmedian(signal)
    return np.where(
        inside, under + rng.uniform(0, height) * rng.uniform(-1, 1, len(signal)), signal
    )


def damaged(
    signal: Array,
    fs: int,
    noises: list[Array],
    rng: Generator,
    lost: tuple[float, float],
    lengths_s: tuple[float, float],
) -> Array:
    count = round(0.75 * EXCERPT_S / np.mean(lengths_s))
    signal, seconds, lengths = signal.copy(), len(signal) / fs, rng.uniform(*lengths_s, count)
    lengths = lengths[np.cumsum(lengths) < rng.uniform(*lost) * seconds + np.mean(lengths_s) / 2]
    rests = rng.dirichlet(np.ones(len(lengths) + 1))[:-1] * (seconds - lengths.sum())
    height = usual_range(np.nan_to_num(signal), fs)
    for stop, length in zip(np.cumsum(rests + lengths), lengths, strict=True):
        part, at = signal[round((stop - length) * fs) : round(stop * fs)], rng.integers(210_000)
        noise = noises[rng.integers(2)][at : at + round(lengths_s[1] + 1) * NOISE_FS]
        noise = resample_poly(noise, fs, NOISE_FS, padtype="line")[: len(part)]
        noise = noise - np.linspace(noise[0], noise[-1], len(noise))
        loudness = rng.uniform(*LOUDNESS) if rng.random() < 0.5 else np.nan
        part += noise / noise.std() * loudness * height
    return signal


def as_listed(times: Array, rng: Generator) -> Array:
    """Half the lists are whole. In the others up to 5% of the beats are missed, and 2% added."""
    missed, added = rng.random(2) * [0.05, 0.02] * (rng.random() < 0.5)
    extra = rng.uniform(times[0], times[-1], rng.binomial(len(times), added))
    return np.sort(np.r_[times[rng.random(len(times)) > missed], extra])


def beats_of(case: Case) -> Beats:
    if case.source == "list":
        return Beats.of(case.given)
    kind = "ppg" if case.source == "pulse" else "ecg"
    return Beats.of(MODEL.find_beats(case.given, case.fs, kind))


def peer(case: Case) -> Array:
    """From NeuroKit2's beats, less the intervals at a gap or beside an implausible one."""
    import neurokit2 as nk

    clean, peaks = (
        (nk.ppg_clean, nk.ppg_peaks) if case.source == "pulse" else (nk.ecg_clean, nk.ecg_peaks)
    )
    found = peaks(clean(interpolate_linear(case.given), case.fs), case.fs)[1]
    beats = next(np.asarray(places) for name, places in found.items() if name.endswith("_Peaks"))
    intervals = np.diff(beats, prepend=np.nan) / case.fs
    gaps = np.diff(np.isnan(case.given).cumsum()[beats], prepend=0)
    usual = pd.Series(intervals).rolling(11, center=True, min_periods=1).median().to_numpy()
    kept = (gaps == 0) & (intervals > PLAUSIBLE_S[0]) & (intervals < PLAUSIBLE_S[1])
    kept &= np.abs(intervals / usual - 1) < PLAUSIBLE_CHANGE
    kept &= np.roll(kept, 1) & np.roll(kept, -1)
    table = {"time_s": beats / case.fs, "rr_ms": np.where(gaps, np.nan, 1000 * intervals)}
    labelled = pd.DataFrame(table).assign(p_normal=1, p_interval=kept, p_af=0)
    return Estimate.of(Beats.of(labelled), 0, case.seconds).values


def errors(values: Array, truths: Array) -> Array:
    """In percent, but for pNN50 in points."""
    return np.abs(values - truths) / _scales(truths)


def _scales(truths: Array) -> Array:
    return np.where(np.array(FIGURES) == "pnn50_percent", 1, truths / 100)


def report(found: list[tuple[Case, Beats]], peers: list[Array]) -> None:
    rows = pd.DataFrame(rows_of(beats, None, [Event(0, case.seconds)])[0] for case, beats in found)
    truths = np.array([Estimate.of(case.truth, 0, case.seconds).values for case, _ in found])
    values, lower, upper = (rows[[name + end for name in FIGURES]].to_numpy() for end in ENDS)
    both = ~np.isnan(values + truths)
    table = {
        "given": both.sum(0),
        "of": np.isfinite(truths).sum(0),
        "median error": np.nanmedian(errors(values, truths), 0),
        "median interval ±": np.nanmedian((upper - lower) / _scales(truths), 0) / 2,
        "holds %": 100 * ((lower <= truths) & (truths <= upper)).sum(0) / both.sum(0),
    }
    if peers:
        table["NeuroKit2"] = np.nanmedian(
            np.where(both, errors(np.array(peers), truths), np.nan), 0
        )
    print(pd.DataFrame(table, FIGURES).round(2).to_string())
    reliable, right = rows["verdict"] == "reliable", ~is_off(values, truths).any(1)
    fibrillates = np.array([case.fibrillates for case, _ in found])
    named = rows["reason"].str.contains("atrial")
    print(
        f"reliable: {reliable[~fibrillates].sum()} of {(~fibrillates).sum()} without atrial "
        f"fibrillation, and {reliable[fibrillates].sum()} of {fibrillates.sum()} with it; "
        f"{reliable[np.asarray(right)].sum()} of those are right\natrial fibrillation is named in "
        f"{named[fibrillates].sum()} with it, and {named[~fibrillates].sum()} without\n"
    )


class Windows(NamedTuple):
    """A row for each of the `FIT_WINDOWS` of each excerpt."""

    values: Array
    signs: Array
    truths: Array
    organised: Mask
    records: Array

    @classmethod
    def of(cls, found: list[tuple[Case, Beats]]) -> "Windows":
        truths: dict[tuple[int, tuple[int, int]], Array] = {}
        rows = []
        for case, beats in found:
            for window in (window for window in FIT_WINDOWS if window[0] < case.seconds):
                if (key := (id(case.truth), window)) not in truths:
                    truths[key] = Estimate.of(case.truth, *window).values
                ours = Estimate.of(beats, *window)
                rows.append(
                    (ours.values, ours.signs, truths[key], not case.fibrillates, case.record)
                )
        return cls(*map(np.array, zip(*rows, strict=True)))


def fitted(windows: Windows) -> dict[str, object]:
    """The risk that is `allowed` is set on patients that were left out, a fold at a time."""
    values, signs, truths, organised, records = windows
    misses = np.log((truths + OFFSETS) / (values + OFFSETS))
    weights = np.array(
        [
            [_weights(side * misses[:, n], signs[:, n]) for n in range(len(FIGURES))]
            for side in (-1, 1)
        ]
    )
    wrong, given = (
        is_off(values, truths),
        organised & ~np.isnan((values + truths)[:, JUDGED].sum(1)),
    )
    known = predictors(values, signs)
    folds, risks = np.unique(records, return_inverse=True)[1] % FOLDS, np.zeros(len(values))

    def slopes_on(rows: Mask) -> Array:
        return np.array([_slopes(wrong[rows, n], known[rows, n]) for n in range(len(JUDGED))])

    for fold in (folds == number for number in range(FOLDS)):
        unseen = Calibration(weights, slopes_on(given & ~fold), 0)
        risks[fold] = unseen.risks(values[fold], signs[fold]).sum(1)
    slopes, risks = slopes_on(given), risks[given]
    order = risks.argsort()
    right = np.cumsum(~wrong[given].any(1)[order]) / np.arange(1, len(order) + 1)
    allowed = risks[order][right >= RIGHT].max(initial=0).clip(max=MOST_RISK)
    by_figure = dict(zip(FIGURES, weights.swapaxes(0, 1).round(4).tolist(), strict=True))
    return {"allowed": round(float(allowed), 4), "slopes": slopes.round(3).tolist(), **by_figure}


def is_off(values: Array, truths: Array) -> Mask:
    """(rows, 2): the rate and RMSSD are further from the truth than `reliable` allows."""
    return ~(np.abs(values - truths)[:, JUDGED] <= room(truths) * truths[:, JUDGED])


def _slopes(wrong: Mask, known: Array) -> Array:
    """Logistic regression with a ridge, in which no sign can lower the risk."""
    ridge = RIDGE * (np.arange(known.shape[1]) > 0)

    def loss(slopes: Array) -> tuple[float, Array]:
        logits = known @ slopes
        total = np.sum(np.logaddexp(0, logits) - wrong * logits) + ridge @ slopes**2
        return float(total), (expit(logits) - wrong) @ known + 2 * ridge * slopes

    bounds = [(None, None)] + [(0, None)] * len(SIGNS)
    slopes: Array = minimize(loss, np.zeros(len(ridge)), jac=True, bounds=bounds).x
    return slopes


def _weights(misses: Array, signs: Array) -> Array:
    """Quantile regression on the log of the reach, so that small and large errors weigh alike."""
    logs, signs = np.log(misses[~np.isnan(misses)].clip(1e-9)), signs[~np.isnan(misses)]
    scales = np.sqrt(np.mean(signs**2, 0)) + 1e-6
    squares, softness = (signs / scales) ** 2, 0.05

    def loss(log_weights: Array) -> tuple[float, Array]:
        parts = squares * np.exp(2 * log_weights)
        reach = np.log(parts.sum(1)) / 2
        beyond = (logs - reach) / softness
        total = (1 - HELD) / 2 * reach + softness * np.logaddexp(0, beyond)
        slopes = (1 - HELD) / 2 - (1 + np.tanh(beyond / 2)) / 2
        gradient = slopes @ (parts / parts.sum(1, keepdims=True)) / len(logs)
        apart = log_weights - log_weights.mean()
        return float(total.mean() + SHRINK * apart @ apart), gradient + 2 * SHRINK * apart

    most = np.log(HEAVIEST * scales)
    start = np.minimum(np.quantile(logs, 0.9).clip(-7) - 1, most)
    bounds = np.c_[[-8.0] + [-20.0] * (len(SIGNS) - 1), most]
    weights: Array = np.exp(minimize(loss, start, jac=True, bounds=bounds).x) / scales
    return np.where(scales > 1e-5, weights, 0)


def store(calibrations: dict[str, dict[str, object]]) -> None:
    """A line for each figure."""
    stored = json.loads(STORED.read_text("utf-8")) | calibrations
    blocks = (
        f' "{source}": {{\n' + ",\n".join(f'  "{k}": {json.dumps(v)}' for k, v in entries.items())
        for source, entries in stored.items()
    )
    STORED.write_text("{\n" + "\n },\n".join(blocks) + "\n }\n}\n", "utf-8")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("listings", type=Path, nargs="+")
    parser.add_argument("nstdb", type=Path)
    parser.add_argument("--held-out", action="store_true", help="use the noise's last third")
    parser.add_argument("--fit", action="store_true", help=f"rewrite {STORED.name}")
    args = parser.parse_args()
    warnings.simplefilter("ignore")  # of figures that no excerpt gives, and the peer's
    records = [path.parent / name for path in args.listings for name in path.read_text().split()]
    found: dict[str, list[tuple[Case, Beats]]] = defaultdict(list)
    peers: dict[str, list[Array]] = defaultdict(list)
    for case in cases(records, args.nstdb, args.held_out, args.fit):
        found[case.source].append((case._replace(given=np.empty(0)), beats_of(case)))
        if find_spec("neurokit2") and not args.fit and case.source != "list":
            peers[case.source].append(peer(case))
    if args.fit:
        store({source: fitted(Windows.of(some)) for source, some in found.items()})
    for source, some in found.items():
        print(source)
        report(some, peers[source])


if __name__ == "__main__":
    main()
