"""The signs by which calibration judges a beat-by-beat fill."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from reservoir_ebm.core.arrays import Array, Indices, Spans
from reservoir_ebm.imputation.beatwise.witness import Witness

NEAR, FAR = 4, 40  # beats on each side
PREMATURE = 0.12  # a change in log interval
USUAL_SHARE, PAUSE = 0.9, 1.5  # an interval this many times longer than most nearby is a pause
SEEN_SHARE = 0.6  # of an interval, for it to count among those
FEATURES = 15


class Signs(NamedTuple):
    blind: float = 0.0  # the share of the gap that no lead saw
    guided: float = 0.0  # the share that another lead measured, as a witness
    akin: float = 0.0  # and that one of its own kind did
    disputed: bool = False  # whether a lead was measured where it was not believed
    confidence: float = 1.0  # in the beats that no lead saw
    cost: float = 0.0  # of the worst-matched beat: see `Donors`
    variety: float = 0.0
    donors: float = 1.0  # their effective number
    wander: float = 0.0  # the size of the baseline's, over the usual
    beats: int = 0  # in the gap
    stretch: float = 0.0  # the furthest that an interval across it is from its neighbours', in logs
    unrest: float = 0.0  # the mean change from one interval to the next, near the gap
    premature: float = 0.0  # the share of large changes, further around it
    oddness: float = 0.0  # of this lead's oddest beat near the gap
    pause: bool = False  # whether the gap lies in one


def features(each: Sequence[Signs]) -> Array:
    """(gaps, FEATURES). Sizes enter as logs, each with a floor."""
    signs = Signs(*np.array(each, np.float64).T)
    sizes = [signs.cost, signs.variety, signs.wander, signs.stretch]
    sizes += [signs.unrest, signs.premature, signs.oddness]
    columns = [
        np.ones(len(each)),
        signs.blind,
        signs.guided,
        signs.akin,
        np.log(1.01 - signs.confidence),
        signs.confidence,
        np.log(signs.donors),
        np.log1p(signs.beats),
        *np.log(np.add(sizes, 0.003)),
    ]
    return np.array(columns).T


def rhythm_signs(
    beats: Array, witnesses: Sequence[Witness], seen_before: Indices, gaps: Spans, leads: Indices
) -> list[Array]:
    """The last six of `Signs`, for each gap. `seen_before` counts what each lead saw."""
    first, last = beats.searchsorted(gaps).T
    intervals, reached = beats[1:] - beats[:-1], seen_before[:, beats.astype(np.int64)]
    logs, is_seen = np.log(intervals), reached[:, 1:] - reached[:, :-1] > SEEN_SHARE * intervals
    outward = np.arange(FAR - 1)
    beside = np.array([first[:, None] - 2 - outward, last[:, None] + outward]).swapaxes(0, 1)
    far = _at(logs, beside)  # (gaps, 2, intervals), from the gap outward
    near, each = np.sort(far[..., :NEAR].reshape(len(gaps), -1)), np.arange(len(gaps))
    counts = np.isfinite(near).sum(1)
    usual = (near[each, (counts - 1) // 2] + near[each, counts // 2]) / 2
    changes = far.copy()
    changes[..., 0] -= usual[:, None]
    changes[..., 1:] -= far[..., :-1]
    there, changes = np.isfinite(changes), np.fmax(np.abs(changes), 0)
    counted = is_seen[leads[:, None, None], beside.clip(0, len(logs) - 1)]
    around = np.sort(np.where(counted, far, np.nan).reshape(len(gaps), -1))
    ranks = (USUAL_SHARE * np.isfinite(around).sum(1)).astype(np.int64)
    own, longest_usual = _within(logs, first - 1, last), around[each, ranks]
    sizes = np.array(
        [
            np.fmax.reduce(np.abs(own - usual[:, None]), 1, initial=0),
            changes[..., :NEAR].sum((1, 2)) / np.maximum(there[..., :NEAR].sum((1, 2)), 1),
            (changes > PREMATURE).sum((1, 2)) / np.maximum(there.sum((1, 2)), 1),
            list(map(_oddness, [witnesses[lead] for lead in leads.tolist()], gaps)),
        ]
    )
    sizes[:, np.isnan(usual)] = 1
    pause = ~(np.fmax.reduce(own, 1, initial=0) <= longest_usual + np.log(PAUSE))
    return [last - first, *sizes, pause]


def _oddness(witness: Witness, gap: Indices) -> float:
    before, after = witness.beats.searchsorted(gap).tolist()
    return 1 - min(witness.likeness[max(before - NEAR, 0) : after + NEAR].tolist(), default=1)


def _within(values: Array, firsts: Indices, lasts: Indices) -> Array:
    """(runs, longest): `values` from each first up to each last, padded with NaN."""
    places = firsts[:, None] + np.arange((lasts - firsts).max())
    return _at(values, np.where(places < lasts[:, None], places, -1))


def _at(values: Array, places: Indices) -> Array:
    """NaN beyond the ends."""
    return np.concatenate([[np.nan], values, [np.nan]]).take(places + 1, mode="clip")
