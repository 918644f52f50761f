"""Score `find_damage` on sick hearts and on badly recorded ones. docs/beats.md has the figures.

python scripts/score_damage.py DATA [--held-out]
"""

import argparse
from collections.abc import Callable
from pathlib import Path

import numpy as np
import wfdb
from scipy.io import loadmat

import reservoir_ebm
from reservoir_ebm.core.arrays import Mask, Signal
from reservoir_ebm.evaluation import patients
from reservoir_ebm.evaluation.patients import ALARM_S, BUTPPG_FS, CUDB_FS, FIBRILLATION
from reservoir_ebm.signals.kinds import kind_of

LAST_S, UNUSABLE_SHARE = 6, 0.25
Finder = Callable[..., Mask]
MODEL = reservoir_ebm.load()


def by_model(signal: Signal, fs: float, kinds: list[str] | None = None) -> Mask:
    mask = np.zeros((len(signal), signal.size // len(signal)), bool)
    for span in MODEL.find_damage(signal, fs, kinds):
        mask[span.start : span.stop, span.lead] = True
    return mask


def by_loudness(signal: Signal, fs: float, kinds: list[str] | None = None) -> Mask:
    """The baseline: each second that is nearly flat, or far more restless than the lead's usual."""
    leads, size = np.nan_to_num(signal.reshape(len(signal), -1)), round(fs)
    seconds = leads[: len(leads) // size * size].reshape(-1, size, leads.shape[1])
    ranges = np.ptp(seconds, axis=1)
    unrest = np.median(np.abs(seconds - np.median(seconds, 1, keepdims=True)), 1)
    usual = np.median(ranges, 0)
    bad = (ranges <= 0.05 * usual) | (unrest > np.maximum(2.2 * np.median(unrest, 0), 0.08 * usual))
    by_sample: Mask = bad.take(np.arange(len(leads)) // size, 0, mode="clip")
    return by_sample


def alarms(flagged: Finder, data: Path, held_out: bool) -> None:
    shares = {}
    for path in sorted(each.with_suffix("") for each in (data / "cinc2015").glob("*.hea")):
        unseen = path.name in patients.ALARMS_TEST + patients.TESTING["cinc2015"]
        is_ventricular = path.name[0] in "vf" and "True alarm" in wfdb.rdheader(path).comments
        if unseen == held_out and is_ventricular:
            record = wfdb.rdrecord(path)
            last = slice(round((ALARM_S - LAST_S) * record.fs), round(ALARM_S * record.fs))
            kinds: list[str] = [kind_of(name) or "ecg" for name in record.sig_name]
            ecg = np.array(kinds) == "ecg"
            together = flagged(record.p_signal, record.fs, kinds)[last][:, ecg].mean()
            alone = [flagged(lead, record.fs)[last].mean() for lead in record.p_signal.T[ecg]]
            shares[path.name] = np.array([together, np.mean(alone)])
            print(f"  {path.name}: {shares[path.name].round(2)}")
    together, alone = np.mean(list(shares.values()), 0)
    print(f"{len(shares)} ventricular alarms: {together:.1%} flagged, {alone:.1%} lead by lead")


def fibrillation(flagged: Finder, data: Path, held_out: bool) -> None:
    for name, spans in FIBRILLATION.items():
        if (name in patients.CUDB_TEST) != held_out:
            continue
        counts = loadmat(data / "cudb" / f"{name}m.mat")["val"][0]
        mask = flagged(np.where(counts == np.iinfo(np.int16).min, np.nan, counts), CUDB_FS)
        inside = np.concatenate([mask[start * CUDB_FS : stop * CUDB_FS] for start, stop in spans])
        print(f"{name}: {inside.mean():.1%} of {len(inside) / CUDB_FS:.0f} s of fibrillation")


def quality(flagged: Finder, data: Path, held_out: bool) -> None:
    def unusable(records: list[tuple[Path, bool]]) -> tuple[np.ndarray, np.ndarray]:
        shares = [flagged(wfdb.rdrecord(path).p_signal, 500).mean(0) for path, _ in records]
        return (np.array(shares) > UNUSABLE_SHARE).sum(1), np.array([good for _, good in records])

    verdicts = patients.verdicts(data / "cinc2011").items()
    judged = [(data / "cinc2011" / name, word == "acceptable") for name, word in verdicts]
    counts, good = unusable(judged[::2])
    limit = max(range(1, 13), key=lambda limit: np.mean((counts < limit) == good))
    if held_out:
        counts, good = unusable(judged[1::2])
    agreed = (counts < limit) == good
    print(f"CinC 2011, unacceptable from {limit} leads: {agreed.sum()} of {len(good)} agree")


def pulses(flagged: Finder, data: Path, held_out: bool) -> None:
    validation, phones = patients.BEATS_VALIDATION, np.load(data / "butppg.npz")
    people = patients.BUTPPG_TEST if held_out else validation["butppg"]
    rows = np.isin(phones["person"].astype(str), people)
    shares = [flagged(1.0 * strip, BUTPPG_FS, ["ppg"]).mean() for strip in phones["ppg"][rows]]
    unusable, good = np.array(shares) > UNUSABLE_SHARE, phones["good"][rows]
    print(f"BUT PPG: {unusable[~good].mean():.1%} of {(~good).sum()} poor strips unusable")
    print(f"BUT PPG: {unusable[good].mean():.1%} of {good.sum()} good ones")
    names = patients.TESTING["bidmc"] if held_out else validation["bidmc"]
    fingers = [reservoir_ebm.read(data / "bidmc" / name, leads=["PLETH"]) for name in names]
    share = np.mean([flagged(finger.signal, finger.fs, ["ppg"]).mean() for finger in fingers])
    print(f"BIDMC: {share:.1%} of the finger pulses")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--held-out", action="store_true", help="score the records never fitted")
    args = parser.parse_args()
    for finder in (by_loudness, by_model):
        print(finder.__name__)
        for score in (alarms, fibrillation, quality, pulses):
            score(finder, args.data, args.held_out)
