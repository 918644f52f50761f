"""Samples that no heart made: a code for "no signal", or a glitch, often at the edge of a gap."""

import numpy as np

from reservoir_ebm.core.arrays import Signal, Spans
from reservoir_ebm.core.running import quantile
from reservoir_ebm.core.spans import NO_SPANS

BLOCK_S, SURVEYED = 2.0, 32
SPARED_S, LEAST_SPARED = 0.015, 4  # of a block's highest values and steps, which may be strays
STEPS, RANGES = 5.0, 0.7  # a wild jump is over this many usual steep steps, and usual ranges
ACROSS_A_GAP = 3.0  # usual ranges
LONGEST_S, AROUND_S = 0.1, 1.0


def find_strays(values: Signal, fs: float) -> Spans:
    """Short runs that are entered or left by a wild jump, and lie far from the signal around."""
    places = (~np.isnan(values)).nonzero()[0]
    kept, block = values[places], round(BLOCK_S * fs)
    if len(kept) < block:
        return NO_SPANS
    jumps, count = np.abs(kept[1:] - kept[:-1]), min(SURVEYED, len(kept) // block)
    steps = jumps * (places[1:] - places[:-1] == 1)
    rows = (np.arange(count) * (len(kept) - block) // max(count - 1, 1))[:, None] + np.arange(block)
    spared = max(round(2 * SPARED_S * fs), LEAST_SPARED)
    ranked, steepest = np.sort(kept[rows]), np.sort(steps[rows[:, :-1]])[:, -spared]
    usual_range, steep = quantile(
        np.array([ranked[:, -spared] - ranked[:, spared - 1], steepest]), 0.75
    )
    limit = max(STEPS * steep, RANGES * usual_range)

    wild = np.flatnonzero(jumps > limit) + 1
    adjacent = places[wild] - places[wild - 1] == 1
    wild = wild[adjacent | (jumps[wild - 1] > ACROSS_A_GAP * usual_range)]
    if not len(wild) or not limit > 0:
        return NO_SPANS
    breaks = np.union1d(np.r_[0, np.flatnonzero(np.diff(places) > 1) + 1, len(kept)], wild)
    runs, is_wild = np.c_[breaks[:-1], breaks[1:]], np.isin(breaks, wild)
    runs = runs[(is_wild[:-1] | is_wild[1:]) & (np.diff(breaks) <= LONGEST_S * fs)]
    around = round(AROUND_S * fs)
    far = [
        np.abs(kept[start:stop] - np.median(kept[max(start - around, 0) : stop + around])).min()
        > limit / 2
        for start, stop in runs.tolist()
    ]
    runs = runs[np.array(far, bool)]
    spans: Spans = np.c_[places[runs[:, 0]], places[runs[:, 1] - 1] + 1]
    return spans
