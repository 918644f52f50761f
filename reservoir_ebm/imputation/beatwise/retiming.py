"""A fill with its beats moved to other proposed times."""

from collections.abc import Sequence

import numpy as np

from reservoir_ebm.core.arrays import Array, Array32
from reservoir_ebm.core.compiled import compiled
from reservoir_ebm.imputation.beatwise.cycles import REACH
from reservoir_ebm.imputation.beatwise.rhythm import Lapse


def retimed(
    waves: Array32, beats: Array, lapses: Sequence[tuple[Lapse, Array]], start: int, stop: int
) -> Array32:
    """Samples `start` to `stop` of `waves` (rows, samples), whose beats lie at `beats`.

    Each lapse comes with one number from 0 to 1 for each row, which picks the row's proposal.
    """
    rows = np.array(waves[:, start:stop], order="C")
    for lapse, picks in lapses:
        total = np.cumsum(lapse.proposals.weights)
        chosen = lapse.proposals.beats[np.searchsorted(total, picks * total[-1])]
        times = np.pad(chosen, ((0, 0), (1, 1)), constant_values=(lapse.start, lapse.stop))
        _warp(waves, beats, np.sort(times, 1), np.isfinite(times).sum(1), start, rows)
    return rows


@compiled
def _warp(
    waves: Array32, beats: Array, times: Array, counts: Array, start: int, rows: Array32
) -> None:
    """Cross-fade, in each interval of `times`, from the cycle nearest its start to its end's."""
    fade = REACH[0] + REACH[1] - 1
    for row in range(len(rows)):
        for beat in range(counts[row] - 1):
            left, right = times[row, beat], times[row, beat + 1]
            first, last = max(int(left) + 1, start), min(int(right) + 1, start + rows.shape[1])
            for at in range(first, last):
                rows[row, at - start] = 0
            for side in range(2):
                time = times[row, beat + side]
                near = min(np.searchsorted(beats, time), len(beats) - 1)
                near -= near > 0 and time - beats[near - 1] < beats[near] - time
                is_end = beat + side == 0 or beat + side == counts[row] - 1
                shift = 0.0 if is_end else beats[near] - time
                low = beats[near] - REACH[0] * (beats[near] - beats[near - 1]) if near else 0.0
                high = waves.shape[1] - 2.0
                if near + 1 < len(beats):
                    high = beats[near] + REACH[1] * (beats[near + 1] - beats[near])
                for at in range(first, last):
                    share = min(max(((at - left) / (right - left) - 1 + REACH[0]) / fade, 0.0), 1.0)
                    place = min(max(at + shift, low), high)
                    before, after = waves[row, int(place)], waves[row, int(place) + 1]
                    value = before + (place - int(place)) * (after - before)
                    rows[row, at - start] += (share if side else 1 - share) * value
