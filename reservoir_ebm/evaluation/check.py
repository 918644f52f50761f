"""Can a model be trusted on this recording? Hide measured stretches, fill them, and compare."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from reservoir_ebm.core.arrays import Mask
from reservoir_ebm.core.spans import mask_of, spans_of
from reservoir_ebm.errors import InputError
from reservoir_ebm.evaluation.baselines import BASELINES
from reservoir_ebm.recordings import Recording

if TYPE_CHECKING:
    from reservoir_ebm.imputation.imputer import Imputer

LENGTHS_S = (0.1, 0.2, 0.5, 1.0, 2.0, 5.0)
EXCERPT_S = 120.0  # a long recording is tried in this many seconds at a time, spread over it
EXCERPTS = 5
FLANK_S = 1.0  # of measured signal on each side of a hidden stretch
SPACING_S = 6.0  # or four lengths, if that is more: so few are hidden that they hardly interact


@dataclass(frozen=True)
class Score:
    """One lead at one gap length. Errors are mean absolute errors, in the lead's unit."""

    lead: int
    gap_s: float
    gaps: int
    error: float
    expected_error: float
    baselines: dict[str, float]
    coverage: float  # share of hidden samples inside the 90% interval
    reliable: float  # share of gaps with that verdict


def check_recording(
    recording: Recording,
    model: "Imputer",
    *,
    lengths_s: Sequence[float] = LENGTHS_S,
    gaps: int = 30,
    seed: int = 0,
    progress: Callable[[int, int], None] | None = None,
) -> list[Score]:
    """Score up to `gaps` stretches of each length in each lead, fewer where there is no room.

    Only measured samples are hidden or shown: no earlier fill and nothing flat or clipped.
    Each lead is filled alone, as after a dropout of them all.
    """
    rng, scores = np.random.default_rng(seed), []
    total = len(recording.leads) * len(lengths_s)
    for lead in range(len(recording.leads)):
        excerpts = _excerpts(recording, lead)
        for n, gap_s in enumerate(lengths_s):
            rows = [
                row
                for truth, hidden in _rounds(excerpts, recording.fs, gap_s, gaps, rng)
                for row in _trial(model, truth, hidden, recording.fs)
            ]
            if rows:
                error, expected, coverage, reliable, *others = np.mean(rows, axis=0).tolist()
                baselines = dict(zip(BASELINES, others, strict=True))
                scores.append(
                    Score(lead, gap_s, len(rows), error, expected, baselines, coverage, reliable)
                )
            if progress:
                progress(lead * len(lengths_s) + n + 1, total)
    if not scores:
        raise InputError(
            "there is nothing to check against: no lead has a few seconds in a row that were "
            "measured and are neither flat nor clipped"
        )
    return scores


def _excerpts(recording: Recording, lead: int) -> list[NDArray[np.float64]]:
    """Stretches spread over the usable part of a lead, with NaN for all that was not measured."""

    def excerpt(start: int) -> NDArray[np.float64]:
        part = (slice(start, start + size), lead)
        unusable = recording.filled[part] | recording.suspect[part]
        return np.where(unusable, np.nan, recording.signal[part].astype(np.float64))

    count = max(1, int(len(recording.signal) / recording.fs / EXCERPT_S))
    size = len(recording.signal) // count
    shares = np.array([np.mean(~np.isnan(excerpt(n * size))) for n in range(count)])
    usable = np.flatnonzero(shares >= shares.max() / 2)
    parts = np.array_split(usable, min(EXCERPTS, len(usable)))
    return [excerpt(part[len(part) // 2] * size) for part in parts]


def _rounds(
    excerpts: list[NDArray[np.float64]],
    fs: float,
    gap_s: float,
    gaps: int,
    rng: np.random.Generator,
) -> list[tuple[NDArray[np.float64], Mask]]:
    """Excerpts with what to hide in each. No sample is hidden twice."""
    length, flank = max(1, round(gap_s * fs)), round(FLANK_S * fs)
    places = []
    for n, truth in enumerate(excerpts):
        for start, stop in spans_of(~np.isnan(truth)).tolist():
            if (room := stop - start - 2 * flank - length) >= 0:
                # A slot has play, so that the gaps do not keep step with the heart.
                slot = length + min(flank // 2, room)
                firsts = np.arange(start + flank, stop - flank - slot + 1, slot)
                places += [(n, int(at + rng.integers(slot - length + 1))) for at in firsts]
    apart = max(SPACING_S, 4 * gap_s) * fs
    rounds: list[tuple[int, list[int]]] = []
    for n, start in sorted(places[k] for k in rng.permutation(len(places))[:gaps]):
        fitting = (starts for m, starts in rounds if m == n and start - starts[-1] >= apart)
        if (starts := next(fitting, None)) is None:
            rounds.append((n, [start]))
        else:
            starts.append(start)
    return [
        (excerpts[n], mask_of([(at, at + length) for at in starts], len(excerpts[n])))
        for n, starts in rounds
    ]


def _trial(
    model: "Imputer", truth: NDArray[np.float64], hidden: Mask, fs: float
) -> list[list[float]]:
    """For each hidden gap that the model fills: the figures of a `Score`."""
    damaged = np.where(hidden, np.nan, truth)
    others = [fill(damaged, fs) for fill in BASELINES.values()]
    rows = []
    for fill in model.fill_gaps(damaged, fs):
        gap = fill.gap
        if hidden[gap.start] and gap.verdict != "left_open":
            part = slice(gap.start, gap.stop)
            inside = (fill.lower <= truth[part]) & (truth[part] <= fill.upper)
            error = np.abs(fill.values - truth[part]).mean()
            baselines = [np.abs(other[part] - truth[part]).mean() for other in others]
            rows.append(
                [error, gap.expected_error, inside.mean(), gap.verdict == "reliable", *baselines]
            )
    return rows
