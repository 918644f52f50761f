"""What the detector and the rhythm say of each gap, for calibration to judge its fill by."""

from collections.abc import Sequence

import numpy as np

from reservoir_ebm.beats.detector import STEP, BeatClass, State
from reservoir_ebm.beats.finder import BeatFinder
from reservoir_ebm.beats.tracking import Track
from reservoir_ebm.core.arrays import Array, Indices, Mask, Signal
from reservoir_ebm.core.ragged import Ragged
from reservoir_ebm.core.running import running_median, running_total
from reservoir_ebm.imputation.lead import Lead

NEAR, FAR = 4, 40  # beats on each side
BESIDE = 300  # frames on each side
PREMATURE = 0.12  # a change in log interval
FLOOR = 0.003


def signs_of(
    gaps: Indices, leads: Sequence[Lead], finder: BeatFinder, tracks: Sequence[Track]
) -> dict[str, Array]:
    """For gaps `start, stop, lead`. All are 0 in a lead that shows no heart."""
    signs: dict[str, Array] = {}
    for track in tracks:
        lags = finder.lags(track.evidence)
        own = np.flatnonzero(np.isin(gaps[:, 2], list(lags)))
        rows = (gaps[own, 2, None] == np.array(list(lags))).argmax(1)
        frames = finder.frames(track.evidence, gaps[own, :2]) - track.evidence.lags[rows, None]
        precisions = np.array([leads[number].kind.precision for number in lags])
        found = _of_the_leads(track, frames, rows, precisions) | _of_the_rhythm(track, frames)
        for name, values in found.items():
            signs.setdefault(name, np.zeros(len(gaps)))[own] = values
    return signs


def _of_the_leads(track: Track, gaps: Array, rows: Indices, precisions: Array) -> dict[str, Array]:
    """Shares of each gap, whose frames are given, and of what its lead measured on each side."""
    evidence = track.evidence
    start, stop = np.rint(gaps).astype(np.int64).clip(0, len(evidence.chance) - 1).T
    stop = np.maximum(stop, start + 1)

    def inside(values: Signal | Mask) -> Array:
        totals = running_total(values.astype(np.float32))
        shares: Array = (totals[..., stop] - totals[..., start]) / (stop - start)
        return shares

    clear = evidence.trust > precisions[:, None] / 2
    others = inside(clear) * (np.arange(len(clear))[:, None] != rows)
    own = running_total(np.array([clear, evidence.measured], np.float32))
    edges = np.array([[start - BESIDE, start], [stop, stop + BESIDE]]).clip(0, clear.shape[1])
    readable, measured = np.diff(own[:, rows, edges], axis=2)[:, :, 0]
    still = evidence.states[:, State.STILL].repeat(STEP) * evidence.seen
    return {
        "blind": inside(evidence.blind),
        "guided": others.max(0),
        "akin": (others * (precisions[:, None] == precisions[rows])).max(0),
        "drowned": inside(evidence.drowned * evidence.seen),
        "still": inside(still),
        "unreadable beside": ((measured - readable) / (measured + STEP)).max(0),
    }


def _of_the_rhythm(track: Track, gaps: Array) -> dict[str, Array]:
    """Of the intervals that touch each gap, and of the beats around it. Sizes enter as logs."""
    if len(track.frames) < 2:
        return {"unreadable beside": np.ones(len(gaps))}
    first, last = track.frames.searchsorted(gaps).T
    across = Ragged(last - first + 1)
    touching = (across.spread(first) + across.places).clip(max=len(track.frames) - 1)

    def worst(values: Signal) -> Array:
        highest: Array = across.reduce(np.maximum, np.nan_to_num(values)[touching])
        return highest

    def around(values: Signal, reach: int) -> Array:
        """The mean over the beats on both sides that were seen."""
        known = track.seen & np.isfinite(values)
        totals = running_total(np.array([np.where(known, values, 0), known]))
        ends = np.array([first - reach, first, last, last + reach]).clip(0, len(values))
        total, count = np.diff(totals[:, ends], axis=1)[:, ::2].sum(1)
        means: Array = total / np.maximum(count, 1)
        return means

    logs = np.log(np.maximum(track.intervals, 1))
    stretch = logs - running_median(logs, NEAR)
    change = np.abs(
        np.diff(np.where(track.seen & np.roll(track.seen, 1), logs, np.nan), prepend=np.nan)
    )
    ectopic = 1 - track.evidence.classes[track.at // STEP, BeatClass.NORMAL]
    confidence = 1 - worst(1 - track.confidence)
    sizes = {
        "stretch": worst(np.abs(stretch)),
        "unrest": around(change, NEAR),
        "premature": around(np.where(np.isnan(change), np.nan, change > PREMATURE), FAR),
        "oddness": around(1 - track.timing.likeness, NEAR),
        "ectopy near": around(ectopic, NEAR),
        "ectopy": around(ectopic, FAR),
        "ectopy inside": worst(ectopic),
        "doubt": 1 - confidence + 2 * FLOOR,
        "timing": worst(track.spread) / BESIDE * 3,
    }
    return {name: np.log(size + FLOOR) for name, size in sizes.items()} | {
        "confidence": confidence,
        "beats": np.log1p(last - first),
        "pause": worst(stretch).clip(0, 1),
        "support": np.full(len(gaps), np.log(min(track.seen.sum(), FAR) + 1)),
    }
